"""Work tables on Postgres: unlogged, so that parallel plans and other connections see them."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.work_tables import WorkTables
from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import spare_connections
from apriori_db.databases.postgres import page_range, pages_of
from apriori_db.databases.statements import Expression, Query
from apriori_db.mining.levels import Counts
from apriori_db.watch import WORKERS, Answer, Job, Watch

_SETTINGS = {
    "work_mem": "128MB",
    "default_statistics_target": "10",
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
_COPY_START, _COPY_END = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


class PostgresTables(WorkTables):
    table_kind = "UNLOGGED TABLE"

    def __init__(
        self, connection: Connection, lease: str, schema: str | None, watch: Watch
    ) -> None:
        super().__init__(connection, lease, schema)
        if schema == "pg_temp":
            self.table_kind = "TABLE"
        self._watch, self._held = watch, ExitStack()
        self._twins: list[PostgresTables] | None = None
        connection.execution_options(isolation_level="AUTOCOMMIT")
        self.run("; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items()))

    def close(self) -> None:
        self.release_twins()
        super().close()

    def plan_as_usual(self) -> None:
        """For this transaction, undo the planner settings: they suit our queries, not a user's."""
        self.run("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in _SETTINGS))

    def group_by_hashing(self) -> None:
        """The planner expects few rows of a self-join, and would sort them, bitmaps and all."""
        self.run("SET enable_sort = off")

    def append(self, table: TableClause, rows: NDArray[np.integer]) -> None:
        self.copy(table, rows)

    def copy(
        self,
        table: TableClause,
        integers: NDArray[np.integer],
        sizes: NDArray[np.integer] | None = None,
        values: NDArray[np.uint16] | None = None,
    ) -> None:
        """Load rows of integers in COPY's binary format, which here is all 2-byte words.

        With `sizes`, each row ends with a column of so many words, taken in turn from `values`.
        """
        n_rows, n_integers = integers.shape
        fields = np.full((n_rows, 2 * n_integers + (sizes is not None)), 4, ">i4")
        fields[:, 1 : 2 * n_integers : 2] = integers
        if sizes is not None:
            fields[:, -1] = 2 * sizes
        words = np.empty((n_rows, 1 + 2 * fields.shape[1]), ">u2")
        words[:, 0], words[:, 1:] = len(table.c), fields.view(">u2")
        if sizes is not None:
            spans = np.column_stack((np.full(n_rows, words.shape[1]), sizes)).ravel()
            is_value = np.tile([False, True], n_rows).repeat(spans)
            heads, words = words.ravel(), np.empty(len(is_value), ">u2")
            words[~is_value], words[is_value] = heads, values
        sql = f"COPY {self.quoted(table)} FROM STDIN (FORMAT binary)"
        with driver_of(self.connection).cursor().copy(sql) as copy:
            copy.write(b"".join((_COPY_START, words.tobytes(), _COPY_END)))

    def filled(self, table: TableClause) -> None:
        # Statistics of baskets and bitmaps are slow and of no use.
        names = [each.name for each in table.c if each.name not in ("items", "bits", "key")]
        self.run(f"ANALYZE {self.quoted(table)} ({', '.join(names)})")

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

    def fetch_each(self, queries: Sequence[Query]) -> Iterator[list[Counts]]:
        return self.side_by_side(PostgresTables.fetch, queries)

    def insert_each(self, into: TableClause, queries: Sequence[Query]) -> None:
        insert = f"INSERT INTO {self.quoted(into)} "
        list(self.side_by_side(lambda own, part: own.run(insert + own.sql(part)), queries))

    def page_ranges(self, table: TableClause, n_ranges: int) -> list[Expression]:
        """Cut a table into about so many ranges, each of which is read without the others."""
        n_pages = pages_of(self.connection, table) or 0
        step = max(1, math.ceil(n_pages / n_ranges))
        return [page_range(first, step) for first in range(0, n_pages, step)]

    def side_by_side(
        self, work: Callable[["PostgresTables", Job], Answer], jobs: Iterable[Job]
    ) -> Iterator[Answer]:
        """Do slices of some work on a connection each.

        A parallel plan would build every group in every worker, and then merge them on one core.
        """
        if self._twins is None:
            self._twins = []
            if self.schema != "pg_temp":  # No other connection sees those tables.
                for spare in spare_connections(self.connection.engine, self._watch, self._held):
                    self._twins.append(PostgresTables(spare, "", self.schema, self._watch))
                    self._twins[-1].group_by_hashing()

        def on_one_core(tables: PostgresTables, job: Job) -> Answer:
            tables.run("SET max_parallel_workers_per_gather = 0")
            answer = work(tables, job)
            tables.run("RESET max_parallel_workers_per_gather")
            return answer

        return self._watch.map_with([self, *self._twins], on_one_core, jobs)

    def release_twins(self) -> None:
        """Close the connections of `side_by_side`, since the ledger may need their places."""
        self._twins = None
        with suppress(SQLAlchemyError):  # The server may be gone.
            self._held.close()


def slices(query: Query, key: Expression) -> list[Query]:
    """Share a query's rows among the workers by an integer."""
    return [query.where(key.self_group() % WORKERS == number) for number in range(WORKERS)]
