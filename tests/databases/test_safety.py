"""A source is only read, few rights are enough, and no file is harmed."""

import itertools
from pathlib import Path
from urllib.parse import quote

import pytest
from sqlalchemy import make_url

import apriori_db
from tests.harness import processes
from tests.harness.processes import Site, dense_baskets, failure, objects, on_postgres
from tests.harness.support import (
    LINES,
    LINES_FLAGS,
    brute_force,
    cli,
    cli_json,
    counts,
    execute,
    is_postgres,
    load_baskets,
    query,
)

site = processes.site

PASSWORD = "hunter2@/:#? &hunter3"
_role_numbers = itertools.count(1)

WRITING_QUERIES = [
    "DELETE FROM {table}",
    "DELETE FROM {table} RETURNING *",
    "SELECT * FROM {table}; DELETE FROM {table}",
    "SELECT * FROM {table}; COMMIT; DELETE FROM {table}; COMMIT",
    "WITH gone AS (DELETE FROM {table} RETURNING *) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM {table} RETURNING *",
    "SELECT * INTO made FROM {table}",
    "SELECT * FROM {table} WHERE wipe()",
    "SELECT * FROM {table} WHERE nextval('numbers') > 0",
    # Only Postgres nests comments, and so sees a second statement here.
    "SELECT * FROM {table} AS t /* /* */ ' */; COMMIT; DELETE FROM {table}; COMMIT; -- '",
    "ATTACH 'made.sqlite' AS made",
    "VACUUM INTO 'made.sqlite'",
    "PRAGMA user_version = 7",
    "PRAGMA journal_mode = WAL",
]
WRITING_CONDITIONS = [
    "true; DELETE FROM lines",
    "true); COMMIT; DELETE FROM lines; COMMIT; SELECT (1",
    "true /* /* */ ' */); COMMIT; DELETE FROM lines; COMMIT; SELECT (1 -- '",
    "basket IN (WITH gone AS (DELETE FROM lines RETURNING basket) SELECT * FROM gone)",
    "wipe()",
    "nextval('numbers') > 0",
    "set_config('transaction_read_only', 'off', true) = 'off' AND wipe()",
]


def add_ways_to_write(location, table):
    if is_postgres(location):
        execute(
            location,
            f"""CREATE SEQUENCE numbers;
                CREATE FUNCTION wipe() RETURNS boolean LANGUAGE sql
                  AS 'DELETE FROM {table}; SELECT true'""",
        )


def state(location, table):
    settings = "SELECT * FROM pragma_user_version, pragma_journal_mode"
    return (
        query(location, f"SELECT * FROM {table}"),
        query(location, "SELECT is_called FROM numbers" if is_postgres(location) else settings),
        objects(location),
        Path("made.sqlite").exists(),
    )


def assert_refused(*arguments):
    result = cli(*arguments)
    assert result.exit_code in (1, 2), arguments
    assert "Error: " in result.stderr


def test_query_and_where_cannot_write(site):
    add_ways_to_write(site.store, "lines")
    apriori_db.upgrade(site.db)
    before = state(site.store, "lines")
    mine = "mine", site.store, "--db", site.db, *LINES_FLAGS[2:], "--min-count", 20
    for sql in WRITING_QUERIES:
        assert_refused(*mine, "--query", sql.format(table="lines"))
    for sql in WRITING_CONDITIONS:
        assert_refused(*site.command("--where", sql))
        assert_refused(*site.command("--by", sql))
    assert state(site.store, "lines") == before
    assert not site.runs()


@on_postgres
def test_where_cannot_change_large_objects(site):
    theirs = query(site.store, "SELECT lo_create(7)")
    for sql in ("lo_create(0) > 0", "(SELECT lo_unlink(7)) = 1"):
        cli(*site.command("--where", sql, "--max-size", 1))
    assert query(site.store, "SELECT oid FROM pg_largeobject_metadata") == theirs


def test_sql_cannot_write(db):
    table = "apriori_run_records"
    apriori_db.mine([["a"]], db=db, min_count=1)
    add_ways_to_write(db, table)
    before = state(db, table)
    for sql in WRITING_QUERIES:
        assert_refused("sql", sql.format(table=table), "--db", db)
    assert state(db, table) == before


def test_a_sqlite_store_is_the_same_bytes_afterwards(new_database):
    store = Path(load_baskets(new_database("sqlite"), dense_baskets()))
    before = store.read_bytes(), store.stat().st_mtime_ns
    apriori_db.mine(store, **LINES, min_count=20).verify(store)
    assert (store.read_bytes(), store.stat().st_mtime_ns) == before


def new_role(database, *grants):
    """Make a role that needs PASSWORD and has only these rights. Give its URL, less that."""
    role = f"role_{next(_role_numbers)}"
    execute(database, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    execute(database, f"REVOKE TEMPORARY ON DATABASE {database.rpartition('/')[2]} FROM PUBLIC")
    for grant in grants:
        execute(database, f"GRANT {grant} TO {role}")
    return database.replace("//postgres@", f"//{role}@")


def in_user_part(url):
    return url.replace("@", f":{quote(PASSWORD, safe='')}@")


@pytest.fixture
def store(new_postgres):
    return load_baskets(new_postgres(), dense_baskets())


def test_a_role_with_only_select_can_mine(store, db):
    reader = in_user_part(new_role(store, "SELECT ON lines"))
    right = brute_force(dense_baskets(), 20)[0]
    assert counts(Site(reader, db).mine()) == right
    assert counts(Site(reader, db).mine(table=None, query="SELECT * FROM lines")) == right


@pytest.mark.parametrize("where", [None, "basket > 0"])
def test_a_role_with_select_and_a_schema_can_keep_the_ledger_in_the_store(store, where):
    execute(store, "CREATE SCHEMA baskets")
    temporary = [f"TEMPORARY ON DATABASE {store.rpartition('/')[2]}"] if where else []
    url = in_user_part(new_role(store, "SELECT ON lines", "ALL ON SCHEMA baskets", *temporary))
    assert "--schema" in failure(cli(*Site(url, url).command()))
    run = Site(url, url).mine(schema="baskets", where=where)
    assert counts(run) == brute_force(dense_baskets(), 20)[0]


@pytest.mark.parametrize("limit", [3, 4, 5])
def test_three_connections_are_enough_for_a_ledger(store, limit):
    execute(store, "CREATE SCHEMA baskets")
    url = new_role(store, "SELECT ON lines", "ALL ON SCHEMA baskets")
    execute(store, f"ALTER ROLE {make_url(url).username} CONNECTION LIMIT {limit}")
    run = Site(in_user_part(url), in_user_part(url)).mine(schema="baskets")
    assert counts(run) == brute_force(dense_baskets(), 20)[0]


def test_one_connection_is_enough_for_a_source(store, monkeypatch):
    monkeypatch.setattr("apriori_db.sources.stores.postgres._PAGES_AT_ONCE", 1)
    url = new_role(store, "SELECT ON lines")
    execute(store, f"ALTER ROLE {make_url(url).username} CONNECTION LIMIT 1")
    assert (
        counts(Site(in_user_part(url), "ledger.db").mine()) == brute_force(dense_baskets(), 20)[0]
    )


def test_a_role_with_only_select_can_read_a_ledger(new_postgres):
    db = new_postgres()
    apriori_db.mine([["a", "b"]], db=db, min_count=1)
    reader = in_user_part(new_role(db, "SELECT ON ALL TABLES IN SCHEMA public"))
    assert len(cli_json("itemsets", "--db", reader)) == 3
    assert cli("verify", "--db", reader).exit_code == 0
    assert "permission denied" in failure(cli("delete", "--run", 1, "--db", reader))
    execute(db, "UPDATE apriori_run_records SET status = 'running'")  # As a kill leaves it.
    assert [run["status"] for run in cli_json("runs", "--db", reader)] == ["interrupted"]


@pytest.mark.parametrize("content", [b"x", b"a,b\nc\n", b"SQLite format 3\0" + b"junk" * 2000])
def test_a_db_that_is_not_a_database_is_refused_untouched(content):
    Path("notes").write_bytes(content)
    Path("baskets.dat").write_text("1 2\n")
    for arguments in (("mine", "baskets.dat", "--min-count", 1), ("runs",), ("upgrade",)):
        assert "not a database" in failure(cli(*arguments, "--db", "notes"))
    assert Path("notes").read_bytes() == content
    assert len(list(Path.cwd().iterdir())) == 2


READING = [
    "runs",
    "show",
    "itemsets",
    "candidates",
    "rules",
    "datasets",
    "why a",
    "recommend a",
    "verify",
    "diff 1 2",
    "sql SELECT(1)",
    "report report.html",
    "export results.json",
    "resume",
    "rerun",
    "delete --run 1",
    "mine --dataset any --min-count 1",
]


def test_a_command_that_only_reads_never_creates_a_ledger(db):
    for words in READING:
        assert "There is no ledger" in failure(cli(*words.split(), "--db", db)), words
    assert not list(Path.cwd().iterdir())
    assert not objects(db)


@pytest.mark.parametrize(("command", "suffix"), [("export", "csv"), ("report", "html")])
def test_export_and_report_never_overwrite_the_source_or_the_ledger(command, suffix):
    source, db = Path(f"baskets.{suffix}"), Path(f"ledger.{suffix}")
    source.write_text("a,b\na,b\n")
    apriori_db.mine(source, db=db, layout="baskets", min_count=1, min_confidence=0)
    before = source.read_bytes(), db.read_bytes()
    for target in (source, db):
        link, twin = Path(f"link-{target}"), Path(f"twin-{target}")
        link.symlink_to(target)
        twin.hardlink_to(target)
        for name in (target, link, twin):
            assert_refused(command, name, "--db", db)
    assert (source.read_bytes(), db.read_bytes()) == before
