"""Baskets on this machine: narrowed once, set aside on disk, and uploaded a slice at a time."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import FromClause

from apriori_db.counting.baskets.base import Baskets, Bounds
from apriori_db.counting.bitmaps import Bitmaps, whole_bitmaps
from apriori_db.counting.costs import Shape
from apriori_db.counting.primitives import Primitives
from apriori_db.counting.recoding import Marks, Recoding
from apriori_db.databases.work_tables.base import Columns, WorkTables
from apriori_db.datasets.dataset import Part, PartLoader
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.mining.levels import Counts


class ClientBaskets(Baskets):
    def __init__(
        self,
        engine: Primitives[Any],
        recoding: Recoding,
        statements: list[str],
        parts: Sequence[PartLoader],
    ) -> None:
        super().__init__(engine, recoding, statements)
        self.costs, self._spool = engine.costs, Spool()
        self._parts: list[tuple[Spooled, Spooled]] = []
        n_lines = n_pairs = 0
        try:
            for part in engine.watch.map(lambda load: recoding.apply(load()), parts):
                self._parts.append((self._spool.put(part.sizes), self._spool.put(part.items)))
                n_lines += len(part.items)
                n_pairs += int(part.sizes @ (part.sizes - 1)) // 2
        except BaseException:
            self.close()
            raise
        self._starts = np.cumsum([0, *(sizes.length for sizes, _ in self._parts)])
        self.shape = Shape(int(self._starts[-1]), n_lines, n_pairs)
        self._bitmaps: dict[Bounds, Spooled] = {}

    def close(self) -> None:
        self._spool.close()

    def cut(self, n_slices: int) -> list[Bounds]:
        edges = np.arange(n_slices + 1) * self.shape.n_baskets // n_slices
        return list(pairwise(sorted(set(edges.tolist()))))

    def code_counts(self) -> Counts:
        counts = np.zeros(len(self.recoding), np.int64)
        for _, codes in self._parts:
            counts += np.bincount(codes.load(), minlength=len(counts))
        return counts

    def count_pairs_within(self) -> int:
        return self.shape.n_pairs

    def lines(self, tables: WorkTables, bounds: Bounds, used: Marks) -> FromClause:
        return self.engine.load_lines(tables, *self._load(*bounds).lines_of(used))

    def pairs(self, tables: WorkTables, bounds: Bounds, n_firsts: int) -> Columns:
        return self.engine.pairs_of_part(tables, self._load(*bounds), len(self.recoding), n_firsts)

    def bitmap_slices(self, used: Marks) -> list[Bounds]:
        def made(bounds: Bounds) -> Spooled:
            return self._spool.put(whole_bitmaps(self._load(*bounds), used).ravel())

        if not self.has_bitmaps(used):
            slices = self.cut(self.n_bitmap_slices(used.sum()))
            self._bitmaps = dict(zip(slices, self.engine.watch.map(made, slices), strict=True))
            self.with_bitmaps = used
        return list(self._bitmaps)

    def bitmaps(self, tables: WorkTables, bounds: Bounds, used: Marks) -> FromClause:
        wanted = used[self.with_bitmaps]
        bits = self._bitmaps[bounds].load().reshape(len(wanted), -1)
        bits = bits if wanted.all() else bits[wanted]
        bitmaps = Bitmaps.cut(np.flatnonzero(used), bits, self.costs.span_baskets)
        return self.engine.load_bitmaps(tables, bitmaps)

    def _load(self, first: int, stop: int) -> Part:
        found = []
        for start, (sizes, codes) in zip(self._starts, self._parts, strict=False):
            if start < stop and first < start + sizes.length:
                before, own = np.split(sizes.load()[: stop - start], [max(0, first - start)])
                found.append((own, codes.load(int(before.sum()), int(before.sum() + own.sum()))))
        return Part(*map(np.concatenate, zip(*found, strict=True)))
