"""Finding a store's tables and columns by name, and the nearest ones to a misspelling."""

import logging
import re
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, FromClause, column, func, inspect, select, table, text
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.expression import TableClause

from apriori_db.errors import SourceError, suggest
from apriori_db.sources.selection import match_name

log = logging.getLogger(__name__)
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

    def reached(self, start: TableClause | None, item: str, name: str) -> list[Link] | None:
        """Follow the item column's declared foreign keys to the table of this name, if any."""
        return self._follow([link for link in self._links(start) if link.column == item], name)

    def joined(
        self, start: TableClause | None, item: str, target: TableClause, *, may_guess: bool
    ) -> list[Link]:
        """Find the way from the item column to a table where no declared key leads there.

        With `may_guess`, the table's primary key will do, whatever its name.
        """
        own = self._same_name(item, target)
        if own and self._is_unique(own):
            return [own]
        keyed = (name for name in self.tables(target.schema) if "apriori_" not in name)
        homes = [
            link
            for name in keyed
            if [key.casefold() for key in self._primary_key(name, target.schema)]
            == [item.casefold()]
            and (link := self._same_name(item, self._load(name, target.schema)))
        ]
        if len(homes) == 1 and (way := self._follow(homes, target.fullname)):
            return way
        primary = self._primary_key(target.name, target.schema)
        has_other_meaning = any(
            link.column == item or link.table.fullname == target.fullname
            for link in self._links(start)
        )
        if may_guess and len(primary) == 1 and not (own or homes or has_other_meaning):
            log.info(
                "No foreign key is declared; joining %s to %s.%s.", item, target.name, *primary
            )
            return [Link(item, target, primary[0])]
        raise SourceError(
            f"No key leads from the item column {item!r} to one row of the table "
            f"{target.fullname!r}. Join the two in a --query, and name a column of that."
        )

    def _follow(self, first_steps: list[Link], name: str) -> list[Link] | None:
        ways, seen = deque([link] for link in first_steps), set()
        while ways:
            last = (way := ways.popleft())[-1].table
            if name.casefold() in (last.name.casefold(), last.fullname.casefold()):
                return way
            if last.fullname not in seen:
                seen.add(last.fullname)
                ways.extend([*way, link] for link in self._links(last))
        return None

    def _same_name(self, item: str, target: TableClause) -> Link | None:
        keys = [each.name for each in target.c if each.name.casefold() == item.casefold()]
        return Link(item, target, keys[0]) if keys else None

    def _primary_key(self, name: str, schema: str | None) -> list[str]:
        return self._inspector.get_pk_constraint(name, schema)["constrained_columns"]

    def _is_unique(self, link: Link) -> bool:
        key = link.table.c[link.key]
        return not self._connection.scalar(select(func.count(key) - func.count(key.distinct())))

    def explain_unknown(self, cause: str, sql: str, own: FromClause | None) -> str | None:
        """If a database complained of an unknown name in a user's SQL, name the nearest."""
        if not (match := _UNKNOWN_NAME.search(cause)):
            return None
        name = match[match.lastindex or 0].rpartition(".")[2]
        try:
            known = self.tables()
        except SQLAlchemyError:  # With no `attempt`, a complaint may have ended the snapshot.
            return None
        if "column" not in match[0].lower():
            return f"There is no table {name!r} in {self._place}. {suggest(name, known)}"
        tables = [] if own is None else [own]
        with suppress(SQLAlchemyError):
            tables += [self._load(other) for other in known if other.casefold() in sql.casefold()]
        columns = [each.name for found in tables for each in found.c]
        if name in columns:
            return f"The column {name!r} is in another table. Reach it with a subquery or a join."
        hint = " Text goes in single quotes." if f'"{name}"' in sql else ""
        return f"There is no column {name!r}. {suggest(name, columns)}{hint}"

    def _load(self, name: str, schema: str | None = None) -> TableClause:
        name = match_name(name, self.tables(schema), "table", self._place)
        nothing = select(text("*")).select_from(table(name, schema=schema)).where(text("1 = 0"))
        with self._connection.execute(nothing) as result:
            names = list(result.keys())
        return table(name, *map(column, names), schema=schema)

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
