"""A question about a few items reads a few rows, however many the run has."""

from itertools import combinations

import numpy as np
import pytest

import apriori_db
from apriori_db.databases import sqlite
from apriori_db.ledger.reading import StoredRun
from tests.harness.support import brute_force, random_baskets


def refusal(run):
    with pytest.raises(apriori_db.LimitError):
        run.rules(0, max_rules=100)


QUESTIONS = {
    "why": lambda run: run.why(list("abcde")),
    "why not": lambda run: run.why(list("abcdz")),
    "recommend": lambda run: list(run.recommend(["a", "b"])),
    "pairs": lambda run: list(run.candidates(level=2, frequent=False, limit=20)),
    "best": lambda run: list(run.itemsets(limit=3)),
    "findings": lambda run: list(run.pairs(limit=10)),
    "refusal": refusal,
}


@pytest.mark.slow
def test_few_rows_are_read(monkeypatch):
    n_rows = len(apriori_db.mine([*[list("abcdefghijklmnop")] * 2, ["z"]], min_count=2).itemsets())
    steps, open_file = [], sqlite.open_file

    def counting_steps(*arguments, **options):
        driver = open_file(*arguments, **options)
        driver.set_progress_handler(lambda: steps.append(None), 10)
        return driver

    monkeypatch.setattr(sqlite, "open_file", counting_steps)
    for name, ask in QUESTIONS.items():
        steps.clear()
        ask(apriori_db.open_ledger().run())
        assert 0 < 10 * len(steps) < n_rows, name  # To pass a row takes SQLite several steps.


@pytest.mark.parametrize("seed", range(3))
def test_searches_equal_brute_force(db, seed):
    baskets = random_baskets(seed, n_baskets=150, n_items=12, largest=9)
    run = apriori_db.mine(baskets, db=db, min_count=3)
    stored, (frequent, candidates) = (
        StoredRun(run._stored.database, run.id),
        brute_force(baskets, 3),
    )
    for size in range(1, 8):
        asked = np.array([*combinations(range(len(stored.universe)), size)])[:: 1 + 5 * seed]
        texts = [tuple(stored.universe.texts[item] for item in own) for own in asked]
        counts = stored.frequent_counts(asked)
        assert counts.tolist() == [frequent.get(own, -1) for own in texts]
        counts[counts < 0] = stored.rejected_counts(asked[counts < 0])
        assert counts.tolist() == [candidates.get(own, -1) for own in texts]


@pytest.mark.parametrize("wanted", [{}, {"min_size": 3}, {"containing": ["i1", "i10"]}], ids=str)
def test_a_first_page_is_the_head_of_the_whole(wanted):
    baskets = [*random_baskets(4, n_items=12), *[["i1", "i10", "x", "y", "z", "w"]] * 60]
    run = apriori_db.mine(baskets, min_count=2)
    whole = list(run.itemsets(**wanted))
    assert {row.items for row in whole} == {
        own
        for own in brute_force(baskets, 2)[0]
        if len(own) >= wanted.get("min_size", 1) and set(own) >= set(wanted.get("containing", ()))
    }
    for limit in range(1, 18):
        assert list(run.itemsets(limit=limit, **wanted)) == whole[:limit]
