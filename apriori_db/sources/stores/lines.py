"""A selection resolved against a store: where its lines are, and which column plays which role."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlalchemy import Connection, FromClause, and_, column, literal_column, select, text
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.connect import backend_of
from apriori_db.databases.statements import Expression, Query, render
from apriori_db.databases.user_sql import one_expression, one_query, verbatim
from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.selection import LINES, Selection
from apriori_db.sources.stores.joins import Joins
from apriori_db.sources.stores.names import Link, Names, has_column
from apriori_db.sources.stores.paths import Paths, Reached
from apriori_db.sources.stores.references import Reference, conditions_in, references_in


@dataclass(frozen=True)
class Scan:
    """Something to read: for each role, a column of the rows; a basket key may have several."""

    rows: FromClause
    columns: Mapping[str, Sequence[Expression]]
    conditions: Sequence[Expression] = ()
    table: TableClause | None = None
    """The table or view that has one row for each of these, if any."""

    @property
    def values(self) -> list[Expression]:
        return [part for parts in self.columns.values() for part in parts]

    def select(self, *columns: Expression) -> Query:
        return select(*columns).select_from(self.rows).where(*self.conditions)


@dataclass(frozen=True)
class OrderFilter:
    """The conditions that hold for an order as a whole, and what is left to read of the lines."""

    link: Link
    orders: Scan
    condition: Expression
    missing_order: FromClause
    """One row of NULLs, which is what a line is joined to if it has no order."""
    lines: Scan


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
        self._parts = [part for parts in roles.values() for part in parts]
        everything = [*self._parts, *wheres]
        self.joined_columns = [each for each in _reached_by(everything) if each.path]
        self._joins = Joins(names, self.rows, self.joined_columns)
        self.joined = self._joins.onto(self.rows, self.joined_columns)
        written = [each for each in everything if isinstance(each, _Sql)]
        for sql in written:
            names.try_out(self._probe(sql, self.joined), sql.option, sql.text, self.rows)
        self.has_user_sql = bool(written) or selection.query is not None
        self.columns = {role: list(map(self._expression, own)) for role, own in roles.items()}
        self._where = wheres[0] if wheres else None
        self.scan = Scan(self.joined, self.columns, [*map(self._expression, wheres)], self.table)
        self.select = self.scan.select
        """Select from the lines that pass the filter, with all that is joined to them."""
        self.selection = replace(
            selection,
            basket=tuple(map(_as_option, basket, selection.basket)),
            item=_as_option(item, str(selection.item)),
        )

    def tables(self) -> list[TableClause]:
        """List the named tables that are read."""
        paths = [*self._joins.tables, *(lookup.path for lookup in self.lookups.values())]
        own = [] if self.table is None else [self.table]
        return list(dict.fromkeys([*own, *(link.table for path in paths for link in path)]))

    def order_filter(self, connection: Connection) -> OrderFilter | None:
        """Set apart the conditions that ask only of the row that the basket's key leads to."""
        basket, joins = self.selection.basket, self._joins
        first = [path for path in joins.tables if len(path) == 1 and path[0].columns == basket]
        if not (first and self._where and len(basket) == 1):
            return None
        path, names = first[0], Names(connection, "the store")
        orders = joins.tables[path]
        of_orders, of_lines = [], []
        known = {(r.table, r.column): way for r, way in self._where.references.items()}
        for condition in conditions_in(self._where.text):
            own = {r: known.get((r.table, r.column)) for r in references_in(condition)}
            sql = _Sql(condition, "--where", {each: way for each, way in own.items() if way})
            wanted = _reached_by([sql])
            if wanted and all(each.path[:1] == path for each in wanted):
                with suppress(SourceError):  # It fails if it names the line's own columns too.
                    names.try_out(self._probe(sql, joins.onto(orders, wanted, 1)), sql.option)
                    of_orders.append(sql)
                    continue
            of_lines.append(sql)
        if not of_orders:
            return None
        wanted, key = _reached_by(of_orders), joins.column(path, path[0].keys[0])
        nothing = select(literal_column("1")).subquery("one_row").outerjoin(orders, text("1 = 0"))
        rows = joins.onto(self.rows, _reached_by([*self._parts, *of_lines]))
        return OrderFilter(
            path[0],
            Scan(joins.onto(orders, wanted, 1), {"basket": [key]}, [key.is_not(None)]),
            and_(*map(self._expression, of_orders)),
            joins.onto(nothing, wanted, 1),
            Scan(rows, self.columns, [*map(self._expression, of_lines)], self.table),
        )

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
