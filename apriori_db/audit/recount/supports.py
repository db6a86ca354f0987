"""Counting any itemset's baskets, in memory."""

from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np

from apriori_db.datasets.dataset import PartLoader
from apriori_db.mining.levels import Counts, Itemsets

Ids = tuple[int, ...]
_RARE = 20_000
"""For an item in fewer than one in so many baskets, a bitmap does not pay."""


class Recount:
    """Holds every basket twice over: its items by basket, and its number by item."""

    def __init__(self, parts: Iterable[PartLoader], stands_for: Itemsets, n_items: int) -> None:
        """`stands_for` gives each item of the dataset as the run's item and category (or -1)."""
        sizes, pieces = [], []
        for part in (load() for load in parts):
            made = stands_for[part.items]
            baskets = np.repeat(np.arange(len(part.sizes)), part.sizes)[:, None]
            lines = np.sort((baskets << 32 | made)[made >= 0])
            lines = lines[np.diff(lines, prepend=-1) != 0]
            sizes.append(np.bincount(lines >> 32))
            pieces.append(lines.astype(np.int32))
        self._sizes, self._items = np.concatenate(sizes), np.concatenate(pieces)
        self.n_baskets = len(self._sizes)
        self._ends = np.cumsum(self._sizes)
        self.item_counts = np.bincount(self._items, minlength=n_items)
        numbers = np.repeat(np.arange(self.n_baskets, dtype=np.int32), self._sizes)
        by_item = numbers[np.argsort(self._items, kind="stable")]
        self._baskets_of = np.split(by_item, np.cumsum(self.item_counts)[:-1])
        self._rare = set(np.flatnonzero(self.item_counts * _RARE < self.n_baskets).tolist())
        self._bitmap, self._common = cache(self._make_bitmap), lru_cache(64)(self._intersect)

    def partners(self, item: int, after: int = -1) -> tuple[Counts, Counts]:
        """Give the items, beyond `after`, that share baskets with this one, and how many each."""
        baskets = self._baskets_of[item]
        sizes = self._sizes[baskets]
        lines = np.arange(sizes.sum()) + np.repeat(self._ends[baskets] - np.cumsum(sizes), sizes)
        others = self._items[lines]
        partners, counts = np.unique(others[others > after], return_counts=True)
        return partners.astype(np.int64), counts

    def count(self, itemset: Ids) -> int:
        if self._rare.isdisjoint(itemset):
            return self._intersect(itemset).bit_count()
        baskets = min((self._baskets_of[item] for item in itemset), key=len)
        for item in itemset:
            own = self._baskets_of[item]
            baskets = baskets[own.take(own.searchsorted(baskets), mode="clip") == baskets]
        return len(baskets)

    def _intersect(self, itemset: Ids) -> int:
        """Give a bit for each basket that holds the itemset. Neighbours share their prefix's."""
        return self._common(itemset[:-1]) & self._bitmap(itemset[-1]) if itemset else -1

    def _make_bitmap(self, item: int) -> int:
        marks = np.zeros(self.n_baskets, bool)
        marks[self._baskets_of[item]] = True
        return int.from_bytes(np.packbits(marks).tobytes())
