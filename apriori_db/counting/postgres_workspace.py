"""One dataset's counting on Postgres.

It keeps `baskets(basket, items)`, with a basket's codes packed in order into a bytea. That is far
quicker to store and to pair than a row for each line.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import FromClause, Integer, cast, func, literal_column, select, true
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting import queries
from apriori_db.counting.bitmaps import SPARSE_BLOCK_BASKETS, Bitmaps, room_for
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.postgres_staging import unpacked
from apriori_db.counting.postgres_tables import PostgresTables, slices
from apriori_db.counting.table_workspace import TableWorkspace
from apriori_db.counting.workspace import Costs, Form, Recoding
from apriori_db.databases.statements import Expression, Query
from apriori_db.mining.levels import Counts
from apriori_db.watch import WORKERS

_PAIRS_AT_ONCE = 10_000_000
# Setting one bit in SQL copies the whole bitmap, so those that the server makes are shorter.
_STAGED_BLOCK, _UPLOADED_BLOCK = 2048, 8192
_COSTS = Costs(
    line=200,
    pair=120,
    indexed_line=250,
    line_lookup=80,
    bit=350,
    bitmap_lookup=80,
    bitmap_byte=0.4,
    second_query=3e7,
)


class PostgresWorkspace(TableWorkspace):
    tables: PostgresTables
    filters_bitmaps = True  # A hash join would otherwise copy the whole table, once for each item.

    def close(self) -> None:
        self.tables.release_twins()
        super().close()

    def narrow(self, recoding: Recoding) -> None:
        self._code_bytes = 2 if recoding.n_codes < 1 << 15 else 4
        super().narrow(recoding)
        self.costs, block = _COSTS, _STAGED_BLOCK
        if self.dataset.staged is None:
            fit = recoding.n_codes <= room_for(int(np.diff(self.first_baskets).max(initial=0)))
            self.costs = replace(_COSTS, bit=30)
            block = _UPLOADED_BLOCK if fit else SPARSE_BLOCK_BASKETS
        self._block_baskets = min(block, math.ceil(self.dataset.n_baskets / 64) * 64)

    def block_baskets(self, n_items: int) -> int:
        return self._block_baskets

    def staged_lines(self) -> FromClause:
        return unpacked(self.dataset.staged)

    def narrow_staged(self, recoding: Recoding) -> Query:
        """Recode each basket on its own, through a constant array: no join and no large sort."""
        maps = [recoding.own, *([recoding.category] if recoding.has_categories else [])]
        size = self._code_bytes
        codes = " UNION ".join(
            f"SELECT ('{{{','.join(map(str, own.tolist()))}}}'::int{size}[])[unnest(items) + 1]"
            for own in maps
        )
        packed = (
            f"(SELECT coalesce(string_agg(int{size}send(code), '' ORDER BY code), '') "
            f"FROM ({codes}) AS coded (code) WHERE code >= 0)"
        )
        staged, table = self.dataset.staged, self._new_baskets()
        query = select(staged.c.basket, literal_column(packed))
        self.tables.insert_each(table, slices(query, staged.c.basket))
        self.tables.filled(table)
        return select(func.length(table.c["items"]).op("/")(size).label("size"))

    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        if form != "rows":
            return super().pairs(form, firsts, totals)
        baskets = self._baskets()
        n_ranges = math.ceil(self.shape.n_pairs / _PAIRS_AT_ONCE / WORKERS)
        sliced = [
            self._pairs_by_packed_rows(some, firsts)
            for within in self.tables.page_ranges(baskets, max(1, n_ranges))
            for some in slices(select(baskets).where(within), baskets.c.basket)
        ]
        for columns in self.tables.fetch_each(sliced):
            totals.add(*columns)
        return self.tables.sql(self._pairs_by_packed_rows(select(baskets), firsts))

    def count_pairs(self, query: Query) -> Iterable[list[Counts]]:
        return self.tables.fetch_each(slices(query, queries.first_of(query)))

    def load_lines(self) -> TableClause:
        return self.tables.create_as("lines", select(self.bitmap_lines()))

    def bitmap_lines(self) -> FromClause:
        placed = self._placed(select(self._baskets()))
        item = self._code(placed.c["items"], placed.c.place)
        return select(placed.c.basket, item.label("item")).subquery("lines")

    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        size = self._block_baskets
        none_set: Expression = literal_column(f"0::bit({size})")
        one_set = func.set_bit(none_set, cast(basket % size, Integer), 1)
        return basket.op("/", return_type=Integer)(size), func.bit_or(one_set)

    def new_bitmaps(self) -> TableClause:
        return self.tables.create("bitmaps", item="INTEGER", block="INTEGER", bits="VARBIT")

    def add_bitmaps(self, table: TableClause, items: NDArray[np.intp]) -> None:
        if self.dataset.staged is not None:
            super().add_bitmaps(table, items)
            return
        used, size = np.isin(np.arange(self.shape.n_items), items), self._block_baskets

        def upload(tables: PostgresTables, number: int) -> None:
            bitmaps = Bitmaps.in_blocks(self.parts[number](), used, size)
            blocks = bitmaps.blocks * len(self.parts) + number
            values = np.empty((len(blocks), 2 + size // 16), ">u2")
            values[:, :2], values[:, 2:] = (0, size), bitmaps.bits.view(">u2")
            sizes = np.full(len(blocks), values.shape[1])
            tables.copy(table, np.column_stack((bitmaps.items, blocks)), sizes, values.ravel())

        list(self.tables.side_by_side(upload, range(len(self.parts))))

    def fill_bitmaps(self, table: TableClause, query: Query) -> None:
        self.tables.insert_each(table, slices(query, query.selected_columns.block.element))

    def _new_baskets(self) -> TableClause:
        self._built["baskets"] = self.tables.create("baskets", basket="INTEGER", items="BYTEA")
        return self._built["baskets"]

    def _baskets(self) -> TableClause:
        if "baskets" not in self._built:
            table = self._new_baskets()

            def upload(tables: PostgresTables, number: int) -> None:
                part = self.parts[number]()
                numbers = np.arange(len(part.sizes)) + self.first_baskets[number]
                values = part.items.astype(f">u{self._code_bytes}").view(">u2")
                tables.copy(table, numbers[:, None], part.sizes * (self._code_bytes // 2), values)

            list(self.tables.side_by_side(upload, range(len(self.parts))))
            self.tables.filled(table)
        return self._built["baskets"]

    def _pairs_by_packed_rows(self, baskets: Query, firsts: range) -> Query:
        """Join each line to the later items of its own basket, and group those by both items.

        Grouping by one item and then by the other keeps each hash table small enough for the cache.
        """
        a = self._placed(baskets, but_last=1)
        item, later = self._code(a.c["items"], a.c.place), a.c.place + (self._code_bytes + 1)
        partners = func.string_agg(func.substr(a.c["items"], later), "").label("partners")
        by_first = select(item.label("item"), partners).where(item < firsts.stop)
        first = by_first.group_by(literal_column("1")).subquery("by_first")
        b = select(self._places(first.c.partners)).correlate(first).lateral("b")
        partner = self._code(first.c.partners, b.c.place).label("item")
        tally = select(partner, func.count().label("support_count")).correlate(first)
        counts = tally.group_by(literal_column("1")).lateral("tally")
        named = first.c.item.label("item_1"), counts.c.item.label("item_2"), counts.c.support_count
        return select(*named).join_from(first, counts, true())

    def _placed(self, baskets: Query, but_last: int = 0) -> FromClause:
        """Repeat each basket with the place of each of its codes."""
        places = self._places(baskets.selected_columns["items"], but_last)
        return baskets.add_columns(places).subquery("a")

    def _places(self, packed: Expression, but_last: int = 0) -> Expression:
        last = func.length(packed) - (1 + but_last) * self._code_bytes
        return func.generate_series(0, last, self._code_bytes).label("place")

    def _code(self, packed: Expression, place: Expression) -> Expression:
        places = [place, *(place + step for step in range(1, self._code_bytes))]
        octets: list[Expression] = [func.get_byte(packed, each, type_=Integer) for each in places]
        return reduce(lambda high, low: high * 256 + low, octets)
