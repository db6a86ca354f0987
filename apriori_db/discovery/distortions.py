"""Finding lines that were not bought: returns, cancelled orders and the parts of a bundle."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

from sqlalchemy import TableClause, case, func, literal, literal_column, select

from apriori_db.databases.statements import Query, render
from apriori_db.databases.user_sql import verbatim
from apriori_db.discovery import names
from apriori_db.discovery.roles import Reading, numbers_lines
from apriori_db.discovery.sample import CURRENCIES, MINUSES, Column, Sampler
from apriori_db.discovery.schema import Link, Table, as_text, first_rows
from apriori_db.sources.selection import LINES
from apriori_db.sources.stores import names as store
from apriori_db.sources.stores.source import reader_type

_MOST_STATUSES = 40
_LEAST_PARENTS = 3
_YES = {"1", "true", "t", "yes", "y", "ja", "j", "oui", "si", "sí", "da", "x"}
_AS_PLAIN_NUMBER = {",": ".", **dict.fromkeys(CURRENCIES, ""), **dict.fromkeys(MINUSES, "-")}


@dataclass(frozen=True)
class Distortion:
    """Rows that would skew a result, and the `where` that leaves them out if one is needed."""

    description: str
    n_rows: int
    where: str | None = None
    join: str | None = None
    """The `--join` that the `where` needs, if the store declares no key."""


@dataclass(frozen=True)
class _Suspicion:
    what: str
    bad: str
    """SQL that is true of the rows to leave out."""
    good: str
    """SQL that is true of all other rows, those with a NULL too."""
    only_if_rare: bool = False
    """For a name that could also mean something usual, such as a rental's return date."""
    on_first_line: bool = False


class Examiner:
    """Suspects columns from the sample, then counts in the whole table: returns may come late."""

    def __init__(self, reading: Reading, sampler: Sampler, tables: store.Names) -> None:
        self._reading, self._tables = reading, tables
        self._reader = reader_type(sampler.connection)
        self._sampler = sampler
        self._dialect = sampler.connection.dialect
        self._sample = sampler.of(reading.table)
        self._basket = self._sample.get(reading.basket[0]) if len(reading.basket) == 1 else None

    def distortions(self, selected: Callable[..., Query]) -> list[Distortion]:
        """Examine the lines that `selected` selects from, and their orders."""
        lines = self._reading.table
        suspicions = [*self._returns(), *self._child_lines(), *self._cancellations(lines)]
        found = []
        for suspicion, n_rows in self._confirmed(suspicions, selected):
            where = suspicion.good
            if suspicion.on_first_line:
                key = self._quote(self._reading.basket[0])
                where = (
                    f"{key} NOT IN (SELECT {key} FROM {self._from(lines)} "
                    f"WHERE {key} IS NOT NULL AND {suspicion.bad})"
                )
            found.append(Distortion(f"lines {suspicion.what}", n_rows, where))
        if self._basket and (link := self.link_of(self._basket)):
            found += self._of_orders(self._basket.name, link, selected)
        return found

    def _of_orders(
        self, key: str, link: Link, selected: Callable[..., Query]
    ) -> Iterator[Distortion]:
        lines, orders = self._reading.table, link.table
        mined = orders.rows.c[link.column].in_(selected(literal_column(self._quote(key))))
        suspicions = list(self._cancellations(orders))
        for suspicion, n_rows in self._confirmed(suspicions, lambda *c: select(*c).where(mined)):
            where, join = suspicion.good, link.as_join(lines, key)
            assert isinstance(orders.rows, TableClause)
            step = store.Link(lines.rows, (key,), orders.rows, (link.column,))
            if orders is lines or not self._tables.is_unique(step):  # No join will do.
                keys = f"SELECT {self._quote(link.column)} FROM {self._from(orders)} WHERE {where}"
                where, join = f"{self._quote(key)} IN ({keys})", None
            yield Distortion(f"rows of {orders.name} {suspicion.what}", n_rows, where, join)

    def link_of(self, column: Column) -> Link | None:
        """Give the link from a column of the lines, if it can be followed."""
        link = column.link
        if not link or link.is_declared:
            return link
        key = self._sampler.of(link.table).get(link.column)
        # A like name is not enough: Postgres refuses to compare text with a number.
        is_text = self._holds_text(self._reading.table, column)
        return link if key and key.counts and self._holds_text(link.table, key) == is_text else None

    def _confirmed(
        self, suspicions: list[_Suspicion], selected: Callable[..., Query]
    ) -> Iterator[tuple[_Suspicion, int]]:
        if not suspicions:
            return
        tallies = [func.count(case((verbatim(s.bad), 1))) for s in suspicions]
        total, *counts = self._sampler.connection.execute(selected(func.count(), *tallies)).one()
        for suspicion, count in zip(suspicions, counts, strict=True):
            if 0 < count < (total / 2 if suspicion.only_if_rare else total):
                yield suspicion, count

    def _other_columns(self, table: Table) -> list[Column]:
        taken = (*self._reading.basket, self._reading.item) if table is self._reading.table else ()
        return [c for c in self._sampler.of(table).values() if c.name not in taken]

    def _returns(self) -> Iterator[_Suspicion]:
        columns = self._other_columns(self._reading.table)
        shaped = [
            c
            for c in columns
            if c.could_be_quantity and not (self._basket and numbers_lines(c, self._basket))
        ]
        named = [c for c in shaped if c.name in names.QUANTITY]
        if named:
            quantity = max(named, key=_how_surely_ordered)
            bought, what = self.number(quantity), f"with {quantity.name} of zero or less"
            yield self._unless_blank(quantity, what, f"{bought} <= 0", f"{bought} > 0")
            undone = [c for c in columns if c.name in names.QUANTITY and c.name in names.VOID]
            if undone:
                back = " + ".join(f"coalesce({self.number(c)}, 0)" for c in undone)
                what = f"wholly undone by {' and '.join(c.name for c in undone)}"
                bad = f"{bought} > 0 AND {bought} <= {back}"
                yield self._unless_blank(quantity, what, bad, f"{bought} > {back}")
            return
        amounts = [c for c in columns if c.is_amount and median(c.numbers) > 0]
        for column in dict.fromkeys(shaped + amounts):
            if column.name not in names.ADJUSTMENT:
                number, what = self.number(column), f"with a negative {column.name}"
                yield self._unless_blank(column, what, f"{number} < 0", f"{number} >= 0")

    def _unless_blank(self, column: Column, what: str, bad: str, good: str) -> _Suspicion:
        """A line whose quantity was left blank is still a sale."""
        lines = self._reading.table
        blank = self._blank(lines, column)
        first_blank = select(literal(1)).select_from(lines.rows).where(verbatim(blank)).limit(1)
        if column.filled < 1 or self._sampler.connection.scalar(first_blank):
            bad, good = f"NOT {blank} AND {bad}", f"({good} OR {blank})"
        return _Suspicion(what, bad, good)

    def _child_lines(self) -> Iterator[_Suspicion]:
        lines = self._reading.table
        ids = [c for c in self._sample.values() if c.is_unique and c.filled == 1]
        for column in self._other_columns(lines):
            parents = set(column.counts) - {"0"}
            declared = column.link and column.link.table is lines
            named = column.name in names.PARENT and not column.link
            if declared or any(
                (named and parents <= line.counts.keys()) or self._points_to_siblings(column, line)
                for line in ids
            ):
                none = self._blank(lines, column)
                if "0" in column.counts:
                    zero = self._literal(lines, column, "0")
                    none = f"({self._quote(column.name)} = {zero} OR {none})"
                what = f"that belong to another line, through {column.name}"
                yield _Suspicion(what, f"NOT {none}", none)

    def _points_to_siblings(self, column: Column, line: Column) -> bool:
        """Whether each value is the key of another line of the same basket."""
        if not self._basket or column.link or len(column.counts) < _LEAST_PARENTS:
            return False
        basket_of = dict(zip(line.values, self._basket.values, strict=True))
        return all(
            parent != own and basket_of.get(parent) == basket_of[own]
            for parent, own in zip(column.values, line.values, strict=True)
            if parent not in ("", "0")
        )

    def _cancellations(self, table: Table) -> Iterator[_Suspicion]:
        basket = self._basket if table is self._reading.table else None
        item = self._sample.get(self._reading.item)
        for column in self._other_columns(table):
            name = self._name(table, column)
            is_flag = column.name in names.VOID and column.name not in names.NOT_QUITE
            within = basket.agreement(column.values) if basket else None
            on_first_line = (
                basket is not None
                and within is None
                and (column.filled < 1 and bool(basket.repeats))
                and not any(column.values[row] for row, _ in basket.repeats)
                and isinstance(table.rows, TableClause)
            )
            if is_flag and (
                column.is_moment or (column.name in names.MOMENT and not column.counts)
            ):
                blank = self._blank(table, column)
                yield _Suspicion(
                    f"with {column.name} set", f"NOT {blank}", blank, True, on_first_line
                )
                continue
            if is_flag and column.name not in names.QUANTITY and not column.is_amount:
                void = {v: v for v in self._values(table, column) if _says_yes(v)}
            elif (
                column.name in names.STATUS
                or within is None
                or within >= 0.98
                or not (item and item.determines(column, 1))
            ):
                void = self._void_statuses(table, column)
            else:
                continue  # It describes the goods, such as "noise cancelling".
            if void:
                listed = ", ".join(self._literal(table, column, value) for value in void)
                what = f"with {column.name} {' or '.join(map(repr, void.values()))}"
                good = f"({name} NOT IN ({listed}) OR {name} IS NULL)"
                yield _Suspicion(what, f"{name} IN ({listed})", good, False, on_first_line)

    def _void_statuses(self, table: Table, column: Column) -> dict[str, str]:
        """Map each value that marks a void order to its wording, which a lookup table may hold."""
        if len(column.counts) > _MOST_STATUSES or column.is_moment or column.name in names.PERSON:
            return {}
        if column.link:
            lookup = self._sampler.of(column.link.table)
            codes = lookup.get(column.link.column)
            if not codes or len(codes.values) > _MOST_STATUSES:
                return {}
            return {
                code: wording
                for words in lookup.values()
                for code, wording in zip(codes.values, words.values, strict=True)
                if _says_void(wording)
            }
        if column.numbers or (column.name in names.LABEL and column.name not in names.STATUS):
            return {}
        void = {value: value for value in self._values(table, column) if _says_void(value)}
        # Outside a status, "draft" alone says where an order came from, or how beer is served.
        is_status = column.name in names.STATUS or any(value not in names.DRAFT for value in void)
        return void if is_status else {}

    def _values(self, table: Table, column: Column) -> list[str]:
        """List all values of a column that has few."""
        query = select(as_text(table, column.name)).distinct().limit(_MOST_STATUSES + 1)
        values = list(self._sampler.connection.scalars(query))
        few = len(values) <= _MOST_STATUSES
        return sorted(filter(None, values)) if few else []

    def _holds_text(self, table: Table, column: Column) -> bool:
        return bool(self._tables.holds_text(table.rows.c[column.name]))

    def _blank(self, table: Table, column: Column) -> str:
        name = self._name(table, column)
        return (
            f"coalesce({name}, '') = ''" if self._holds_text(table, column) else f"{name} IS NULL"
        )

    def number(self, column: Column) -> str:
        """Cast a column to a number, allowing for just the notations that it holds."""
        lines, name = self._reading.table, self._quote(column.name)
        if not self._holds_text(lines, column):
            return name
        texts = first_rows(self._sampler.connection, select(as_text(lines, column.name)).distinct())
        values = [text.strip() for (text,) in texts if text]
        plain = name
        for mark, meaning in _AS_PLAIN_NUMBER.items():
            if any(mark in value for value in values):
                plain = f"replace({plain}, '{mark}', '{meaning}')"
        number = self._reader.text_as_number.format(plain)
        if any(value[1:].endswith("-") for value in values):
            # In 5,- the dash stands for no cents.
            is_negative = f"rtrim({plain}) LIKE '%-' AND {plain} NOT LIKE '%.-%'"
            return f"{number} * CASE WHEN {is_negative} THEN -1 ELSE 1 END"
        return number

    def _literal(self, table: Table, column: Column, value: str) -> str:
        if value.isdecimal() and not self._holds_text(table, column):
            return value
        return render(literal(value), self._dialect)

    def _name(self, table: Table, column: Column) -> str:
        own, values = self._quote(column.name), table.rows.c[column.name]
        own += "" if self._tables.comparable(values) is values else " COLLATE BINARY"
        return own if table is self._reading.table else f"{self._from(table)}.{own}"

    def _quote(self, name: str) -> str:
        quoted = self._reader.as_typed(name, self._dialect.identifier_preparer)
        # A % may have been doubled for the driver.
        return quoted if quoted.count("%") == name.count("%") else quoted.replace("%%", "%")

    def _from(self, table: Table) -> str:
        if not isinstance(table.rows, TableClause):
            return LINES
        return ".".join(self._quote(part) for part in (table.rows.schema, table.rows.name) if part)


def _how_surely_ordered(quantity: Column) -> tuple[float, bool]:
    """Of qty_ordered, qty_invoiced and qty_shipped, the first is the least often zero."""
    positive = sum(number > 0 for number in quantity.numbers) / len(quantity.numbers)
    return round(positive * quantity.filled, 1), "order" in quantity.name.casefold()


def _says_void(value: str) -> bool:
    return len(value.split()) <= 3 and value in names.VOID and value not in names.NOT_QUITE


def _says_yes(value: str) -> bool:
    return value.strip().casefold() in _YES or _says_void(value)
