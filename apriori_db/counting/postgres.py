"""Counting on Postgres."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import (
    ARRAY,
    JSON,
    Engine,
    Integer,
    cast,
    func,
    select,
    true,
)
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.postgres_staging import PostgresStaging
from apriori_db.counting.postgres_tables import PostgresTables
from apriori_db.counting.postgres_workspace import PostgresWorkspace
from apriori_db.counting.workspace import Workspace
from apriori_db.databases.connect import cancellable
from apriori_db.databases.statements import Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.sources.lines import Source
from apriori_db.sources.stores.source import StoreSource
from apriori_db.watch import Watch


class PostgresEngine(CountingEngine):
    description = "postgresql"
    is_ledger_server = True

    def __init__(self, watch: Watch, database: Engine, schema: str | None) -> None:
        super().__init__(watch)
        self._database, self._schema = database, schema

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        with cancellable(self._database, self.watch) as connection:
            self._tables = PostgresTables(connection, lease.token, self._schema, self.watch)
            with closing(self._tables):
                self._tables.sweep(lease.is_abandoned)
                yield

    def holds(self, source: Source) -> bool:
        # Another role, or other options, might see other rows under the same name.
        ours = self._database.url._replace(password=None)
        return isinstance(source, StoreSource) and source.engine.url._replace(password=None) == ours

    def stage(self, source: Source, most_groups: int | None) -> list[Dataset]:
        assert isinstance(source, StoreSource)
        datasets = PostgresStaging(source, self._tables, self.watch).datasets(most_groups)
        self._tables.release_twins()
        return datasets

    def unpack(self, blocks: Query) -> TableClause:
        stored = blocks.subquery()
        basket = func.json_each_text(cast(stored.c.baskets, JSON)).table_valued("value")
        items = cast(func.translate(basket.c.value, "[]", "{}"), ARRAY(Integer))
        number = cast(func.row_number().over(), Integer)
        query = select(number.label("basket"), items.label("items")).join_from(
            stored, basket, true()
        )
        return self._tables.create_as("dataset", query)

    def workspace(self, dataset: Dataset) -> Workspace:
        self._tables.group_by_hashing()
        return PostgresWorkspace(dataset, self.watch, self._tables)
