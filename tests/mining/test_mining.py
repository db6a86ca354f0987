"""The worked example, thresholds, and what `mine` prints."""

import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import apriori_db
from apriori_db.datasets.joined import Joined
from apriori_db.datasets.json_text import json_arrays
from apriori_db.datasets.packing import packed
from apriori_db.datasets.vocabulary import Vocabulary
from apriori_db.sources.lines import Catalog, Source, batch_of
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch
from tests.harness.support import (
    LINES_FLAGS,
    cli,
    cli_json,
    is_postgres,
    load_baskets,
    load_rows,
    query,
)


def test_the_demo_is_the_worked_example(db):
    result = cli("demo", "--db", db)
    printed_sql = result.stdout[result.stdout.index("SELECT") : result.stdout.index(";")]
    assert [(*row[:3], bool(row[3])) for row in query(db, printed_sql)] == [
        (1, '["kruh"]', 0.4, False),
        (1, '["mleko"]', 0.7, True),
        (1, '["plenice"]', 0.9, True),
        (1, '["union"]', 0.6, True),
        (2, '["mleko","plenice"]', 0.6, True),
        (2, '["mleko","union"]', 0.4, False),
        (2, '["plenice","union"]', 0.6, True),
        (3, '["mleko","plenice","union"]', 0.4, False),
    ]
    assert result.stdout.count("rejected") == 3
    assert [level.n_candidates for level in apriori_db.demo(db).rerun(prune=True).levels()] == [
        4,
        3,
    ]


def test_import_then_mine_the_dataset(db, tmp_path):
    (tmp_path / "orders.csv").write_text("no,sku\n1,a\n1,b\n2,a\n3,\n")
    cli("import", "orders.csv", "--basket", "no", "--item", "sku", "--name", "2011", "--db", db)
    (tmp_path / "orders.csv").unlink()
    [run] = cli_json("mine", "--dataset", "2011", "--min-count", 1, "--db", db)
    assert (run["dataset"], run["n_itemsets"], run["n_rows_dropped"]) == ("2011", 3, 1)


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--min-support", "1%", "--min-count", "2"],
        *(["--min-support", typed] for typed in ("-1", "150%", "nan", "inf", "abc", "1e-99999999")),
        ["--min-count", "0"],
        ["--top", "-1"],
        ["--min-count", "1", "--max-size", "0"],
        ["--min-count", "1", "--engine", "oracle"],
    ],
)
def test_a_wrong_call_exits_2_with_one_message(flags, tmp_path):
    (tmp_path / "baskets.dat").write_text("1 2\n")
    result = cli("mine", "baskets.dat", *flags)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert not (tmp_path / "apriori.db").exists()


@given(st.lists(st.lists(st.integers(0, 2**63 - 1), min_size=1), min_size=1))
def test_numbers_are_spelt_as_json(lists):
    spelt = json_arrays(
        np.array([len(own) for own in lists]), np.array([n for own in lists for n in own])
    )
    assert [json.loads(text) for text in spelt] == lists


@given(st.lists(st.lists(st.text("ab é😀", max_size=40), min_size=1), min_size=1))
def test_a_vocabulary_gives_one_code_to_each_text(batches):
    vocabulary = Vocabulary()
    batches.append([str(n) for n in range(3000)])  # Enough to collide and to grow.
    codes = [vocabulary.encode_texts(batch) for batch in batches * 2]
    assert [vocabulary.texts(own) for own in codes] == batches * 2
    assert vocabulary.size - 1 == len({text for batch in batches for text in batch})


@given(st.lists(st.from_regex(r"\A(0|[1-9][0-9]{0,8}|0[0-9]|-1|1[./: ]1|é|)\Z"), min_size=1))
def test_only_short_whole_numbers_are_read_as_numbers(texts):
    numbers = Joined(",".join(texts).encode(), b",").whole_numbers()
    if all(re.fullmatch("0|[1-9][0-9]{0,7}|", text) for text in texts):
        assert numbers.tolist() == [int(text or -1) for text in texts]
    else:
        assert numbers is None


keys = st.sampled_from(["", "0", "7", "10", "99999999", "100000000", "007", "-7", "a", '"'])


@given(st.lists(st.lists(st.tuples(keys, st.sampled_from("abc")), min_size=1), min_size=1))
def test_baskets_are_stored_in_key_order_whichever_batches_hold_numbers(batches):
    class InBatches(Source):
        description, selection = "some batches", Selection()

        def read(self, sink, watch):
            for batch in [*batches, [("8", "a"), ("8", "b"), ("8", "c")]]:
                sink(
                    batch_of(**dict(zip(("basket", "item"), zip(*batch, strict=True), strict=True)))
                )
            return Catalog()

    lines = {(key, "abc".index(item)) for batch in batches for key, item in batch if key}
    expected = {}
    for key, item in sorted({*lines, ("8", 0), ("8", 1), ("8", 2)}, key=lambda x: (len(x[0]), x)):
        expected.setdefault(key, []).append(item)
    with packed(InBatches(), Watch()) as (dataset,):
        assert list(dataset.blocks()) == [json.dumps(expected, separators=(",", ":")).encode()]
        assert dataset.n_rows_dropped == sum(not key for batch in batches for key, _ in batch)


def test_a_table_wider_than_the_screen_loses_nothing():
    cli("demo")
    numbers = [10**15 + n for n in range(80)]
    result = cli("sql", f"SELECT 'first' AS word, {', '.join(map(str, numbers))}")
    assert result.stdout.splitlines()[2].split() == ["first", *map(str, numbers)]


def test_items_that_share_a_label_are_told_apart():
    load_rows("store.db", [(1, "a", "tea"), (2, "b", "tea")], "basket, item, name")
    result = cli("mine", "store.db", *LINES_FLAGS, "--label", "name", "--min-count", 1)
    assert "tea (a)" in result.stdout
    assert "tea (b)" in result.stdout


@pytest.mark.parametrize("counting", ["auto", "plain"])
def test_a_long_run_mentions_duckdb_where_that_is_quicker(db, counting, monkeypatch):
    load_baskets("store.db", ["ab", "ab"])
    call = ["mine", "store.db", *LINES_FLAGS, "--min-count", 1, "--counting", counting, "--db", db]
    monkeypatch.setattr("apriori_db.cli.summaries._SLOW_COUNTING_SECONDS", 10**6)
    assert "duckdb" not in cli(*call).stderr
    monkeypatch.setattr("apriori_db.cli.summaries._SLOW_COUNTING_SECONDS", 0)
    assert ("--engine duckdb" in cli(*call).stderr) == (is_postgres(db) or counting == "plain")
