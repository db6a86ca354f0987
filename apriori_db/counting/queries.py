"""All the SQL that counts supports.

It reads these work tables, each of which holds one slice of the baskets. Items go by dense codes.

    lines(basket, item)              one row for each item of each basket
    baskets(basket, items)           the same lines, a basket's packed in one value
    postings(item, baskets)          the same lines, an item's in one JSON array
    bitmaps(item, span, bits)        which baskets of a span hold the item
    candidates(id, item_1, ...)      the itemsets to count; or (id, prefix, item)
    prefixes(id, item_1, ...)        what several candidates start with
    codes(item, code)                the codes of a staged dataset's items
"""

from functools import reduce

from sqlalchemy import (
    BigInteger,
    FromClause,
    Integer,
    LargeBinary,
    cast,
    func,
    literal,
    literal_column,
    select,
    true,
)

from apriori_db.databases.statements import Expression, Query

_FIRST_COLUMN: Expression = literal_column("1")
_SECOND_COLUMN: Expression = literal_column("2")


class Bits:
    """The operations on bitmaps, as Postgres and DuckDB write them."""

    def common(self, bitmaps: list[Expression]) -> Expression:
        return reduce(lambda ours, theirs: ours.op("&")(theirs), bitmaps)

    def count_common(self, bitmaps: list[Expression]) -> Expression:
        return func.bit_count(self.common(bitmaps))

    def of_places(self, place: Expression, n_places: int) -> Expression:
        """Give the aggregate that sets a bit for each row."""
        none_set: Expression = literal_column(f"0::bit({n_places})")
        return func.bit_or(func.set_bit(none_set, cast(place, Integer), 1))


class SQLiteBits(Bits):
    def common(self, bitmaps: list[Expression]) -> Expression:
        return func.bits_and(*bitmaps)

    def count_common(self, bitmaps: list[Expression]) -> Expression:
        return func.common_bits(*bitmaps)


class TrinoBits(Bits):
    def common(self, bitmaps: list[Expression]) -> Expression:
        return reduce(func.bitwise_and, bitmaps)

    def count_common(self, bitmaps: list[Expression]) -> Expression:
        return func.bit_count(self.common(bitmaps), 64)

    def of_places(self, place: Expression, n_places: int) -> Expression:
        return func.bitwise_or_agg(func.bitwise_left_shift(cast(literal(1), BigInteger), place))


# Pairs. Each query takes those whose lesser code is below `n_firsts`.


def pairs_by_rows(lines: FromClause, n_firsts: int) -> Query:
    a, b = lines.alias("a"), lines.alias("b")
    return _pairs(a, b, a.c.basket == b.c.basket, func.count(), n_firsts)


def pairs_by_bitmaps(bitmaps: FromClause, bits: Bits, n_firsts: int) -> Query:
    a, b = bitmaps.alias("a"), bitmaps.alias("b")
    support_count = func.sum(bits.count_common([a.c.bits, b.c.bits]))
    return _pairs(a, b, a.c.span == b.c.span, support_count, n_firsts)


def _pairs(
    a: FromClause, b: FromClause, together: Expression, support_count: Expression, n_firsts: int
) -> Query:
    named = a.c.item.label("item_1"), b.c.item.label("item_2"), support_count.label("support_count")
    joined = select(*named).join_from(a, b, together & (a.c.item < b.c.item))
    return joined.where(a.c.item < n_firsts).group_by(a.c.item, b.c.item)


def pairs_by_postings(postings: FromClause, baskets: FromClause) -> Query:
    """On SQLite, join each line to its own basket, and tally those for each first item."""
    a, b = postings.alias("a"), baskets.alias("b")
    line = func.json_each(a.c.baskets).table_valued("value").alias("line")
    partners = cast(func.group_concat(b.c["items"], ""), LargeBinary)
    return (
        select(a.c.item, func.tally_later_items(a.c.item, partners).label("support_counts"))
        .select_from(a.join(line, true()).join(b, b.c.basket == line.c.value))
        .group_by(a.c.item)
    )


def pairs_by_packed_baskets(baskets: FromClause, code_bytes: int, n_firsts: int) -> Query:
    """On Postgres, join each line to the later items of its own basket, and group by both items.

    Grouping by one item and then by the other keeps each hash table small enough for the cache.
    """

    def places(packed: Expression, but_last: int) -> Expression:
        last = func.length(packed) - (1 + but_last) * code_bytes
        return func.generate_series(0, last, code_bytes).label("place")

    def code(packed: Expression, place: Expression) -> Expression:
        own = [place, *(place + step for step in range(1, code_bytes))]
        octets: list[Expression] = [func.get_byte(packed, each, type_=Integer) for each in own]
        return reduce(lambda high, low: high * 256 + low, octets)

    a = select(baskets.c["items"], places(baskets.c["items"], but_last=1)).subquery("a")
    item, later = code(a.c["items"], a.c.place), a.c.place + (code_bytes + 1)
    partners = func.string_agg(func.substr(a.c["items"], later), "").label("partners")
    by_first = select(item.label("item"), partners).where(item < n_firsts).group_by(_FIRST_COLUMN)
    first = by_first.subquery("by_first")
    b = select(places(first.c.partners, but_last=0)).correlate(first).lateral("b")
    by_second = select(code(first.c.partners, b.c.place).label("item"), func.count().label("n"))
    second = by_second.correlate(first).group_by(_FIRST_COLUMN).lateral("by_second")
    return select(
        first.c.item.label("item_1"),
        second.c.item.label("item_2"),
        second.c.n.label("support_count"),
    ).join_from(first, second, true())


# Larger itemsets


def itemsets_by_rows(candidates: FromClause, lines: FromClause) -> Query:
    found, _ = joined_by_item(candidates, [lines] * (len(candidates.c) - 1), "basket")
    return _by_candidate(found, func.count())


def itemsets_by_bitmaps(candidates: FromClause, bitmaps: list[FromClause], bits: Bits) -> Query:
    """Count candidates, given the table of bitmaps that each of their columns refers to."""
    found, copies = joined_by_item(candidates, bitmaps, "span")
    return _by_candidate(found, func.sum(bits.count_common([copy.c.bits for copy in copies])))


def prefix_bitmaps(prefixes: FromClause, bitmaps: FromClause, bits: Bits) -> Query:
    """Select (id, span, bits) for each prefix, to be joined as if it were an item."""
    found, copies = joined_by_item(prefixes, [bitmaps] * (len(prefixes.c) - 1), "span")
    common = bits.common([copy.c.bits for copy in copies])
    return found.add_columns(copies[0].c.span, common.label("bits"))


def joined_by_item(
    itemsets: FromClause, tables: list[FromClause], shared: str
) -> tuple[Query, list[FromClause]]:
    """Select the itemsets' ids, joined to a table for each item, all on the `shared` column."""
    joined = itemset = itemsets.alias("itemset")
    copies: list[FromClause] = [own.alias(f"t{place}") for place, own in enumerate(tables, 1)]
    for item, copy in zip(list(itemset.c)[1:], copies, strict=True):
        matches = (copy.c.id if "id" in copy.c else copy.c.item) == item
        if copy is not copies[0]:
            matches &= copy.c[shared] == copies[0].c[shared]
        joined = joined.join(copy, matches)  # type: ignore[assignment]
    return select(itemset.c.id).select_from(joined), copies


def _by_candidate(found: Query, support_count: Expression) -> Query:
    return found.add_columns(support_count.label("support_count")).group_by(*found.selected_columns)


# Single items' tables, made from a dataset that is staged in the server


def coded_lines(lines: FromClause, codes: FromClause, *, may_repeat: bool) -> Query:
    query = select(lines.c.basket, codes.c.code.label("item"))
    query = query.join_from(lines, codes, codes.c.item == lines.c.item)
    return query.distinct() if may_repeat else query


def baskets_with_firsts(
    baskets: FromClause, lines: FromClause, codes: FromClause, n_firsts: int
) -> Query:
    firsts = select(codes.c.item).where(codes.c.code < n_firsts)
    holding = select(lines.c.basket).where(lines.c.item.in_(firsts))
    return select(baskets).where(baskets.c.basket.in_(holding))


def bitmaps_of(lines: FromClause, bits: Bits, span_baskets: int) -> Query:
    span = lines.c.basket.op("/")(span_baskets).label("span")
    own = bits.of_places(lines.c.basket % span_baskets, span_baskets).label("bits")
    return select(lines.c.item, span, own).group_by(_FIRST_COLUMN, _SECOND_COLUMN)


def packed_baskets(lines: FromClause, code_bytes: int) -> Query:
    items = f"string_agg(int{code_bytes}send(item::int{code_bytes}), '' ORDER BY item)"
    packed: Query = select(lines.c.basket, literal_column(items).label("items"))
    return packed.group_by(lines.c.basket).having(func.count() > 1)


def item_counts(lines: FromClause) -> Query:
    return select(lines.c.item, func.count().label("support_count")).group_by(lines.c.item)


def basket_sizes(lines: FromClause) -> Query:
    sizes = (
        select(func.count().label("size"))
        .select_from(lines)
        .group_by(lines.c.basket)
        .subquery("sizes")
    )
    return select(sizes.c.size, func.count().label("n_baskets")).group_by(sizes.c.size)


def later_lines(lines: FromClause) -> Query:
    """Select for each item how many lines of its baskets have a greater code."""
    place = func.row_number().over(partition_by=lines.c.basket, order_by=lines.c.item.desc())
    placed = select(lines.c.item, place.label("place")).subquery("placed")
    n_later = cast(func.sum(placed.c.place - 1), BigInteger).label("n_later")
    return select(placed.c.item, n_later).group_by(placed.c.item)
