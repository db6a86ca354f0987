"""Rows where analysts work: Arrow, polars, DuckDB, pandas and notebooks."""

import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pytest

import apriori_db
from tests.harness.support import baskets_of


@pytest.fixture
def run():
    return apriori_db.mine(baskets_of("ab*3 ac*2 b"), min_count=2, max_size=2, min_confidence=0)


def test_polars_and_duckdb_take_rows(run):
    pairs, none = run.pairs(), run.pairs(limit=0)
    expected = [(pair.item_b, pair.support_count) for pair in pairs]
    assert pl.DataFrame(pairs).select("item_b", "support_count").rows() == expected
    with duckdb.connect() as connection:
        assert connection.sql("SELECT item_b, support_count FROM pairs").fetchall() == expected
    assert pl.DataFrame(none).columns == list(none.to_pandas(flat=True)) == list(pairs.columns)
    assert run.itemsets(min_size=2).to_arrow()["items"].to_pylist() == [["a", "b"], ["a", "c"]]
    assert run.itemsets()[1:5:2] == list(run.itemsets())[1:5:2]


def test_a_flat_frame_merges_and_saves(run):
    prices = pd.DataFrame({"consequent": ["c"], "price": [4]})
    assert run.rules().to_pandas(flat=True).merge(prices)["antecedent"].tolist() == ["a"]
    frame = run.itemsets().to_pandas(flat=True)
    assert frame["items"].tolist() == ["a", "b", "a + b", "c", "a + c"]
    frame.to_parquet("itemsets.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet("itemsets.parquet"), frame)


def test_a_query_gives_rows_like_any_others(db):
    apriori_db.mine(baskets_of("ab*2 a"), db=db, min_count=2)
    ledger = apriori_db.open_ledger(db)
    rows = ledger.sql("SELECT size, support_count AS n, 1 AS n FROM apriori_itemsets ORDER BY 1, 2")
    assert rows == [(1, 2, 1), (1, 3, 1), (2, 2, 1)]
    assert (rows[-1].size, len(rows), rows.total, rows[1:2]) == (2, 3, 3, [(1, 3, 1)])
    assert isinstance(rows, apriori_db.Rows)
    assert pl.DataFrame(rows)["n"].to_list() == rows.to_pandas()["n"].tolist() == [2, 3, 2]
    assert "<td>3</td>" in rows._repr_html_()
    assert list(ledger.sql("SELECT size FROM apriori_itemsets WHERE size = 9").to_pandas()) == [
        "size"
    ]


@pytest.mark.usefixtures("run")
def test_a_column_of_mixed_types_becomes_text():
    rows = apriori_db.open_ledger().sql("SELECT 1 AS x UNION ALL SELECT 'a' UNION ALL SELECT NULL")
    assert rows.to_arrow()["x"].to_pylist() == ["1", "a", None]


def test_notebook_tables_keep_text_as_text():
    run = apriori_db.mine([["<b>", *"abcde"]], min_count=1, name="<i>")
    page = run.itemsets()._repr_html_()
    assert (page.count("<tr>"), "20 of 63 rows" in page) == (21, True)
    assert "<td>&lt;b&gt; + a</td>" in page
    assert "<td>&lt;i&gt;</td>" in run._repr_html_()


@pytest.mark.slow
def test_the_library_prints_nothing():
    code = "import apriori_db as a; a.mine([['a', 'b']], min_count=1).recommend(['a', 'unknown'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stdout == done.stderr == b""
