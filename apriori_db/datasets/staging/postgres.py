"""Staging inside Postgres, when the ledger is the store's own database."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from sqlalchemy import FromClause, Integer, and_, cast, column, func, select, table
from sqlalchemy.dialects.postgresql import aggregate_order_by
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression, Query
from apriori_db.databases.work_tables.postgres import PLANNING, Connections, PostgresTables
from apriori_db.datasets.blocks import BLOCK_BASKETS
from apriori_db.datasets.staging.base import Staging
from apriori_db.errors import SourceError
from apriori_db.sources.lines import Catalog
from apriori_db.sources.stores.postgres import Reader
from apriori_db.sources.stores.postgres_text import INTEGER_TYPES
from apriori_db.sources.stores.source import StoreSource
from apriori_db.watch import WORKERS

# A read-only transaction may still change these, and ours has to commit.
_LARGE_OBJECT_CHANGES = (
    "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_sys_tables "
    "WHERE relname LIKE 'pg_largeobject%'"
)


class PostgresStaging(Staging):
    reader: Reader
    tables: PostgresTables

    def __init__(self, source: StoreSource, connections: Connections) -> None:
        super().__init__(source, connections.tables, connections.watch)
        self._connections = connections

    @contextmanager
    def snapshot(self, lines: Query) -> Iterator[tuple[FromClause, Catalog]]:
        connection = self.tables.connection
        with self.tables.transaction():
            if self.source.lines.has_user_sql or self.reader.pages(connection) is None:
                yield self._copied(lines)
            else:
                yield lines.subquery("lines"), self.reader.catalog(connection)

    def _copied(self, lines: Query) -> tuple[FromClause, Catalog]:
        """Run a user's SQL, or a view's, read-only. Then only a temporary table can be filled."""
        tables = self.tables
        copy = table(f"{tables.prefix}source", *map(column, lines.selected_columns.keys()))
        empty = f"{tables.sql(lines)} WITH NO DATA"
        tables.run(f"CREATE TEMPORARY TABLE {copy.name} ON COMMIT DROP AS {empty}")
        tables.run("; ".join(f"SET LOCAL {name} TO DEFAULT" for name in PLANNING))
        with tables.connection.begin_nested():  # READ ONLY ends with the savepoint.
            tables.run("SET TRANSACTION READ ONLY")
            tables.insert(copy, lines)
            catalog = self.reader.catalog(tables.connection)
            if tables.run(_LARGE_OBJECT_CHANGES)[0][0]:
                raise SourceError("The source's SQL changes large objects, and it may only read.")
        tables.set(**PLANNING)
        tables.run(f"ANALYZE {copy.name}")
        self.reader.note_copy(copy)
        return copy, catalog

    def has_key(self, parts: list[Expression]) -> Expression:
        # Integers cannot be blank, and need not be cast for each line.
        if all(self.reader.type_of(part) in INTEGER_TYPES for part in parts):
            return and_(*(part.is_not(None) for part in parts))
        return super().has_key(parts)

    def item_list(self, item: Expression) -> Expression:
        return func.array_agg(aggregate_order_by(item.distinct(), item))

    def numbered(self, grouped: FromClause) -> TableClause:
        utf8 = func.convert_to(grouped.c.key, "UTF8")  # The database may have another encoding.
        place = func.row_number().over(
            partition_by=grouped.c.group_id, order_by=(func.length(utf8), utf8)
        )
        numbered = select(cast(place - 1, Integer).label("basket"), grouped)
        baskets = self.tables.create_as("dataset", numbered)
        self.tables.index(baskets, "group_id", "basket")
        return baskets

    @staticmethod
    def lines_of(baskets: FromClause) -> FromClause:
        own = [each for each in baskets.c if each.name != "items"]
        return select(*own, func.unnest(baskets.c["items"]).label("item")).subquery("unpacked")

    def hash_blocks(self, baskets: TableClause) -> tuple[list[Any], TableClause]:
        blocks = self.tables.create("blocks", group_id="INTEGER", block="INTEGER", baskets="TEXT")
        name, block = self.tables.quoted(blocks), f"basket / {BLOCK_BASKETS}"
        self.tables.run(f"ALTER TABLE {name} ALTER baskets SET STORAGE EXTERNAL")
        self.tables.index(blocks, "group_id")
        sql = (
            f"INSERT INTO {name} SELECT group_id, {block}, '{{' || string_agg("
            "to_json(key)::text || ':[' || array_to_string(items, ',') || ']', ',' "
            f"ORDER BY basket) || '}}' FROM {self.tables.quoted(baskets)} "
            f"WHERE (group_id + {block}) % {WORKERS} = $1 GROUP BY 1, 2 "
            "RETURNING group_id, block, sha256(convert_to(baskets, 'UTF8'))"
        )
        hashed = self._connections.each_slice(lambda own, n: own.run(sql, n), range(WORKERS))
        return list(chain.from_iterable(hashed)), blocks
