"""Offers and their trials as the manual words them, in exact arithmetic."""

from collections import Counter, defaultdict
from fractions import Fraction
from itertools import permutations
from math import prod

RANKINGS = ["g", "confidence", "leverage", "jaccard", "lift"]


def exact_strength(ranking, n, x, y, xy):
    if ranking == "g":  # The likelihood ratio, less the factors that one item's offers share.
        cells = xy, x - xy, y - xy, n - x - y + xy
        return Fraction(prod(k**k for k in cells), y**y * (n - y) ** (n - y))
    return {
        "confidence": Fraction(xy, x),
        "leverage": Fraction(xy, n) - Fraction(x * y, n * n),
        "jaccard": Fraction(xy, x + y - xy),
        "lift": Fraction(n * xy, x * y),
    }[ranking]


def true_offers(baskets, n_offers, ranking="g", categories=None, exclude=()):
    """Give {item: [(offer, baskets with both, reason)]}. No ranking means best-sellers alone."""
    baskets, categories = [set(basket) - set(exclude) for basket in baskets], categories or {}
    n, sold = len(baskets), Counter(item for basket in baskets for item in basket)
    both = Counter(pair for basket in baskets for pair in permutations(basket, 2))
    sellers, lists = best_sellers(baskets), {}
    for item in sorted(sold):
        ranked = sorted(
            (-exact_strength(ranking, n, sold[item], sold[other], xy), -xy, other)
            for other in sold
            if ranking and (xy := both[item, other]) >= 2 and n * xy > sold[item] * sold[other]
        )
        reasons = {other: "together" for *_, other in ranked}
        for other in sellers:
            if categories.get(item) and categories.get(item) == categories.get(other):
                reasons.setdefault(other, "category")
        for other in sellers:
            reasons.setdefault(other, "best-seller")
        own = [(other, both[item, other], why) for other, why in reasons.items() if other != item]
        if own:
            lists[item] = own[:n_offers]
    return lists


def best_sellers(baskets):
    sold = Counter(item for basket in baskets for item in set(basket))
    return sorted(sold, key=lambda item: (-sold[item], item))


def true_trials(lists, sellers, held_out):
    """Give the trials, the hits, the hits beyond the 20 best-sellers, and the coverage."""
    found = [
        {offer for offer, *_ in lists.get(item, ())} & basket
        for basket in map(set, held_out)
        if len(basket) > 1
        for item in basket
    ]
    top, offered = set(sellers[:20]), {offer for own in lists.values() for offer, *_ in own}
    n_beyond = sum(bool(hits - top) for hits in found)
    return len(found), sum(map(bool, found)), n_beyond, len(offered) / max(1, len(sellers))


def listed(rows):
    lists = defaultdict(list)
    for row in rows:
        lists[row.item].append((row.offer, row.support_count, row.reason))
        assert row.rank == len(lists[row.item])
    assert list(lists) == sorted(lists)
    return lists
