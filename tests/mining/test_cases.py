"""Small inputs on which other miners have gone wrong, with their answers from brute force."""

import math
from itertools import combinations

import pytest

import apriori_db
from tests.harness.support import (
    LINES,
    LINES_FLAGS,
    baskets_of,
    candidate_counts,
    cli,
    counts,
    load_baskets,
    load_rows,
)


def expected(text):
    """Read `a:2 ab:1` as itemsets and their counts."""
    return {tuple(items): int(n) for items, n in (word.split(":") for word in text.split())}


def mine(db, baskets, support, confidence=None):
    return apriori_db.mine(
        baskets_of(baskets), db=db, min_support=support, min_confidence=confidence
    )


def confidences(rules):
    return {f"{''.join(r.antecedent)}>{''.join(r.consequent)}": r.confidence for r in rules}


@pytest.mark.parametrize(
    ("baskets", "support", "itemsets"),
    [
        pytest.param("ab*7 c*93", 0.07, "a:7 b:7 c:93 ab:7", id="on the threshold"),
        pytest.param("a*3 b c", 0.6, "a:3", id="threshold equals the best count"),
        pytest.param("a b c", 0.5, "", id="nothing is frequent"),
        pytest.param("aab ab c", 0.5, "a:2 b:2 ab:2", id="repeated item"),
        pytest.param("abc*2 ab a", 0.5, "a:4 b:3 c:2 ab:3 ac:2 bc:2 abc:2", id="in every basket"),
    ],
)
def test_itemsets(db, baskets, support, itemsets):
    assert counts(mine(db, baskets, support)) == expected(itemsets)


@pytest.mark.parametrize(
    ("baskets", "support", "confidence", "rules"),
    [
        pytest.param("a*3 b c", 0.6, 0, {}, id="threshold equals the best count"),
        pytest.param("a b c", 0.5, 0.5, {}, id="nothing is frequent"),
        pytest.param("ab*3 a c", 0.6, 0.75, {"a>b": 0.75, "b>a": 1}, id="on the threshold"),
        pytest.param("aab ab c", 0.5, 1, {"a>b": 1, "b>a": 1}, id="repeated item"),
        pytest.param(
            *("abc*2 ab ac bc", 0.4, 0.7),
            dict.fromkeys(["a>b", "a>c", "b>a", "b>c", "c>a", "c>b"], 0.75),
            id="triple with no passing rule",
        ),
        pytest.param(
            *("abc*2 b c", 0.5, 1),
            dict.fromkeys(["a>b", "a>c", "a>bc", "ab>c", "ac>b", "bc>a"], 1),
            id="consequent of two items",
        ),
        pytest.param(
            *("ab*2 ac*2", 0.5, 0.5),
            {"a>b": 0.5, "a>c": 0.5, "b>a": 1, "c>a": 1},
            id="one antecedent twice",
        ),
    ],
)
def test_rules(db, baskets, support, confidence, rules):
    assert confidences(mine(db, baskets, support, confidence).rules()) == rules


def test_a_longer_rule_of_equal_confidence_is_kept_but_redundant(db):
    run = mine(db, "abc*2 ac*2 b*2 d", 0.25, 0.6)
    assert confidences(run.rules()) == {"a>c": 1, "c>a": 1, "ab>c": 1, "bc>a": 1}
    assert confidences(run.rules(non_redundant=True)) == {"a>c": 1, "c>a": 1}


def test_conviction_is_infinite_at_full_confidence(db):
    (rule,) = mine(db, "ab*2 b c", 0.5, 1).rules()
    assert (rule.antecedent, rule.lift, rule.conviction) == (("a",), 4 / 3, math.inf)


def test_conviction_is_undefined_at_full_support(db):
    (rule,) = mine(db, "ab*2 b", 0.6, 1).rules()
    assert (rule.antecedent, rule.lift) == (("a",), 1)
    assert math.isnan(rule.conviction)


@pytest.mark.parametrize(
    ("support", "ways"), [(0, ["--min-count 1"]), (2, ["2%", "--min-count 2"])]
)
def test_a_senseless_support_is_refused(support, ways):
    store = load_baskets("store.sqlite", baskets_of("ab*2 a c"))
    result = cli("mine", store, "--min-support", support)
    assert result.exit_code == 2
    assert all(way in result.stderr for way in ways)


def test_nothing_frequent_is_a_success_that_gives_the_best_support(db):
    store = load_baskets("store.sqlite", baskets_of("a b c"))

    result = cli("mine", store, "--db", db, *LINES_FLAGS, "--min-support", 0.5)
    assert result.exit_code == 0
    assert "1 of 3" in result.stdout


def test_there_is_no_hidden_cap_on_size(db):
    run = mine(db, "abcdefghijk*2", 1)
    assert counts(run) == {own: 2 for n in range(1, 12) for own in combinations("abcdefghijk", n)}
    assert len(run.rules(1)) == 173_052


def test_a_quantity_is_not_a_count(db):
    rows = [(1, "a", 5), (2, "a", 1), (2, "b", 3), (3, "b", 2)]
    load_rows(db, rows, "basket INT, item TEXT, qty INT")
    run = apriori_db.mine(db, db=db, **LINES, min_support=0.6)
    assert counts(run) == expected("a:2 b:2")
    assert candidate_counts(run)["a", "b"] == 1


def test_padding_is_no_item(db):
    baskets = [["a", "b", "c"], ["a", None, None], ["b", math.nan, math.nan]]
    run = apriori_db.mine(baskets, db=db, min_support=0.6)
    assert (run.n_baskets, counts(run)) == (3, expected("a:2 b:2"))


def test_a_comma_inside_a_name_is_part_of_it(db):
    found = counts(apriori_db.mine([["a,b", "c"]] * 2 + [["a", "b,c"]], db=db, min_support=0.3))
    assert (len(found), found["a,b", "c"], found["a", "b,c"]) == (6, 2, 1)


def test_leading_zeros_are_kept(db):
    run = apriori_db.mine([["007", "x"], ["7", "x"], ["007", "y"]], db=db, min_support=0.6)
    assert counts(run) == {("007",): 2, ("x",): 2}
