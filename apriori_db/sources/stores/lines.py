"""A selection resolved against a store: where its lines are, and which column plays which role."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from sqlalchemy import Connection, FromClause, column, literal_column, null, select, text
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.connect import backend_of
from apriori_db.databases.statements import Expression, Query, render
from apriori_db.databases.user_sql import one_expression, one_query, verbatim
from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.selection import LINES, Selection
from apriori_db.sources.stores.joins import Joins
from apriori_db.sources.stores.names import Link, Names, has_column
from apriori_db.sources.stores.paths import Path, Paths, Reached
from apriori_db.sources.stores.references import Reference, conditions_in, references_in

_ROLES_OF_ORDERS = ("date", "customer", "group")


@dataclass(frozen=True)
class Scan:
    """Something to read: for each role, a column of the rows; a basket key may have several."""

    rows: FromClause
    columns: Mapping[str, Sequence[Expression]]
    conditions: Sequence[Expression] = ()
    table: TableClause | None = None
    """The table or view that has one row for each of these, if any."""
    rowids: tuple[int, int] | None = None
    """The first and last of that table's rows that can matter, where that is known."""

    @property
    def values(self) -> list[Expression]:
        return [part for parts in self.columns.values() for part in parts]

    def select(self, *columns: Expression) -> Query:
        return select(*columns).select_from(self.rows).where(*self.conditions)

    def where(self, *conditions: Expression) -> "Scan":
        return replace(self, conditions=[*self.conditions, *conditions])


@dataclass(frozen=True)
class OrderSplit:
    """The roles and conditions that hold for an order as a whole, and what is left of the lines."""

    link: Link
    orders: Scan
    conditions: Sequence[Expression]
    missing_order: FromClause
    """One row of NULLs, which is what a line is joined to if it has no order."""
    lines: Scan

    @property
    def roles(self) -> list[str]:
        return [role for role in self.orders.columns if role != "basket"]


@dataclass(frozen=True)
class DayFilter:
    """Conditions that keep at least the baskets of some days, and those that have no date."""

    of_date: Expression
    """Holds for a row of the date's own table."""
    of_line: Sequence[Expression]
    is_by_order: bool = False
    """Whether the date of any one line decides for its basket."""
    has_strays: bool = True
    """Whether some line may have no order."""


@dataclass(frozen=True)
class _Sql:
    text: str
    option: str
    references: dict[Reference, Reached]


class StoreLines:
    def __init__(self, connection: Connection, selection: Selection, place: str) -> None:
        if selection.layout not in (None, "lines") or selection.encoding:
            raise UsageError("--layout and --encoding are for text files, not for databases.")
        self.dialect, self._strict_names = connection.dialect, backend_of(connection).strict_names
        names = Names(connection, place)
        self.table = names.table(selection.table or LINES) if selection.query is None else None
        self.rows = query_rows(names, str(selection.query)) if self.table is None else self.table
        self._paths = paths = Paths(names, self.rows, selection.join)

        basket, item = paths.of_keys(selection.basket, selection.item)
        assert item
        roles: dict[str, Sequence[Reached | _Sql]] = {"basket": basket, "item": [item]}
        self.lookups: dict[str, Reached] = {}
        """The roles whose value the item alone finds in another table."""
        for role, name in (("label", selection.label), ("category", selection.category)):
            if name is not None:
                # A wrong label is seen at once, but a wrong category would change the counts.
                found = paths.describing(item, name, may_guess=role == "label")
                if lookup := _from_item(names, found, item):
                    self.lookups[role] = lookup
                else:
                    roles[role] = [found]
        if selection.by is not None:
            roles["group"] = [self._column_or_sql(names, selection.by, "--by")]
        for role, name in (("date", selection.date), ("customer", selection.customer)):
            if name is not None:
                roles[role] = [paths.reach(name)]
        if selection.amount is not None:
            roles["amount"] = [self._column_or_sql(names, selection.amount, "--amount")]
        wheres = [] if selection.where is None else [self._sql(names, selection.where, "--where")]

        # The joins can be made only once all that they are to bring is known.
        self._roles = roles
        everything = [*chain(*roles.values()), *wheres]
        self.joined_columns = [each for each in _reached_by(everything) if each.path]
        self._joins = Joins(names, self.rows, self.joined_columns)
        self.joined = self._joins.onto(self.rows, self.joined_columns)
        written = [each for each in everything if isinstance(each, _Sql)]
        for sql in written:
            names.try_out(self._probe(sql, self.joined), sql.option, sql.text, self.rows)
        self.has_user_sql = bool(written) or selection.query is not None
        self.columns = {role: list(map(self._expression, own)) for role, own in roles.items()}
        self._where = wheres[0] if wheres else None
        self.all_days = Scan(
            self.joined, self.columns, [*map(self._expression, wheres)], self.table
        )
        self.window: DayFilter | None = None
        self.selection = replace(
            selection,
            basket=tuple(map(_as_option, basket, selection.basket)),
            item=_as_option(item, str(selection.item)),
        )

    @property
    def scan(self) -> Scan:
        return self.all_days.where(*self.window.of_line) if self.window else self.all_days

    def select(self, *columns: Expression) -> Query:
        """Select from the lines that pass the filter and the window, with all that is joined."""
        return self.scan.select(*columns)

    def with_only(self, *roles: str) -> FromClause:
        """Give the lines with no joins but those that some roles need."""
        parts = [part for role in roles for part in self._roles[role]]
        return self._joins.onto(self.rows, _reached_by(parts))

    def path_of(self, role: str) -> Path:
        """Give the way to a role's table, which is empty for the line's own and for SQL."""
        part = self._roles[role][0]
        return part.path if isinstance(part, Reached) else ()

    def is_of_basket(self, link: Link) -> bool:
        """Say whether a link starts from the basket's key, or from a part of it."""
        return all(Reached((), name) in self._roles["basket"] for name in link.columns)

    def ends_of(self, link: Link) -> tuple[list[Expression], list[Expression]]:
        """Give the line's columns of a link that starts there, and the keys that they equal."""
        column = self._joins.column
        return [column((), own) for own in link.columns], [column((link,), k) for k in link.keys]

    def tables(self) -> list[TableClause]:
        """List the named tables that are read."""
        paths = [*self._joins.tables, *(lookup.path for lookup in self.lookups.values())]
        own = [] if self.table is None else [self.table]
        return list(dict.fromkeys([*own, *(link.table for path in paths for link in path)]))

    def by_order(self, connection: Connection) -> OrderSplit | None:
        """Set apart all that asks only of the row that the basket's key leads to."""
        joins = self._joins
        firsts = (path for path in joins.tables if len(path) == 1 and self.is_of_basket(path[0]))
        if len(self.columns["basket"]) > 1 or not (path := next(firsts, None)):
            return None
        roles = [r for r in _ROLES_OF_ORDERS if r in self._roles and self.path_of(r)[:1] == path]
        of_orders, of_lines = self._conditions_by_order(Names(connection, "the store"), path)
        if not (roles or of_orders):
            return None

        def scan(rows: FromClause, roles: list[str], sqls: list[_Sql], n_joined: int) -> Scan:
            wanted = _reached_by([*(part for role in roles for part in self._roles[role]), *sqls])
            columns = {role: self.columns[role] for role in roles}
            return Scan(joins.onto(rows, wanted, n_joined), columns, [*map(self._expression, sqls)])

        orders, (_, key) = scan(joins.tables[path], roles, of_orders, 1), self.ends_of(path[0])
        one_row = select(literal_column("1")).subquery("one_row")
        never = key[0].op("=", is_comparison=True)(null())  # Unlike false, it needs no scan.
        missing = scan(one_row.outerjoin(joins.tables[path], never), roles, of_orders, 1)
        lines = scan(self.rows, [role for role in self._roles if role not in roles], of_lines, 0)
        return OrderSplit(
            path[0],
            Scan(orders.rows, {"basket": key, **orders.columns}, [key[0].is_not(None)]),
            orders.conditions,
            missing.rows,
            replace(lines, table=self.table),
        )

    def _conditions_by_order(self, names: Names, path: Path) -> tuple[list[_Sql], list[_Sql]]:
        """Part the conditions of --where into those of the order alone, and the others."""
        if self._where is None:
            return [], []
        of_orders, of_lines = [], []
        known = {(r.table, r.column): way for r, way in self._where.references.items()}
        for condition in conditions_in(self._where.text):
            own = {r: known.get((r.table, r.column)) for r in references_in(condition)}
            sql = _Sql(condition, "--where", {each: way for each, way in own.items() if way})
            wanted = _reached_by([sql])
            if wanted and all(each.path[:1] == path for each in wanted):
                orders = self._joins.onto(self._joins.tables[path], wanted, 1)
                with suppress(SourceError):  # It fails if it names the line's own columns too.
                    names.try_out(self._probe(sql, orders), sql.option)
                    of_orders.append(sql)
                    continue
            of_lines.append(sql)
        return of_orders, of_lines

    def _column_or_sql(self, names: Names, name: str, option: str) -> Reached | _Sql:
        if has_column(self.rows, name) or not has_column(self.rows, name.partition(".")[0]):
            with suppress(SourceError):
                return self._paths.reach(name)
        return self._sql(names, name, option)

    def _sql(self, names: Names, written: str, option: str) -> _Sql:
        sql = _Sql(one_expression(written, option), option, {})
        found = references_in(sql.text)
        with suppress(SourceError):  # SQL that runs on the lines alone needs no join.
            if not found or names.try_out(self._probe(sql, self.rows), option):
                return sql
        known = (each for each in found if self._paths.knows(each.table))
        reached = {each: self._paths.reach(f"{each.table}.{each.column}") for each in known}
        return replace(sql, references={each: way for each, way in reached.items() if way.path})

    def _expression(self, part: Reached | _Sql) -> Expression:
        if isinstance(part, Reached):
            path, name = part.path, part.column
            return self._joins.column(path, name) if path else self.rows.c[name]
        sql = part.text
        for place, reached in reversed(part.references.items()):
            renamed = render(self._expression(reached), self.dialect)
            sql = sql[: place.start] + renamed + sql[place.end :]
        return literal_column(f"({self._strict_names(sql)}\n)")

    def _probe(self, sql: _Sql, rows: FromClause) -> Query:
        value = self._expression(sql)
        probe = select(text("1")).where(value) if sql.option == "--where" else select(value)
        return probe.select_from(rows)


def query_rows(names: Names, sql: str) -> FromClause:
    """Give a user's --query as a subquery that knows its columns."""
    query = verbatim(backend_of(names.connection).strict_names(one_query(sql, "--query")))
    probe = select(text("*")).select_from(query.columns().subquery(LINES))
    found = names.try_out(probe, "--query", sql)
    if repeated := {name for name in found if found.count(name) > 1}:
        raise SourceError(f"--query has two columns named {min(repeated)!r}. Rename one.")
    return query.columns(*map(column, found)).subquery(LINES)


def _from_item(names: Names, found: Reached, item: Reached) -> Reached | None:
    """Give the way from the item to a column, if all lines of one item have the same value."""
    if not item.path:
        return found if found.path and found.path[0].columns == (item.column,) else None
    table, key = item.path[-1].table, (item.column,)
    itself = Link(table, key, table, key)
    if found.path[: len(item.path)] == item.path and names.is_unique(itself):
        return Reached((itself, *found.path[len(item.path) :]), found.column)
    return None


def _reached_by(parts: Sequence[Reached | _Sql]) -> list[Reached]:
    own = ([part] if isinstance(part, Reached) else part.references.values() for part in parts)
    return [each for some in own for each in some]


def _as_option(found: Reached, given: str) -> str:
    return given if found.path else found.column
