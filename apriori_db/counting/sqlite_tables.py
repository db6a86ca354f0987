"""SQLite's work tables."""

import sqlite3
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apriori_db.counting.bitmaps import Bitmaps
from apriori_db.counting.part_workspace import PartTables
from apriori_db.counting.sqlite_functions import Tally, common_bits
from apriori_db.databases.sqlite import insert_columns
from apriori_db.datasets.dataset import Part
from apriori_db.datasets.json_text import json_arrays, json_rows, parse_integers
from apriori_db.errors import LimitError
from apriori_db.mining.levels import Counts, Itemsets

_MOST_JOINED_TABLES = 64
_ROWS_AT_ONCE = 100_000


class SQLiteTables(PartTables):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute("BEGIN")

    def load_lines(
        self, items: NDArray[np.int32], baskets: NDArray[np.int32], *, for_pairs: bool
    ) -> None:
        self._load_postings(items, baskets)
        run = self._database.execute
        run("CREATE TABLE lines (item INT, basket INT, PRIMARY KEY (item, basket)) WITHOUT ROWID")
        run("INSERT INTO lines SELECT item, value FROM postings, json_each(baskets)")
        if for_pairs:
            run("CREATE INDEX lines_by_basket ON lines (basket, item)")

    def load_bitmaps(self, bitmaps: Bitmaps) -> None:
        # With one block, the item is the rowid. Then groups come in order, and bitmaps are
        # not copied through a sorter, as they would be behind an automatic index.
        is_whole = not bitmaps.blocks.any()
        keys = "PRIMARY KEY (item)" if is_whole else "UNIQUE (item, block), UNIQUE (block, item)"
        run = self._database.execute
        run("PRAGMA automatic_index = OFF")
        run(f"CREATE TABLE bitmaps (item INTEGER, block INTEGER, bits BLOB, {keys})")
        self._database.create_function("common_bits", -1, common_bits)
        self._insert("bitmaps", item=bitmaps.items, block=bitmaps.blocks, bits=bitmaps.as_values())

    def load_candidates(self, names: list[str], candidates: Itemsets) -> None:
        if (size := candidates.shape[1]) >= _MOST_JOINED_TABLES:
            raise LimitError(
                f"Level {size} needs more than the {_MOST_JOINED_TABLES} tables that SQLite can "
                f"join. Use --max-size {size - 1}, or another --engine."
            )
        columns = ", ".join(f"{name} INTEGER" for name in names[1:])
        self._database.execute(f"CREATE TABLE candidates (id INTEGER PRIMARY KEY, {columns})")
        values = np.arange(len(candidates)), *candidates.T
        self._insert("candidates", **dict(zip(names, values, strict=True)))

    def fetch(self, sql: str, names: Iterable[str]) -> list[Counts]:
        """Fetch each column as one text, which is how it leaves SQLite fastest."""
        columns = ", ".join(f"group_concat({name})" for name in names)
        texts = self._database.execute(f"SELECT {columns} FROM ({sql})").fetchone()
        return [parse_integers((text or "").encode()) for text in texts]

    def tally_pairs(self, part: Part, n_items: int, n_firsts: int, sql: str) -> list[Counts]:
        """Run the packed pair query for the first `n_firsts` items. Give (first, second, count)."""
        tally = Tally(n_items)
        starts = np.cumsum(part.sizes) - part.sizes
        # Numbered so, the baskets that one item looks up are often neighbours.
        order = np.argsort(part.items.take(starts) - part.sizes * n_items)
        self._load_baskets(tally.spellings.take(part.items), starts[order], part.sizes[order])
        numbers = np.empty(len(order), np.int32)
        numbers[order] = np.arange(len(order))
        has_later_items = part.items < n_firsts
        has_later_items[starts + part.sizes - 1] = False
        rows = np.flatnonzero(has_later_items)
        self._load_postings(part.items.take(rows), numbers.repeat(part.sizes).take(rows))
        self._database.create_function("tally_later_items", 2, tally.later_items)
        return tally.columns(self._database.execute(sql).fetchall())

    def _load_baskets(self, spelt: NDArray[Any], starts: Counts, sizes: Counts) -> None:
        """Have SQLite cut each basket out of one value, which is quicker than binding each."""
        longest, width = int(sizes.max()) + 1, spelt.itemsize
        items = f"substr(?, value / {longest} * {width} + 1, value % {longest} * {width})"
        self._database.execute("CREATE TABLE baskets (basket INTEGER PRIMARY KEY, items TEXT)")
        self._database.execute(
            f"INSERT INTO baskets SELECT key, CAST({items} AS TEXT) FROM json_each(?)",
            (spelt.tobytes(), *json_rows((starts * longest + sizes)[None])),
        )

    def _load_postings(self, items: NDArray[np.int32], baskets: NDArray[np.int32]) -> None:
        """Store the lines by item, as JSON arrays of baskets, which SQLite unpacks fastest."""
        lines = items.astype(np.int64) << 32 | baskets
        lines.sort()
        sizes = np.bincount(items)
        present = np.flatnonzero(sizes)
        arrays = json_arrays(sizes[present], lines.astype(np.int32))
        self._database.execute("CREATE TABLE postings (item INTEGER PRIMARY KEY, baskets TEXT)")
        insert_columns(self._database, "postings", {"item": present.tolist(), "baskets": arrays})

    def _insert(self, table: str, **columns: NDArray[Any]) -> None:
        for start in range(0, max(map(len, columns.values())), _ROWS_AT_ONCE):
            page = {
                name: own[start : start + _ROWS_AT_ONCE].tolist() for name, own in columns.items()
            }
            insert_columns(self._database, table, page)
