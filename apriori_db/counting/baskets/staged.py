"""Baskets that are staged in the server: narrowed there by SQL, as each slice is read."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from sqlalchemy import FromClause, func, select

from apriori_db.counting import queries
from apriori_db.counting.baskets.base import Baskets, Bounds
from apriori_db.counting.costs import Shape
from apriori_db.counting.primitives import Primitives
from apriori_db.counting.recoding import Marks, Recoding
from apriori_db.databases.statements import Query, within_bounds
from apriori_db.databases.work_tables.base import Columns, WorkTables
from apriori_db.mining.levels import Counts

# Setting one bit in SQL copies the whole bitmap, so those that a server makes are short.
_SPAN_BASKETS = 2048


class StagedBaskets(Baskets):
    def __init__(
        self,
        engine: Primitives[Any],
        recoding: Recoding,
        statements: list[str],
        staged: FromClause,
        shape: Shape,
    ) -> None:
        super().__init__(engine, recoding, statements)
        self._staged, self.shape = staged, shape
        self._span = min(_SPAN_BASKETS, engine.costs.span_baskets, shape.n_baskets // 64 * 64 + 64)
        self.costs = replace(engine.costs, bit=engine.costs.staged_bit, span_baskets=self._span)
        self._lasting = engine.lasting_tables()
        if self._lasting:
            self._lasting.statements = statements

    def close(self) -> None:
        if self._lasting:
            self._lasting.close()

    def cut(self, n_slices: int) -> list[Bounds]:
        if n_slices == 1 or not self.engine.is_sliced:
            return [()]
        first, last = (basket // self._span for basket in self._first_and_last)
        step = (last - first) // int(n_slices) + 1  # No span may lie in two slices.
        return [(at * self._span, (at + step) * self._span) for at in range(first, last + 1, step)]

    def code_counts(self) -> Counts:
        counts = np.zeros(len(self.recoding), np.int64)
        for codes, found in self._fetch_of_lines(queries.item_counts):
            counts[codes] += found
        return counts

    def count_pairs_within(self) -> int:
        found = self._fetch_of_lines(queries.basket_sizes)
        return sum(int(n_baskets @ (sizes * (sizes - 1))) // 2 for sizes, n_baskets in found)

    def lines(self, tables: WorkTables, bounds: Bounds, used: Marks) -> FromClause:
        return tables.create_as("lines", select(self._coded(tables, bounds, used)), *bounds)

    def pairs(self, tables: WorkTables, bounds: Bounds, n_firsts: int) -> Columns:
        lines = self._coded(tables, bounds)
        return self.engine.pairs_of_staged(tables, lines, bounds, len(self.recoding), n_firsts)

    def bitmap_slices(self, used: Marks) -> list[Bounds]:
        slices = self.cut(self.n_bitmap_slices(used.sum()))
        if self._lasting and not self.has_bitmaps(used):
            self._lasting.drop(*self._lasting.made)
            kept = self._lasting.create("bitmaps", item="INTEGER", span="INTEGER", bits="VARBIT")

            def fill(tables: WorkTables, bounds: Bounds) -> None:
                tables.insert(kept, self._made_bitmaps(tables, bounds, used), *bounds)

            list(self.each_slice(fill, self.row_slices()))
            self._lasting.index(kept, "span")
            self._lasting.filled(kept)
            self.with_bitmaps = used
        return slices

    def bitmaps(self, tables: WorkTables, bounds: Bounds, used: Marks) -> FromClause:
        if not self._lasting:
            return tables.create_as("bitmaps", self._made_bitmaps(tables, bounds, used), *bounds)
        (kept,), wanted = self._lasting.made, self._codes(tables, used)
        query = select(kept).where(kept.c.item.in_(select(wanted.c.code)))
        if bounds:
            query = query.where(*within_bounds(kept.c.span))
        return tables.create_as("bitmaps", query, *(basket // self._span for basket in bounds))

    @cached_property
    def _first_and_last(self) -> list[int]:
        basket = self._staged.c.basket
        query = select(func.min(basket), func.max(basket))
        (rows,) = self.each_slice(lambda tables, _: tables.rows(query), [()])
        return list(rows[0])

    def _fetch_of_lines(self, query_of: Callable[[FromClause], Query]) -> list[Columns]:
        def fetch(tables: WorkTables, bounds: Bounds) -> Columns:
            return tables.fetch(query_of(self._coded(tables, bounds)), *bounds)

        return list(self.each_slice(fetch, self.row_slices()))

    def _made_bitmaps(self, tables: WorkTables, bounds: Bounds, used: Marks) -> Query:
        return queries.bitmaps_of(self._coded(tables, bounds, used), self.engine.bits, self._span)

    def _codes(self, tables: WorkTables, used: Marks) -> FromClause:
        return tables.upload("codes", ["item", "code"], self.recoding.rows(used))

    def _coded(self, tables: WorkTables, bounds: Bounds, used: Marks | None = None) -> FromClause:
        """Select a slice's lines of the used codes. The statement must be bound to `bounds`."""
        used = np.ones(len(self.recoding), bool) if used is None else used
        recoding, codes, unpacked = self.recoding, self._codes(tables, used), self.engine.unpacked
        baskets: FromClause = self._staged
        if bounds:
            baskets = select(baskets).where(*within_bounds(baskets.c.basket)).subquery("slice")
        if recoding.n_firsts < len(recoding):
            held = queries.baskets_with_firsts(baskets, unpacked(baskets), codes, recoding.n_firsts)
            baskets = held.subquery("holding")
        lines = queries.coded_lines(unpacked(baskets), codes, may_repeat=recoding.has_categories)
        return lines.subquery("lines")
