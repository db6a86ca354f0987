"""Counting on Postgres."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from sqlalchemy import (
    ARRAY,
    JSON,
    Engine,
    FromClause,
    Integer,
    cast,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting import queries
from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.postgres_staging import PostgresStaging, unpacked
from apriori_db.counting.postgres_tables import PostgresTables, slices
from apriori_db.counting.table_workspace import TableWorkspace
from apriori_db.counting.workspace import Costs, Form, Recoding, Workspace
from apriori_db.databases.connect import cancellable
from apriori_db.databases.statements import Expression, Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.json_text import as_words, number_words, spell_lists
from apriori_db.mining.levels import Counts
from apriori_db.sources.lines import Source
from apriori_db.sources.store import StoreSource
from apriori_db.watch import WORKERS, Watch

_PAIRS_AT_ONCE = 5_000_000


class PostgresEngine(CountingEngine):
    description = "postgresql"
    is_ledger_server = True

    def __init__(self, watch: Watch, database: Engine, schema: str | None) -> None:
        super().__init__(watch)
        self._database, self._schema = database, schema

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        with cancellable(self._database, self.watch) as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            with closing(PostgresTables(connection, lease.token, self._schema)) as self._tables:
                self._tables.sweep(lease.is_abandoned)
                yield

    def holds(self, source: Source) -> bool:
        # Another role, or other options, might see other rows under the same name.
        ours = self._database.url._replace(password=None)
        return isinstance(source, StoreSource) and source.engine.url._replace(password=None) == ours

    def stage(self, source: Source) -> list[Dataset]:
        assert isinstance(source, StoreSource)
        return PostgresStaging(source, self._tables, self.watch).datasets()

    def unpack(self, blocks: Query) -> TableClause:
        stored = blocks.subquery()
        basket = func.json_each_text(cast(stored.c.baskets, JSON)).table_valued("value")
        items = cast(func.translate(basket.c.value, "[]", "{}"), ARRAY(Integer))
        number = cast(func.row_number().over(), Integer)
        query = select(number.label("basket"), items.label("items")).join_from(
            stored, basket, true()
        )
        return self._tables.create_as("dataset", query)

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch, self._tables)


class _Workspace(TableWorkspace):
    """Keeps `baskets(basket, items)`: an array a basket is far quicker to store and to pair."""

    tables: PostgresTables
    costs = Costs(
        line=100,
        pair=150,
        indexed_line=250,
        line_lookup=80,
        bit=150,
        bitmap_lookup=80,
        bitmap_byte=0.6,
        second_query=3e7,
    )

    def block_baskets(self, n_items: int) -> int:
        return 2048

    def load_lines(self) -> TableClause:
        return self.tables.create_as("lines", select(self.bitmap_lines()))

    def staged_lines(self) -> FromClause:
        return unpacked(self.dataset.staged)

    def narrow_staged(self, recoding: Recoding) -> Query:
        """Recode each basket on its own, through a constant array: no join and no large sort."""
        maps = [recoding.own, *([recoding.category] if recoding.has_categories else [])]
        codes = " UNION ".join(
            f"SELECT ('{{{','.join(map(str, own.tolist()))}}}'::integer[])[unnest(items) + 1]"
            for own in maps
        )
        recoded = f"ARRAY(SELECT code FROM ({codes}) AS coded (code) WHERE code >= 0 ORDER BY 1)"
        staged = self.dataset.staged
        table = self._built["baskets"] = self._new_baskets()
        query = select(staged.c.basket, literal_column(recoded))
        self.tables.insert_each(table, slices(query, staged.c.basket), self.watch)
        self.tables.filled(table)
        return select(func.cardinality(table.c["items"]).label("size"))

    def count_pairs(self, query: Query, form: Form) -> Iterable[list[Counts]]:
        return self.tables.fetch_each(slices(query, queries.first_of(query)), self.watch)

    def fill_bitmaps(self, table: TableClause, query: Query) -> None:
        self.tables.insert_each(
            table, slices(query, query.selected_columns.block.element), self.watch
        )

    def _new_baskets(self) -> TableClause:
        return self.tables.create("baskets", basket="INTEGER", items="INTEGER[]")

    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        if form != "rows":
            return super().pairs(form, firsts, totals)
        baskets = self._baskets()
        n_ranges = WORKERS * max(1, math.ceil(self.shape.n_pairs / _PAIRS_AT_ONCE / WORKERS))
        ranges = self.tables.page_ranges(baskets, n_ranges)
        sliced = [_pairs_by_packed_rows(baskets, firsts, within) for within in ranges]
        for columns in self.tables.fetch_each(sliced, self.watch):
            totals.add(*columns)
        return self.tables.sql(_pairs_by_packed_rows(baskets, firsts, true()))

    def bitmap_lines(self) -> FromClause:
        return unpacked(self._baskets())

    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        none_set: Expression = literal_column(f"0::bit({self.block_baskets(0)})")
        place = cast(basket.op("&")(self.block_baskets(0) - 1), Integer)
        return basket.op("/", return_type=Integer)(self.block_baskets(0)), func.bit_or(
            func.set_bit(none_set, place, 1)
        )

    def _baskets(self) -> TableClause:
        if "baskets" not in self._built:
            table = self._new_baskets()
            item_words = number_words(np.arange(self.shape.n_items))
            for first, part in self.numbered_parts():
                numbers = number_words(np.arange(len(part.sizes)) + first)
                leads = as_words([b"}\n"]), numbers, as_words([b"\t{"])
                text = spell_lists(part.sizes, item_words.take(part.items, axis=0), *leads)
                self.tables.copy(table, text[2:] + b"}\n")
            self.tables.filled(table)
            self._built["baskets"] = table
        return self._built["baskets"]


def _pairs_by_packed_rows(baskets: TableClause, firsts: range, within: Expression) -> Query:
    """Join each line to the later items of its own basket, and group those by both items.

    Grouping by one item and then by the other keeps each hash table small enough for the cache.
    """
    items = baskets.c["items"]
    place = func.generate_subscripts(items, 1).label("place")
    a = select(items, func.unnest(items).label("item"), place).where(within).subquery("a")
    later: Expression = literal_column("a.items[a.place + 1:]")
    joined = select(a.c.item, func.unnest(later).label("partner")).where(a.c.item < firsts.stop)
    pair = joined.subquery("pair")
    partners = func.array_agg(pair.c.partner).label("partners")
    first = select(pair.c.item, partners).group_by(pair.c.item).subquery("by_first")
    b = select(func.unnest(first.c.partners).label("item")).correlate(first).lateral("b")
    tally = (
        select(b.c.item, func.count().label("support_count")).group_by(b.c.item).lateral("tally")
    )
    named = first.c.item.label("item_1"), tally.c.item.label("item_2"), tally.c.support_count
    return select(*named).join_from(first, tally, true())
