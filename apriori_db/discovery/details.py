"""Finding what else the order lines tell: when, for how much, to whom, and in which category.

A name has to say what a column is, but for a date; its values only have to allow it.
"""

from collections.abc import Callable, Iterator

from apriori_db.discovery import hints
from apriori_db.discovery.amounts import amount_of
from apriori_db.discovery.labels import is_nearly_as_fine
from apriori_db.discovery.phrasing import Phrase, Phraser
from apriori_db.discovery.readings import Reading
from apriori_db.discovery.schema import is_vague
from apriori_db.discovery.tables import Column, Found
from apriori_db.sources.selection import Selection
from apriori_db.sources.stores.paths import Path


def details_of(reading: Reading, given: Selection) -> dict[str, Phrase]:
    """Give those of the four options that were found, are not given, and suit the rest."""
    phraser = Phraser(reading, given.join)
    of_order, of_item = list(_of_order(reading)), list(_of_item(reading.item))
    columns = {
        "date": _best([*of_order, *_of_calendars(of_order)], _as_date),
        "customer": _best(of_order, _as_customer),
        "category": None if given.is_spread else _by_its_name(_best(of_item, _as_category)),
    }
    found = {name: phraser.option(c) for name, c in columns.items() if not getattr(given, name)}
    if not (given.amount or given.is_spread):
        found["amount"] = amount_of(reading, phraser)
    return {name: phrase for name, phrase in found.items() if phrase and phrase.value != given.item}


def _of_order(reading: Reading) -> Iterator[Found]:
    basket = reading.basket
    if basket.can_be_joined:
        yield from basket.beyond(1)
    for column in reading.table:
        agreement = basket.agreement(column.days if column.is_moment else column.values)
        if column not in (basket, reading.item) and (agreement is None or agreement >= 0.9):
            yield (), column


def _of_calendars(of_order: list[Found]) -> Iterator[Found]:
    """A warehouse keeps its days in a table of their own."""
    for path, key in of_order:
        if key.name in hints.MOMENT and key.name not in hints.OTHER_MOMENT:
            yield from _one_step_on(path, key)


def _of_item(item: Column) -> Iterator[Found]:
    yield from (((), c) for c in item.table if c.filled == 1 and item.determines(c, 1))
    if item.can_be_joined:
        yield from item.beyond(2, is_nearly_as_fine)


def _by_its_name(category: Found | None) -> Found | None:
    """A category's own table has its name, which reads better than its key."""
    for path, column in _one_step_on(*category) if category else ():
        if column.name in hints.LABEL and column.is_unique:
            return path, column
    return category


def _one_step_on(path: Path, key: Column) -> Iterator[Found]:
    if key.link and key.can_be_joined and not is_vague(key.link):
        yield from ((path + step, column) for step, column in key.beyond(1))


def _best(found: list[Found], points: Callable[[Column], int]) -> Found | None:
    """Of those with the most points, and any at all, take the first."""
    return max((f for f in found if points(f[1])), key=lambda f: points(f[1]), default=None)


def _as_date(column: Column) -> int:
    has_days = column.is_moment and (any(column.days) or column.numbers)
    if not has_days or column.filled < 0.9 or column.sounds_like(hints.OTHER_MOMENT, hints.VOID):
        return 0
    return 1 + column.sounds_like(hints.BASKET, hints.SOLD)


def _as_customer(column: Column) -> int:
    called = (column.name, column.link.table.name if column.link else "")
    if not any(name in hints.CUSTOMER for name in called) or len(column.counts) < 2:
        return 0
    if column.is_moment or column.sounds_like(hints.GROUPING, hints.BASKET):
        return 0
    if column.link or column.name in hints.KEY:
        return 3
    is_bare = " " not in hints.words_of(column.name) or column.name in hints.LABEL
    return 2 if "mail" in column.name.lower() else is_bare


def _as_category(column: Column) -> int:
    if column.name not in hints.CATEGORY or column.name in hints.PERSON or len(column.counts) < 2:
        return 0
    return 1 + bool(column.link or not column.numbers)
