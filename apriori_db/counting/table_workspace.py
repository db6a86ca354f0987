"""Counting on a server, which holds a whole dataset in work tables. This is the portable way."""

from abc import abstractmethod
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import FromClause, func, literal_column, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting import queries
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.work_tables import WorkTables
from apriori_db.counting.workspace import Form, Recoding, Shape, Workspace
from apriori_db.databases.statements import Expression, Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.mining.levels import Counts, Itemsets
from apriori_db.watch import Watch


class TableWorkspace(Workspace):
    """Keeps `lines(basket, item)`, and makes bitmaps of 64 baskets from it when they are wanted."""

    filters_bitmaps = False
    """Whether the bitmaps that no candidate needs are best dropped before each join."""

    def __init__(self, dataset: Dataset, watch: Watch, tables: WorkTables) -> None:
        super().__init__(dataset, watch)
        self.tables = tables
        self._built: dict[str, TableClause] = {}

    def close(self) -> None:
        super().close()
        with suppress(SQLAlchemyError):
            self._discard()

    def count_codes(self, recoding: Recoding) -> Counts:
        if self.dataset.staged is None:
            return super().count_codes(recoding)
        lines = self._recoded(recoding).subquery()
        query = select(lines.c.item, func.count().label("baskets")).group_by(lines.c.item)
        codes, found = self.tables.fetch(query)
        counts = np.zeros(recoding.n_codes, np.int64)
        counts[codes] = found
        return counts

    def narrow(self, recoding: Recoding) -> None:
        self._discard()
        if self.dataset.staged is None:
            super().narrow(recoding)
            return
        sizes = self.narrow_staged(recoding).subquery()
        n = sizes.c[0]
        query = select(n, func.count().label("baskets")).group_by(n)
        size, baskets = self.tables.fetch(query)
        totals = (baskets, baskets * size, baskets * (size * (size - 1) // 2))
        self.shape = Shape(recoding.n_codes, *(int(total.sum()) for total in totals))

    def block_baskets(self, n_items: int) -> int:
        return 64

    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        if form == "bitmaps":
            query = queries.pairs_by_bitmaps(self._bitmaps(np.array(firsts)), self.common_bits)
        else:
            query = queries.pairs_by_rows(self.lines())
        query = queries.with_firsts(query, firsts, self.shape.n_items)
        for columns in self.count_pairs(query):
            totals.add(*columns)
        return self.tables.sql(query)

    def count_pairs(self, query: Query) -> Iterable[list[Counts]]:
        """Run a pair query, whole or in slices whose counts add up."""
        return [self.tables.fetch(query)]

    def itemsets(self, form: Form, candidates: Itemsets) -> tuple[Counts, str]:
        counts = np.zeros(len(candidates), np.int64)
        rarest_first = np.sort(candidates, axis=1)
        rows = np.column_stack((np.arange(len(candidates), dtype=np.int32), rarest_first))
        names = queries.candidate_columns(candidates.shape[1])
        table = self.tables.upload("candidates", names, rows)
        if form == "bitmaps":
            used = np.flatnonzero(np.bincount(candidates.ravel()))
            bitmaps = self._bitmaps(used)
            query = queries.itemsets_by_bitmaps(
                table, bitmaps, self.common_bits, filtered=self.filters_bitmaps
            )
        else:
            query = queries.itemsets_by_rows(table, self.lines())
        ids, found = self.tables.fetch(query)
        counts[ids] = found
        self.tables.drop(table)
        return counts, self.tables.sql(query)

    def lines(self) -> TableClause:
        if "lines" not in self._built:
            self._built["lines"] = self.load_lines()
        return self._built["lines"]

    def load_lines(self) -> TableClause:
        table = self.tables.create("lines", basket="INTEGER", item="INTEGER")
        for first, load in zip(self.first_baskets, self.parts, strict=False):
            self.watch.check()
            part = load()
            self.tables.append(table, np.column_stack((part.basket_of_line() + first, part.items)))
        self.tables.filled(table)
        return table

    @abstractmethod
    def staged_lines(self) -> FromClause:
        """Give (basket, item) of a dataset that never left the engine."""

    def narrow_staged(self, recoding: Recoding) -> Query:
        """Store the recoded lines, and select the size of each basket."""
        table = self._built["lines"] = self.tables.create_as("lines", self._recoded(recoding))
        return select(func.count().label("size")).select_from(table).group_by(table.c.basket)

    def bitmap_lines(self) -> FromClause:
        return self.lines()

    @abstractmethod
    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        """Spell a basket's block, and the aggregate that sets the bits of a block's baskets."""

    def new_bitmaps(self) -> TableClause:
        return self.tables.create("bitmaps", item="INTEGER", block="BIGINT", bits="BIGINT")

    def add_bitmaps(self, table: TableClause, items: NDArray[np.intp]) -> None:
        lines, wanted = self.bitmap_lines(), self.tables.upload("wanted", ["item"], items[:, None])
        block, bits = self.block_and_bits(lines.c.basket)
        query = select(lines.c.item, block.label("block"), bits.label("bits"))
        query = query.where(lines.c.item.in_(select(wanted.c.item)))
        self.fill_bitmaps(table, query.group_by(literal_column("1"), literal_column("2")))
        self.tables.drop(wanted)

    def fill_bitmaps(self, table: TableClause, query: Query) -> None:
        self.tables.run(f"INSERT INTO {self.tables.quoted(table)} {self.tables.sql(query)}")

    def _bitmaps(self, items: NDArray[np.intp]) -> TableClause:
        """Give the table of bitmaps, once it holds those of these items."""
        if "bitmaps" not in self._built:
            self._built["bitmaps"] = self.new_bitmaps()
            self._has_bitmaps = np.zeros(self.shape.n_items, bool)
        table = self._built["bitmaps"]
        if len(missing := items[~self._has_bitmaps[items]]):
            self.add_bitmaps(table, missing)
            self.tables.filled(table)
            self._has_bitmaps[missing] = True
        return table

    def _recoded(self, recoding: Recoding) -> Query:
        self.tables.drop(self._built.pop("codes", None))
        codes = self.tables.upload("codes", ["item", "code"], recoding.rows())
        self._built["codes"] = codes
        lines = self.staged_lines()
        query = select(lines.c.basket, codes.c.code.label("item"))
        query = query.join_from(lines, codes, codes.c.item == lines.c.item)
        return query.distinct() if recoding.has_categories else query

    def _discard(self) -> None:
        self.tables.drop(*self._built.values())
        self._built.clear()
