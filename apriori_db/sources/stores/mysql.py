"""Reading a MySQL or MariaDB store, where text is compared loosely unless told otherwise."""

from sqlalchemy import Connection, Integer, cast, func, inspect, literal_column
from sqlalchemy.dialects.mysql import CHAR

from apriori_db.databases.statements import Expression
from apriori_db.sources.stores.reader import StoreReader

_TIMESTAMP = 7
"""The protocol's code for the type."""
_EPOCH: Expression = literal_column("TIMESTAMP '1970-01-01 00:00:00'")


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        # Even utf8mb4_bin ignores trailing spaces.
        is_mariadb = getattr(connection.dialect, "is_mariadb", False)
        self._collation = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"
        self.types = self.described(connection)
        self._integers: set[Expression] = set()
        self._binaries: set[Expression] = set()
        for table in self.lines.tables():
            for column in inspect(connection).get_columns(table.name, table.schema):
                if isinstance(column["type"], Integer):
                    self._integers.add(table.c[column["name"]])
                elif "BINARY" in str(column["type"]):
                    self._binaries.add(table.c[column["name"]])

    def spelling(self, value: Expression) -> Expression:
        if self.type_of(value) == _TIMESTAMP:
            # It is shown in the session's zone, and CONVERT_TZ cannot undo a repeated hour.
            seconds = func.nullif(func.unix_timestamp(value), 0)
            in_utc = func.timestampadd(literal_column("SECOND"), seconds, _EPOCH)
            return func.coalesce(self._as_text(in_utc), self._as_text(value))
        if not self._binaries.isdisjoint(value.base_columns):
            value = func.lower(func.hex(value))
        return self._as_text(value)

    def _as_text(self, value: Expression) -> Expression:
        return cast(value, CHAR(charset="utf8mb4")).collate(self._collation)

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        return value in self._integers
