"""SQLite's work tables, and the bit count and the hash tally that it lacks."""

import sqlite3
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apriori_db.counting.bitmaps import Bitmaps
from apriori_db.counting.part_workspace import PartTables
from apriori_db.databases.sqlite import insert_columns
from apriori_db.datasets.dataset import Part
from apriori_db.datasets.json_text import json_arrays, parse_integers
from apriori_db.errors import LimitError
from apriori_db.mining.levels import Counts, Itemsets

_MOST_JOINED_TABLES = 64
_ROWS_AT_ONCE = 100_000


class SQLiteTables(PartTables):
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; BEGIN")

    def load_lines(self, part: Part, *, for_pairs: bool) -> None:
        self._load_postings(part, np.ones(len(part.items), bool))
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
        self._database.create_function("common_bits", -1, _common_bits)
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
        # Items are spelt in base 255 with no zero byte, at which group_concat may stop.
        width = 2 if n_items <= 255**2 else 4
        places = np.arange(width)
        digits = np.arange(n_items)[:, None] // 255**places % 255 + 1
        spellings = (digits << 8 * places).sum(axis=1).astype(f"<u{width}")

        def tally_later_items(item: int, partners: bytes) -> bytes:
            """Give the spelling and count of each item after this one, packed in an int64."""
            spelt, own = np.frombuffer(partners, spellings.dtype), int(spellings[item])
            if len(spelt) * 20 < n_items or width > 2:
                later, counts = np.unique(spelt[spelt > own], return_counts=True)
            else:
                counts = np.bincount(spelt)[own + 1 :]
                later = (counts > 0).nonzero()[0]
                later, counts = later + (own + 1), counts[later]
            return (later.astype(np.int64) << 31 | counts).tobytes()

        ends = np.cumsum(part.sizes)
        spans = (ends - part.sizes) * (longest := int(part.sizes.max()) + 1) + part.sizes
        self._database.execute("CREATE TABLE baskets (basket INTEGER PRIMARY KEY, items TEXT)")
        self._database.execute(
            "INSERT INTO baskets SELECT key, "
            f"CAST(substr(?, value / {longest} * {width} + 1, value % {longest} * {width}) "
            "AS TEXT) FROM json_each(?)",
            (spellings.take(part.items).tobytes(), *json_arrays(np.array([len(spans)]), spans)),
        )
        has_later_items = part.items < n_firsts
        has_later_items[ends - 1] = False
        self._load_postings(part, has_later_items)
        self._database.create_function("tally_later_items", 2, tally_later_items)
        found = self._database.execute(sql).fetchall()
        tallies = [tally for _, tally in found]
        packed = np.frombuffer(b"".join(tallies), np.int64)
        first = np.array([item for item, _ in found], np.int64).repeat(
            [len(tally) // 8 for tally in tallies]
        )
        if width > 2:
            return [first, spellings.searchsorted(packed >> 31), packed & (1 << 31) - 1]
        item_of = spellings.searchsorted(np.arange(int(spellings[-1]) + 1))
        return [first, item_of.take(packed >> 31), packed & (1 << 31) - 1]

    def _load_postings(self, part: Part, kept: NDArray[np.bool_]) -> None:
        """Store the lines by item, as JSON arrays of baskets, which SQLite unpacks fastest."""
        rows = np.flatnonzero(kept)
        items = part.items.take(rows)
        lines = items.astype(np.int64) << 32 | part.basket_of_line().take(rows)
        lines.sort()
        sizes = np.bincount(items)
        present = np.flatnonzero(sizes)
        baskets = json_arrays(sizes[present], lines.astype(np.int32))
        self._database.execute("CREATE TABLE postings (item INTEGER PRIMARY KEY, baskets TEXT)")
        insert_columns(self._database, "postings", {"item": present.tolist(), "baskets": baskets})

    def _insert(self, table: str, **columns: NDArray[Any]) -> None:
        for start in range(0, max(map(len, columns.values())), _ROWS_AT_ONCE):
            page = {
                name: own[start : start + _ROWS_AT_ONCE].tolist() for name, own in columns.items()
            }
            insert_columns(self._database, table, page)


def _common_bits(first: bytes, *others: bytes) -> int:
    if len(first) < 1200:  # Python's integers are quicker until NumPy's set-up pays off.
        common = int.from_bytes(first)
        for other in others:
            common &= int.from_bytes(other)
        return common.bit_count()
    words = np.frombuffer(first, np.uint64)
    for other in others:
        words = words & np.frombuffer(other, np.uint64)
    return int(np.add.reduce(np.bitwise_count(words), dtype=np.uint32))
