"""A selection resolved against a store: where its lines are, and which column plays which role."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection, FromClause, column, literal_column, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.connect import backend_of, cause_of
from apriori_db.databases.statements import Expression, Query, render, run
from apriori_db.databases.user_sql import one_expression, one_query, verbatim
from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.selection import LINES, Selection, match_name
from apriori_db.sources.stores.names import Link, Names


@dataclass(frozen=True)
class Lookup:
    """A column of another table, reached from the item."""

    path: list[Link]
    column: str


class StoreLines:
    def __init__(self, connection: Connection, selection: Selection, place: str) -> None:
        if selection.layout not in (None, "lines") or selection.encoding:
            raise UsageError("--layout and --encoding are for text files, not for databases.")
        self.dialect = connection.dialect
        names = Names(connection, place)
        self.table: TableClause | None = None
        self.rows: FromClause
        if selection.query is None:
            self.rows = self.table = names.table(str(selection.table))
            self._place = f"the table {self.table.name!r}"
        else:
            self.rows = query_rows(connection, names, selection.query)
            self._place = "the query"

        self.columns = {
            "basket": [self._column(name) for name in selection.basket],
            "item": [self._column(str(selection.item))],
        }
        """For each role, its column; a basket key may have several."""
        self.lookups: dict[str, Lookup] = {}
        for role, name in (("label", selection.label), ("category", selection.category)):
            if name is not None:
                self._attribute(names, role, name)

        self.where = None
        self.has_user_sql = selection.query is not None
        if selection.where is not None:
            self.where = self._expression(connection, names, selection.where, "--where")
        if selection.by is not None:
            self.columns["group"] = [
                self._column(selection.by)
                if self._has_column(selection.by)
                else self._expression(connection, names, selection.by, "--by")
            ]
        self.selection = replace(
            selection,
            basket=tuple(part.name for part in self.columns["basket"]),
            item=self.columns["item"][0].name,
        )

    @property
    def has_subquery(self) -> bool:
        """Say whether the filter holds a query, which reading by ranges would run many times."""
        return "select" in f"{self.selection.where} {self.selection.by}".lower()

    def tables(self) -> list[TableClause]:
        """List the named tables that are read."""
        linked = [link.table for lookup in self.lookups.values() for link in lookup.path]
        return linked if self.table is None else [self.table, *linked]

    def select(self, *columns: Expression) -> Query:
        """Select from the lines that pass the filter."""
        query = select(*columns).select_from(self.rows)
        return query if self.where is None else query.where(self.where)

    def _has_column(self, name: str) -> bool:
        return name.casefold() in map(str.casefold, self.rows.c.keys())

    def _column(self, name: str) -> Expression:
        return self.rows.c[match_name(name, self.rows.c.keys(), "column", self._place)]

    def _attribute(self, names: Names, role: str, name: str) -> None:
        table_name, _, column_name = name.rpartition(".")
        if self._has_column(name) or not table_name:
            self.columns[role] = [self._column(name)]
            return
        item = self.columns["item"][0].name
        if not (path := names.reached(self.table, item, table_name)):
            own = self.table
            target = names.table(table_name, beside=None if own is None else own.schema)
            if own is not None and target.fullname == own.fullname:
                self.columns[role] = [self._column(column_name)]
                return
            # A wrong label is seen at once, but a wrong category would change the counts.
            path = names.reached(own, item, target.fullname) or names.joined(
                own, item, target, may_guess=role == "label"
            )
        last = path[-1].table
        self.lookups[role] = Lookup(
            path, match_name(column_name, last.c.keys(), "column", repr(last.name))
        )

    def _expression(
        self, connection: Connection, names: Names, sql: str, option: str
    ) -> Expression:
        self.has_user_sql = True
        strict = backend_of(connection).strict_names(one_expression(sql, option))
        expression: Expression = literal_column(f"({strict}\n)")
        probe = select(text("1")).where(expression) if option == "--where" else select(expression)
        _try(connection, names, probe.select_from(self.rows), sql, option, self.rows)
        return expression


def query_rows(connection: Connection, names: Names, sql: str) -> FromClause:
    """Give a user's --query as a subquery that knows its columns."""
    query = verbatim(backend_of(connection).strict_names(one_query(sql, "--query")))
    probe = select(text("*")).select_from(query.columns().subquery(LINES))
    found = _try(connection, names, probe, sql, "--query", None)
    if repeated := {name for name in found if found.count(name) > 1}:
        raise SourceError(f"--query has two columns named {min(repeated)!r}. Rename one.")
    return query.columns(*map(column, found)).subquery(LINES)


def _try(
    connection: Connection,
    names: Names,
    probe: Query,
    sql: str,
    option: str,
    rows: FromClause | None,
) -> list[str]:
    """Have the database check a user's SQL before anything else embeds it. Give its columns."""
    statement = render(probe.where(text("1 = 0")), connection.dialect)
    try:
        with (
            backend_of(connection).attempt(connection),
            run(connection, statement, stream=True) as result,
        ):
            return list(result.keys())
    except DBAPIError as error:
        cause = cause_of(error)
        unknown = names.explain_unknown(cause, sql, rows)
        raise SourceError(f"In {option}: {unknown or cause}") from error
