"""Reading a Postgres store: ranges of pages on several connections, each column as one string."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from sqlalchemy import Connection, Text, cast, func, literal_column, select, text

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import reading
from apriori_db.databases.statements import Expression, run
from apriori_db.sources.lines import BLANKS, Sink
from apriori_db.sources.store_postgres_text import as_usual_text
from apriori_db.sources.store_reader import StoreReader, read_ranges, type_in
from apriori_db.watch import WORKERS, Watch

_PAGES_AT_ONCE = 1200
_EXACT_TYPES = {"smallint", "integer", "bigint", "uuid", "date", "boolean", "bytea"}
_TEXT_TYPES = {"text", "character varying"}


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        self._types = self.described(connection)

    def spelling(self, value: Expression) -> Expression:
        return as_usual_text(value, type_in(self._types, value))

    def key(self, parts: Sequence[Expression]) -> Expression:
        # Columns that are not the lines' own are staging's copies of the basket's key.
        originals = parts if parts[0] in self._types else self.lines.columns["basket"]
        types = [self._types[original] for original in originals]
        return self.joined_key(list(map(as_usual_text, parts, types)))

    def is_filled(self, spelling: Expression) -> Expression:
        return func.btrim(spelling, literal_column(f"E{BLANKS!r}")) != ""

    def type_of(self, connection: Connection, value: Expression) -> str:
        nothing = select(value).where(text("false")).scalar_subquery()
        return str(run(connection, self.sql(select(cast(func.pg_typeof(nothing), Text)))).scalar())

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        kind = self.type_of(connection, value)
        if kind not in _TEXT_TYPES:
            return kind in _EXACT_TYPES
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
                for _ in range(WORKERS - 1):
                    connections.append(stack.enter_context(reading(connection.engine, watch)))
                    run(connections[-1], f"SET TRANSACTION SNAPSHOT '{snapshot}'")
            for each in connections:
                # With a parallel plan, each range would be a scan of the whole table.
                run(each, "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL jit = off")
            read_ranges(self, connections, ranges, sink, watch)

    def pages(self, connection: Connection) -> int | None:
        """Give the size of the source, if it is one stored table."""
        table = self.lines.table
        if table is None or (connection.dialect.server_version_info or ()) < (14,):
            return None
        sql = text(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::integer FROM pg_class "
            "WHERE oid = to_regclass(concat_ws('.', quote_ident(:schema), quote_ident(:name))) "
            "AND relkind IN ('r', 'm') AND NOT relhassubclass"
        )
        pages: int | None = connection.scalar(sql, {"schema": table.schema, "name": table.name})
        return pages


def page_range(first: int, n_pages: int) -> Expression:
    return literal_column(f"(ctid >= '({first},0)' AND ctid < '({first + n_pages},0)')")
