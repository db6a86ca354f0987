"""Finding what a line earned: its own total, or else its quantity times its price."""

import logging
import re
from statistics import median

from sqlalchemy import case, func, select

from apriori_db.databases.user_sql import verbatim
from apriori_db.discovery import hints
from apriori_db.discovery.phrasing import Phrase, Phraser
from apriori_db.discovery.readings import Reading
from apriori_db.discovery.tables import Column

log = logging.getLogger(__name__)
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d\d?|\.\d{4,})?|0\.\d+")
_LEAST_USUAL_PRICE = 5
"""On cheaper goods, a discount of 0.25 may as well be money."""


def amount_of(reading: Reading, sql: Phraser) -> Phrase | None:
    """Give none if the lines have discounts that cannot surely be allowed for."""
    others = [c for c in reading.table if c is not reading.item]
    # What is the same on all lines of an order is the order's total.
    money = [c for c in others if _is_money(c) and not reading.basket.determines(c, 0.99)]
    if not money:
        return None
    totals = [c for c in money if c.name in hints.TOTAL]
    prices = [c for c in money if c not in totals]
    quantities = [c for c in others if c.could_be_quantity and c.name in hints.QUANTITY]
    factors = [*quantities[:1], *prices[:1]]
    gross = " * ".join(map(sql.number, factors)) if prices and _are_plain(factors) else None
    discounts = [c for c in others if _is_discount(c) and _is_used(c, sql)]
    if not discounts:
        if totals or not quantities:
            return Phrase((totals or prices)[0].name)
        return Phrase(gross) if gross else None

    if gross and totals and _are_plain([totals[0], *discounts]):
        is_discounted = " OR ".join(f"{sql.number(each)} <> 0" for each in discounts)
        is_less = f"{sql.number(totals[0])} < {gross} - 0.005"
        if _share(totals[0], is_less, among=is_discounted) > 0.9:
            return Phrase(totals[0].name)
    is_whole = quantities or not totals  # A total may hold a quantity that has no telling name.
    if (
        gross
        and is_whole
        and not discounts[1:]
        and (less := _less(discounts[0], prices[0], reading, sql))
    ):
        return Phrase(f"{gross} {less}")
    log.warning(
        "The command has no amount, as it is not clear how %s counts. Allow for it in --amount.",
        " and ".join(repr(each.name) for each in discounts),
    )
    return None


def _less(discount: Column, price: Column, reading: Reading, sql: Phraser) -> str | None:
    """Write what takes a discount off, if it is surely a percentage, a share or a line's money."""
    if not _are_plain([discount]):
        return None
    size = f"coalesce({sql.number(discount)}, 0)"
    if _share(discount, f"{size} < 0"):
        return None
    are_shares = not _share(discount, f"{size} >= 1")
    if discount.name in hints.PERCENT or "%" in discount.name:
        return None if are_shares else f"* (1 - {size} / 100.0)"
    if discount.name in hints.TOTAL:
        is_of_line = reading.basket.agreement(discount.values) not in (None, 1)
        return f"- {size}" if is_of_line and discount.name not in hints.PER_UNIT else None
    return f"* (1 - {size})" if are_shares and median(price.numbers) >= _LEAST_USUAL_PRICE else None


def _share(column: Column, condition: str, among: str = "1 = 1") -> float:
    """Ask a column's whole table, since discounts may come late."""
    passed = func.count(case((verbatim(condition), 1)))
    query = select(passed, func.count()).select_from(column.table.rows).where(verbatim(among))
    n_passed, n_rows = column.table.store.connection.execute(query).one()
    return int(n_passed) / max(int(n_rows), 1)


def _is_discount(column: Column) -> bool:
    is_code = column.link or column.name in hints.KEY or column.is_wordy or column.is_moment
    return column.name in hints.DISCOUNT and not is_code


def _is_used(discount: Column, sql: Phraser) -> bool:
    if _are_plain([discount]):
        return bool(_share(discount, f"{sql.number(discount)} <> 0"))
    return bool(_share(discount, f"NOT {sql.is_blank(discount)}"))


def _are_plain(columns: list[Column]) -> bool:
    """In text, the mark in 1.250 may part thousands."""
    return all(
        column.mostly(_PLAIN_NUMBER.fullmatch, 1) if column.holds_text else column.numbers
        for column in columns
    )


def _is_money(column: Column) -> bool:
    unlike = (hints.NOT_TAKINGS, hints.ADJUSTMENT, hints.QUANTITY, hints.KEY)
    if not (column.is_amount and column.name in hints.MONEY) or column.sounds_like(*unlike):
        return False
    is_count = all(map(float.is_integer, column.numbers)) and median(column.numbers) <= 25
    return not (is_count and column.name in hints.TOTAL)
