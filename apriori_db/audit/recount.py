"""A second way to mine, for `verify`. It shares no step with the miner and its queries."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache, lru_cache
from itertools import accumulate, count

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import PartLoader
from apriori_db.mining.levels import Counted, Counts, Itemsets, Positions
from apriori_db.mining.lookup import as_keys, distinct, positions_in
from apriori_db.mining.universe import Universe

Ids = tuple[int, ...]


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
        # Too sparse for a bitmap to pay.
        self._rare = set(np.flatnonzero(self.item_counts * 20_000 < self.n_baskets).tolist())
        self._bitmap, self._common = cache(self._make_bitmap), lru_cache(64)(self._intersect)

    def partners(self, item: int, above: int | None = None) -> tuple[Counts, Counts]:
        """Give the items after this one, or after `above`, that share baskets with it; how many."""
        baskets = self._baskets_of[item]
        sizes = self._sizes[baskets]
        lines = np.arange(sizes.sum()) + np.repeat(self._ends[baskets] - np.cumsum(sizes), sizes)
        others = self._items[lines]
        partners, counts = np.unique(
            others[others > (item if above is None else above)], return_counts=True
        )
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
        return self._common(itemset[:-1]) & self._bitmap(itemset[-1]) if itemset else -1

    def _make_bitmap(self, item: int) -> int:
        marks = np.zeros(self.n_baskets, bool)
        marks[self._baskets_of[item]] = True
        return int.from_bytes(np.packbits(marks).tobytes())


def implied_candidates(frequent: Itemsets, prune: bool, universe: Universe) -> Itemsets:
    """Give the next level's candidates: the unions of two itemsets that differ in one item."""
    size, keys = frequent.shape[1], as_keys(frequent)
    # With every subset frequent, the two that differ in their last item are among them.
    places = [size - 1] if prune else range(size)
    shared = np.concatenate([np.delete(frequent, place, axis=1) for place in places])
    extras = np.concatenate([frequent[:, place] for place in places])
    order = np.argsort(groups := as_keys(shared), kind="stable")
    shared, extras, groups = shared[order], extras[order], np.append(groups[order], b"\xff")
    found, left = [np.empty((0, size + 1), np.int32)], np.arange(len(extras))
    for distance in count(1):
        if not len(left := left[groups[left] == groups[left + distance]]):
            break
        ours, theirs = extras[left], extras[left + distance]
        unions = np.sort(np.column_stack((shared[left], ours, theirs)), axis=1)
        unions = unions[universe.may_pair(ours, theirs)]
        for place in range(size - 1) if prune else ():
            unions = unions[positions_in(keys, np.delete(unions, place, axis=1)) >= 0]
        found.append(unions)
    return distinct(np.concatenate(found))


def closed_and_maximal(level: Counted, above: Counted | None) -> NDArray[np.bool_]:
    """Mark a level's closed itemsets, and its maximal ones."""
    marks, keys = np.ones((2, len(level)), bool), as_keys(level.itemsets)
    if above is not None:
        for place in range(above.size):
            subsets = positions_in(keys, np.delete(above.itemsets, place, axis=1))
            marks[0, subsets[level.counts[subsets] == above.counts]] = marks[1, subsets] = False
    return marks


def implied_rules(levels: Sequence[Counted], confidence: Fraction) -> Iterator[Counts]:
    """Yield, some at a time, rows of an antecedent's id, a consequent's id and their count."""
    top, bottom = confidence.as_integer_ratio()
    keys = cache(lambda size: as_keys(levels[size - 1].itemsets))
    first_ids = list(accumulate(map(len, levels), initial=1))
    counts = np.concatenate([[0], *(level.counts for level in levels)])
    needed = np.array([-(-n * top // bottom) for n in range(counts.max() + 1)])

    def ids_of(itemsets: Itemsets) -> Positions:
        size: int = itemsets.shape[1]
        return positions_in(keys(size), itemsets) + first_ids[size - 1]

    def moving(wholes: Counted, moved: list[int]) -> Iterator[Counts]:
        """Move one more item to the consequent. That never raises the confidence."""
        for place in range(max(moved, default=-1) + 1, wholes.size):
            antecedents = ids_of(np.delete(wholes.itemsets, places := [*moved, place], axis=1))
            if len(sure := wholes.where(kept := wholes.counts >= needed[counts[antecedents]])):
                consequents = ids_of(sure.itemsets[:, places])
                yield np.column_stack((antecedents[kept], consequents, sure.counts))
                if len(places) < wholes.size - 1:
                    yield from moving(sure, places)

    for level in levels[1:]:
        yield from moving(level, [])
