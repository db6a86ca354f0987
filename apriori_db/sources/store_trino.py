"""Reading a store through Trino, which has no collations but spells some types its own way."""

from sqlalchemy import Connection, FromClause, String, cast, false, func, select

from apriori_db.databases.statements import Expression, run
from apriori_db.sources.store_reader import StoreReader

_EXACT_TYPES = {
    *("tinyint", "smallint", "integer", "bigint", "decimal"),
    *("varchar", "char", "varbinary", "uuid", "date", "boolean"),
}


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        own = [part for parts in self.lines.columns.values() for part in parts]
        linked = [link.table for lookup in self.lines.lookups.values() for link in lookup.path]
        self.types: dict[Expression, str] = {}
        read: list[tuple[FromClause, list[Expression]]] = [(self.lines.rows, own)]
        read += [(each, list(each.c)) for each in linked]
        for rows, columns in read:
            nothing = select(*(each.label(None) for each in columns)).select_from(rows)
            with run(connection, self.sql(nothing.where(false()))) as result:
                names = [str(kind).partition("(")[0] for _, kind, *_ in result.cursor.description]
            self.types.update(zip(columns, names, strict=True))

    def spelling(self, value: Expression) -> Expression:
        match self.types.get(value):
            case "varbinary":
                return func.lower(func.to_hex(value))
            case "double" | "real":  # A cast would spell 1.5 as 1.5E0.
                return func.if_(value.is_not(None), func.format("%s", value))
            case "char":
                return func.rtrim(cast(value, String), " ")
        return cast(value, String)

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        return self.types.get(value) in _EXACT_TYPES
