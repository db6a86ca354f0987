"""Making a dataset inside Postgres, when the ledger is the store's own database."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

from sqlalchemy import FromClause, Integer, and_, cast, func, select
from sqlalchemy.dialects.postgresql import aggregate_order_by
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.postgres_tables import PostgresTables
from apriori_db.counting.queries import work_table
from apriori_db.counting.staging import Staging
from apriori_db.databases.statements import Expression, Query
from apriori_db.datasets.blocks import BLOCK_BASKETS
from apriori_db.errors import SourceError
from apriori_db.sources.lines import Catalog
from apriori_db.sources.stores.postgres import Reader
from apriori_db.sources.stores.postgres_text import INTEGER_TYPES
from apriori_db.watch import WORKERS

# A read-only transaction may still change these, and ours has to commit.
_LARGE_OBJECT_CHANGES = (
    "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_xact_sys_tables "
    "WHERE relname LIKE 'pg_largeobject%'"
)


class PostgresStaging(Staging):
    reader: Reader
    tables: PostgresTables

    @contextmanager
    def snapshot(self, lines: Query) -> Iterator[tuple[FromClause, Catalog]]:
        tables, connection = self.tables, self.tables.connection
        if not self.source.lines.has_user_sql and self.reader.pages(connection) is not None:
            with self._transaction("ISOLATION LEVEL REPEATABLE READ"):
                yield lines.subquery("lines"), self.reader.catalog(connection)
            return
        # A user's SQL, or a view's, runs read-only, and then only a temporary table can be filled.
        copy = work_table("apriori_lines", *lines.selected_columns.keys())
        tables.run(f"CREATE TEMPORARY TABLE {copy.name} AS {tables.sql(lines)} WITH NO DATA")
        with self._transaction("ISOLATION LEVEL REPEATABLE READ READ ONLY"):
            tables.plan_as_usual()
            tables.run(f"INSERT INTO {copy.name} {tables.sql(lines)}")
            catalog = self.reader.catalog(connection)
            if tables.run(_LARGE_OBJECT_CHANGES).scalar():
                raise SourceError("The source's SQL changes large objects, and it may only read.")
        tables.run(f"ANALYZE {copy.name}")
        self.reader.note_copy(copy)
        yield copy, catalog
        tables.run(f"DROP TABLE {copy.name}")

    def has_key(self, parts: list[Expression]) -> Expression:
        # Integers cannot be blank, and need not be spelt for each line.
        if all(self.reader.type_of(part) in INTEGER_TYPES for part in parts):
            return and_(*(part.is_not(None) for part in parts))
        return super().has_key(parts)

    def item_list(self, item: Expression) -> Expression:
        return func.array_agg(aggregate_order_by(item.distinct(), item))

    def numbered(self, grouped: FromClause) -> TableClause:
        utf8 = func.convert_to(grouped.c.key, "UTF8")  # The database may have another encoding.
        number = cast(func.row_number().over(order_by=(func.length(utf8), utf8)) - 1, Integer)
        return self.tables.create_as("dataset", select(number.label("basket"), grouped))

    def lines_of(self, baskets: FromClause) -> FromClause:
        return unpacked(baskets)

    def hash_blocks(self, baskets: TableClause) -> tuple[list[bytes], TableClause]:
        blocks = self.tables.create("blocks", block="INTEGER", baskets="TEXT")
        name = self.tables.quoted(blocks)
        self.tables.run(f"ALTER TABLE {name} ALTER baskets SET STORAGE EXTERNAL")
        block = f"basket / {BLOCK_BASKETS}"

        def write_slice(tables: PostgresTables, number: int) -> list[Any]:
            hashed = tables.run(
                f"INSERT INTO {name} SELECT {block}, '{{' || string_agg("
                "to_json(key)::text || ':[' || array_to_string(items, ',') || ']', ',' "
                f"ORDER BY basket) || '}}' FROM {tables.quoted(baskets)} "
                f"WHERE {block} % {WORKERS} = {number} GROUP BY 1 "
                "RETURNING block, sha256(convert_to(baskets, 'UTF8'))"
            )
            return list(hashed)

        digests = chain.from_iterable(self.tables.side_by_side(write_slice, range(WORKERS)))
        return [digest for _, digest in sorted(digests)], blocks

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[None]:
        self.tables.run(f"BEGIN {mode}")
        try:
            yield
        except BaseException:
            with suppress(SQLAlchemyError):
                self.tables.run("ROLLBACK")
            raise
        self.tables.run("COMMIT")


def unpacked(baskets: FromClause) -> FromClause:
    return select(baskets.c.basket, func.unnest(baskets.c["items"]).label("item")).subquery("lines")
