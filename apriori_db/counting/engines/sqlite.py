"""Counting on SQLite.

SQLite runs a query on one core and groups by sorting. So each slice gets a private in-memory
database and a thread, and tables are keyed so that groups come in order. Binding a value costs
more than storing it, so rows arrive in bulk, as JSON.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from sqlalchemy import FromClause
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting import queries
from apriori_db.counting.bitmaps import Bitmaps
from apriori_db.counting.costs import Costs
from apriori_db.counting.engine import CountingEngine
from apriori_db.counting.engines.sqlite_functions import PackedItems, bits_and, common_bits
from apriori_db.counting.primitives import Found
from apriori_db.databases.sqlite import open_scratch
from apriori_db.databases.statements import Query
from apriori_db.databases.work_tables.base import Columns, Integers, WorkTables
from apriori_db.datasets.dataset import Part
from apriori_db.datasets.json_arrays import json_arrays, json_rows, parse_integers

_KEY = "INTEGER PRIMARY KEY"
_ROWS_AT_ONCE = 20_000


class _Tables(WorkTables):
    def __init__(self, database: sqlite3.Connection) -> None:
        super().__init__(sqlite.dialect())
        self.database = database
        self.run("BEGIN")

    def execute(self, sql: str, values: Sequence[Any]) -> list[Any]:
        return self.database.execute(sql, values).fetchall()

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
        slice_lines=250_000,  # More would take memory, and miss the processor's cache.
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
        postings, lines = (
            _load_postings(tables, baskets, items),
            tables.named("lines", ["item", "basket"]),
        )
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
