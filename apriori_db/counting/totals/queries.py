"""The SQL that sums money and counts customers. It reads these work tables of one slice.

    lines(basket, item, amount)          one row for each frequent item of each basket
    baskets(basket, customer, amount)    a basket's own facts; its amount is that of all its lines
    postings(item, baskets, amounts, basket_amounts, customers)
                                         the two joined, with an item's values in arrays
    itemsets(id, item_1, ...)            the frequent itemsets of one size, the rarest item first.
                                         In a join of rows, item_1 may be the id of a prefix
    prefix_lines(id, basket, amount)     the lines of what several itemsets start with, summed

Each query of totals selects (id, revenue, basket_revenue, n_customers).
"""

from functools import reduce
from operator import add

from sqlalchemy import BigInteger, FromClause, cast, func, literal, null, select

from apriori_db.counting.queries import Bits, joined_by_item
from apriori_db.databases.statements import Expression, Query


def summed_lines(itemsets: FromClause, lines: list[FromClause]) -> Query:
    """Select (id, basket, amount), given the table of lines that each column refers to."""
    found, copies = joined_by_item(itemsets, lines, "basket")
    amount = reduce(add, [copy.c.amount for copy in copies]).label("amount")
    return found.add_columns(copies[0].c.basket, amount)


def totals_by_rows(itemsets: FromClause, lines: list[FromClause], baskets: FromClause) -> Query:
    """Group by customer first: `count(DISTINCT)` would make Postgres sort every row."""
    own, basket = summed_lines(itemsets, lines).subquery("own"), baskets.alias("basket")
    found = select(own.c.id, basket.c.customer).join_from(
        own, basket, basket.c.basket == own.c.basket
    )
    by_customer = (
        found.add_columns(_sum(own.c.amount, "revenue"), _sum(basket.c.amount, "basket_revenue"))
        .group_by(*found.selected_columns)
        .subquery("by_customer")
    ).c
    return select(
        by_customer.id,
        _sum(by_customer.revenue, "revenue"),
        _sum(by_customer.basket_revenue, "basket_revenue"),
        func.count(by_customer.customer).label("n_customers"),
    ).group_by(by_customer.id)


def item_totals_by_arrays(itemsets: FromClause, postings: FromClause) -> Query:
    found, (own,) = joined_by_item(itemsets, [postings], "item")
    return found.add_columns(
        func.array_sum(own.c.amounts).label("revenue"),
        func.array_sum(own.c.basket_amounts).label("basket_revenue"),
        func.array_n_distinct(own.c.customers).label("n_customers"),
    )


def totals_by_arrays(
    itemsets: FromClause, bitmaps: FromClause, postings: FromClause, bits: Bits
) -> Query:
    """On SQLite, find an itemset's baskets by its bitmaps, and mask its items' arrays with them."""
    found, copies = joined_by_item(itemsets, [bitmaps] * (len(itemsets.c) - 1), "span")
    items = [copy.c.item.label(f"item_{place}") for place, copy in enumerate(copies, 1)]
    found = found.add_columns(bits.common([copy.c.bits for copy in copies]).label("bits"), *items)
    # The OFFSET and the outer joins have each bitmap made once, and used as it comes.
    common = found.limit(-1).offset(0).subquery("common")
    arrays = [postings.alias(f"p{place}") for place in range(1, len(items) + 1)]
    joined: FromClause = common
    for own, item in zip(arrays, items, strict=True):
        joined = joined.outerjoin(own, own.c.item == common.c[item.name])

    def masked(own: FromClause, name: str) -> tuple[Expression, ...]:
        return own.c[name], own.c.baskets, common.c.bits

    return select(
        common.c.id,
        reduce(add, [func.array_sum(*masked(own, "amounts")) for own in arrays]).label("revenue"),
        func.array_sum(*masked(arrays[0], "basket_amounts")).label("basket_revenue"),
        func.array_n_distinct(*masked(arrays[0], "customers")).label("n_customers"),
    ).select_from(joined)


# Single items' tables, made from a dataset that is staged in the server


def staged_lines(lines: FromClause, figures: tuple[str, ...]) -> FromClause:
    """Select (basket, customer, item, amount), with blanks for what the run does not count."""
    own = lines.c
    customer = own.customer if "n_customers" in figures else cast(null(), BigInteger)
    amount = own.amount if "revenue" in figures else literal(0)
    query = select(own.basket, customer.label("customer"), own.item, amount.label("amount"))
    return query.subquery("sold")


def coded_amounts(sold: FromClause, codes: FromClause, *, may_repeat: bool) -> Query:
    query = select(sold.c.basket, codes.c.code.label("item"))
    query = query.join_from(sold, codes, codes.c.item == sold.c.item)
    if not may_repeat:
        return query.add_columns(sold.c.amount)
    return query.add_columns(_sum(sold.c.amount, "amount")).group_by(sold.c.basket, codes.c.code)


def basket_facts(sold: FromClause) -> Query:
    keys = sold.c.basket, sold.c.customer
    return select(*keys, _sum(sold.c.amount, "amount")).group_by(*keys)


def _sum(amounts: Expression, name: str) -> Expression:
    return cast(func.sum(amounts), BigInteger).label(name)
