"""`why` and `rerun`."""

import json
from itertools import combinations
from pathlib import Path

import duckdb
import pytest

import apriori_db
from tests.harness.mariadb import run_script
from tests.harness.support import (
    LINES,
    baskets_of,
    brute_force,
    cli,
    cli_json,
    counts,
    execute,
    load_baskets,
    load_rows,
    query,
    random_baskets,
)

pytest_plugins = ["tests.harness.mariadb"]

AWKWARD = ["it's", "back\\slash", "tab\there", "\x1b[31m'", "two\nlines", "50% :x ?", "é🛒\u202e"]


def printed_sql(*arguments):
    printed = cli("why", *arguments).stdout
    return printed[printed.index("SELECT count") :]


@pytest.mark.parametrize("prune", [True, False])
def test_the_fate_of_every_itemset_equals_brute_force(db, prune):
    baskets = random_baskets(5, n_items=6)
    run = apriori_db.mine(baskets, db=db, min_count=9, prune=prune)
    frequent, candidates = brute_force(baskets, 9, prune)
    verdicts = set()
    for items in (
        own for size in range(1, 6) for own in combinations(sorted(set().union(*baskets)), size)
    ):
        fate = run.why(items[::-1])
        verdicts.add(fate.verdict)
        assert (fate.items, fate.support_count) == (items, candidates.get(items))
        if items in frequent:
            assert fate.verdict == "frequent"
        elif items in candidates:
            assert (fate.verdict, fate.short_by) == ("rejected", 9 - candidates[items])
        else:
            assert fate.verdict == "pruned"
            assert set(fate.subset) < set(items)
            assert fate.subset_count == candidates[fate.subset] < 9
    assert verdicts == {"frequent", "rejected", "pruned"}


def test_each_verdict_in_words_without_the_source(db):
    apriori_db.demo(db).rerun(prune=True)
    apriori_db.open_ledger(db).run().rerun(max_size=1, exclude="bread")
    Path("apriori-demo-store.sqlite").unlink()
    for run_id, names, words in [
        (2, "milk plenice", "frequent: it is in 6 of 10 baskets (60%); the threshold is 5"),
        (2, "MILK beer beer", "{milk, beer} was counted and rejected, 1 short"),
        (2, "milk beer nappies", "its subset {milk, beer} is only in 4 of 10"),
        (1, "milk beer nappies", "counted and rejected"),
        (3, "milk beer", "beyond --max-size 1"),
        (3, "milk bread", "--exclude left out {bread}"),
        (3, "milk napies", "no item 'napies'. Did you mean 'nappies'?"),
    ]:
        assert words in cli("why", *names.split(), "--run", run_id, "--db", db).stdout
    assert cli_json("why", "napies", "--db", db)["nearest"] == ["nappies"]
    listed = cli_json("why", "milk", "beer", "--baskets", "--db", db)
    assert [row["basket"] for row in listed] == ["3", "4", "8", "10"]


def test_a_level_that_a_failed_run_never_reached(db):
    with pytest.raises(apriori_db.LimitError):
        apriori_db.mine(baskets_of("abcdefgh"), db=db, min_count=1, max_candidates=30)
    run = apriori_db.open_ledger(db).run(1)
    assert [run.why(list(own)).verdict for own in ("ab", "abc")] == ["frequent", "not reached"]
    with pytest.raises(apriori_db.LedgerError, match="no whole result"):
        run.diff(run)


@pytest.mark.slow
def test_a_label_of_two_items_is_not_guessed(new_database):
    rows = [(1, "a", "tea"), (1, "b", "tea"), (2, "b", "tea")]
    store = load_rows(new_database("sqlite"), rows, "basket, item, name")
    run = apriori_db.mine(store, **LINES, label="name", min_count=1, min_confidence=0)
    rules = [f"rules --{option}" for option in ("containing", "antecedent", "consequent")]
    for command in ["why", "why --baskets", "recommend", "itemsets --containing", *rules]:
        result = cli(*command.split(), "tea")
        assert result.exit_code == 2, command
        assert "several items of the 2 baskets: 'b' (in 2), 'a' (in 1)" in result.stderr
        assert cli(*command.split(), "a").exit_code == 0
    assert "4 baskets: 'b' (in 4), 'a' (in 2)" in cli("diff", 1, 1, "--containing", "tea").stderr
    assert len(run.rerun(exclude="tea").candidates()) == 0


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_recount_query_runs_on_the_store(new_database, kind):
    rows = [
        (1, 1, "a", 1),
        (1, 1, "a", 1),
        (1, 1, "b", 1),
        (11, None, "a", 1),
        (11, None, "b", 1),
        (1, 2, "a", 1),
        (2, 1, "b", 1),
        (2, 2, "a", 1),
        (2, 2, "b", -1),
        (1, 11, "a", 1),
        (11, 1, "b", 1),
    ]
    store = load_rows(new_database(kind), rows, "shop INT, basket INT, item TEXT, quantity INT")
    options = {**LINES, "basket": ["shop", "basket"], "where": "quantity % 5 > 0 -- sold"}
    run = apriori_db.mine(store, **options, min_count=1)
    for items, count in {"a": 4, "b": 3, "ab": 1}.items():
        fate = run.why(list(items))
        assert query(store, fate.sql) == [(count,)] == [(fate.support_count,)]
        assert len(list(run.baskets(list(items)))) == count


@pytest.mark.parametrize("place", ["store", "ledger"])
def test_the_printed_query_counts_awkward_items(db, place):
    baskets = [AWKWARD, AWKWARD, AWKWARD[1:]]
    source, options = (load_baskets(db, baskets), LINES) if place == "store" else (baskets, {})
    apriori_db.mine(source, db=db, **options, min_count=1, max_size=1)
    assert query(db, printed_sql(*AWKWARD, "--db", db)) == [(2,)]


def test_the_printed_query_keeps_the_white_space_of_a_user_s_query(db):
    load_baskets(db, baskets_of("ab a"))
    sql = "SELECT *\r\n\tFROM lines"
    apriori_db.mine(db, query=sql, basket="basket", item="item", min_count=1)
    assert query(db, printed_sql("a")) == [(2,)]


def test_the_printed_query_names_the_ledger_s_schema(new_postgres):
    db = new_postgres()
    execute(db, 'CREATE SCHEMA "Our 100%"')
    run = apriori_db.mine(baskets_of("ab a"), db=db, schema="Our 100%", min_count=1)
    assert query(db, run.why("a").sql) == [(2,)]
    assert run.verify().ok


def test_a_parquet_file_is_recounted_in_the_ledger(db):
    duckdb.execute("COPY (FROM (VALUES ('1', ' a'), ('1 ', 'b')) AS t (o, i)) TO 'lines.parquet'")
    run = apriori_db.mine("lines.parquet", db=db, basket="o", item="i", min_count=1)
    assert query(db, run.why(["a", "b"]).sql) == [(1,)]


def test_the_printed_query_runs_on_mariadb(new_mariadb):
    values = ", ".join(f"(1, x'{item.encode().hex()}')" for item in AWKWARD)
    store = new_mariadb(
        "CREATE TABLE `lines` (basket INT, item TEXT CHARACTER SET utf8mb4);"
        f"INSERT INTO `lines` VALUES {values}"
    )
    apriori_db.mine(store, **LINES, min_count=1, max_size=1)
    assert run_script(store, printed_sql(*AWKWARD).strip()) == [(1,)]


def test_the_recount_query_merges_the_baskets_that_mysql_calls_equal(new_mysql):
    store = new_mysql(
        "CREATE TABLE `lines` (basket VARCHAR(9), item TEXT);"
        "INSERT INTO `lines` VALUES ('x', 'a'), ('X', 'b'), ('y', 'a')"
    )
    fate = apriori_db.mine(store, **LINES, min_count=1).why(["a", "b"])
    if run_script(store, "SELECT version()")[0][0].startswith("5."):
        assert query(fate.sql_runs_on, fate.sql) == [(1,)]
    else:
        assert run_script(store, fate.sql) == [(1,)]


def test_the_printed_query_runs_on_duckdb():
    with duckdb.connect("store.duckdb") as store:
        store.execute("CREATE TABLE lines AS SELECT 1 AS basket, unnest(?) AS item", [AWKWARD])
    apriori_db.mine("store.duckdb", **LINES, min_count=1, max_size=1)
    sql = printed_sql(*AWKWARD)
    with duckdb.connect("store.duckdb", read_only=True) as store:
        assert store.execute(sql).fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("columns", "rows", "item"),
    [
        ("basket, item TEXT COLLATE NOCASE", [(1, "Tea"), (2, "tea"), (2, "TEA")], "tea"),
        ("basket, item", [(1, 1), (2, 1.0), (2, "1")], "1"),
        ("basket TEXT COLLATE NOCASE, item", [("x", "a"), ("X", "a"), ("y", "a")], "a"),
    ],
    ids=["items in any case", "items of any type", "baskets in any case"],
)
def test_the_recount_query_merges_what_the_store_calls_equal(new_database, columns, rows, item):
    store = load_rows(new_database("sqlite"), rows, columns)
    fate = apriori_db.mine(store, **LINES, min_count=1).why(item)
    assert query(store, fate.sql) == [(2,)] == [(fate.support_count,)]


def test_a_run_without_baskets_says_so():
    run = apriori_db.mine(baskets_of("ab"), min_count=1, snapshot=False)
    assert run.why("a").sql is None
    assert "--no-snapshot" in cli("why", "a", "--baskets").stderr
    assert "snapshot=False" in cli("show").stdout


def test_rerun_reads_today_s_data_and_takes_overrides(db, new_database):
    store = load_baskets(new_database("sqlite"), baskets_of("ab*2 ac bd"))
    first = apriori_db.mine(store, db=db, **LINES, min_support=0.5, exclude="d", min_confidence=0.5)
    assert first.rerun().info.dataset == first.info.dataset
    execute(store, "UPDATE lines SET item = 'c' WHERE basket = 1 AND item = 'b'")
    (again,) = cli_json("rerun", "--db", db)
    assert again["options"] == json.loads(json.dumps(first.options))
    changes = first.diff(apriori_db.open_ledger(db).run())
    assert [(c.change, "".join(c.items), c.count_a, c.count_b) for c in changes] == [
        ("appeared", "c", 1, 2),
        ("appeared", "ac", 1, 2),
        ("vanished", "ab", 2, 1),
        ("moved", "b", 3, 2),
    ]
    assert counts(first.rerun(min_count=3)) == {("a",): 3}
    assert counts(first) == {("a",): 3, ("b",): 3, ("a", "b"): 2}


@pytest.mark.slow
@pytest.mark.parametrize("option", ["--where", "--item", "--table", "--category"])
def test_rerun_of_a_dataset_refuses_what_it_cannot_apply(option):
    apriori_db.import_dataset(baskets_of("ab a"), name="kept")
    run = apriori_db.mine(dataset="kept", min_count=1)
    assert cli("rerun", option, "basket").exit_code == 2
    assert counts(run.rerun(min_count=2)) == {("a",): 2}


def test_rerun_of_a_dataset_keeps_its_categories():
    rows = [(1, "a", "x"), (1, "b", "y")]
    store = load_rows("store.sqlite", rows, "basket, item, kind")
    apriori_db.import_dataset(store, name="kept", **LINES, category="kind")
    run = apriori_db.mine(dataset="kept", min_count=1)
    assert counts(run.rerun()) == counts(run)
    assert counts(run)["kind=x", "kind=y"] == 1


def test_rerun_of_baskets_that_were_in_memory_asks_for_them():
    run = apriori_db.mine(baskets_of("ab"), min_count=1)
    with pytest.raises(apriori_db.UsageError, match=r"--source \(in Python, source="):
        run.rerun()
    assert counts(run.rerun(baskets_of("c"))) == {("c",): 1}
