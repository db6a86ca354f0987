"""Counting on DuckDB, in memory up to a limit and on disk past it."""

import math
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import URL, func, literal_column
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.table_workspace import TableWorkspace
from apriori_db.counting.work_tables import Expression, WorkTables
from apriori_db.counting.workspace import Costs, Form, Workspace
from apriori_db.databases.connect import cancellable, open_engine
from apriori_db.databases.duckdb import native_of, spill_folder
from apriori_db.databases.statements import Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.mining.levels import Counts

DEFAULT_MEMORY = "1GB"
_BLOCK_BASKETS = 4096
_LINES_AT_ONCE = 1_000_000


class DuckDBEngine(CountingEngine):
    description = "duckdb"

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        for folder in spill_folder("").parent.glob(spill_folder("*").name):
            if lease.is_abandoned(folder.name.rpartition("-")[2]):
                shutil.rmtree(folder, ignore_errors=True)
        settings = {
            "memory_limit": os.environ.get("APRIORI_DUCKDB_MEMORY", DEFAULT_MEMORY),
            "temp_directory": str(spill_folder(lease.token)),
            "perfect_ht_threshold": 20,
            "preserve_insertion_order": False,
            # The joins are written in their best order, and the planner's guesses can explode.
            "disabled_optimizers": "join_order, build_side_probe_side",
        }
        spill_folder(lease.token).mkdir(mode=0o700)
        try:
            engine = open_engine(URL.create("duckdb"), writable=True)
            with cancellable(engine, self.watch) as connection:
                self._tables = _Tables(connection, lease.token)
                for name, value in settings.items():
                    connection.exec_driver_sql(f"SET {name} = ?", (value,))
                yield
        finally:
            shutil.rmtree(spill_folder(lease.token), ignore_errors=True)

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch, self._tables)


class _Tables(WorkTables):
    def append(self, table: TableClause, rows: NDArray[np.integer]) -> None:
        columns = {f"c{n}": column.astype(np.int32) for n, column in enumerate(rows.T)}
        native_of(self.connection).register("arriving", columns)
        self.run(f"INSERT INTO {self.quoted(table)} FROM arriving")

    def fetch(self, query: Query) -> list[Counts]:
        columns = native_of(self.connection).execute(self.sql(query)).fetchnumpy()
        return [column.astype(np.int64) for column in columns.values()]


class _Workspace(TableWorkspace):
    """Counts a range of baskets at a time, since a join's hash table is slow once it spills."""

    costs = Costs(
        line=50,
        pair=30,
        indexed_line=20,
        line_lookup=15,
        bit=20,
        bitmap_lookup=20,
        bitmap_byte=0.8,
        second_query=1e7,
    )

    def block_baskets(self, n_items: int) -> int:
        return _BLOCK_BASKETS

    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        place = basket.op("%")(_BLOCK_BASKETS)
        return basket.op("//")(_BLOCK_BASKETS), func.bitstring_agg(place, 0, _BLOCK_BASKETS - 1)

    def fill_bitmaps(self, table: TableClause, query: Query) -> None:
        for part in self._by_ranges(query, "basket", _BLOCK_BASKETS):
            super().fill_bitmaps(table, part)

    def count_pairs(self, query: Query, form: Form) -> Iterable[list[Counts]]:
        return self._count(query, form, "a")

    def count_itemsets(self, query: Query, form: Form) -> Iterable[list[Counts]]:
        return self._count(query, form, "t1")

    def _count(self, query: Query, form: Form, alias: str) -> Iterable[list[Counts]]:
        key, block = ("block", 1) if form == "bitmaps" else ("basket", _BLOCK_BASKETS)
        return map(self.tables.fetch, self._by_ranges(query, f"{alias}.{key}", block))

    def _by_ranges(self, query: Query, key: str, block: int) -> Iterator[Query]:
        """Narrow a query to each range of blocks in turn. A block spans `block` values of `key`."""
        n_blocks = math.ceil(self.shape.n_baskets / _BLOCK_BASKETS)
        step = max(1, n_blocks * _LINES_AT_ONCE // max(1, self.shape.n_lines))
        column: Expression = literal_column(key)
        for first in range(0, n_blocks, step):
            self.watch.check()
            yield query.where(column.between(first * block, (first + step) * block - 1))
