"""Counting every pair that occurs, however rare. They are too many to hold, so they come in pieces.

A piece has all the pairs of some items with the commoner ones, so its counts are final.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from apriori_db.counting import queries
from apriori_db.counting.baskets.base import Baskets, Bounds
from apriori_db.counting.counter import Ids, SqlCounter
from apriori_db.counting.recoding import Recoding
from apriori_db.databases.work_tables.base import Columns, WorkTables
from apriori_db.datasets.dataset import PART_LINES, PartLoader
from apriori_db.datasets.sorting import summed_by_key
from apriori_db.mining.levels import Counted, Counts

PIECE_PAIRS = 4_000_000
"""About how many pairs within baskets, repeats included, make a piece."""


class AllPairsCounter(SqlCounter):
    """Counts the pairs of the dataset's own items, but for those that are excluded."""

    @property
    def n_pairs(self) -> int:
        """How many pairs the baskets hold, repeats included."""
        return int(self._pairs_by_first.sum())

    def pieces(self) -> Iterator[Counted]:
        """Yield each pair that occurs once, with its rarer item first."""
        before = np.cumsum(self._pairs_by_first) - self._pairs_by_first
        starts = np.flatnonzero(np.diff(before // PIECE_PAIRS, prepend=-1)).tolist()
        for start, stop in pairwise([*starts, len(self._ids)]):
            if self._pairs_by_first[start:stop].any():
                yield self._piece(self._narrowed(self._ids[start:], n_firsts=stop - start))

    @cached_property
    def _ids(self) -> Ids:
        own, counts = (
            np.flatnonzero(~self._universe.is_category),
            self._dataset.items.support_counts,
        )
        rarest_first = np.argsort(counts, kind="stable")
        return own[rarest_first[~self._universe.excluded[own[rarest_first]]]].astype(np.int32)

    @cached_property
    def _pairs_by_first(self) -> Counts:
        """Say in how many pairs within baskets each of `_ids` is the earlier one."""
        totals = np.zeros(len(self._ids), np.int64)
        if len(totals) > 1:
            measure = self._measure_parts if self._staged is None else self._measure_staged
            for codes, n_later in measure():
                np.add.at(totals, codes, n_later)
        return totals

    def _measure_parts(self) -> Iterator[Columns]:
        recoding = Recoding.of(self._universe, self._ids, 2, len(self._ids))

        def measure(load: PartLoader) -> Columns:
            part = recoding.apply(load())
            lasts = np.repeat(np.cumsum(part.sizes) - 1, part.sizes)
            return [part.items.astype(np.int64), lasts - np.arange(len(lasts))]

        return self._engine.watch.map(measure, self._dataset.parts)

    def _measure_staged(self) -> Iterator[Columns]:
        baskets, used = self._narrowed(self._ids), np.ones(len(self._ids), bool)

        def measure(tables: WorkTables, bounds: Bounds) -> Columns:
            return tables.fetch(queries.later_lines(baskets.lines(tables, bounds, used)))

        return baskets.each_slice(measure, baskets.row_slices())

    def _piece(self, baskets: Baskets) -> Counted:
        ids, n_firsts = baskets.recoding.ids, baskets.recoding.n_firsts

        def count(tables: WorkTables, bounds: Bounds) -> Columns:
            if self._forced == "plain":
                lines = baskets.lines(tables, bounds, np.ones(len(ids), bool))
                first, second, counts = self._engine.pairs_of_lines(tables, lines, n_firsts)
            else:  # Bitmaps cost by the pair that could occur, and nearly none of those does.
                first, second, counts = baskets.pairs(tables, bounds, n_firsts)
            return [first << 32 | second, counts]

        # Few slices, since each costs a group for every first item.
        slices = baskets.cut(math.ceil(baskets.shape.n_lines / PART_LINES))
        keys, counts = map(np.concatenate, zip(*baskets.each_slice(count, slices), strict=True))
        if len(slices) > 1:
            keys, counts = summed_by_key(keys, counts, merges=True)
        return Counted(np.column_stack((ids.take(keys >> 32), ids.take(keys & 2**32 - 1))), counts)
