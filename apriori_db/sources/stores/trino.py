"""Reading a store through Trino, which has no collations but spells some types its own way."""

from sqlalchemy import Connection, String, cast, func

from apriori_db.databases.statements import Expression
from apriori_db.sources.stores.reader import StoreReader

_EXACT_TYPES = {
    *("tinyint", "smallint", "integer", "bigint", "decimal"),
    *("varchar", "char", "varbinary", "uuid", "date", "boolean"),
}


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        codes = self.described(connection)
        self.types = {column: str(code).partition("(")[0] for column, code in codes.items()}

    def spelling(self, value: Expression) -> Expression:
        match self.type_of(value):
            case "varbinary":
                return func.lower(func.to_hex(value))
            case "double" | "real":  # A cast would spell 1.5 as 1.5E0.
                return func.if_(value.is_not(None), func.format("%s", value))
            case "char":
                return func.rtrim(cast(value, String), " ")
        return cast(value, String)

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        return self.types.get(value) in _EXACT_TYPES
