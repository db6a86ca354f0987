"""Weighing which columns of a table are the basket, the item and the label.

Each clue is worth a few points. Only a clear lead over every other reading settles the matter.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from apriori_db.discovery import names
from apriori_db.discovery.sample import Column, Sample, Sampler
from apriori_db.discovery.schema import Table, as_text

_CLEAR_LEAD = 2
_NAMED = 3
_LABEL_HOPS = 3
_FEW_ROWS = 50
_WHOLE_BASKETS = 200


@dataclass(frozen=True)
class Reading:
    """One way to take a table as order lines."""

    table: Table
    basket: tuple[str, ...]
    item: str
    points: int
    is_oriented: bool
    """Whether anything but their numbers and the order of rows tells the basket from the item."""

    @property
    def is_convincing(self) -> bool:
        """Fewer columns offer fewer clues, and fewer ways to be wrong."""
        return self.is_oriented and self.points >= min(len(self.table.columns) + 1, 6)


def readings_of(
    table: Table, sampler: Sampler, basket: tuple[str, ...], item: str | None
) -> list[Reading]:
    """List the possible readings that keep the given columns, best first."""
    sample = sampler.of(table)
    keys = [column for column in sample.values() if could_be_key(column)]
    if basket:
        parts = zip(*(sample[name].values for name in basket if name in sample), strict=True)
        joined = Column("", ["\0".join(part) if all(part) else "" for part in parts], table)
        baskets = [sample.get(basket[0], joined) if len(basket) == 1 else joined]
    else:
        baskets = [key for key in keys if key.repeats or is_named(key, names.BASKET)]
    items = [sample[item]] if item in sample else [] if item else keys
    as_item = {column: _item_points(column, sample, keys, sampler) for column in items}
    leanings = {column: _leaning(column, sample, sampler) for column in keys}
    readings: list[Reading] = []
    for group in baskets:
        as_basket = _basket_points(group, sample, keys, sampler)
        others = [c for c in items if c is not group and c.name not in basket]
        fitting = [c for c in others if item or _varies_within(c, group)]
        ranked = sorted(fitting, key=lambda c: (c.is_wordy, -as_item[c], _is_bare_number(c)))
        for column in _without_twins(ranked):
            points = as_basket + as_item[column] + _pair_points(group, column, sample, table)
            is_oriented = bool(basket or item) or leanings[group] - leanings[column] >= _CLEAR_LEAD
            key = basket or (group.name,)
            readings.append(Reading(table, key, column.name, points, is_oriented))
    readings.sort(key=lambda reading: -reading.points)
    if basket:
        return readings
    best_first = [sample[name] for name in dict.fromkeys(r.basket[0] for r in readings)]
    distinct = {column.name for column in _without_twins(best_first, share=1)}
    return [_with_declared_parts(r, sample) for r in readings if r.basket[0] in distinct]


def is_rival(other: Reading, best: Reading, sampler: Sampler) -> bool:
    """Whether the best reading fails to rule another out."""
    if best.points - other.points < _CLEAR_LEAD:
        return True
    if other.table is not best.table:  # A second kind of sales, though with fewer clues.
        links = [r.table.links.get(r.item) for r in (other, best)]
        same_goods = len({link and link.table for link in links}) == 1
        # Unless its name says that the best is a sale, it may be a shopping cart.
        is_likely = _has_named_roles(other, sampler) or (
            same_goods and other.is_convincing and not _has_named_roles(best, sampler)
        )
        is_close = best.points - other.points < 6
        return is_likely and is_close and other.table.name not in names.NOT_SALES
    if other.basket != best.basket:
        return not best.is_oriented and (*other.basket, other.item) == (best.item, *best.basket)
    sample = sampler.of(best.table)
    chosen, rival = sample[best.item], sample[other.item]
    if not chosen.link and not is_named(chosen, names.ITEM):  # It may be the rival's category.
        is_finer = len(rival.counts) >= len(chosen.counts)
        return is_finer and (rival.is_unique or rival.determines(chosen, 0.99))
    # Products or their variants: that is the user's choice, whatever the points.
    coarse, fine = sorted((chosen, rival), key=lambda column: len(column.counts))
    both_named = all(is_named(c, names.ITEM) and not c.is_wordy for c in (coarse, fine))
    return both_named and fine.determines(coarse) and len(fine.counts) <= 8 * len(coarse.counts)


def _has_named_roles(reading: Reading, sampler: Sampler) -> bool:
    sample = sampler.of(reading.table)
    roles = ((reading.basket[0], names.BASKET), (reading.item, names.ITEM))
    return all(name in sample and is_named(sample[name], role) for name, role in roles)


def could_be_key(column: Column) -> bool:
    if column.is_primary_key or column.is_moment or column.is_amount or column.filled < 0.5:
        return False
    if column.mostly(lambda value: value.casefold() in ("true", "false")):
        return False
    if column.is_unique:  # In a few rows, or a large catalogue, nothing need repeat.
        named = is_named(column, names.ITEM) or is_named(column, names.BASKET)
        return bool(column.link) or named or column.is_wordy or column.n_filled < _FEW_ROWS
    return len(column.counts) > 1 or is_named(column, names.BASKET)


def is_named(column: Column, role: names.Hint) -> bool:
    """Whether the column, or the table it points to, is called after the role itself."""
    unlike = [names.STATUS, names.GROUPING, names.PERSON, names.PARENT, names.MOMENT]
    unlike += [names.ITEM, names.LINE] if role is names.BASKET else []
    if role is names.ITEM and column.name in names.BASKET and column.is_unique:
        return False  # An order_item_id numbers the lines.
    called = [column.name, column.link.table.name.rpartition(".")[2] if column.link else ""]
    return any(name in role and not any(name in hint for hint in unlike) for name in called)


def _is_attribute(column: Column, keys: list[Column]) -> bool:
    """Whether a finer key fixes it, as an order does its customer and a product its category."""
    return any(
        len(key.counts) > len(column.counts)
        and len(key.repeats) > 2
        and key.determines(column, 0.97)
        and not column.determines(key)
        for key in keys
    )


def _name_points(column: Column, role: names.Hint, keys: list[Column]) -> int:
    if is_named(column, role):
        return _NAMED + bool(column.link)
    return bool(column.link) - _NAMED * _is_attribute(column, keys)


def _date_points(column: Column, sample: Sample, sampler: Sampler) -> int:
    if any(c.is_moment and c.chance < 0.5 and column.determines(c) for c in sample.values()):
        return 2
    return bool(column.link and any(c.is_moment for c in sampler.of(column.link.table).values()))


def _goods_points(column: Column, sample: Sample, sampler: Sampler) -> int:
    priced = any(
        c.is_amount and c.chance < 0.5 and column.determines(c, 0.6) for c in sample.values()
    )
    return priced + (column.is_wordy or _label_of(column, sample, sampler) is not None)


def _leaning(column: Column, sample: Sample, sampler: Sampler) -> int:
    """Above zero for a column that looks like a basket, and below for one like an item.

    Row order has no part in it, since a table may as well be stored item by item. A price alone
    is not enough either, as it may be an order's postage; nor is a date that could be a release's.
    """
    is_dated = bool(_date_points(column, sample, sampler))
    beside = sampler.of(column.link.table).values() if column.link else ()
    dates = [c for c in sample.values() if c.is_moment and column.determines(c)]
    dates += [c for c in beside if c.is_moment]
    # Of two tables that a line points to, the only one with a date is that of the orders.
    is_between = sum(c.link is not None for c in sample.values()) > 1
    is_sold = any(c.name in names.BASKET or c.name in names.SOLD for c in dates)
    return (
        _NAMED * (is_named(column, names.BASKET) - is_named(column, names.ITEM))
        + is_dated * (3 if is_sold or (column.link and is_between) else 1)
        - _goods_points(column, sample, sampler)
        - column.is_wordy
    )


def _basket_points(column: Column, sample: Sample, keys: list[Column], sampler: Sampler) -> int:
    return (
        _name_points(column, names.BASKET, keys)
        + 2 * (column.togetherness >= 0.9)  # An order's lines are written together.
        + _date_points(column, sample, sampler)
        - _NAMED * (column.name in names.GROUPING or column.name in names.STATUS)
    )


def _item_points(column: Column, sample: Sample, keys: list[Column], sampler: Sampler) -> int:
    is_catalogue = column.is_unique and not column.link and column.n_filled >= _FEW_ROWS
    few_small_numbers = (
        column.could_be_quantity and len(column.counts) <= 12 and _is_bare_number(column)
    )
    return (
        _name_points(column, names.ITEM, keys)
        + _goods_points(column, sample, sampler)
        - 2 * (few_small_numbers and len(sample) > 2)
        - (column.filled < 0.98 and not column.link)
        - 4 * is_catalogue
        - _NAMED * (column.name in names.PERSON or column.name in names.STATUS)
    )


def _pair_points(basket: Column, item: Column, sample: Sample, table: Table) -> int:
    rest = [c for c in sample.values() if c is not basket and c is not item]
    of_the_line = [c for c in rest if len(c.counts) == 1 or not basket.determines(c, 1)]
    has_quantity = any(c.could_be_quantity and not numbers_lines(c, basket) for c in of_the_line)
    has_price = any(c.is_amount and not c.could_be_quantity for c in rest)
    pairs = [pair for pair in zip(basket.values, item.values, strict=True) if all(pair)]
    repeated = (len(pairs) - len(set(pairs))) / max(basket.n_filled - len(basket.counts), 1)
    name = table.name.rpartition(".")[2]
    return (
        (repeated <= 0.05)  # A basket seldom lists an item twice.
        - 2 * (repeated > 0.25 and _is_bare_number(item))
        + (1 if len(basket.counts) > len(item.counts) else -_is_bare_number(basket))
        + (has_quantity or has_price)
        + has_quantity
        + has_price
        + (name in names.BASKET and name in names.LINE)
        - _NAMED * (name in names.NOT_SALES)
    )


def _varies_within(item: Column, basket: Column) -> bool:
    agreement = basket.agreement(item.values)
    if agreement is None:
        return not basket.repeats and (bool(item.link) or is_named(item, names.ITEM))
    return agreement <= 0.6 and not numbers_lines(item, basket)


def numbers_lines(column: Column, basket: Column) -> bool:
    """Whether the column counts 1, 2, 3 or 10, 20, 30 within each basket."""
    if column.link or not column.numbers or is_named(column, names.ITEM):
        return False
    tally = Counter(zip(basket.places, column.values, strict=True))
    if len(tally) - max(basket.places) > 0.05 * len(column.values):
        return False  # Each pair beyond one for a place is a line out of step.
    usual: dict[int, tuple[str, int]] = {}
    for (place, value), count in tally.most_common():
        usual.setdefault(place, (value, count))
    all_differ = len({value for value, _ in usual.values()}) == len(usual) > 1
    return all_differ and sum(count for _, count in usual.values()) >= 0.95 * len(column.values)


def _without_twins(columns: list[Column], share: float = 0.9) -> list[Column]:
    """Of columns that say the same, such as an id, a code and a name, keep the first."""
    kept: list[Column] = []
    for column in columns:
        if not any(_are_twins(first, column, share) for first in kept):
            kept.append(column)
    return kept


def _is_bare_number(column: Column) -> bool:
    named = is_named(column, names.ITEM) or is_named(column, names.BASKET)
    return bool(column.numbers) and not column.link and not named


def _are_twins(first: Column, second: Column, share: float) -> bool:
    if first.filled < second.filled - 0.02:  # The first would lose lines that the second keeps.
        return False
    if _is_bare_number(first) and not second.is_wordy:  # It may as well be a price in cents.
        return False
    if first.is_unique and second.is_unique:
        return True
    share = share if second.is_wordy else max(share, 0.99)  # Names get edited; codes do not.
    return first.determines(second, share) and second.determines(first, share)


def _with_declared_parts(reading: Reading, sample: Sample) -> Reading:
    """Widen the basket where the keys say that, for one, each till numbers its own receipts."""
    table, basket = reading.table, sample[reading.basket[0]]
    for parts in table.composite_links:
        if basket.name in parts and reading.item not in parts:
            return replace(reading, basket=parts)
    if basket.name in table.primary_key and not basket.link:
        parts = tuple(name for name in table.primary_key if name != reading.item)
        parts = parts if reading.item in table.primary_key else parts[:-1]
        if basket.name in parts and not any(
            numbers_lines(sample[name], basket) for name in parts if name in sample
        ):
            return replace(reading, basket=parts)
    return reading


def finer_readings(reading: Reading, sampler: Sampler) -> Iterator[Reading]:
    """Find signs that one key covers several baskets: on other days, or in other shops."""
    table, sample = reading.table, sampler.of(reading.table)
    basket = sample[reading.basket[0]]
    others = [c for c in sample.values() if c is not basket and c.name != reading.item]
    if item := sample.get(reading.item):  # Its release date says nothing of the basket.
        others = [
            c
            for c in others
            if not (c.is_moment and len(item.repeats) > _FEW_ROWS and item.determines(c, 1))
        ]
    steady = [c for c in others if not c.is_amount and _changes_only_with(c, basket)]
    suspects = [c for c in others if c.is_moment or (c in steady and not c.could_be_quantity)]
    suspects += [c for c in steady if c not in suspects and c.togetherness >= 0.9]
    if len(reading.basket) > 1 or not suspects or (basket.link and _is_dated(basket, sampler)):
        return
    keys = list(basket.counts)[:_WHOLE_BASKETS]
    whole = sampler.where(table, as_text(table, basket.name).in_(keys))

    def splits(column: Column) -> bool:
        values = whole[column.name].days if column.is_moment else whole[column.name].values
        agreement = whole[basket.name].agreement(values)
        return agreement is not None and agreement < 0.8

    # Lines of one order may ship on different days, but then the order has its own date.
    one_day = any(c.is_moment and any(c.days) and not splits(c) for c in suspects)
    for column in suspects:
        if splits(column) and not (column.is_moment and one_day):
            yield replace(reading, basket=(basket.name, column.name))


def _is_dated(basket: Column, sampler: Sampler) -> bool:
    """Whether the key points to a table of events, and not to one of people."""
    assert basket.link
    dated = any(column.is_moment for column in sampler.of(basket.link.table).values())
    return (dated and basket.togetherness >= 0.9) or is_named(basket, names.BASKET)


def _changes_only_with(column: Column, basket: Column) -> bool:
    rows = pairwise(zip(basket.values, column.values, strict=True))
    within = [a[1] == b[1] for a, b in rows if a[0] == b[0]]
    return len(within) > 2 and sum(within) >= 0.98 * len(within)


def label_of(reading: Reading, sampler: Sampler) -> str | None:
    """Find the items' names, as `--label` takes them."""
    sample = sampler.of(reading.table)
    return _label_of(sample[reading.item], sample, sampler) if reading.item in sample else None


def _label_of(item: Column, sample: Sample, sampler: Sampler) -> str | None:
    if item.is_wordy and not item.link and item.name in names.LABEL:
        return None
    found: list[tuple[Column, str]] = []
    parents = [item.link] if item.link else []
    for hop in range(_LABEL_HOPS):
        for link in parents:
            columns = sampler.of(link.table).values()
            found += [
                (c, f"{link.table.name}.{c.name}")
                for c in columns
                if c.name != link.column and _could_be_label(c) and c.chance < 0.1
            ]
        if hop == 0:
            found += [
                (c, c.name)
                for c in sample.values()
                if c is not item and _could_be_label(c) and _names_the_item(c, item)
            ]
        if found or not (item.link and item.link.is_declared):
            break
        parents = [
            onward
            for link in parents
            for onward in link.table.links.values()
            if onward.is_declared and _is_nearly_as_fine(link.table, onward.table, sampler)
        ]
    if not found:
        return None
    return max(found, key=lambda pair: (pair[0].name in names.LABEL, _is_short(pair[0])))[1]


def _could_be_label(column: Column) -> bool:
    if column.link or column.filled < 0.8 or column.name in names.PERSON:
        return False
    return column.is_wordy or (column.name in names.LABEL and not column.numbers)


def _names_the_item(label: Column, item: Column) -> bool:
    if item.is_unique:
        return label.name in names.LABEL and label.is_unique
    return item.determines(label, 0.7) and label.determines(item, 0.5)


def _is_short(column: Column) -> bool:
    return column.mostly(lambda value: len(value) <= 60)


def _is_nearly_as_fine(child: Table, parent: Table, sampler: Sampler) -> bool:
    """A variant takes its product's name, but a product does not take its category's."""
    if parent is child or parent.name in names.GROUPING or parent.name in names.PERSON:
        return False
    keys = [c for c in sampler.of(child).values() if c.link and c.link.table is parent]
    return any(len(key.counts) * 8 >= len(key.values) and len(key.counts) > 1 for key in keys)
