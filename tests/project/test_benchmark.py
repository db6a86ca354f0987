"""The benchmark's inputs and its checks; nothing here depends on how long anything takes."""

import sqlite3
import sys
from contextlib import closing
from functools import reduce
from itertools import pairwise

import numpy as np
import pytest

from scripts.benchmarks import generate, inputs, peers
from scripts.benchmarks.goals import Goal
from scripts.benchmarks.shop import N_DAYS, Shop
from scripts.benchmarks.timing import Job, JobError, Timer, check_same
from scripts.benchmarks.workloads import WORKLOADS
from tests.harness.support import query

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
    path = str(inputs.cached_file(tmp_path, WORKLOADS[name], "lines.sqlite"))
    parquet = inputs.cached_file(tmp_path, WORKLOADS[name], "lines.parquet")
    baskets = {}
    with closing(sqlite3.connect(path)) as connection:
        for basket, item in connection.execute("SELECT * FROM lines"):
            baskets.setdefault(basket, set()).add(str(item))
    for data in (peers.Grouped(path), peers.Columns(path), peers.Parquet(parquet)):
        found = sorted(sorted(set(basket)) for basket in data.lists(1))
        assert found == sorted(map(sorted, baskets.values()))


SOLD = """
    SELECT CAST(ordered_at AS TEXT), status, email, sku, quantity, round(amount * 100)
    FROM order_lines JOIN orders ON orders.id = order_id JOIN products ON products.id = product_id
    JOIN customers ON customers.id = customer_id ORDER BY order_lines.id
"""


@pytest.mark.slow
def test_a_shop_sells_the_same_whatever_its_database_its_keys_and_its_nights(new_database):
    whole, grown, other = map(new_database, ["sqlite", "postgres", "sqlite"])
    Shop(100_000).create(whole, n_days=3)
    Shop(100_000, has_uuids=True).create(grown, n_days=2)
    Shop(100_000, has_uuids=True).add_day(grown, 2)
    Shop(100_000, seed=1).create(other, n_days=3)
    assert query(whole, SOLD) == query(grown, SOLD) != query(other, SOLD)
    assert query(whole, SOLD)[-1][0].startswith("2025-01-03 ")


@pytest.mark.slow
def test_the_shop_has_its_stated_shape():
    Shop(1_000_000).create("shop.sqlite")
    [(n_lines, n_sold, n_orders, n_days, cancelled)] = query(
        "shop.sqlite",
        """SELECT count(*), count(DISTINCT product_id), count(DISTINCT order_id),
             count(DISTINCT date(ordered_at)), avg(status = 'cancelled')
           FROM order_lines JOIN orders ON orders.id = order_id""",
    )
    assert (n_lines, n_orders) == pytest.approx((1_000_000, 110_000), rel=0.01)
    assert (n_days, round(cancelled, 2)) == (N_DAYS, 0.03)
    assert 60_000 < n_sold < 70_000
    frequent = "SELECT 1 FROM order_lines GROUP BY product_id HAVING count(*) >= 110"
    assert 1_400 < len(query("shop.sqlite", frequent)) < 1_700


@pytest.mark.slow
def test_the_peers_loaders_give_a_shop_s_paid_baskets(db):
    Shop(100_000).create(db, n_days=10)
    baskets, paid = {}, "(SELECT id FROM orders WHERE status = 'paid')"
    for _, order, product, *_ in query(db, f"SELECT * FROM order_lines WHERE order_id IN {paid}"):
        baskets.setdefault(order, set()).add(str(product))
    assert 250 < len(baskets) < 300
    for data in (peers.Grouped(db, "shop"), peers.Columns(db, "shop")):
        starts, codes, names = data.sparse(1)
        found = (sorted(names[code] for code in codes[a:b]) for a, b in pairwise(starts))
        assert sorted(found) == sorted(map(sorted, baskets.values()))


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


def test_memory_is_held_against_the_fastest_peer_and_not_the_smallest():
    figures = [("ours", 1, 100), ("fast", 2, 400), ("small", 9, 50)]
    ours, *others = (Job("shop", name, list, times=[s], megabytes=mb) for name, s, mb in figures)
    assert Goal(ours, "memory", others, 0.5).judge()[::2] == ("0.25x the memory of fast", "met")
