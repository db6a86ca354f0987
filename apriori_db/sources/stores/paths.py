"""Finding the one way from a line to another table, along declared keys and those of --join."""

import logging
from collections import deque
from collections.abc import Collection, Sequence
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
            if all(map(self.is_own, key)):
                self._own_keys.append(tuple(self.reach(name).column for name in key))
        return [self.reach(name) for name in basket], self.reach(item) if item else None

    def is_own(self, name: str) -> bool:
        table_name = name.rpartition(".")[0]
        return has_column(self._rows, name) or not table_name or is_called(self._rows, table_name)

    def reach(self, name: str, item: Reached | None = None) -> Reached:
        """Find COLUMN or TABLE.COLUMN. What describes an `item` is first looked for from there."""
        table_name, _, column_name = name.rpartition(".")
        if has_column(self._rows, name) or not table_name:
            return Reached((), column_of(self._rows, name))
        path = self.to(table_name, item)
        return Reached(path, column_of(path[-1].table if path else self._rows, column_name))

    def to(self, name: str, item: Reached | None = None) -> Path:
        if is_called(self._rows, name):
            return ()
        if item:
            start = item.path or self._item_link(item.column)
            if path := start and self._only(name, start, may_be_longer=True):
                return self._checked(path)
        first = [link for link in self._links(self._rows) if is_called(link.table, name)]
        if len(first) == 1 and first[0].columns in self._own_keys:
            return self._checked((first[0],))
        if path := self._only(name, ()):
            return self._checked(path)
        target = self.table(name)
        if target is self._rows or not is_called(target, name):  # Its schema was spelt otherwise.
            return self.to(getattr(target, "fullname", name), item)
        raise SourceError(f"No key leads from a line to the table {name!r}. {_WAY_OUT}")

    def undeclared(self, name: str, item: str, *, may_guess: bool) -> Reached:
        """Find TABLE.COLUMN from the item's column, by its name where no key is declared."""
        names, (table_name, _, column_name) = self._names, name.rpartition(".")
        target = self.table(table_name)
        assert isinstance(target, TableClause)

        def by_name(table: TableClause) -> Link:
            return Link(self._rows, (item,), table, (column_of(table, item),))

        def reached(path: Path) -> Reached:
            return Reached(path, column_of(target, column_name))

        if has_column(target, item) and names.is_unique(by_name(target)):
            return reached((by_name(target),))
        homes = [
            by_name(names.load(other, target.schema))
            for other in names.tables(target.schema)
            if "apriori_" not in other
            and [key.casefold() for key in names.primary_key(other, target.schema)]
            == [item.casefold()]
        ]
        if len(homes) == 1 and (path := self._only(target.fullname, (homes[0],), True)):
            return reached(self._checked(path))
        guess = Link(self._rows, (item,), target, names.primary_key(target.name, target.schema))
        is_spoken_for = homes or has_column(target, item) or self._item_link(item)
        if may_guess and len(guess.keys) == 1 and not is_spoken_for:
            if rival := self._rival_of(guess):
                raise SourceError(
                    f"The items fit both {target.name}.{guess.keys[0]} and {target.name}.{rival}. "
                    f"Say which, as in --join {self._rows.description}.{item}={table_name}.{rival}"
                )
            log.info("No foreign key is declared; joining %s.", _shown((guess,)))
            return reached(self._checked((guess,)))
        raise SourceError(f"No key leads from {item!r} to one row of {table_name!r}. {_WAY_OUT}")

    def table(self, name: str) -> FromClause:
        if is_called(self._rows, name):
            return self._rows
        return self._names.table(name, beside=getattr(self._rows, "schema", None))

    def knows(self, name: str) -> bool:
        """Say whether this is a table's name, and not an alias or a schema."""
        with suppress(SourceError):
            return self.table(name) is not None
        return self.leads_to(name)

    def leads_to(self, name: str) -> bool:
        return is_called(self._rows, name) or self._shortest(name, ()) is not None

    def _side(self, name: str) -> tuple[FromClause, str]:
        table_name, _, column_name = name.rpartition(".")
        rows = self.table(table_name) if table_name else self._rows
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
            return max(unique, key=lambda link: self.leads_to(str(link.start.description)))
        raise _repeating(ways[0])

    def _links(self, start: FromClause) -> list[Link]:
        """List the ways on. A table that --join leads to is reached in no other way."""
        taken = [link.table for link in self._stated]
        declared = [link for link in self._names.links(start) if link.table not in taken]
        return [*dict.fromkeys(declared), *(link for link in self._stated if link.start is start)]

    def _item_link(self, item: str) -> Path:
        return tuple(link for link in self._links(self._rows) if link.columns == (item,))[:1]

    def _only(self, name: str, start: Path, may_be_longer: bool = False) -> Path | None:
        """Give the shortest way, unless there is another; any other avoids one of its links."""
        path = self._shortest(name, start)
        for link in (path or ())[len(start) :]:
            other = self._shortest(name, start, avoiding=[link])
            if path and other and not (may_be_longer and len(other) > len(path)):
                raise SourceError(
                    f"Two ways lead to the table {name!r}: {_shown(path)}, and {_shown(other)}. "
                    f"Choose one, as in {_shown((link,), '--join ', ' ')}"
                )
        return path

    def _shortest(self, name: str, start: Path, avoiding: Collection[Link] = ()) -> Path | None:
        ways, seen = deque([start]), {self._rows, *(link.table for link in start)}
        while ways:
            last = way[-1].table if (way := ways.popleft()) else self._rows
            if way and is_called(last, name):
                return way
            for link in self._links(last):
                if link.table not in seen and link not in avoiding:
                    seen.add(link.table)
                    ways.append((*way, link))
        return None

    def _checked(self, path: Path) -> Path:
        for link in path:
            if link not in self._stated and not self._names.is_unique(link):
                raise _repeating(link)
        return path

    def _rival_of(self, guess: Link) -> str | None:
        """Name another column of the table that could as well be what the items refer to."""
        scalars = self._names.connection.scalars
        items = select(cast(self._rows.c[guess.columns[0]], String)).limit(_SAMPLED_LINES)
        sample, fits = set(scalars(items)) - {None}, {}
        for each in guess.table.c:
            found = case((cast(each, String).in_(sample), cast(each, String)))
            counts = select(func.count(found.distinct()), func.count(found))
            fits[each.name] = self._names.connection.execute(counts).one()
        best, _ = fits.pop(guess.keys[0])
        # A column that fits like a key may have lost some items, and still be the right one.
        rivals = (name for name, (n, rows) in fits.items() if n * (1 + (n == rows)) >= best and n)
        return next(rivals, None)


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
