"""Weighing a column as the basket or as the item. Each clue is worth a few points."""

from apriori_db.discovery import hints
from apriori_db.discovery.labels import label_of
from apriori_db.discovery.tables import FEW_ROWS, Column

_NAMED = 3


def basket_points(column: Column) -> int:
    return (
        _name_points(column, hints.BASKET)
        + 2 * (column.togetherness >= 0.9)  # An order's lines are written together.
        + _date_points(column)
        - _NAMED * column.sounds_like(hints.GROUPING, hints.STATUS)
    )


def item_points(column: Column) -> int:
    is_catalogue = column.is_unique and not column.link and column.n_filled >= FEW_ROWS
    is_count = column.could_be_quantity and len(column.counts) <= 12 and column.is_bare_number
    return (
        _name_points(column, hints.ITEM)
        + _goods_points(column)
        - 2 * (is_count and len(column.table.columns) > 2)
        - (column.filled < 0.98 and not column.link)
        - 4 * is_catalogue
        - _NAMED * column.sounds_like(hints.PERSON, hints.STATUS)
    )


def pair_points(basket: Column, item: Column) -> int:
    rest = [c for c in item.table if c is not basket and c is not item]
    of_the_line = [c for c in rest if len(c.counts) == 1 or not basket.determines(c, 1)]
    has_quantity = any(c.could_be_quantity and not c.numbers_lines_of(basket) for c in of_the_line)
    has_price = any(c.is_amount and not c.could_be_quantity for c in rest)
    pairs = [pair for pair in zip(basket.values, item.values, strict=True) if all(pair)]
    repeated = (len(pairs) - len(set(pairs))) / max(basket.n_filled - len(basket.counts), 1)
    name = str(item.table.rows.description)
    return (
        (repeated <= 0.05)  # A basket seldom lists an item twice.
        - 2 * (repeated > 0.25 and item.is_bare_number)
        + (1 if len(basket.counts) > len(item.counts) else -basket.is_bare_number)
        + (has_quantity or has_price)
        + has_quantity
        + has_price
        + (name in hints.BASKET and name in hints.LINE)
        - _NAMED * (name in hints.NOT_SALES)
    )


def leaning(column: Column) -> int:
    """Above zero for a column that looks like a basket, and below for one like an item.

    Row order has no part in it, since a table may as well be stored item by item. A price alone
    is not enough either, as it may be an order's postage; nor is a date that could be a release's.
    """
    dates = [c for c in column.table if c.is_moment and column.determines(c)]
    dates += [c for c in column.beside if c.is_moment]
    is_sold = any(c.sounds_like(hints.BASKET, hints.SOLD) for c in dates)
    # Of two tables that a line points to, the only one with a date is that of the orders.
    is_between = column.link and sum(c.link is not None for c in column.table) > 1
    return (
        _NAMED * (column.is_named(hints.BASKET) - column.is_named(hints.ITEM))
        + bool(_date_points(column)) * (3 if is_sold or is_between else 1)
        - _goods_points(column)
        - column.is_wordy
    )


def _name_points(column: Column, role: hints.Hint) -> int:
    return bool(column.link) + _NAMED * (1 if column.is_named(role) else -_is_attribute(column))


def _is_attribute(column: Column) -> bool:
    """Whether a finer key fixes it, as an order does its customer and a product its category."""
    return any(
        key.could_be_key
        and len(key.counts) > len(column.counts)
        and len(key.repeats) > 2
        and key.determines(column, 0.97)
        and not column.determines(key)
        for key in column.table
    )


def _date_points(column: Column) -> int:
    if any(c.is_moment and c.chance < 0.5 and column.determines(c) for c in column.table):
        return 2
    return any(c.is_moment for c in column.beside)


def _goods_points(column: Column) -> int:
    priced = any(c.is_amount and c.chance < 0.5 and column.determines(c, 0.6) for c in column.table)
    return priced + (column.is_wordy or label_of(column) is not None)
