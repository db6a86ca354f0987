"""The ways to take a table as order lines. Only a clear lead over all others settles the matter."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from apriori_db.discovery import hints
from apriori_db.discovery.points import basket_points, item_points, leaning, pair_points
from apriori_db.discovery.tables import FEW_ROWS, Column, Table

_CLEAR_LEAD = 2
_WHOLE_BASKETS = 200


@dataclass(frozen=True)
class Reading:
    basket: Column
    item: Column
    points: int
    is_oriented: bool
    """Whether anything but their numbers and the order of rows tells the basket from the item."""

    @property
    def table(self) -> Table:
        return self.item.table

    @property
    def is_convincing(self) -> bool:
        """Fewer columns offer fewer clues, and fewer ways to be wrong."""
        return self.is_oriented and self.points >= min(len(self.table.rows.c) + 1, 6)

    @property
    def has_named_roles(self) -> bool:
        return self.basket.is_named(hints.BASKET) and self.item.is_named(hints.ITEM)


def readings_of(table: Table, basket: tuple[str, ...], item: str | None) -> list[Reading]:
    """List the possible readings that keep the given columns, best first."""
    keys = [column for column in table if column.could_be_key]
    baskets = [key for key in keys if key.repeats or key.is_named(hints.BASKET)]
    as_item = {column: item_points(column) for column in ([table.key((item,))] if item else keys)}
    leanings = {column: leaning(column) for column in keys}
    readings: list[Reading] = []
    for group in [table.key(basket)] if basket else baskets:
        as_basket = basket_points(group)
        others = [c for c in as_item if c.name not in group.parts]
        fitting = [c for c in others if item or _varies_within(c, group)]
        ranked = sorted(fitting, key=lambda c: (c.is_wordy, -as_item[c], c.is_bare_number))
        for column in _without_twins(ranked):
            points = as_basket + as_item[column] + pair_points(group, column)
            is_oriented = bool(basket or item) or leanings[group] - leanings[column] >= _CLEAR_LEAD
            readings.append(Reading(group, column, points, is_oriented))
    readings.sort(key=lambda reading: -reading.points)
    if basket:
        return readings
    distinct = _without_twins(list(dict.fromkeys(each.basket for each in readings)), share=1)
    return [_with_declared_parts(each) for each in readings if each.basket in distinct]


def is_rival(other: Reading, best: Reading) -> bool:
    """Whether the best reading fails to rule another out."""
    lead, chosen, rival = best.points - other.points, best.item, other.item
    if lead < _CLEAR_LEAD:
        return True
    if other.table is not best.table:  # A second kind of sales, though with fewer clues.
        same_goods = (chosen.link and chosen.link.table) is (rival.link and rival.link.table)
        # Unless its name says that the best is a sale, it may be a shopping cart.
        could_be_cart = same_goods and other.is_convincing and not best.has_named_roles
        is_likely = other.has_named_roles or could_be_cart
        return is_likely and lead < 6 and other.table.name not in hints.NOT_SALES
    if other.basket.parts != best.basket.parts:
        return not best.is_oriented and other.basket is chosen and rival is best.basket
    if not chosen.link and not chosen.is_named(hints.ITEM):  # It may be the rival's category.
        is_finer = len(rival.counts) >= len(chosen.counts)
        return is_finer and (rival.is_unique or rival.determines(chosen, 0.99))
    # Products or their variants: that is the user's choice, whatever the points.
    coarse, fine = sorted((chosen, rival), key=lambda column: len(column.counts))
    both_named = all(c.is_named(hints.ITEM) and not c.is_wordy for c in (coarse, fine))
    return both_named and fine.determines(coarse) and len(fine.counts) <= 8 * len(coarse.counts)


def finer_readings(reading: Reading) -> Iterator[Reading]:
    """Find signs that one key covers several baskets: on other days, or in other shops."""
    table, basket, item = reading.table, reading.basket, reading.item

    def is_release(column: Column) -> bool:
        return column.is_moment and len(item.repeats) > FEW_ROWS and item.determines(column, 1)

    others = [c for c in table if c not in (basket, item) and not is_release(c)]
    steady = [c for c in others if not c.is_amount and _changes_only_with(c, basket)]
    suspects = [c for c in others if c.is_moment or (c in steady and not c.could_be_quantity)]
    suspects += [c for c in steady if c not in suspects and c.togetherness >= 0.9]
    if len(basket.parts) > 1 or not suspects or _points_to_events(basket):
        return
    whole = table.sampled(table.as_text(basket.name).in_(list(basket.counts)[:_WHOLE_BASKETS]))

    def splits(column: Column) -> bool:
        values = whole[column.name].days if column.is_moment else whole[column.name].values
        agreement = whole[basket.name].agreement(values)
        return agreement is not None and agreement < 0.8

    # Lines of one order may ship on different days, but then the order has its own date.
    one_day = any(c.is_moment and any(c.days) and not splits(c) for c in suspects)
    for column in suspects:
        if splits(column) and not (column.is_moment and one_day):
            yield replace(reading, basket=table.key((basket.name, column.name)))


def _points_to_events(basket: Column) -> bool:
    """Whether the key is that of a table of orders or visits, and not of one of people."""
    is_dated = any(column.is_moment for column in basket.beside) and basket.togetherness >= 0.9
    return bool(basket.link) and (is_dated or basket.is_named(hints.BASKET))


def _changes_only_with(column: Column, basket: Column) -> bool:
    rows = pairwise(zip(basket.values, column.values, strict=True))
    within = [a[1] == b[1] for a, b in rows if a[0] == b[0]]
    return len(within) > 2 and sum(within) >= 0.98 * len(within)


def _varies_within(item: Column, basket: Column) -> bool:
    agreement = basket.agreement(item.values)
    if agreement is None:
        return not basket.repeats and (bool(item.link) or item.is_named(hints.ITEM))
    return agreement <= 0.6 and not item.numbers_lines_of(basket)


def _without_twins(columns: list[Column], share: float = 0.9) -> list[Column]:
    """Of columns that say the same, such as an id, a code and a name, keep the first."""
    kept: list[Column] = []
    for column in columns:
        if not any(_are_twins(first, column, share) for first in kept):
            kept.append(column)
    return kept


def _are_twins(first: Column, second: Column, share: float) -> bool:
    if first.filled < second.filled - 0.02:  # The first would lose lines that the second keeps.
        return False
    if first.is_bare_number and not second.is_wordy:  # It may as well be a price in cents.
        return False
    if first.is_unique and second.is_unique:
        return True
    share = share if second.is_wordy else max(share, 0.99)  # Names get edited; codes do not.
    return first.determines(second, share) and second.determines(first, share)


def _with_declared_parts(reading: Reading) -> Reading:
    """Widen the basket where the keys say that, for one, each till numbers its own receipts."""
    table, basket, item = reading.table, reading.basket, reading.item.name
    if basket.link:
        parts = basket.link.columns
        return reading if item in parts else replace(reading, basket=table.key(parts))
    parts = tuple(name for name in table.primary_key if name != item)
    parts = parts if item in table.primary_key else parts[:-1]
    if basket.name in parts and not any(
        c.numbers_lines_of(basket) for c in table if c.name in parts
    ):
        return replace(reading, basket=table.key(parts))
    return reading
