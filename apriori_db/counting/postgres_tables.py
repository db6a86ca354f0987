"""Work tables on Postgres: unlogged, so that parallel plans and other connections see them."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    Connection,
)
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.work_tables import WorkTables
from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import cancellable
from apriori_db.databases.statements import Expression, Query
from apriori_db.datasets.json_text import as_words, number_words, spell_lists
from apriori_db.mining.levels import Counts
from apriori_db.sources.store_postgres import page_range
from apriori_db.watch import WORKERS, Answer, Watch

_SETTINGS = {
    "work_mem": "128MB",
    "jit": "off",
    "enable_mergejoin": "off",
    "enable_memoize": "off",
    "enable_nestloop": "off",
    "join_collapse_limit": "1",
    "parallel_setup_cost": "100",
    "parallel_tuple_cost": "0.001",
    "min_parallel_table_scan_size": "256kB",
    "synchronous_commit": "off",
}


class PostgresTables(WorkTables):
    table_kind = "UNLOGGED TABLE"

    def __init__(self, connection: Connection, lease: str, schema: str | None) -> None:
        super().__init__(connection, lease, schema)
        if schema == "pg_temp":
            self.table_kind = "TABLE"
        self.run("; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items()))

    def plan_as_usual(self) -> None:
        """For this transaction, undo the planner settings: they suit our queries, not a user's."""
        self.run("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in _SETTINGS))

    def copy(self, table: TableClause, text: bytes) -> None:
        with (
            driver_of(self.connection).cursor().copy(f"COPY {self.quoted(table)} FROM STDIN") as to
        ):
            to.write(text)

    def append(self, table: TableClause, rows: NDArray[np.integer]) -> None:
        sizes = np.full(len(rows), rows.shape[1])
        text = spell_lists(sizes, number_words(rows.ravel()), as_words([b"\n"]))
        self.copy(table, text[1:].replace(b",", b"\t"))

    def filled(self, table: TableClause) -> None:
        # Statistics of arrays, bitmaps and most of a candidate's items are slow and of no use.
        names = [each.name for each in table.c if each.name not in ("items", "bits", "key")]
        self.run(f"ANALYZE {self.quoted(table)} ({', '.join(names[:2])})")

    def fetch(self, query: Query) -> list[Counts]:
        """Fetch in binary bundles, as a Python object per row would cost more than the count."""
        names = query.selected_columns.keys()
        row = " || ".join(f"int4send({name}::integer)" for name in names)
        bundled = (
            f"SELECT string_agg({row}, '') FROM ({self.sql(query)}) AS counted "
            f"GROUP BY {names[0]} / 64"
        )
        bundles = driver_of(self.connection).execute(bundled, binary=True).fetchall()
        values = np.frombuffer(b"".join(bundle for (bundle,) in bundles), ">i4")
        return list(values.reshape(-1, len(names)).T.astype(np.int64))

    def fetch_each(self, queries: Sequence[Query], watch: Watch) -> Iterator[list[Counts]]:
        return self._side_by_side(queries, watch, PostgresTables.fetch)

    def insert_each(self, into: TableClause, queries: Sequence[Query], watch: Watch) -> None:
        insert = f"INSERT INTO {self.quoted(into)} "
        list(self._side_by_side(queries, watch, lambda own, part: own.run(insert + own.sql(part))))

    def page_ranges(self, table: TableClause, n_ranges: int) -> list[Expression]:
        """Cut a table into about so many ranges, each of which is read without the others."""
        size = "SELECT pg_relation_size(%s::regclass) / current_setting('block_size')::integer"
        n_pages = self.connection.exec_driver_sql(size, (self.quoted(table),)).scalar_one()
        step = max(1, math.ceil(n_pages / n_ranges))
        return [page_range(first, step) for first in range(0, n_pages, step)]

    def _side_by_side(
        self,
        queries: Sequence[Query],
        watch: Watch,
        work: Callable[["PostgresTables", Query], Answer],
    ) -> Iterator[Answer]:
        """Run slices of a query on a connection each.

        A parallel plan would build every group in every worker, and then merge them on one core.
        """
        if self.schema == "pg_temp":  # No other connection sees these tables.
            return (work(self, query) for query in queries)

        def run_slice(query: Query) -> Answer:
            with cancellable(self.connection.engine, watch) as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                tables = PostgresTables(connection, "", self.schema)
                tables.run("SET max_parallel_workers_per_gather = 0")
                return work(tables, query)

        return watch.map(run_slice, queries)


def slices(query: Query, key: Expression) -> list[Query]:
    """Share a query's rows among the workers by an integer."""
    return [query.where(key.self_group() % WORKERS == number) for number in range(WORKERS)]
