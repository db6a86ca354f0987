"""Finding the one way from a line to another table, along declared keys and those of --join."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import FromClause, String, case, cast, func, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.errors import SourceError
from apriori_db.sources.stores.names import Link, Names, column_of, has_column, is_called

log = logging.getLogger(__name__)
Path = tuple[Link, ...]
_WAY_OUT = "Name the key with --join TABLE.COLUMN=TABLE.COLUMN, or use a --query."
_SAMPLED_LINES = 500


@dataclass(frozen=True)
class Reached:
    """A column and the way to its table, which is empty for the line's own."""

    path: Path
    column: str

    @property
    def own_columns(self) -> tuple[str, ...]:
        return self.path[0].columns if self.path else (self.column,)


class Paths:
    def __init__(self, names: Names, rows: FromClause, joins: Sequence[str]) -> None:
        self._names, self._rows = names, rows
        self._own_keys: list[tuple[str, ...]] = []
        self._stated: list[Link] = []
        between: dict[frozenset[FromClause], list[dict[FromClause, str]]] = {}
        for join in joins:
            sides = dict(self._side(side.strip()) for side in join.split("=", 1))
            if len(sides) < 2:
                raise SourceError(f"--join {join} joins a table to itself. Use a --query for that.")
            between.setdefault(frozenset(sides), []).append(sides)
        for pairs in between.values():
            self._stated.append(self._oriented(pairs))

    def of_keys(
        self, basket: Sequence[str], item: str | None
    ) -> tuple[list[Reached], Reached | None]:
        """Find the basket and the item. Their own columns point to the order and the product."""
        for key in basket, [item] if item else []:
            if all(map(self._is_own, key)):
                self._own_keys.append(tuple(self.reach(name).column for name in key))
        return [self.reach(name) for name in basket], self.reach(item) if item else None

    def reach(self, name: str) -> Reached:
        """Find COLUMN or TABLE.COLUMN."""
        table_name, _, column_name = name.rpartition(".")
        if has_column(self._rows, name) or not table_name:
            return Reached((), column_of(self._rows, name))
        return self._ending(self._to(table_name), column_name)

    def describing(self, item: Reached, name: str, *, may_guess: bool) -> Reached:
        """Find a label or a category, which is first looked for from the item."""
        if self._is_own(name):
            return self.reach(name)
        table_name, _, column_name = name.rpartition(".")
        start = (
            item.path
            or tuple(link for link in self._links(self._rows) if link.columns == (item.column,))[:1]
        )
        path = start and self._only(table_name, start, may_be_longer=True)
        if not (path or item.path or (self._stated and self._leads_to(table_name))):
            target = self._table(table_name)
            if not is_called(target, table_name):  # Its schema was written otherwise.
                return self.describing(
                    item, f"{target.description}.{column_name}", may_guess=may_guess
                )
            assert isinstance(target, TableClause)
            path = self._by_name(item.column, target)
            if may_guess and not (path or start or self._leads_to(table_name)):
                path = self.guessed(item.column, target)
                if path:
                    log.info("No foreign key is declared; joining %s.", _shown(path))
        return self._ending(path or self._to(table_name), column_name)

    def knows(self, name: str) -> bool:
        """Say whether this is a table's name, and not an alias or a schema."""
        with suppress(SourceError):
            return self._table(name) is not None
        return self._leads_to(name)

    def _is_own(self, name: str) -> bool:
        table_name = name.rpartition(".")[0]
        return has_column(self._rows, name) or not table_name or is_called(self._rows, table_name)

    def _to(self, name: str) -> Path:
        if is_called(self._rows, name):
            return ()
        first = [link for link in self._links(self._rows) if is_called(link.table, name)]
        if len(first) == 1 and first[0].columns in self._own_keys:
            return (first[0],)
        if path := self._only(name, ()):
            return path
        if not is_called(target := self._table(name), name):
            return self._to(str(target.description))
        raise SourceError(f"No key leads from a line to the table {name!r}. {_WAY_OUT}")

    def _by_name(self, item: str, target: TableClause) -> Path | None:
        """Start at a unique column of the item's name, in the target or in one other table."""
        names = self._names

        def link_to(table: TableClause) -> Link:
            return Link(self._rows, (item,), table, (column_of(table, item),))

        if has_column(target, item) and names.is_unique(link_to(target)):
            return (link_to(target),)
        homes = self._homes(item, target.schema)
        if len(homes) != 1:
            return None
        return self._only(target.fullname, (link_to(homes[0]),), may_be_longer=True)

    def _homes(self, item: str, schema: str | None) -> list[TableClause]:
        """List the tables whose primary key has the item's name."""
        names = self._names
        return [
            names.load(name, schema)
            for name in names.tables(schema)
            if "apriori_" not in name
            and [key.casefold() for key in names.primary_key(name, schema)] == [item.casefold()]
        ]

    def guessed(self, item: str, target: TableClause) -> Path | None:
        """Take the items to refer to the target's key, unless they fit another column."""
        declared = self._names.primary_key(target.name, target.schema)
        keys = declared or (target.c[0].name,)
        if len(keys) != 1 or has_column(target, item) or self._homes(item, target.schema):
            return None
        connection, fits = self._names.connection, {}
        items = select(cast(self._rows.c[item], String)).limit(_SAMPLED_LINES)
        sample = set(connection.scalars(items)) - {None}
        for each in target.c:
            text = cast(self._names.comparable(each), String)
            found = case((text.in_(sample), text))
            counts = select(func.count(found.distinct()), func.count(found))
            fits[each.name] = connection.execute(counts).one()
        best, _ = fits.pop(keys[0])
        for rival, (n_items, n_rows) in fits.items():
            # A column that fits as a key does may have lost some items, and still be the right one.
            if n_items and n_items >= (best / 2 if n_items == n_rows else best):
                other = Link(self._rows, (item,), target, (rival,))
                raise SourceError(
                    f"The items fit both {keys[0]!r} and {rival!r} of the table {target.name!r}. "
                    f"Say which, as in {_shown((other,), '--join ')}"
                )
        is_key = declared or 2 * best > len(sample)
        return (Link(self._rows, (item,), target, keys),) if is_key else None

    def _table(self, name: str) -> FromClause:
        if is_called(self._rows, name):
            return self._rows
        return self._names.table(name, beside=getattr(self._rows, "schema", None))

    def _leads_to(self, name: str) -> bool:
        return is_called(self._rows, name) or self._shortest(name, ()) is not None

    def _side(self, name: str) -> tuple[FromClause, str]:
        table_name, _, column_name = name.rpartition(".")
        rows = self._table(table_name) if table_name else self._rows
        return rows, column_of(rows, column_name)

    def _oriented(self, pairs: list[dict[FromClause, str]]) -> Link:
        """Make a link of equal columns, towards the table in which they are unique."""
        left, right = pairs[0]
        ways = [
            Link(start, tuple(p[start] for p in pairs), end, tuple(p[end] for p in pairs))
            for start, end in ((left, right), (right, left))
            if isinstance(end, TableClause) and end is not self._rows
        ]
        if unique := list(filter(self._names.is_unique, ways)):
            return max(unique, key=lambda link: self._leads_to(str(link.start.description)))
        raise _repeating(ways[0])

    def _links(self, start: FromClause) -> list[Link]:
        """List the ways on. A table that --join leads to is reached in no other way."""
        taken = [link.table for link in self._stated]
        declared = [link for link in self._names.links(start) if link.table not in taken]
        return [*dict.fromkeys(declared), *(link for link in self._stated if link.start is start)]

    def _only(self, name: str, start: Path, may_be_longer: bool = False) -> Path | None:
        """Give the shortest way, unless there is another; any other avoids one of its links."""
        path = self._shortest(name, start)
        for link in (path or ())[len(start) :]:
            other = self._shortest(name, start, avoiding=link)
            if path and other and not (may_be_longer and len(other) > len(path)):
                raise SourceError(
                    f"Two ways lead to the table {name!r}: {_shown(path)}, and {_shown(other)}. "
                    f"Choose one, as in {_shown((link,), '--join ', ' ')}"
                )
        return path

    def _shortest(self, name: str, start: Path, avoiding: Link | None = None) -> Path | None:
        ways, seen = deque([start]), {self._rows, *(link.table for link in start)}
        while ways:
            last = way[-1].table if (way := ways.popleft()) else self._rows
            if way and is_called(last, name):
                return way
            for link in self._links(last):
                if link.table not in seen and link != avoiding:
                    seen.add(link.table)
                    ways.append((*way, link))
        return None

    def _ending(self, path: Path, column: str) -> Reached:
        for link in path:
            if link not in self._stated and not self._names.is_unique(link):
                raise _repeating(link)
        return Reached(path, column_of(path[-1].table if path else self._rows, column))


def _repeating(link: Link) -> SourceError:
    return SourceError(
        f"Joining {_shown((link,))} would repeat lines, as several rows of {link.table.name!r} "
        f"have the same key. {_WAY_OUT}"
    )


def _shown(path: Path, before: str = "", between: str = " and ") -> str:
    return between.join(
        f"{before}{link.start.description}.{ours}={link.table.fullname}.{theirs}"
        for link in path
        for ours, theirs in zip(link.columns, link.keys, strict=True)
    )
