"""Putting what was found as a person would type it: options, their joins, and SQL."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlalchemy import TableClause, literal, select

from apriori_db.databases.statements import render
from apriori_db.discovery.readings import Reading
from apriori_db.discovery.sample import CURRENCIES, MINUSES
from apriori_db.discovery.schema import is_vague
from apriori_db.discovery.tables import Column, Found, Table
from apriori_db.errors import SourceError
from apriori_db.sources.selection import LINES
from apriori_db.sources.stores.guesses import share_that_fits
from apriori_db.sources.stores.paths import Path, Paths
from apriori_db.sources.stores.source import reader_type

_AS_PLAIN_NUMBER = {",": ".", **dict.fromkeys(CURRENCIES, ""), **dict.fromkeys(MINUSES, "-")}


@dataclass(frozen=True)
class Phrase:
    """An option's value, and the `--join`s that it needs."""

    value: str
    joins: tuple[str, ...] = ()


class Phraser:
    def __init__(self, reading: Reading, given_joins: tuple[str, ...]) -> None:
        self._reading, self._joins = reading, given_joins
        self._lines, self._store = reading.table, reading.table.store
        self._reader = reader_type(self._store.connection)
        self._dialect = self._store.connection.dialect
        self.number = cache(self._number)  # A column of text is read whole for it.

    def option(self, found: Found | None) -> Phrase | None:
        """Name a column as COLUMN or TABLE.COLUMN, unless no join will do."""
        if found is None or (joins := self.joins_for(found[0])) is None:
            return None
        path, column = found
        return Phrase(f"{column.table.name}.{column.name}" if path else column.name, joins)

    def joins_for(self, path: Path) -> tuple[str, ...] | None:
        """State each step that `mine` would not take by itself. None if no join will do."""
        joins: list[str] = []
        of_item = self._reading.item.link
        for n_steps, link in enumerate(path, 1):
            # Each table is joined once, and the items' table is theirs.
            is_taken = of_item and link.table is of_item.table and link != of_item
            if is_taken or link.table is self._lines.rows or not self._store.is_unique(link):
                return None
            if is_vague(link):
                share_that_fits(self._store, link)
            paths = Paths(self._store, self._lines.rows, [*self._joins, *joins])
            paths.of_keys(self._reading.basket.parts, self._reading.item.name)
            with suppress(SourceError):
                if paths.to(link.table.fullname) == path[:n_steps]:
                    continue
            joins += link.joins
        return tuple(joins)

    def column(self, column: Column) -> str:
        own, values = self.quoted(column.name), column.table.rows.c[column.name]
        own += "" if self._store.comparable(values) is values else " COLLATE BINARY"
        return own if column.table is self._lines else f"{self.table(column.table)}.{own}"

    def table(self, table: Table) -> str:
        if not isinstance(table.rows, TableClause):
            return LINES
        return ".".join(self.quoted(part) for part in (table.rows.schema, table.rows.name) if part)

    def is_among(
        self, own: Sequence[str], table: Table, keys: Sequence[str], where: str, wanted: bool = True
    ) -> str:
        """Test whether some columns of a line are, or are not, the keys of a row that passes."""
        ours, theirs = (", ".join(map(self.quoted, names)) for names in (own, keys))
        found = f"(SELECT {theirs} FROM {self.table(table)} WHERE {where})"
        if len(own) == 1:
            return f"{ours} {'IN' if wanted else 'NOT IN'} {found}"
        test = f"({ours}) IN {found}"
        # For NOT IN of several columns, SQLite goes through the whole list for each line.
        return test if wanted else f"CASE WHEN {test} THEN 1 END IS NULL"

    def is_blank(self, column: Column) -> str:
        name = self.column(column)
        return f"coalesce({name}, '') = ''" if column.holds_text else f"{name} IS NULL"

    def _number(self, column: Column) -> str:
        """Cast a column to a number, allowing for just the notations that it holds."""
        plain = self.quoted(column.name)
        if not column.holds_text:
            return plain
        texts = self._lines.fetch(select(self._lines.as_text(column.name)).distinct())
        values = [text.strip() for (text,) in texts if text]
        for mark, meaning in _AS_PLAIN_NUMBER.items():
            if any(mark in value for value in values):
                plain = f"replace({plain}, '{mark}', '{meaning}')"
        number = self._reader.text_as_number.format(plain)
        if any(value[1:].endswith("-") for value in values):
            # In 5,- the dash stands for no cents.
            is_negative = f"rtrim({plain}) LIKE '%-' AND {plain} NOT LIKE '%.-%'"
            return f"{number} * CASE WHEN {is_negative} THEN -1 ELSE 1 END"
        return number

    def value(self, column: Column, text: str) -> str:
        is_number = text.isdecimal() and not column.holds_text
        return text if is_number else render(literal(text), self._dialect)

    def quoted(self, name: str) -> str:
        quoted = self._reader.as_typed(name, self._dialect.identifier_preparer)
        # A % may have been doubled for the driver.
        return quoted if quoted.count("%") == name.count("%") else quoted.replace("%%", "%")
