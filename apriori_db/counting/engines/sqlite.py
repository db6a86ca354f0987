"""Counting on SQLite.

SQLite runs a query on one core and groups by sorting. So each slice gets a private in-memory
database and a thread, and tables are keyed so that groups come in order. Binding a value costs
more than storing it, so rows arrive in bulk, as JSON.
"""

import math
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any

import numpy as np
from sqlalchemy import FromClause
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting import queries
from apriori_db.counting.bitmaps import Bitmaps, bitmaps_of_lines
from apriori_db.counting.costs import Costs
from apriori_db.counting.engine import CountingEngine
from apriori_db.counting.engines.sqlite_functions import (
    PackedItems,
    array_n_distinct,
    array_sum,
    bits_and,
    common_bits,
)
from apriori_db.counting.primitives import Found, TotalRows, fetch_totals
from apriori_db.counting.totals.itemsets import CodedItemsets
from apriori_db.counting.totals.queries import item_totals_by_arrays, totals_by_arrays
from apriori_db.counting.totals.sales import Sales
from apriori_db.databases.sqlite import open_scratch
from apriori_db.databases.statements import Query
from apriori_db.databases.work_tables.base import Columns, Integers, WorkTables
from apriori_db.datasets.dataset import Part
from apriori_db.datasets.json_arrays import json_arrays, json_rows, parse_integers
from apriori_db.mining.levels import Counts

_KEY = "INTEGER PRIMARY KEY"
_ROWS_AT_ONCE = 20_000


class _Tables(WorkTables):
    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(sqlite.dialect())
        self.database = database
        self.run("BEGIN")

    def execute(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self.database.execute(sql, values).fetchall()

    def create_keyed(self, role: str, *keys: str) -> TableClause:
        """Make a table that has an `amount` under these keys."""
        table = self.named(role, [*keys, "amount"])
        columns = ", ".join(f"{each.name} INTEGER" for each in table.c)
        key = f"PRIMARY KEY ({', '.join(keys)})"
        self.run(f"CREATE TABLE {table.name} ({columns}, {key}) WITHOUT ROWID")
        return table

    def insert_each(self, table: TableClause, row: str, values: Iterable[Sequence[Any]]) -> None:
        self.database.executemany(self.recorded(f"INSERT INTO {table.name} {row}"), values)

    def append(self, table: TableClause, rows: Integers) -> None:
        values = ", ".join(f"json_extract(value, '$[{place}]')" for place in range(rows.shape[1]))
        pages = np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        arrays = ([f"[{','.join(json_rows(page))}]"] for page in pages)
        self.insert_each(table, f"SELECT {values} FROM json_each(?)", arrays)

    def fetch(self, query: Query, *values: int) -> Columns:
        """Fetch each column as one text, which is how it leaves SQLite fastest."""
        columns = ", ".join(f"group_concat({each.name})" for each in query.selected_columns)
        (texts,) = self.run(f"SELECT {columns} FROM ({self.sql(query)})", *values)
        return [parse_integers((text or "").encode()) for text in texts]


class SQLiteEngine(CountingEngine):
    description = "sqlite"
    bits = queries.SQLiteBits()
    costs = Costs(
        line=250,
        pair=6,
        indexed_line=250,
        line_lookup=150,
        bit=15,
        bitmap_lookup=1500,
        bitmap_byte=0.15,
        stored_bitmap=2,
        second_query=3e6,
        slice_lines=400_000,  # Each slice hands over most pairs again, but a larger takes memory.
        slice_matches=math.inf,  # They are never stored.
        span_baskets=1 << 30,  # A slice is one span, so that the item alone is the key.
    )

    def each_slice(
        self, work: Callable[[_Tables, Any], Found], slices: Sequence[Any]
    ) -> Iterator[Found]:
        def in_own_tables(own: Any) -> Found:
            with (
                closing(open_scratch(spills=False)) as database,
                self.watch.cancelling(database.interrupt),
            ):
                return work(_Tables(database), own)

        return self.watch.map(in_own_tables, slices)

    def load_lines(self, tables: _Tables, baskets: Integers, items: Integers) -> FromClause:
        postings = _load_postings(tables, baskets, items)
        lines = tables.named("lines", ["item", "basket"])
        columns = "item INTEGER, basket INTEGER, PRIMARY KEY (item, basket)"
        tables.run(f"CREATE TABLE {lines.name} ({columns}) WITHOUT ROWID")
        tables.run(
            f"INSERT INTO {lines.name} SELECT item, value FROM {postings.name}, json_each(baskets)"
        )
        return lines

    def load_bitmaps(self, tables: _Tables, bitmaps: Bitmaps) -> FromClause:
        tables.database.create_function("common_bits", -1, common_bits)
        tables.database.create_function("bits_and", -1, bits_and)
        tables.run("PRAGMA automatic_index = OFF")  # It would copy the bitmaps through a sorter.
        table = tables.create("bitmaps", item=_KEY, span="INTEGER", bits="BLOB")
        rows = zip(bitmaps.items.tolist(), bitmaps.bits, strict=True)
        tables.insert_each(table, "VALUES (?, 0, ?)", rows)
        return table

    def load_itemsets(
        self, tables: _Tables, role: str, columns: list[str], rows: Integers
    ) -> FromClause:
        table = tables.create(role, **dict.fromkeys(columns, "INTEGER") | {"id": _KEY})
        tables.append(table, np.column_stack((np.arange(len(rows)), rows)))
        return table

    def derive_prefixes(
        self, tables: _Tables, prefixes: FromClause, bitmaps: FromClause
    ) -> FromClause:
        table = tables.create("prefix_bitmaps", id=_KEY, span="INTEGER", bits="BLOB")
        tables.insert(table, queries.prefix_bitmaps(prefixes, bitmaps, self.bits))
        return table

    def pairs_of_lines(self, tables: _Tables, lines: Any, n_firsts: int) -> Columns:
        tables.run(f"CREATE INDEX {lines.name}_by_basket ON {lines.name} (basket, item)")
        return super().pairs_of_lines(tables, lines, n_firsts)

    def pairs_of_part(self, tables: _Tables, part: Part, n_codes: int, n_firsts: int) -> Columns:
        packed, starts = PackedItems(n_codes), np.cumsum(part.sizes) - part.sizes
        # Numbered so, the baskets that one item looks up are often neighbours.
        order = np.argsort(part.items.take(starts) - part.sizes * n_codes)
        numbers = np.empty(len(order), np.int32)
        numbers[order] = np.arange(len(order))
        baskets = _load_baskets(
            tables, packed.encoded.take(part.items), starts[order], part.sizes[order]
        )
        has_later_items = part.items < n_firsts
        has_later_items[starts + part.sizes - 1] = False
        lines = numbers.repeat(part.sizes), part.items
        postings = _load_postings(tables, *(own.compress(has_later_items) for own in lines))
        tables.database.create_function("tally_later_items", 2, packed.tally_later_items)
        return packed.columns(tables.rows(queries.pairs_by_postings(postings, baskets)))

    def load_amounts(
        self, tables: _Tables, role: str, keys: dict[str, Integers], amounts: Counts
    ) -> FromClause:
        table = tables.create_keyed(role, *keys)
        tables.append(table, np.column_stack((*keys.values(), amounts)))
        return table

    def lines_below(self, tables: _Tables, role: str, lines: FromClause, code: int) -> FromClause:
        return lines  # They are looked up by their key.

    def derive_lines(self, tables: _Tables, role: str, query: Query) -> FromClause:
        tables.insert(table := tables.create_keyed(role, "id", "basket"), query)
        return table

    def totals_of_sales(self, tables: _Tables, sales: Sales, itemsets: CodedItemsets) -> TotalRows:
        tables.database.create_function("array_sum", -1, array_sum)
        tables.database.create_function("array_n_distinct", -1, array_n_distinct)
        postings = _load_arrays(tables, sales)
        items, *larger = (
            self.load_listed(tables, f"itemsets_{level.shape[1]}", level)
            for level in itemsets.levels
        )
        wanted = [item_totals_by_arrays(items, postings)]
        if larger:
            used = np.ones(itemsets.n_codes(2), bool)
            own = slice(sales.items.searchsorted(len(used)))
            bits = bitmaps_of_lines(
                sales.baskets[own], sales.items[own], used, len(sales.customers)
            )
            whole = Bitmaps.cut(np.flatnonzero(used), bits, self.costs.span_baskets)
            bitmaps = self.load_bitmaps(tables, whole)
            wanted += [totals_by_arrays(each, bitmaps, postings, self.bits) for each in larger]
        return [fetch_totals(tables, query) for query in wanted]


def _load_arrays(tables: _Tables, sales: Sales) -> TableClause:
    arrays: dict[str, Integers] = {
        "baskets": sales.baskets,
        "amounts": sales.amounts,
        "basket_amounts": sales.basket_amounts.take(sales.baskets),
        "customers": sales.customers.take(sales.baskets),
    }
    table = tables.create("postings", item=_KEY, **dict.fromkeys(arrays, "BLOB"))
    starts = sales.items.searchsorted(np.arange(sales.items[-1] + 2, dtype=np.int32)).tolist()
    rows = (
        (item, *(own[start:stop] for own in arrays.values()))
        for item, (start, stop) in enumerate(pairwise(starts))
        if start < stop
    )
    tables.insert_each(table, "VALUES (?, ?, ?, ?, ?)", rows)
    return table


def _load_baskets(
    tables: _Tables, encoded: Integers, starts: Integers, sizes: Integers
) -> TableClause:
    """Have SQLite cut each basket out of one value, by a number that holds its start and size."""
    table, base = tables.create("baskets", basket=_KEY, items="TEXT"), int(sizes.max()) + 1
    items = f"substr(?1, value / ?2 * {encoded.itemsize} + 1, value % ?2 * {encoded.itemsize})"
    sql = f"INSERT INTO {table.name} SELECT key, CAST({items} AS TEXT) FROM json_each(?3)"
    tables.run(sql, encoded.tobytes(), base, *json_rows((starts * base + sizes)[None]))
    return table


def _load_postings(tables: _Tables, baskets: Integers, items: Integers) -> TableClause:
    lines = items.astype(np.int64) << 32 | baskets
    lines.sort()
    sizes = np.bincount(items)
    present = np.flatnonzero(sizes)
    arrays = json_arrays(sizes[present], lines.astype(np.int32))
    table = tables.create("postings", item=_KEY, baskets="TEXT")
    tables.insert_each(table, "VALUES (?, ?)", zip(present.tolist(), arrays, strict=True))
    return table
