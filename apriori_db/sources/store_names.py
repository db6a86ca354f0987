"""Finding a store's tables and columns by name, and the nearest ones to a misspelling."""

import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, column, inspect, select, table, text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.expression import TableClause

from apriori_db.errors import SourceError, suggest
from apriori_db.sources.selection import match_name

_UNKNOWN_NAME = re.compile(
    r"no such (?:column|table): (.+)$"
    r"|(?:column|relation) \"?(.+?)\"? does not exist"
    r"|Unknown column '(.+?)'|Table '(.+?)' doesn't exist"
    r"|[Cc]olumn \"(.+?)\" (?:was )?not found|Table with name (.+?) does not exist"
    r"|Column '(.+?)' cannot be resolved|Table '(.+?)' does not exist"
)


@dataclass(frozen=True)
class Link:
    """One step along a foreign key: from `column` to the `key` of `table`."""

    column: str
    table: TableClause
    key: str


class Names:
    def __init__(self, connection: Connection, place: str) -> None:
        self._connection, self._place = connection, place
        self._inspector = inspect(connection)

    def tables(self, schema: str | None = None) -> list[str]:
        names = self._inspector.get_table_names(schema) + self._inspector.get_view_names(schema)
        with suppress(NotImplementedError):
            names += self._inspector.get_materialized_view_names(schema)
        return names

    def table(self, name: str, beside: str | None = None) -> TableClause:
        """Find `name` or `schema.name`. A bare one is looked for first in the schema `beside`."""
        for schema in dict.fromkeys((beside, None)):
            if name.casefold() in map(str.casefold, self.tables(schema)):
                return self._load(name, schema)
        schemas = self._inspector.get_schema_names()
        prefix, _, rest = name.partition(".")
        if rest and prefix.strip('"').casefold() in map(str.casefold, schemas):
            schema = match_name(prefix.strip('"'), schemas, "schema", self._place)
            return self._load(rest.strip('"'), schema)
        elsewhere = [
            f"{schema}.{other}"
            for schema in schemas[:200]
            if schema not in (self._inspector.default_schema_name, "information_schema")
            for other in self.tables(schema)
        ]
        known = [other for other in self.tables() + elsewhere if "apriori_" not in other]
        raise SourceError(f"There is no table {name!r} in {self._place}. {suggest(name, known)}")

    def path(self, start: TableClause | None, item: str, target: TableClause) -> list[Link]:
        """Find the shortest way from the item column to a table, along foreign keys."""
        ways = deque([link] for link in self._links(start) if link.column == item)
        seen = set()
        while ways:
            way = ways.popleft()
            if way[-1].table.fullname == target.fullname:
                return way
            if way[-1].table.fullname not in seen:
                seen.add(way[-1].table.fullname)
                ways.extend([*way, link] for link in self._links(way[-1].table))
        # Many stores declare no foreign keys.
        keys = [name for name in target.c.keys() if name.casefold() == item.casefold()]  # noqa: SIM118
        if not keys and not any(link.column == item for link in self._links(start)):
            primary = self._inspector.get_pk_constraint(target.name, target.schema)
            keys = primary["constrained_columns"]
        if len(keys) != 1:
            raise SourceError(
                f"No foreign key leads from the item column {item!r} to the table "
                f"{target.name!r}. Join the two in a --query, and name a column of that."
            )
        return [Link(item, target, keys[0])]

    def explain_unknown(self, cause: str, sql: str, own: TableClause | None) -> str | None:
        """If a database complained of an unknown name in a user's SQL, name the nearest."""
        if not (match := _UNKNOWN_NAME.search(cause)):
            return None
        name = match[match.lastindex or 0].rpartition(".")[2]
        known = self.tables()
        if "column" not in match[0].lower():
            return f"There is no table {name!r} in {self._place}. {suggest(name, known)}"
        tables = [] if own is None else [own]
        with suppress(SQLAlchemyError):
            tables += [self._load(other) for other in known if other.casefold() in sql.casefold()]
        columns = [name for found in tables for name in found.c.keys()]  # noqa: SIM118
        hint = " Text goes in single quotes." if f'"{name}"' in sql else ""
        return f"There is no column {name!r}. {suggest(name, columns)}{hint}"

    def _load(self, name: str, schema: str | None = None) -> TableClause:
        name = match_name(name, self.tables(schema), "table", self._place)
        nothing = select(text("*")).select_from(table(name, schema=schema)).where(text("1 = 0"))
        with self._connection.execute(nothing) as result:
            columns = list(map(column, result.keys()))
        return table(name, *columns, schema=schema)

    def _links(self, start: TableClause | None) -> list[Link]:
        if start is None:
            return []
        links = []
        for key in self._inspector.get_foreign_keys(start.name, start.schema):
            if len(key["constrained_columns"]) == len(key["referred_columns"]) == 1:
                with suppress(SourceError):  # SQLite keeps keys to tables that are gone.
                    target = self._load(key["referred_table"], key["referred_schema"])
                    ours = match_name(key["constrained_columns"][0], start.c.keys(), "column", "")
                    theirs = match_name(key["referred_columns"][0], target.c.keys(), "column", "")
                    links.append(Link(ours, target, theirs))
        return links
