"""`diff`, against sets of baskets and SciPy."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import hypergeom

import apriori_db
from tests.harness.support import LINES, baskets_of, brute_force, cli, cli_json, load_rows

SHOPS = st.lists(st.sets(st.sampled_from("abcdef"), min_size=1), min_size=1, max_size=25)


def count(baskets, items):
    return sum(set(items) <= set(basket) for basket in baskets)


def lift(baskets, items):
    by_chance = math.prod(Fraction(count(baskets, [item]), len(baskets)) for item in items)
    return count(baskets, items) / len(baskets) / by_chance if by_chance and items[1:] else None


def check(changes, before, after, least_before, least_after):
    in_a, in_b = brute_force(before, least_before)[0], brute_force(after, least_after)[0]
    expected = {}
    for items in in_a | in_b:
        a, b, n = count(before, items), count(after, items), len(before) + len(after)
        kind = "appeared" if items not in in_a else "moved" if items in in_b else "vanished"
        chances = hypergeom(n, a + b, len(before))
        chance = min(1, 2 * chances.cdf(a), 2 * chances.sf(a - 1))
        if kind != "moved" or a != b or len(before) != len(after):
            figures = a, b, a / len(before), b / len(after), lift(before, items), lift(after, items)
            expected[items] = kind, pytest.approx((*figures, chance))
    assert {row.items: (row.change, row[3:]) for row in changes} == expected


def mined_by_town(db=None, **towns):
    lines = [
        (f"{town}{n}", item, town)
        for town, baskets in towns.items()
        for n, basket in enumerate(baskets)
        for item in basket
    ]
    load_rows("shop.db", lines, "basket TEXT, item TEXT, town TEXT")
    return apriori_db.mine_by("shop.db", "town", **LINES, db=db, min_count=3)


@pytest.mark.slow
@given(SHOPS, SHOPS, st.integers(1, 8), st.integers(1, 8))
def test_diff_equals_brute_force(before, after, least_before, least_after):
    a = apriori_db.mine(before, min_count=least_before)
    b = apriori_db.mine(after, min_count=least_after)
    check(a.diff(b), before, after, least_before, least_after)
    assert not a.diff(a)


def test_one_run_against_the_others(db):
    towns = {
        "Ayr": baskets_of("abc*5 de*3 a f"),
        "Bath": baskets_of("abc ab*2 de*2 gh*4 c"),
        "Cork": baskets_of("abc ade*3 xy*4"),
    }
    *_, cork = mined_by_town(db, **towns)
    check(cork.diff_from_others(), towns["Ayr"] + towns["Bath"], towns["Cork"], 6, 3)
    printed = cli_json("diff", "Cork", "--others", "--containing", "x", "--min-size", 2, "--db", db)
    assert [(row["items"], row["count_a"], row["count_b"]) for row in printed] == [
        (["x", "y"], 0, 4)
    ]


def test_orders_and_filters():
    a, b = mined_by_town(
        Ayr=baskets_of("ab*40 cd*5 c*20 d*20 e*15"), Bath=baskets_of("ab*10 cd*25 a*24 b*23 e*18")
    )
    for wanted, expected in [
        ({"sort": "fall", "limit": 1}, "ab"),
        ({"sort": "rise", "limit": 2}, "cd e"),
        ({"sort": "lift_rise", "limit": 2}, "cd ab"),
        ({"sort": "lift_fall", "limit": 1}, "ab"),
        ({"sort": "p_value", "significant": True}, "ab cd"),
        ({"containing_any": ["a", "e"], "max_size": 1}, "a e"),
    ]:
        assert ["".join(row.items) for row in a.diff(b, **wanted)] == expected.split(), wanted
    for words, error in [
        ("1", "Name two runs"),
        ("1 2 --others", "Name two runs"),
        ("1 2 --sort fal", "Did you mean 'fall'"),
        ("1 2 --containing z", "no item 'z'"),
    ]:
        assert error in cli("diff", *words.split()).stderr


def test_counts_that_a_run_left_out():
    lines = [(n, item, "fruit") for n, own in enumerate(baskets_of("abc*2 ab")) for item in own]
    load_rows("shop.db", lines, "basket INTEGER, item TEXT, aisle TEXT")
    whole = apriori_db.mine("shop.db", **LINES, category="aisle", min_count=2)
    for options, expected in [
        ({"max_size": 1, "snapshot": False}, {"abc": None, "ab": None, "aisle=fruit": None}),
        ({"max_size": 1}, {"abc": 2, "ab": 3, "aisle=fruit": None}),
        ({"exclude": ["c"]}, {"c": 2, "abc": 2}),
    ]:
        part = apriori_db.mine("shop.db", **LINES, min_count=2, **options)
        found = {"".join(row.items): row.count_b for row in whole.diff(part)}
        assert expected.items() <= found.items()
    with pytest.raises(apriori_db.UsageError, match="--by or --per"):
        whole.diff_from_others()
