"""A second way to count, for `verify`. It shares nothing with the engines and their queries."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, combinations

import numpy as np
from numpy.typing import NDArray

Ids = tuple[int, ...]
Numbers = NDArray[np.int64]


class Recount:
    """Holds every basket twice over: its items by basket, and its number by item."""

    def __init__(self, blocks: Iterable[bytes], stands_for: list[list[int]], n_items: int) -> None:
        """`stands_for` gives, for each item of the dataset, the items of the run that it makes."""
        is_as_stored = all(made == [item] for item, made in enumerate(stands_for))
        sizes, pieces = [], []
        for block in blocks:
            baskets = list(json.loads(block).values())
            if not is_as_stored:
                baskets = [{made for item in own for made in stands_for[item]} for own in baskets]
            sizes.append(np.fromiter(map(len, baskets), np.int64))
            pieces.append(np.fromiter(chain.from_iterable(baskets), np.int32))
        self._sizes, self._items = np.concatenate(sizes), np.concatenate(pieces)
        self.n_baskets = len(self._sizes)
        self._ends = np.cumsum(self._sizes)
        self.item_counts = np.bincount(self._items, minlength=n_items)
        numbers = np.repeat(np.arange(self.n_baskets, dtype=np.int32), self._sizes)
        by_item = numbers[np.argsort(self._items, kind="stable")]
        self._baskets_of = np.split(by_item, np.cumsum(self.item_counts)[:-1])
        self._bits: dict[int, int] = {}

    def partners(self, item: int) -> tuple[Numbers, Numbers]:
        """Give the later items that share a basket with this one, and in how many baskets."""
        baskets = self._baskets_of[item]
        sizes = self._sizes[baskets]
        lines = np.arange(sizes.sum()) + np.repeat(self._ends[baskets] - np.cumsum(sizes), sizes)
        others = self._items[lines]
        partners, counts = np.unique(others[others > item], return_counts=True)
        return partners.astype(np.int64), counts

    def count(self, itemset: Ids) -> int:
        rarest = min(itemset, key=self.item_counts.__getitem__)
        if self.item_counts[rarest] * 20_000 < self.n_baskets:  # Too sparse for a bitmap to pay.
            baskets = self._baskets_of[rarest]
            for item in itemset:
                own = self._baskets_of[item]
                baskets = baskets[own.take(own.searchsorted(baskets), mode="clip") == baskets]
            return len(baskets)
        common = -1
        for item in itemset:
            if item not in self._bits:
                marks = np.zeros(self.n_baskets, bool)
                marks[self._baskets_of[item]] = True
                self._bits[item] = int.from_bytes(np.packbits(marks).tobytes())
            common &= self._bits[item]
        return common.bit_count()


def implied_candidates(
    frequent: Iterable[Ids], prune: bool, category_of: Mapping[int, int]
) -> set[Ids]:
    """Give the next level's candidates, straight from their definition."""
    known = set(frequent)
    extras_of = defaultdict(list)
    for itemset in sorted(known):
        for place in [len(itemset) - 1] if prune else range(len(itemset)):
            extras_of[itemset[:place] + itemset[place + 1 :]].append(itemset[place])
    unions = (
        tuple(sorted((*shared, ours, theirs)))
        for shared, extras in extras_of.items()
        for ours, theirs in combinations(extras, 2)
        if category_of.get(ours) != theirs and category_of.get(theirs) != ours
    )
    return {
        union
        for union in unions
        if not prune or known.issuperset(combinations(union, len(union) - 1))
    }
