"""Counting on SQLite.

SQLite runs a query on one core and groups by sorting. So each part of the baskets gets a private
in-memory database and a thread, and two NumPy functions stand in for a bit count and a hash tally.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import LargeBinary, cast, func, select, true
from sqlalchemy.dialects import sqlite

from apriori_db.counting import queries
from apriori_db.counting.engine import CountingEngine
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.queries import work_table
from apriori_db.counting.workspace import Costs, Form, Workspace
from apriori_db.databases.sqlite import open_file
from apriori_db.databases.statements import Query, render
from apriori_db.datasets.dataset import Dataset, Part, PartLoader, sorted_distinct
from apriori_db.datasets.json_text import json_arrays, parse_integers
from apriori_db.errors import LimitError
from apriori_db.mining.levels import Counted, Counts, Itemsets

MOST_JOINED_TABLES = 64
_BITMAP_BASKETS = 1 << 18
_BITMAP_BYTES_AT_ONCE = 48 << 20
_SPARSE_BLOCK_BASKETS = 512
_DIALECT = sqlite.dialect()
_LINES = work_table("lines", "basket", "item")
_BITMAPS = work_table("bitmaps", "item", "block", "bits")


class SQLiteEngine(CountingEngine):
    description = "sqlite"

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch)


class _Workspace(Workspace):
    costs = Costs(
        line=150,
        pair=6,
        indexed_line=300,
        line_lookup=150,
        bit=15,
        bitmap_lookup=1500,
        bitmap_byte=0.15,
    )

    def block_baskets(self, n_items: int) -> int:
        together = math.ceil(self.shape.n_baskets / max(1, len(self._bitmap_jobs())))
        fits = n_items * together / 8 <= _BITMAP_BYTES_AT_ONCE
        return max(64, together + -together % 64) if fits else _SPARSE_BLOCK_BASKETS

    def pairs(self, form: Form) -> tuple[Counted, str]:
        n_items = self.shape.n_items
        query = {
            "rows": _pairs_by_packed_rows(),
            "bitmaps": queries.pairs_by_bitmaps(_BITMAPS, lambda bits: func.common_bits(*bits)),
            "plain": queries.pairs_by_rows(_LINES),
        }[form]

        def count(job: list[PartLoader]) -> list[Counts]:
            with self._database() as database:
                if form == "rows":
                    return _tally_pairs(database, job[0](), n_items, query)
                self._load(database, form, job, np.ones(n_items, bool))
                return _fetch(database, query)

        totals = PairTotals(n_items)
        for columns in self.watch.map(count, self._jobs(form)):
            totals.add(*columns)
        return totals.counted(), render(query, _DIALECT)

    def itemsets(self, form: Form, candidates: Itemsets) -> tuple[Counts, str]:
        size = candidates.shape[1]
        if size >= MOST_JOINED_TABLES:
            raise LimitError(
                f"Level {size} needs more than the {MOST_JOINED_TABLES} tables that SQLite can "
                f"join. Use --max-size {size - 1}, or another --engine."
            )
        names = queries.candidate_columns(size)
        table = work_table("candidates", *names)
        if form == "bitmaps":
            query = queries.itemsets_by_bitmaps(
                table, _BITMAPS, lambda bits: func.common_bits(*bits)
            )
        else:
            query = queries.itemsets_by_rows(table, _LINES)
        used = np.bincount(candidates.ravel(), minlength=self.shape.n_items) > 0

        def count(job: list[PartLoader]) -> list[Counts]:
            with self._database() as database:
                self._load(database, form, job, used)
                _load_candidates(database, names, candidates)
                return _fetch(database, query)

        totals = np.zeros(len(candidates), np.int64)
        for ids, counts in self.watch.map(count, self._jobs(form)):
            totals[ids] += counts
        return totals, render(query, _DIALECT)

    def _jobs(self, form: Form) -> list[list[PartLoader]]:
        return self._bitmap_jobs() if form == "bitmaps" else [[load] for load in self.parts]

    def _bitmap_jobs(self) -> list[list[PartLoader]]:
        """Put parts together, since a call of a function costs more than a longer bitmap."""
        n_jobs = min(len(self.parts), math.ceil(self.shape.n_baskets / _BITMAP_BASKETS))
        return [self.parts[first::n_jobs] for first in range(n_jobs)]

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with (
            closing(open_file(None, writable=True)) as database,
            self.watch.cancelling(database.interrupt),
        ):
            database.executescript("PRAGMA page_size = 65536; PRAGMA journal_mode = OFF; BEGIN")
            yield database

    def _load(
        self,
        database: sqlite3.Connection,
        form: Form,
        job: list[PartLoader],
        used: NDArray[np.bool_],
    ) -> None:
        if form == "bitmaps":
            _load_bitmaps(database, job, used, self.block_baskets(int(used.sum())))
            return
        part = job[0]()
        kept = used.take(part.items)
        _load_postings(database, part.basket_of_line()[kept], part.items[kept])
        database.execute(
            "CREATE TABLE lines (item INTEGER, basket INTEGER, PRIMARY KEY (item, basket)) "
            "WITHOUT ROWID"
        )
        database.execute("INSERT INTO lines SELECT item, value FROM postings, json_each(baskets)")
        if form == "plain":
            database.execute("CREATE INDEX lines_by_basket ON lines (basket, item)")


def _pairs_by_packed_rows() -> Query:
    """Join each line to its own basket, packed in one row, and tally those per first item."""
    a = work_table("postings", "item", "baskets").alias("a")
    line = func.json_each(a.c.baskets).table_valued("value").alias("line")
    b = work_table("baskets", "basket", "items").alias("b")
    partners = cast(func.group_concat(b.c["items"], ""), LargeBinary)
    return (
        select(a.c.item, func.tally_later_items(a.c.item, partners).label("support_counts"))
        .select_from(a.join(line, true()).join(b, b.c.basket == line.c.value))
        .group_by(a.c.item)
    )


def _tally_pairs(
    database: sqlite3.Connection, part: Part, n_items: int, query: Query
) -> list[Counts]:
    # Items are spelt in base 255 with no zero byte, at which group_concat may stop.
    width = 2 if n_items <= 255**2 else 4
    places = np.arange(width)
    digits = np.arange(n_items)[:, None] // 255**places % 255 + 1
    spellings = (digits << 8 * places).sum(axis=1).astype(f"<u{width}")

    def tally_later_items(item: int, partners: bytes) -> bytes:
        """Give the spelling and count of each item after this one, as pairs of int64."""
        spelt, own = np.frombuffer(partners, spellings.dtype), int(spellings[item])
        if len(spelt) * 20 < n_items or width > 2:
            later, counts = np.unique(spelt[spelt > own], return_counts=True)
        else:
            counts = np.bincount(spelt)[own + 1 :]
            later = counts.nonzero()[0]
            later, counts = later + (own + 1), counts[later]
        return (later.astype(np.int64) << 31 | counts).tobytes()

    ends = np.cumsum(part.sizes)
    spans = (ends - part.sizes) * (longest := int(part.sizes.max()) + 1) + part.sizes
    database.execute("CREATE TABLE baskets (basket INTEGER PRIMARY KEY, items BLOB)")
    database.execute(
        "INSERT INTO baskets SELECT key, "
        f"substr(?, value / {longest} * {width} + 1, value % {longest} * {width}) "
        "FROM json_each(?)",
        (spellings.take(part.items).tobytes(), *json_arrays(np.array([len(spans)]), spans)),
    )
    has_later_items = np.ones(len(part.items), bool)
    has_later_items[ends - 1] = False
    _load_postings(database, part.basket_of_line()[has_later_items], part.items[has_later_items])
    database.create_function("tally_later_items", 2, tally_later_items)
    items, tallies = zip(*database.execute(render(query, _DIALECT)), strict=True)
    packed = np.frombuffer(b"".join(tallies), np.int64)
    first = np.repeat(items, [len(tally) // 8 for tally in tallies])
    spelt = packed >> 31
    second = sum(((spelt >> 8 * place & 255) - 1) * 255**place for place in range(width))
    return [first, np.asarray(second), packed & (1 << 31) - 1]


def _load_postings(database: sqlite3.Connection, baskets: Counts, items: NDArray[np.int32]) -> None:
    """Store the lines by item, as JSON arrays of baskets, which SQLite unpacks fastest."""
    lines = items.astype(np.int64) << 32 | baskets
    lines.sort()
    sizes = np.bincount(items)
    present = np.flatnonzero(sizes)
    database.execute("CREATE TABLE postings (item INTEGER PRIMARY KEY, baskets TEXT)")
    rows = zip(present.tolist(), json_arrays(sizes[present], lines.astype(np.int32)), strict=True)
    database.executemany("INSERT INTO postings VALUES (?, ?)", rows)


def _load_bitmaps(
    database: sqlite3.Connection,
    job: list[PartLoader],
    used: NDArray[np.bool_],
    block_baskets: int,
) -> None:
    database.execute("CREATE TABLE bitmaps (item INTEGER, block INTEGER, bits BLOB)")
    database.execute("CREATE UNIQUE INDEX bitmaps_by_item ON bitmaps (item, block)")
    database.create_function("common_bits", -1, _common_bits)
    pieces, n_baskets = [], 0
    for load in job:
        part = load()
        kept = np.flatnonzero(used.take(part.items))
        pieces.append((part.basket_of_line().astype(np.int32)[kept] + n_baskets, part.items[kept]))
        n_baskets += len(part.sizes)
    if block_baskets > _SPARSE_BLOCK_BASKETS:
        block_baskets = n_baskets + -n_baskets % 64
        items, blocks = np.flatnonzero(used), np.zeros(used.sum(), int)
        rows = [(np.cumsum(used) - 1).take(own) for _, own in pieces]
    else:
        keys = [own.astype(np.int64) << 32 | baskets // block_baskets for baskets, own in pieces]
        present = sorted_distinct(np.concatenate(keys))
        items, blocks = present >> 32, present & 0xFFFFFFFF
        rows = [present.searchsorted(own) for own in keys]
    bits = np.zeros((len(items), block_baskets // 8), np.uint8)
    for row, (baskets, _) in zip(rows, pieces, strict=True):
        octets = row * bits.shape[1] + (baskets % block_baskets >> 3)
        np.add.at(bits.ravel(), octets, np.left_shift(1, baskets & 7).astype(np.uint8))
    values = zip(items.tolist(), blocks.tolist(), bits, strict=True)
    database.executemany("INSERT INTO bitmaps VALUES (?, ?, ?)", values)


def _common_bits(first: bytes, *others: bytes) -> int:
    if len(first) < 700:  # Python's integers are quicker until NumPy's set-up pays off.
        common = int.from_bytes(first)
        for other in others:
            common &= int.from_bytes(other)
        return common.bit_count()
    words = np.frombuffer(first, np.uint64)
    for other in others:
        words = words & np.frombuffer(other, np.uint64)
    return int(np.add.reduce(np.bitwise_count(words), dtype=np.uint32))


def _load_candidates(database: sqlite3.Connection, names: list[str], candidates: Itemsets) -> None:
    columns = ", ".join(f"{name} INTEGER" for name in names[1:])
    database.execute(f"CREATE TABLE candidates (id INTEGER PRIMARY KEY, {columns})")
    insert = f"INSERT INTO candidates VALUES ({', '.join('?' * len(names))})"
    for start in range(0, len(candidates), 100_000):
        columns_of_items = candidates[start : start + 100_000].T.tolist()
        ids = range(start, start + len(columns_of_items[0]))
        database.executemany(insert, zip(ids, *columns_of_items, strict=True))


def _fetch(database: sqlite3.Connection, query: Query) -> list[Counts]:
    """Run a query and give its columns, which leave SQLite fastest as text."""
    columns = ", ".join(f"group_concat({name})" for name in query.selected_columns.keys())  # noqa: SIM118
    texts = database.execute(f"SELECT {columns} FROM ({render(query, _DIALECT)})").fetchone()
    return [parse_integers((text or "").encode()) for text in texts]
