"""Adding up totals over slices. Distinct customers add up because no two slices share one."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import FromClause, literal_column, select

from apriori_db.counting.primitives import Primitives, TotalRows
from apriori_db.counting.totals import queries
from apriori_db.counting.totals.itemsets import CodedItemsets
from apriori_db.counting.totals.sales import Sales, deal
from apriori_db.databases.work_tables.base import WorkTables
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.reading import check_total
from apriori_db.datasets.spool import Spool
from apriori_db.mining.levels import Lattice
from apriori_db.mining.totals import CountedTotals, Totals
from apriori_db.mining.universe import Universe
from apriori_db.watch import WORKERS

_LINES_AT_ONCE = 1_500_000
_BITS_AT_ONCE = 8 * (32 << 20)
_MOST_STAGED_SLICES = 16  # Each one scans all the baskets, and the server can spill to disk.


class TotalsCounter:
    def __init__(
        self, engine: Primitives[Any], dataset: Dataset, universe: Universe, lattice: Lattice
    ) -> None:
        self._engine, self._dataset, self._lattice = engine, dataset, lattice
        self._itemsets = CodedItemsets.of(lattice, universe)
        self._statements: list[str] = []

    def count(self, figures: tuple[str, ...], counting: str) -> CountedTotals:
        sums = np.zeros((len(self._lattice.counts_by_id) - 1, len(Totals._fields)), np.int64)
        rough = np.zeros(sums.shape)  # Unlike the exact sums, these cannot wrap around.
        for by_size in self._slices(figures, counting) if len(sums) else ():
            for size, rows in enumerate(by_size, 1):
                places = rows[:, 0] + self._lattice.first_id(size) - 1
                sums[places] += rows[:, 1:]
                rough[places] += rows[:, 1:]
        check_total(np.abs(rough).max(initial=0))  # Days that --lookback joins were read apart.
        totals = Totals(**{name: sums[:, Totals._fields.index(name)] for name in figures})
        return CountedTotals(totals, ";\n\n".join(self._statements) or None)

    def _slices(self, figures: tuple[str, ...], counting: str) -> Iterator[TotalRows]:
        if (staged := self._dataset.staged) is None:
            return self._on_client(is_plain=counting == "plain")
        return self._on_server(staged, figures)

    def _n_slices(self) -> int:
        full = max(
            self._dataset.n_lines / _LINES_AT_ONCE,
            self._dataset.n_baskets * self._itemsets.n_codes(2) / _BITS_AT_ONCE,
            int(self._lattice.counts_by_id.sum()) / self._engine.costs.slice_matches,
        )
        return WORKERS * math.ceil(full / WORKERS) if full > 0.5 else 1

    def _on_client(self, *, is_plain: bool) -> Iterator[TotalRows]:
        engine, itemsets, recoding = self._engine, self._itemsets, self._itemsets.recoding
        recoding = replace(recoding, codes=recoding.codes[:, self._dataset.ids])

        def count(tables: WorkTables, load: Callable[[], Any]) -> TotalRows:
            if not len(baskets := load()) or not len((sales := Sales.of(baskets, recoding)).items):
                return []
            if is_plain:
                return engine.totals_of_lines(tables, *engine.load_sales(tables, sales), itemsets)
            return engine.totals_of_sales(tables, sales, itemsets)

        with closing(Spool()) as spool:
            slices = deal(self._dataset, self._n_slices(), spool, engine.watch)
            yield from engine.each_recorded(count, slices, self._statements)

    def _on_server(self, staged: FromClause, figures: tuple[str, ...]) -> Iterator[TotalRows]:
        engine, recoding = self._engine, self._itemsets.recoding
        n_slices = min(self._n_slices(), _MOST_STAGED_SLICES) if engine.is_sliced else 1
        if n_slices > 1:
            number = engine.dealing_number(staged) if "n_customers" in figures else staged.c.basket
            in_slice = number % n_slices == literal_column("$1")
            staged = select(staged).where(in_slice).subquery("slice")
        unpacked = engine.unpacked(staged, with_amounts="revenue" in figures)
        sold = queries.staged_lines(unpacked, figures)

        def count(tables: WorkTables, bound: tuple[int, ...]) -> TotalRows:
            every_code = np.ones(len(recoding), bool)
            codes = tables.upload("codes", ["item", "code"], recoding.rows(every_code))
            coded = queries.coded_amounts(sold, codes, may_repeat=recoding.has_categories)
            lines = tables.create_as("lines", coded, *bound)
            baskets = tables.create_as("baskets", queries.basket_facts(sold), *bound)
            return engine.totals_of_lines(tables, lines, baskets, self._itemsets)

        slices: list[Any] = [(each,) for each in range(n_slices)] if n_slices > 1 else [()]
        return engine.each_recorded(count, slices, self._statements)
