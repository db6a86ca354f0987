"""The counting queries, built once for every engine.

They read these work tables, in which items go by dense codes:

    lines(basket, item)                one row for each item of each basket
    bitmaps(item, block, bits)         which baskets of a block hold the item (or itemset)
    candidates(id, item_1, item_2...)  one level's itemsets
"""

from collections.abc import Callable

from sqlalchemy import FromClause, column, func, select, table
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression, Query

CommonBits = Callable[[list[Expression]], Expression]
"""Spells the number of bits that some bitmaps all have set."""


def work_table(name: str, *columns: str, schema: str | None = None) -> TableClause:
    return table(name, *map(column, columns), schema=schema)


LINES = work_table("lines", "basket", "item")
BITMAPS = work_table("bitmaps", "item", "block", "bits")


def candidate_columns(size: int) -> list[str]:
    return ["id", *(f"item_{place}" for place in range(1, size + 1))]


def pairs_by_rows(lines: FromClause) -> Query:
    a, b = lines.alias("a"), lines.alias("b")
    joined = a.join(b, (a.c.basket == b.c.basket) & (a.c.item < b.c.item))
    return _pair_counts(a.c.item, b.c.item, func.count()).select_from(joined)


def pairs_by_bitmaps(bitmaps: FromClause, common_bits: CommonBits) -> Query:
    a, b = bitmaps.alias("a"), bitmaps.alias("b")
    joined = a.join(b, (a.c.block == b.c.block) & (a.c.item < b.c.item))
    support_count = func.sum(common_bits([a.c.bits, b.c.bits]))
    return _pair_counts(a.c.item, b.c.item, support_count).select_from(joined)


def _pair_counts(first: Expression, second: Expression, support_count: Expression) -> Query:
    named = first.label("item_1"), second.label("item_2"), support_count.label("support_count")
    return select(*named).group_by(first, second)


def first_of(pair_query: Query) -> Expression:
    """Give the column that a pair query's first item comes from."""
    first: Expression = pair_query.selected_columns.item_1.element
    return first


def with_firsts(pair_query: Query, firsts: range, n_items: int) -> Query:
    """Narrow a pair query to some first items."""
    if len(firsts) == n_items:
        return pair_query
    return pair_query.where(first_of(pair_query).between(firsts[0], firsts[-1]))


def itemsets_by_rows(candidates: FromClause, lines: FromClause) -> Query:
    return _itemset_counts(candidates, lambda _: lines, "basket", lambda _: func.count())


def itemsets_by_bitmaps(
    candidates: FromClause,
    bitmaps: FromClause,
    common_bits: CommonBits,
    *,
    filter_first: bool = False,
) -> Query:
    """With `filter_first`, each join is given only the bitmaps that some candidate asks of it."""

    def bitmaps_for(place: str) -> FromClause:
        wanted = bitmaps.c.item.in_(select(candidates.c[place]))
        return select(bitmaps).where(wanted).subquery() if filter_first else bitmaps

    def support_count(copies: list[FromClause]) -> Expression:
        return func.sum(common_bits([copy.c.bits for copy in copies]))

    return _itemset_counts(candidates, bitmaps_for, "block", support_count)


def _itemset_counts(
    candidates: FromClause,
    table_for: Callable[[str], FromClause],
    shared: str,
    support_count: Callable[[list[FromClause]], Expression],
) -> Query:
    """Join one copy of a table for each item of a candidate, all on the `shared` column."""
    candidate = candidates.alias("candidate")
    joined: FromClause = candidate
    copies: list[FromClause] = []
    for place, item in enumerate(list(candidate.c)[1:], 1):
        copy = table_for(item.name).alias(f"t{place}")
        matches = copy.c.item == item
        if copies:
            matches &= copy.c[shared] == copies[0].c[shared]
        joined = joined.join(copy, matches)
        copies.append(copy)
    counts = select(candidate.c.id, support_count(copies).label("support_count"))
    return counts.select_from(joined).group_by(candidate.c.id)
