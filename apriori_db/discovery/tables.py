"""A table's first rows, and what each of its columns could be."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from statistics import median
from typing import Any

from sqlalchemy import FromClause, cast, func, select, types
from sqlalchemy.exc import DBAPIError

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import backend_of, cause_of, was_interrupted
from apriori_db.databases.statements import Expression, Query
from apriori_db.discovery import hints
from apriori_db.discovery.sample import Sample
from apriori_db.sources.stores.names import Link, Names, name_of
from apriori_db.sources.stores.paths import Path, walk
from apriori_db.watch import current_watch

log = logging.getLogger(__name__)
FEW_ROWS = 50
_VALUE_LENGTH = 120

Found = tuple[Path, "Column"]
"""A column, and the way to its table from the lines."""


@dataclass(eq=False)
class Table:
    """A table, view or query. Iterating over it gives its sampled columns."""

    store: Names
    rows: FromClause
    primary_key: tuple[str, ...] = ()
    opaque_columns: frozenset[str] = frozenset()
    """Those that hold bytes or documents, and so are not sampled."""
    is_view: bool = False
    sample_size: int = 2_000
    links: dict[Link, "Table"] = field(default_factory=dict)
    """Where its keys lead. Of several from one column, the last holds."""

    @property
    def name(self) -> str:
        return name_of(self.rows)

    def __iter__(self) -> Iterator["Column"]:
        return iter(self.columns.values())

    @cached_property
    def columns(self) -> dict[str, "Column"]:
        """The first rows keep baskets whole, as random rows would not."""
        columns = self.sampled()
        for link in self.links:
            self._finest([columns[name] for name in link.columns if name in columns]).link = link
        return columns

    def sampled(self, *conditions: Expression) -> dict[str, "Column"]:
        current_watch().check()
        wanted = [each.name for each in self.rows.c if each.name not in self.opaque_columns]
        query = select(*map(self.as_text, wanted)).where(*conditions)
        rows = self.fetch(query.limit(self.sample_size)) if wanted else []
        return {
            name: Column(self, name, [(row[place] or "").strip() for row in rows])
            for place, name in enumerate(wanted)
        }

    def key(self, names: tuple[str, ...]) -> "Column":
        """Take one or more columns as one."""
        parts = [self.columns[name] for name in names if name in self.columns]
        if len(parts) == len(names) == 1:
            return parts[0]
        rows = zip(*(part.values for part in parts), strict=True)
        blanks = [""] * max((len(column.values) for column in self), default=0)
        values = ["\0".join(row) if all(row) else "" for row in rows] or blanks
        finest = self._finest(parts)
        key = Column(self, finest.name or names[0], values)
        key.parts, key.link = names, finest.link
        return key

    def _finest(self, parts: Sequence["Column"]) -> "Column":
        """Of the columns `shop` and `receipt`, the one with more values stands for their key."""
        return max(parts, key=lambda part: len(part.counts), default=Column(self, "", []))

    def as_text(self, name: str) -> Expression:
        """Drivers fail on some values of their own types, such as year 0."""
        return func.substr(cast(self.rows.c[name], types.Text), 1, _VALUE_LENGTH)

    def fetch(self, query: Query) -> Sequence[Any]:
        """Get a few rows. Bad bytes, or a table that fails, are no reason to stop the search."""
        connection = self.store.connection
        driver = driver_of(connection)
        with ExitStack() as stack:
            if hasattr(driver, "text_factory"):  # SQLite's text need not be UTF-8.
                stack.callback(setattr, driver, "text_factory", driver.text_factory)
                driver.text_factory = lambda raw: raw.decode(errors="replace")
            try:
                with backend_of(connection).attempt(connection):
                    return connection.execute(query).all()
            except DBAPIError as error:
                current_watch().check()
                if error.connection_invalidated or was_interrupted(error.orig or error):
                    raise
                log.warning("Cannot read %s: %s", self.name, cause_of(error))
                return []


class Column(Sample):
    def __init__(self, table: Table, name: str, values: Sequence[str]) -> None:
        super().__init__(name, values)
        self.table = table
        self.parts: tuple[str, ...] = (name,)
        self.link: Link | None = None
        self.is_primary_key = table.primary_key == (name,)

    @property
    def beside(self) -> list["Column"]:
        """The columns of the table that it points to."""
        return list(self.table.links[self.link]) if self.link else []

    @cached_property
    def holds_text(self) -> bool:
        return bool(self.table.store.holds_text(self.table.rows.c[self.name]))

    @property
    def can_be_joined(self) -> bool:
        """A like name is not enough: Postgres refuses to compare text with a number."""
        if not (self.link and self.link.is_guess):
            return bool(self.link)
        keys = (c for c in self.beside if c.name in self.link.keys and c.counts)
        return any(key.holds_text == self.holds_text for key in keys)

    def beyond(self, n_steps: int, goes_on: Callable[["Column"], object] = bool) -> Iterator[Found]:
        """Give the columns that it leads to, the nearest first, going on along some keys."""
        if not self.link:
            return
        tables = {self.link.table: self.table.links[self.link]}

        def links_of(rows: Any) -> list[Link]:
            table = tables[rows]
            tables.update({link.table: target for link, target in table.links.items()})
            return [c.link for c in table if c.link and not c.link.is_guess and goes_on(c)]

        ways = walk(self.table.rows, (self.link,), links_of)
        for path in takewhile(lambda path: len(path) <= n_steps, ways):
            yield from ((path, c) for c in tables[path[-1].table] if c.name not in path[-1].keys)

    def is_named(self, role: hints.Hint) -> bool:
        """Whether the column, or the table it points to, is called after the role itself."""
        unlike = [hints.STATUS, hints.GROUPING, hints.PERSON, hints.PARENT, hints.MOMENT]
        unlike += [hints.ITEM, hints.LINE] if role is hints.BASKET else []
        if role is hints.ITEM and self.name in hints.BASKET and self.is_unique:
            return False  # An order_item_id numbers the lines.
        called = [self.name, self.link.table.name if self.link else ""]
        return any(name in role and not any(name in hint for hint in unlike) for name in called)

    @property
    def is_named_as_a_key(self) -> bool:
        return self.is_named(hints.ITEM) or self.is_named(hints.BASKET)

    @property
    def is_bare_number(self) -> bool:
        return bool(self.numbers) and not self.link and not self.is_named_as_a_key

    @cached_property
    def is_amount(self) -> bool:
        """Whether it surely measures something, and so identifies nothing."""
        if self.link or not self.numbers:
            return False
        is_named = self.sounds_like(hints.QUANTITY, hints.MONEY, hints.ADJUSTMENT)
        return is_named or not all(number.is_integer() for number in self.numbers)

    @cached_property
    def could_be_quantity(self) -> bool:
        if self.link or self.is_primary_key or not self.numbers or median(self.numbers) <= 0:
            return False
        if self.name in hints.QUANTITY:
            return self.name not in hints.VOID
        return not self.is_amount and median(self.numbers) <= 25 and not self.is_unique

    @cached_property
    def could_be_key(self) -> bool:
        if self.is_primary_key or self.is_moment or self.is_amount or self.filled < 0.5:
            return False
        if self.mostly(lambda value: value.casefold() in ("true", "false")):
            return False
        if self.is_unique:  # In a few rows, or a large catalogue, nothing need repeat.
            is_telling = bool(self.link) or self.is_named_as_a_key or self.is_wordy
            return is_telling or self.n_filled < FEW_ROWS
        return len(self.counts) > 1 or self.is_named(hints.BASKET)

    def numbers_lines_of(self, basket: Sample) -> bool:
        """Whether it counts 1, 2, 3 or 10, 20, 30 within each basket."""
        if self.link or not self.numbers or self.is_named(hints.ITEM):
            return False
        tally = Counter(zip(basket.places, self.values, strict=True))
        if len(tally) - max(basket.places) > 0.05 * len(self.values):
            return False  # Each pair beyond one for a place is a line out of step.
        usual: dict[int, tuple[str, int]] = {}
        for (place, value), count in tally.most_common():
            usual.setdefault(place, (value, count))
        all_differ = len({value for value, _ in usual.values()}) == len(usual) > 1
        return all_differ and sum(count for _, count in usual.values()) >= 0.95 * len(self.values)
