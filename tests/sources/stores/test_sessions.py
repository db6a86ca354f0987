"""A value has one spelling, whatever the time zone and formats of the session that reads it."""

import os
import subprocess
from urllib.parse import quote

import duckdb
import pytest

import apriori_db
from tests.harness.support import COMMAND, LINES, counts, execute, query

pytest_plugins = ["tests.harness.mariadb"]

USUAL = "-c TimeZone=UTC"
UNUSUAL = (
    "-c TimeZone=Asia/Kolkata -c DateStyle=German -c IntervalStyle=iso_8601 "
    "-c extra_float_digits=-3 -c bytea_output=escape"
)
MOMENTS = ["2024-03-01 23:30+00", "2024-03-02 01:02:03.25+00", "0044-03-15 BC", "-infinity"]
VALUES = {
    "timestamptz": MOMENTS,
    "moment": MOMENTS,
    "timestamp": MOMENTS,
    "date": MOMENTS,
    "interval": ["1 year -2 days 03:04:05.5", "0"],
    "float8": ["0.1234567890123456", "0.1234567890123457", "1e20"],
    "real": ["1.234567", "NaN"],
    "bytea": [r"\x61ff00", ""],
}


def with_options(url, options):
    return f"{url}?options={quote(options)}"


@pytest.mark.parametrize("in_store", [False, True])
@pytest.mark.parametrize("kind", VALUES)
def test_postgres_spells_as_a_utc_session_does(new_postgres, kind, in_store):
    store = new_postgres()
    usual, unusual = with_options(store, USUAL), with_options(store, UNUSUAL)
    execute(
        usual,
        f"""
        CREATE DOMAIN moment AS timestamptz;
        CREATE TABLE goods (item {kind} PRIMARY KEY, name {kind});
        INSERT INTO goods SELECT v::{kind}, v::{kind} FROM unnest(ARRAY{VALUES[kind]}) v;
        CREATE TABLE lines AS SELECT 1 AS shop, item AS basket, item FROM goods;
        INSERT INTO lines VALUES (1, NULL, NULL);
        """.replace("\\\\", "\\"),
    )
    texts = sorted(text for (text,) in query(usual, "SELECT item::text FROM goods"))
    db = unusual if in_store else "ledger.db"
    for named in ({"table": "lines"}, {"query": "SELECT * FROM lines"}):
        columns = {"basket": ["shop", "basket"], "item": "item", "label": "goods.name"}
        run = apriori_db.mine(unusual, db=db, min_count=1, **named, **columns)
        assert sorted((*row.items, *row.labels) for row in run.itemsets()) == [
            (text, text) for text in texts
        ]
        assert run.verify(usual).ok
    groups = apriori_db.mine_by(unusual, "item", db=db, min_count=1, **LINES)
    assert sorted(run.info.by_value for run in groups) == texts


@pytest.mark.parametrize("in_store", [False, True])
def test_a_users_sql_keeps_the_meaning_that_postgres_gives_it(new_postgres, in_store):
    store = with_options(new_postgres(), UNUSUAL)
    execute(
        store,
        """
        CREATE TABLE lines (basket timestamptz, item float8);
        INSERT INTO lines SELECT '2024-03-01 23:30+00'::timestamptz + n * interval '1 hour', 1/3.0
        FROM unnest(ARRAY[0, 1, 2, -12]) n;
        """,
    )
    where = "basket::date::text = '02.03.2024' AND item::text = '0.333333333333'"
    db = store if in_store else None
    by = "date_trunc('day', basket)"
    (run,) = apriori_db.mine_by(store, by, db=db, where=where, min_count=1, **LINES)
    assert (run.info.by_value, counts(run)) == ("2024-03-01 18:30:00+00", {(str(1 / 3),): 3})


def test_mariadb_spells_a_timestamp_in_utc(new_mariadb):
    shop = new_mariadb(
        """
        SET time_zone = '+00:00';
        CREATE TABLE lines_ (whole timestamp NULL, fine timestamp(3) NULL, local datetime);
        INSERT INTO lines_ VALUES
          ('2024-03-01 23:30:00', '2024-03-01 23:30:00.250', '2024-03-01 23:30:00'),
          ('0000-00-00', '2024-03-01 10:00:00', '2024-03-01 10:00:00'), (NULL, NULL, NULL)
        """
    )
    usual, unusual = (
        f"{shop}?init_command=" + quote(f"SET time_zone = '{zone}'") for zone in ("+0:00", "+5:30")
    )
    expected = {
        "whole": {"2024-03-01 23:30:00", "0000-00-00 00:00:00"},
        "fine": {"2024-03-01 23:30:00.250", "2024-03-01 10:00:00.000"},
    }
    for item, texts in expected.items():
        for named in ({"table": "lines_"}, {"query": "SELECT * FROM lines_"}):
            run = apriori_db.mine(unusual, basket="local", item=item, min_count=1, **named)
            assert counts(run) == {(text,): 1 for text in texts}
            assert run.verify(usual).ok
    columns = {"table": "lines_", "basket": "whole", "item": "local", "min_count": 1}
    (run,) = apriori_db.mine_by(unusual, "fine", where="date(fine) = '2024-03-02'", **columns)
    assert (run.info.by_value, counts(run)) == (
        "2024-03-01 23:30:00.250",
        {("2024-03-01 23:30:00",): 1},
    )


def mine_in_kolkata(*arguments):
    """DuckDB reads the time zone once in a process."""
    command = [*COMMAND, "mine", *arguments, "--min-count", "1"]
    subprocess.run(command, env={**os.environ, "TZ": "Asia/Kolkata"}, check=True)


@pytest.mark.slow
def test_duckdb_spells_a_moment_in_utc():
    moments = ["2024-03-01 23:30:00+00", "2024-03-02 01:02:03.25+00", "infinity"]
    with duckdb.connect("store.duckdb") as store:
        store.execute(
            "CREATE TABLE lines AS SELECT 1 AS shop, v::TIMESTAMPTZ AS sold, sold AS item "
            f"FROM unnest({[*moments, '2024-03-01 10:00:00+00']}) t(v)"
        )
    columns = ["--basket", "shop", "--basket", "sold", "--item", "item"]
    mine_in_kolkata(
        "store.duckdb", "--table", "lines", *columns, "--where", "sold::DATE >= '2024-03-02'"
    )
    stored = query("apriori.db", "SELECT basket, item FROM apriori_transactions")
    assert sorted(stored) == [(f"1|{moment}", moment) for moment in moments]


@pytest.mark.slow
def test_a_moment_beside_a_parquet_list_is_spelt_in_utc():
    duckdb.execute(
        "COPY (SELECT '2024-03-01 23:30+00'::TIMESTAMPTZ AS sold, ['a'] AS items) TO 'all.parquet'"
    )
    mine_in_kolkata("all.parquet", "--basket", "sold")
    stored = query("apriori.db", "SELECT basket, item FROM apriori_transactions")
    assert stored == [("2024-03-01 23:30:00+00:00", "a")]
