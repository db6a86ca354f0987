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
    candidate, _, joined = _copy_for_each_item(candidates, lines, "basket", filtered=False)
    return _itemset_counts(candidate, func.count()).select_from(joined)


def itemsets_by_bitmaps(
    candidates: FromClause, bitmaps: FromClause, common_bits: CommonBits, *, filtered: bool = False
) -> Query:
    candidate, copies, joined = _copy_for_each_item(candidates, bitmaps, "block", filtered=filtered)
    support_count: Expression = func.sum(common_bits([copy.c.bits for copy in copies]))
    if filtered:
        support_count = func.coalesce(support_count, 0)
    return _itemset_counts(candidate, support_count).select_from(joined)


def _itemset_counts(candidate: FromClause, support_count: Expression) -> Query:
    return select(candidate.c.id, support_count.label("support_count")).group_by(candidate.c.id)


def _copy_for_each_item(
    candidates: FromClause, by_item: FromClause, shared: str, *, filtered: bool
) -> tuple[FromClause, list[FromClause], FromClause]:
    """Join one copy of a table for each item of a candidate, all on the `shared` column.

    If `filtered`, the later copies hold only the items that are wanted of them. Their joins are
    then outer ones, or a planner would count the filter twice and hash the wrong side.
    """
    candidate = candidates.alias("candidate")
    first, *later = list(candidate.c)[1:]
    copies: list[FromClause] = [by_item.alias("t1")]
    joined = candidate.join(copies[0], copies[0].c.item == first)
    for place, item in enumerate(later, 2):
        if filtered:
            is_wanted = by_item.c.item.in_(select(candidates.c[item.name]))
            copy: FromClause = select(by_item).where(is_wanted).subquery(f"t{place}")
        else:
            copy = by_item.alias(f"t{place}")
        matches = (copy.c.item == item) & (copy.c[shared] == copies[0].c[shared])
        joined = joined.join(copy, matches, isouter=filtered)
        copies.append(copy)
    return candidate, copies, joined
