"""Reading a Postgres store: ranges of pages on several connections, each column as one string."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from sqlalchemy import Connection, func, literal_column, select, text

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import spare_connections
from apriori_db.databases.postgres import BACKEND, page_range, pages_of
from apriori_db.databases.statements import Expression, run
from apriori_db.sources.lines import BLANKS, Sink
from apriori_db.sources.stores.postgres_text import EXACT_TYPES, TEXT_TYPES, as_usual_text
from apriori_db.sources.stores.reader import StoreReader
from apriori_db.watch import Watch

_PAGES_AT_ONCE = 1200


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        self.types = self.described(connection)

    def spelling(self, value: Expression) -> Expression:
        return as_usual_text(value, self.type_of(value))

    def is_filled(self, spelling: Expression) -> Expression:
        return func.btrim(spelling, literal_column(f"E{BLANKS!r}")) != ""

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        kind = self.type_of(value)
        if kind not in TEXT_TYPES:
            return kind in EXACT_TYPES
        nothing = self.sql(select(value).where(text("false")))
        collation = f"pg_collation_for(({nothing}))::regcollation"
        sql = f"SELECT collisdeterministic FROM pg_collation WHERE oid = {collation}"
        return bool(run(connection, sql).scalar())

    def joined(self, parts: Sequence[Expression], separator: str) -> Expression:
        return func.convert_to(func.string_agg(self.text(parts), separator), "UTF8")

    def fetch_joined(self, connection: Connection, sql: str) -> Sequence[Any]:
        row: Sequence[Any] = driver_of(connection).execute(sql, binary=True).fetchone()
        return row

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        pages = None if self.lines.has_subquery else self.pages(connection)
        if pages is None or connection.dialect.driver != "psycopg":
            super().read(connection, sink, watch)
            return
        ranges = (page_range(first, _PAGES_AT_ONCE) for first in range(0, pages, _PAGES_AT_ONCE))
        with ExitStack() as stack:
            connections = [connection]
            if pages > _PAGES_AT_ONCE:
                snapshot = run(connection, "SELECT pg_export_snapshot()").scalar()
                for spare in spare_connections(connection.engine, watch, stack):
                    stack.enter_context(BACKEND.snapshot(spare))
                    run(spare, f"SET TRANSACTION SNAPSHOT '{snapshot}'")
                    connections.append(spare)
            for each in connections:
                # With a parallel plan, each range would be a scan of the whole table.
                run(each, "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off")
            self.read_ranges(connections, ranges, sink, watch)

    def pages(self, connection: Connection) -> int | None:
        """Give the size of the source, if it is one stored table."""
        table = self.lines.table
        if table is None or (connection.dialect.server_version_info or ()) < (14,):
            return None
        return pages_of(connection, table)
