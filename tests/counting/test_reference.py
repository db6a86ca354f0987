"""The reference answers for the public data sets, each loaded into a table first."""

import csv
import gzip
import sqlite3
from contextlib import closing

import pytest

import apriori_db
from tests.harness.support import LINES, ROOT, cli, digest, execute, load_baskets, load_rows

EXPECTED = ROOT.parent / "shared/reference/expected.csv"
ROWS = list(csv.DictReader(EXPECTED.read_text().splitlines())) if EXPECTED.exists() else []


def load(path, columns, location):
    if path.suffix == ".sqlite":
        table, names = columns.split(": ")
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as store:
            rows = store.execute(f'SELECT {names} FROM "{table}"').fetchall()
        return load_rows(location, rows, "basket INTEGER, item INTEGER")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        if columns:
            sold = (row for row in csv.DictReader(file) if int(row["Quantity"]) > 0)
            rows = ((row["InvoiceNo"], row["StockCode"].strip()) for row in sold)
            return load_rows(location, rows, "basket TEXT, item TEXT")
        baskets = map(str.split, file) if ".dat" in path.name else csv.reader(file)
        return load_baskets(location, ([item.strip() for item in basket] for basket in baskets))


def assert_matches(run, row):
    levels = run.levels()
    assert {
        "baskets": str(run.n_baskets),
        "min_count": str(run.min_count),
        "itemsets": str(run.itemsets().total),
        "closed": str(run.itemsets(closed=True).total),
        "maximal": str(run.itemsets(maximal=True).total),
        "digest": digest(run),
        "candidates_per_level": " ".join(str(level.n_candidates) for level in levels),
        "frequent_per_level": " ".join(str(level.n_frequent) for level in levels),
    }.items() <= row.items()


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "duckdb"])
@pytest.mark.parametrize("row", ROWS, ids=lambda row: f"{row['file']}-{row['min_support']}")
def test_expected_row(shared, new_database, engine, row):
    store = new_database("postgres" if engine == "postgres" else "sqlite")
    load(shared / "data" / row["file"], row["columns"], store)
    place = {"db": store} if engine == "postgres" else {"engine": engine}
    assert_matches(apriori_db.mine(store, min_support=row["min_support"], **LINES, **place), row)


@pytest.mark.parametrize(
    "row",
    [row for row in ROWS if "sqlite" not in row["file"] and row["min_support"] != "0.1%"],
    ids=lambda row: row["file"],
)
def test_expected_row_straight_from_the_file(shared, row):
    lines = {"basket": "InvoiceNo", "item": "StockCode", "where": "Quantity > 0"}
    options = lines if row["columns"] else {}
    path = shared / "data" / row["file"]
    assert_matches(apriori_db.mine(path, min_support=row["min_support"], **options), row)


def test_northwind_on_postgres_prints_product_names(shared, new_postgres):
    store = new_postgres()
    execute(store, (shared / "data/northwind_postgres.sql").read_text())
    columns = ["--basket", "order_id", "--item", "product_id", "--label", "products.product_name"]
    result = cli("mine", store, "--db", store, "--table", "order_details", *columns, "--top", 1)
    assert "Sir Rodney's Scones + Sirop d'érable" in result.stdout
