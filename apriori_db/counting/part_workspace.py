"""Counting on an engine in this process: each part of the baskets in tables of its own.

The parts are counted side by side and their counts added, so memory follows the part.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Dialect

from apriori_db.counting import queries
from apriori_db.counting.bitmaps import SPARSE_BLOCK_BASKETS, Bitmaps, room_for
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.queries import BITMAPS, LINES, work_table
from apriori_db.counting.workspace import LOOKUPS_A_BITMAP, Form, Recoding, Workspace
from apriori_db.databases.statements import Query, render
from apriori_db.datasets.dataset import Part
from apriori_db.datasets.spool import Spooled
from apriori_db.mining.levels import Counts, Itemsets

_BITMAP_BASKETS = 1 << 18


class PartTables(ABC):
    """The work tables of one part. See `queries` for their columns."""

    @abstractmethod
    def load_lines(
        self, items: NDArray[np.int32], baskets: NDArray[np.int32], *, for_pairs: bool
    ) -> None: ...

    @abstractmethod
    def load_bitmaps(self, bitmaps: Bitmaps) -> None: ...

    @abstractmethod
    def load_candidates(self, names: list[str], candidates: Itemsets) -> None: ...

    @abstractmethod
    def fetch(self, sql: str, names: Iterable[str]) -> list[Counts]:
        """Run a query of integers, and give its named columns."""


Tables = TypeVar("Tables", bound=PartTables)


class PartWorkspace(Workspace, Generic[Tables]):
    dialect: Dialect

    @abstractmethod
    def tables(self) -> AbstractContextManager[Tables]: ...

    def narrow(self, recoding: Recoding) -> None:
        super().narrow(recoding)
        # For bitmaps, parts are put together: a look-up costs more than a longer bitmap.
        n_jobs = min(len(self.parts), math.ceil(self.shape.n_baskets / _BITMAP_BASKETS))
        self._bitmap_jobs = [self.parts[first::n_jobs] for first in range(n_jobs)]
        self._whole: dict[int, tuple[Counts, Spooled]] = {}
        self._job_baskets = max(1, math.ceil(self.shape.n_baskets / max(1, n_jobs)))

    def block_baskets(self, n_items: int) -> int:
        return self._job_baskets if n_items <= room_for(self._job_baskets) else SPARSE_BLOCK_BASKETS

    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        used = np.arange(self.shape.n_items) >= firsts.start
        if form == "bitmaps":
            query = queries.pairs_by_bitmaps(BITMAPS, self.common_bits)
        else:
            query = queries.with_firsts(queries.pairs_by_rows(LINES), firsts, len(used))

        def load(tables: Tables, job: int) -> None:
            if form == "bitmaps":
                tables.load_bitmaps(self._bitmaps(job, used))
            else:
                part = self.parts[job]()
                tables.load_lines(part.items, part.basket_of_line(), for_pairs=True)

        return self._count(query, form, load, totals.add)

    def itemsets(self, form: Form, candidates: Itemsets) -> tuple[Counts, str]:
        used = np.bincount(candidates.ravel(), minlength=self.shape.n_items) > 0
        room = room_for(self._job_baskets)
        # A bitmap of each prefix saves all but two look-ups a candidate.
        is_new = np.append(True, (candidates[1:, :-1] != candidates[:-1, :-1]).any(axis=1))
        pays = len(candidates) * (candidates.shape[1] - 2) > LOOKUPS_A_BITMAP * is_new.sum()
        if form != "bitmaps" or 2 * used.sum() > room or not pays:
            return self._by_items(form, np.sort(candidates, axis=1), used)
        cuts = np.flatnonzero(is_new)[room // 2 :: room // 2]
        pieces = zip(np.split(candidates, cuts), np.split(is_new, cuts), strict=True)
        counts, sql = zip(*(self._by_prefixes(*piece, used) for piece in pieces), strict=True)
        return np.concatenate(counts), sql[0]

    def _by_items(
        self, form: Form, candidates: Itemsets, used: NDArray[np.bool_]
    ) -> tuple[Counts, str]:
        def load(tables: Tables, job: int) -> None:
            if form == "bitmaps":
                tables.load_bitmaps(self._bitmaps(job, used))
            else:
                tables.load_lines(*self.parts[job]().lines_of(used), for_pairs=False)

        return self._count_candidates(form, candidates, load)

    def _by_prefixes(
        self, candidates: Itemsets, is_new: NDArray[np.bool_], used: NDArray[np.bool_]
    ) -> tuple[Counts, str]:
        prefixes, lasts, n_items = candidates[is_new, :-1], candidates[:, -1], len(used)
        is_last = np.bincount(lasts, minlength=n_items) > 0

        def load(tables: Tables, job: int) -> None:
            tables.load_bitmaps(self._bitmaps(job, used).with_itemsets(is_last, prefixes))

        pairs = np.column_stack((n_items + np.cumsum(is_new) - 1, lasts))
        return self._count_candidates("bitmaps", pairs, load)

    def _count_candidates(
        self, form: Form, candidates: Itemsets, load: Callable[[Tables, int], None]
    ) -> tuple[Counts, str]:
        names = queries.candidate_columns(candidates.shape[1])
        table = work_table("candidates", *names)
        if form == "bitmaps":
            query = queries.itemsets_by_bitmaps(table, BITMAPS, self.common_bits)
        else:
            query = queries.itemsets_by_rows(table, LINES)
        totals = np.zeros(len(candidates), np.int64)

        def load_all(tables: Tables, job: int) -> None:
            tables.load_candidates(names, candidates)
            load(tables, job)

        def add(ids: Counts, counts: Counts) -> None:
            totals[ids] += counts

        return totals, self._count(query, form, load_all, add)

    def _count(
        self,
        query: Query,
        form: Form,
        load: Callable[[Tables, int], None],
        add: Callable[..., None],
    ) -> str:
        """Run a query on the tables of each job, pass on its columns, and give its SQL."""
        sql = render(query, self.dialect)

        def count(job: int) -> list[Counts]:
            with self.tables() as tables:
                load(tables, job)
                return tables.fetch(sql, query.selected_columns.keys())

        jobs = self._bitmap_jobs if form == "bitmaps" else self.parts
        for columns in self.watch.map(count, range(len(jobs))):
            add(*columns)
        return sql

    def _bitmaps(self, job: int, used: NDArray[np.bool_]) -> Bitmaps:
        """Give a job's bitmaps. Whole ones are set aside, since later levels use fewer items."""
        if job in self._whole:
            items, bits = self._whole[job]
            if used.take(items).sum() == used.sum():
                kept = Bitmaps(items, np.zeros_like(items), bits.load().reshape(len(items), -1))
                return kept.only(used)
        parts = (load() for load in self._bitmap_jobs[job])
        if used.sum() > room_for(self._job_baskets):
            return Bitmaps.in_blocks(Part.of_parts(parts), used, SPARSE_BLOCK_BASKETS)
        bitmaps = Bitmaps.whole(parts, used)
        self._whole[job] = bitmaps.items, self.spool.put(bitmaps.bits.ravel())
        return bitmaps
