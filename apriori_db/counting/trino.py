"""Counting on a Trino cluster, in ordinary tables of the schema that its URL names."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import URL, BigInteger, FromClause, cast, func, inspect, literal
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.table_workspace import TableWorkspace
from apriori_db.counting.trino_staging import TrinoStaging, unpacked
from apriori_db.counting.work_tables import WorkTables
from apriori_db.counting.workspace import Costs, Workspace
from apriori_db.databases.connect import backend_of, open_engine
from apriori_db.databases.statements import Expression
from apriori_db.databases.urls import describe
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import EngineError, suggest
from apriori_db.sources.lines import Source
from apriori_db.sources.stores.source import StoreSource
from apriori_db.watch import Watch

_VALUES_AT_ONCE = 70_000  # At 13 characters each, within Trino's million for a statement.


class TrinoEngine(CountingEngine):
    def __init__(self, watch: Watch, url: URL) -> None:
        super().__init__(watch)
        self.description = describe(url)
        self._database = open_engine(url, writable=True)

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        with (
            self._database.connect() as connection,
            closing(_Tables(connection, lease.token)) as self._tables,
            # Innermost, so that the time limit does not cancel the dropping of the tables too.
            self.watch.cancelling(lambda: backend_of(connection).cancel(connection)),
        ):
            inspector = inspect(connection)
            schemas, schema = inspector.get_schema_names(), str(inspector.default_schema_name)
            if schema.lower() not in schemas:
                raise EngineError(
                    f"There is no schema {schema!r} for the work tables in {self.description}. "
                    + suggest(schema, schemas)
                )
            self._tables.sweep(lease.is_abandoned)
            yield

    def holds(self, source: Source) -> bool:
        if not isinstance(source, StoreSource) or source.engine.dialect.name != "trino":
            return False
        ours, theirs = self._database.url, source.engine.url
        return (ours.host, ours.port, ours.username) == (theirs.host, theirs.port, theirs.username)

    def stage(self, source: Source, most_groups: int | None) -> list[Dataset]:
        assert isinstance(source, StoreSource)
        return TrinoStaging(source, self._tables, self.watch).datasets(most_groups)

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch, self._tables)


class _Tables(WorkTables):
    def append(self, table: TableClause, rows: NDArray[np.integer]) -> None:
        """Send each column as one JSON text, as Trino plans every value of a VALUES list apart."""
        at_once = _VALUES_AT_ONCE // rows.shape[1]
        for start in range(0, len(rows), at_once):
            arrays = ", ".join(
                f"CAST(json_parse('{column}') AS ARRAY(INTEGER))"
                for column in rows[start : start + at_once].T.tolist()
            )
            self.run(f"INSERT INTO {self.quoted(table)} SELECT * FROM UNNEST({arrays})")


class _Workspace(TableWorkspace):
    costs = Costs(
        line=100,
        pair=60,
        indexed_line=100,
        line_lookup=60,
        bit=100,
        bitmap_lookup=60,
        bitmap_byte=0,
        second_query=1e9,
    )

    def staged_lines(self) -> FromClause:
        return unpacked(self.dataset.staged)

    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        bit = func.bitwise_left_shift(cast(literal(1), BigInteger), basket % 64)
        return func.bitwise_right_shift(basket, 6), func.bitwise_or_agg(bit)

    def common_bits(self, bits: list[Expression]) -> Expression:
        return func.bit_count(reduce(func.bitwise_and, bits), 64)
