"""Counting on SQLite.

SQLite runs a query on one core and groups by sorting. So each part of the baskets gets a private
in-memory database and a thread, and two NumPy functions stand in for a bit count and a hash tally.
"""

import math
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, LargeBinary, cast, func, select, true
from sqlalchemy.dialects import sqlite

from apriori_db.counting import queries
from apriori_db.counting.engine import CountingEngine
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.queries import work_table
from apriori_db.counting.sqlite_bitmaps import Bitmaps
from apriori_db.counting.sqlite_rows import load_lines, tally_pairs
from apriori_db.counting.workspace import Costs, Form, Workspace
from apriori_db.databases.sqlite import open_file
from apriori_db.databases.statements import Query, render
from apriori_db.datasets.dataset import Dataset, PartLoader
from apriori_db.datasets.json_text import parse_integers
from apriori_db.errors import LimitError
from apriori_db.mining.levels import Counts, Itemsets

MOST_JOINED_TABLES = 64
_BITMAP_BASKETS = 1 << 18
_BITMAP_BYTES_AT_ONCE = 32 << 20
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
        line=300,
        pair=6,
        indexed_line=300,
        line_lookup=150,
        bit=15,
        bitmap_lookup=1500,
        bitmap_byte=0.15,
        second_query=3e6,
    )

    def block_baskets(self, n_items: int) -> int:
        return self._job_baskets() if self._fit_whole(n_items) else _SPARSE_BLOCK_BASKETS

    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        n_items = self.shape.n_items
        query = {
            "rows": _pairs_by_packed_rows(),
            "bitmaps": queries.pairs_by_bitmaps(_BITMAPS, _call_common_bits),
            "plain": queries.pairs_by_rows(_LINES),
        }[form]
        used = np.arange(n_items) >= firsts.start

        def count(job: list[PartLoader]) -> list[Counts]:
            with self._database() as database:
                if form == "rows":
                    return tally_pairs(database, job[0](), n_items, firsts.stop, _sql(query))
                if form == "bitmaps":
                    self._bitmaps(job, used).load(database)
                else:
                    load_lines(database, job[0](), used, by_basket_too=True)
                return _fetch(database, query)

        for columns in self.watch.map(count, self._jobs(form)):
            totals.add(*columns)
        return _sql(query)

    def itemsets(self, form: Form, candidates: Itemsets) -> tuple[Counts, str]:
        size, n_items = candidates.shape[1], self.shape.n_items
        used = np.bincount(candidates.ravel(), minlength=n_items) > 0
        # Where they fit, a bitmap of each prefix saves all but two look-ups a candidate.
        is_new = np.append(True, (candidates[1:, :-1] != candidates[:-1, :-1]).any(axis=1))
        prefixes = candidates[is_new, :-1]
        n_bitmaps = int(used.sum()) + len(prefixes)
        by_prefix = form == "bitmaps" and self._fit_whole(n_bitmaps)
        if by_prefix:
            candidates = np.column_stack((n_items + np.cumsum(is_new) - 1, candidates[:, -1]))
        elif size >= MOST_JOINED_TABLES:
            raise LimitError(
                f"Level {size} needs more than the {MOST_JOINED_TABLES} tables that SQLite can "
                f"join. Use --max-size {size - 1}, or another --engine."
            )
        else:
            candidates = np.sort(candidates, axis=1)
        names = queries.candidate_columns(candidates.shape[1])
        table = work_table("candidates", *names)
        if form == "bitmaps":
            query = queries.itemsets_by_bitmaps(table, _BITMAPS, _call_common_bits)
        else:
            query = queries.itemsets_by_rows(table, _LINES)

        def count(job: list[PartLoader]) -> list[Counts]:
            with self._database() as database:
                if form == "bitmaps":
                    bitmaps = self._bitmaps(job, used)
                    (bitmaps.with_itemsets(prefixes, n_items) if by_prefix else bitmaps).load(
                        database
                    )
                else:
                    load_lines(database, job[0](), used, by_basket_too=False)
                _load_candidates(database, names, candidates)
                return _fetch(database, query)

        totals = np.zeros(len(candidates), np.int64)
        for ids, counts in self.watch.map(count, self._jobs(form)):
            totals[ids] += counts
        return totals, _sql(query)

    def _bitmaps(self, job: list[PartLoader], used: NDArray[np.bool_]) -> Bitmaps:
        return Bitmaps.of(
            job, used, None if self._fit_whole(int(used.sum())) else _SPARSE_BLOCK_BASKETS
        )

    def _fit_whole(self, n_bitmaps: int) -> bool:
        """Say whether so many bitmaps can each cover all of a job's baskets."""
        return n_bitmaps * self._job_baskets() / 8 <= _BITMAP_BYTES_AT_ONCE

    def _job_baskets(self) -> int:
        return max(1, math.ceil(self.shape.n_baskets / max(1, len(self._bitmap_jobs()))))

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
            database.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; BEGIN")
            yield database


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


def _call_common_bits(bits: list[ColumnElement[Any]]) -> ColumnElement[Any]:
    return func.common_bits(*bits)


def _sql(query: Query) -> str:
    return render(query, _DIALECT)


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
    texts = database.execute(f"SELECT {columns} FROM ({_sql(query)})").fetchone()
    return [parse_integers((text or "").encode()) for text in texts]
