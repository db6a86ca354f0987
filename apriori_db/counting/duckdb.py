"""Counting on DuckDB, in memory up to a limit and on disk past it."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import URL, func, literal_column
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.work_tables import Expression, TableWorkspace, WorkTables
from apriori_db.counting.workspace import Costs, Workspace
from apriori_db.databases.connect import cancellable, open_engine
from apriori_db.databases.duckdb import native_of
from apriori_db.databases.statements import Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.mining.levels import Counts

MEMORY_LIMIT = "1GB"


class DuckDBEngine(CountingEngine):
    description = "duckdb"

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        engine = open_engine(URL.create("duckdb"), writable=True)
        with cancellable(engine, self.watch) as connection:
            self._tables = _Tables(connection, lease.token)
            self._tables.run(f"SET memory_limit = '{MEMORY_LIMIT}'")
            yield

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
    costs = Costs(
        line=20, pair=20, indexed_line=10, line_lookup=10, bit=20, bitmap_lookup=10, bitmap_byte=0
    )

    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        bit = literal_column("1::UBIGINT").op("<<")(basket.op("&")(63).self_group())
        return basket.op(">>")(6), func.bit_or(bit)
