"""The benchmark's inputs and its checks; nothing here depends on how long anything takes."""

import sqlite3
import sys
from contextlib import closing
from functools import reduce

import numpy as np
import pytest

from scripts.benchmarks import generate, inputs, peers
from scripts.benchmarks.goals import Goal
from scripts.benchmarks.timing import Job, JobError, Timer, check_same
from scripts.benchmarks.workloads import WORKLOADS

COUNTS = {(): 10, ("a",): 10, ("b",): 4, ("a", "b"): 4}


def store(n_lines, seed=0):
    return np.hstack([np.stack(chunk) for chunk in generate.store_lines(n_lines, seed)])


def without(items):
    return {other: count for other, count in COUNTS.items() if other != items}


def test_the_store_depends_on_its_seed_alone():
    assert np.array_equal(store(5_000), store(5_000))
    assert not np.array_equal(store(5_000), store(5_000, seed=1))


def test_the_store_has_its_stated_shape(monkeypatch):
    monkeypatch.setattr(generate, "CHUNK_LINES", 50_000)
    baskets, items = store(200_000)
    assert len(set(zip(baskets, items, strict=True))) == 200_000
    sizes = np.unique(baskets, return_counts=True)[1]
    assert 9 < sizes.mean() < 11
    assert sizes.max() > 60
    popularity = np.sort(np.bincount(items))[::-1] / len(sizes)
    assert popularity[0] > 0.4 > 0.02 > popularity[100] > 10 * popularity[5_000]
    assert len(set(generate.sku_names())) == 20_000
    assert abs(np.corrcoef(baskets, np.arange(len(baskets)))[0, 1]) < 0.02
    for bundle in generate.planted_bundles()[:10]:
        buyers = reduce(np.intersect1d, (baskets[items == item] for item in bundle))
        assert len(buyers) > 0.002 * len(sizes)


@pytest.mark.parametrize("name", ["store-10k", "50-baskets"])
def test_the_peers_loaders_give_the_baskets_of_the_table(tmp_path, name):
    pytest.importorskip("pyarrow")
    path = str(inputs.cached_file(tmp_path, WORKLOADS[name], "lines.sqlite"))
    parquet = inputs.cached_file(tmp_path, WORKLOADS[name], "lines.parquet")
    baskets = {}
    with closing(sqlite3.connect(path)) as connection:
        for basket, item in connection.execute("SELECT * FROM lines"):
            baskets.setdefault(basket, set()).add(str(item))
    for data in (peers.Grouped(path), peers.Columns(path), peers.Parquet(parquet)):
        found = sorted(sorted(set(basket)) for basket in data.lists(1))
        assert found == sorted(map(sorted, baskets.values()))


@pytest.mark.parametrize(
    "found",
    [without(("b",)), without(("a", "b")), COUNTS | {("c",): 4}, COUNTS | {("a",): 9}, {(): 11}],
)
def test_any_other_answer_is_refused(found):
    with pytest.raises(JobError):
        check_same(COUNTS, found, spare_universal=True)


def test_an_item_in_every_basket_may_be_missing_only_when_spared():
    check_same(COUNTS, without(("a",)), spare_universal=True)
    with pytest.raises(JobError, match="'a'"):
        check_same(COUNTS, without(("a",)))


def test_a_wrong_or_failed_job_gets_no_ratio_and_stops_no_other(tmp_path):
    def job(name, counts, code="pass"):
        return Job("shop", name, lambda: [sys.executable, "-S", "-c", code], lambda _: counts)

    ours, right = job("ours", COUNTS), job("right", COUNTS)
    wrong, broken = job("wrong", without(("b",))), job("broken", COUNTS, "1 / 0")
    Timer(tmp_path, repeat=2, limit=60).alternate([ours, wrong, broken, right])
    assert "differs from ours" in wrong.failure
    assert "ZeroDivisionError" in broken.failure
    assert len(right.times) == 2
    judged = [Goal(ours, "speed", [other]).judge() for other in (wrong, broken, right)]
    assert [cells is not None for cells in judged] == [False, False, True]


@pytest.mark.parametrize(
    ("kind", "bound", "expected"),
    [
        ("speed", 3, ("3.00x the speed of near", "≥ 3x", "met")),
        ("speed", 4, ("3.00x the speed of near", "≥ 4x", "**missed**")),
        ("time", 0.3, ("0.33x the time of near", "≤ 0.3x", "**missed**")),
    ],
)
def test_a_goal_takes_the_median_and_the_faster_peer(kind, bound, expected):
    times = {"ours": [1, 2, 90], "near": [6], "far": [20]}
    ours, *others = (Job("shop", name, list, times=times[name]) for name in times)
    assert Goal(ours, kind, others, bound).judge() == expected
