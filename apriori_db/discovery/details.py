"""Finding what else the order lines tell: when, for how much, to whom, and in which category."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import median

from apriori_db.discovery import names
from apriori_db.discovery.distortions import Examiner
from apriori_db.discovery.roles import Reading
from apriori_db.discovery.sample import Column, Sampler
from apriori_db.discovery.schema import Link, Table

_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d\d?|\.\d{4,})?")


@dataclass(frozen=True)
class Detail:
    """An option's value, and the `--join`s that it needs."""

    value: str
    joins: tuple[str, ...] = ()


Found = tuple[Column, Detail]


class Details:
    """A name has to say what a column is, but for a date; its values only have to allow it."""

    def __init__(self, reading: Reading, sampler: Sampler, examiner: Examiner) -> None:
        self._reading, self._sampler, self._examiner = reading, sampler, examiner
        sample = sampler.of(reading.table)
        self._basket, self._item = sample.get(reading.basket[0]), sample.get(reading.item)
        self._others = [c for c in sample.values() if c is not self._item]

    def found(self) -> dict[str, Detail]:
        of_order, of_item = list(self._of_order()), list(self._of_item())
        found = {
            "date": _best(of_order, _as_date),
            "amount": self._amount(),
            "customer": _best(of_order, _as_customer),
            "category": _best(of_item, _as_category),
        }
        return {option: detail for option, detail in found.items() if detail}

    def _of_order(self) -> Iterator[Found]:
        if not (basket := self._basket):
            return
        if len(self._reading.basket) == 1 and (link := self._examiner.link_of(basket)):
            yield from self._beyond(self._reading.table, basket, link, ())
        for column in self._others:
            agreement = basket.agreement(column.days if column.is_moment else column.values)
            if column is not basket and (agreement is None or agreement >= 0.9):
                yield column, Detail(column.name)

    def _of_item(self) -> Iterator[Found]:
        if not (item := self._item):
            return
        yield from ((c, Detail(c.name)) for c in self._others if _is_fixed_by(item, c))
        if link := self._examiner.link_of(item):
            for column, detail in self._beyond(self._reading.table, item, link, ()):
                yield column, detail
                if column.link and column.link.is_declared and _as_category(column):
                    # The category's own table has its name, which reads better than its key.
                    named = self._beyond(link.table, column, column.link, detail.joins)
                    for name, onward in named:
                        if name.name in names.LABEL and name.is_unique:
                            yield Column(column.name, name.values, column.link.table), onward
                            break

    def _beyond(
        self, table: Table, key: Column, link: Link, joins: tuple[str, ...]
    ) -> Iterator[Found]:
        joins = tuple(filter(None, (*joins, link.as_join(table, key.name))))
        for column in self._sampler.of(link.table).values():
            if column.name != link.column:
                yield column, Detail(f"{link.table.name}.{column.name}", joins)

    def _amount(self) -> Detail | None:
        """Take the line's own total, or else its quantity times its price."""
        money = [c for c in self._others if _is_money(c)]
        # What is the same on all lines of an order is the order's total.
        money = [c for c in money if not (self._basket and self._basket.determines(c, 0.99))]
        if totals := [c for c in money if c.name in names.TOTAL]:
            return Detail(totals[0].name)
        quantities = [c for c in self._others if c.could_be_quantity and c.name in names.QUANTITY]
        if not money or not quantities:
            return Detail(money[0].name) if money else None
        factors = quantities[0], money[0]
        if all(factor.mostly(_PLAIN_NUMBER.fullmatch, 1) for factor in factors):
            return Detail(" * ".join(map(self._examiner.number, factors)))
        return None


def _best(found: list[Found], points: Callable[[Column], int]) -> Detail | None:
    """Of those with the most points, and any at all, take the first."""
    best = max(found, key=lambda each: points(each[0]), default=None)
    return best[1] if best and points(best[0]) else None


def _as_date(column: Column) -> int:
    has_days = column.is_moment and (any(column.days) or bool(column.numbers))
    if (
        not has_days
        or column.filled < 0.9
        or column.name in names.OTHER_MOMENT
        or column.name in names.VOID
    ):
        return 0
    return 1 + (column.name in names.BASKET or column.name in names.SOLD)


def _as_customer(column: Column) -> int:
    called = (column.name, column.link.table.name if column.link else "")
    if not any(name in names.CUSTOMER for name in called) or len(column.counts) < 2:
        return 0
    if column.is_moment or column.name in names.GROUPING or column.name in names.BASKET:
        return 0
    is_bare = " " not in names.words_of(column.name) or column.name in names.LABEL
    return (
        3
        if column.link or column.name in names.KEY
        else 2
        if "mail" in column.name.lower()
        else is_bare
    )


def _as_category(column: Column) -> int:
    if column.name not in names.CATEGORY or column.name in names.PERSON or len(column.counts) < 2:
        return 0
    return 1 + (not column.numbers and not column.link)


def _is_fixed_by(item: Column, column: Column) -> bool:
    return column.filled == 1 and item.determines(column, 1)


def _is_money(column: Column) -> bool:
    if not (column.is_amount and column.name in names.MONEY) or column.name in names.NOT_TAKINGS:
        return False
    is_count = all(map(float.is_integer, column.numbers)) and median(column.numbers) <= 25
    return not any(
        column.name in hint for hint in (names.ADJUSTMENT, names.QUANTITY, names.KEY)
    ) and not (is_count and column.name in names.TOTAL)
