"""A run's frequent itemsets, and all its candidates."""

import logging
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa
from sqlalchemy import ColumnElement, Double, Select, cast, func, literal, or_, select

from apriori_db.datasets.json_arrays import lists_of, parse_integers
from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Counts
from apriori_db.mining.universe import Universe
from apriori_db.results.columns import as_lists, named
from apriori_db.results.frequent_items import FrequentItems, load_frequent_items
from apriori_db.results.names import Sized, groups_named
from apriori_db.results.ranking import Ranking, Totalled, by_falling_count, check_options
from apriori_db.results.rows import PAGE_ROWS, Page, Rows, in_pages
from apriori_db.results.totals import TOTALS, check_totals, total_columns

log = logging.getLogger(__name__)


class Itemset(NamedTuple):
    itemset_id: int
    size: int
    items: tuple[str, ...]
    labels: tuple[str, ...]
    support_count: int
    support: float
    is_closed: bool | None
    is_maximal: bool | None
    revenue: Decimal | None
    basket_revenue: Decimal | None
    n_customers: int | None


class ItemsetFilter(Sized, Totalled, total=False):
    """Which itemsets to list, and in what order. Each has the meaning of its command-line twin."""

    closed: bool
    maximal: bool


class Candidate(NamedTuple):
    level: int
    items: tuple[str, ...]
    labels: tuple[str, ...]
    support_count: int
    support: float
    is_frequent: bool


_OWN, _TOTALS = schema.itemsets.c, schema.itemset_totals.c
_ROWS = select(*_OWN["itemset_id", "size", "item_ids", "support_count", "is_closed", "is_maximal"])


def select_itemsets(run: StoredRun, wanted: ItemsetFilter) -> Rows[Itemset]:
    """Filter and order in the ledger, so that a first page does not load the whole run."""
    check_options(wanted, ItemsetFilter)
    ranking = Ranking(wanted, ["support_count", "support", *TOTALS], "support_count")
    check_totals(run, ranking)
    groups, max_size = groups_named(run, wanted), wanted.get("max_size")
    smallest = max(1, wanted.get("min_size") or 1, len({own[0] for own in groups if not own[1:]}))
    first = run.first_id(smallest)
    end = run.first_id(1 + (len(run.levels) if max_size is None else max(0, max_size)))
    listed = func.replace(func.replace(_OWN.item_ids, "[", ","), "]", ",")
    holds = [or_(*(listed.like(f"%,{item},%") for item in group)) for group in groups]
    passes = list(_conditions(run, wanted, ranking))
    total = max(0, end - first)
    if holds or passes:
        total = run.count(schema.itemsets, _OWN.itemset_id.between(first, end - 1), *holds, *passes)

    def pages(n_rows: int) -> Iterator[Page]:
        key, stop = _measure(run, ranking.sort), end
        if not passes and not ranking.ascending:
            # By count, an itemset with k items more than it needs follows 2^k - 1 of its subsets.
            stop = min(end, run.first_id(max(smallest, len(groups)) + n_rows.bit_length()))
        order = key if ranking.ascending else key.desc(), _OWN.support_count.desc(), _OWN.itemset_id
        query = _ROWS.where(_OWN.itemset_id.between(first, stop - 1), *holds, *passes)
        return _pages(run, query.order_by(*order).limit(n_rows))

    return Rows(Itemset, total, wanted.get("limit"), pages, [run])


def _conditions(
    run: StoredRun, wanted: ItemsetFilter, ranking: Ranking
) -> Iterator[ColumnElement[bool]]:
    if ranking.measures & TOTALS.keys():
        yield (_TOTALS.run_id == run.run_id) & (_TOTALS.itemset_id == _OWN.itemset_id)
    for name, compare, bound in ranking.bounds:
        yield compare(_measure(run, name), literal(bound))
    if wanted.get("closed") or wanted.get("maximal"):
        yield _OWN.is_maximal if wanted.get("maximal") else _OWN.is_closed
        if (last := run.levels[-1]).n_frequent and last.level == run.options["max_size"]:
            log.warning("Itemsets at --max-size are left out: their supersets were not counted.")


def _measure(run: StoredRun, name: str) -> ColumnElement[Any]:
    if name == "support":
        return cast(_OWN.support_count, Double) / float(run.record.n_baskets)
    return _TOTALS[name] if name in TOTALS else _OWN.support_count


def _pages(run: StoredRun, query: Select[*tuple[Any, ...]]) -> Iterator[Page]:
    query = query.where(_OWN.run_id == run.run_id).execution_options(yield_per=PAGE_ROWS)
    with run.reading() as connection:  # All at once: the ledger must not wait on the caller.
        items, result = load_frequent_items(run), connection.execute(query)
        fetched = [list(map(pa.array, zip(*rows, strict=True))) for rows in result.partitions()]
    for ids, sizes, texts, counts, *marks in fetched:
        itemsets = lists_of(sizes.to_numpy(), parse_integers(",".join(texts.to_pylist()).encode()))
        described = _described(run, items, itemsets, counts.to_numpy())
        yield ids, sizes, *described, *marks, *total_columns(run, ids.to_numpy())


def select_candidates(
    run: StoredRun, *, level: int | None, frequent: bool | None, limit: int | None
) -> Rows[Candidate]:
    levels = [each for each in run.levels if level in (None, each.level)]
    total = sum(
        each.n_frequent * (frequent is not False)
        + (each.n_candidates - each.n_frequent) * (frequent is not True)
        for each in levels
    )

    def groups(size: int) -> Iterator[tuple[Counted, bool]]:
        if frequent is not False:
            yield run.frequent(size), True
        if frequent is not True:
            yield run.rejected(size), False
            if size == 2:
                unseen = run.candidate_pairs(lambda _, __, counts: counts == 0)
                yield from ((some, False) for some in unseen)

    def pages(wanted: int) -> Iterator[Page]:
        for size in (each.level for each in levels):
            for counted, is_frequent in groups(size):
                for own in in_pages(by_falling_count(counted.counts), wanted):
                    some = counted.where(own)
                    described = _described(run, run.universe, as_lists(some.itemsets), some.counts)
                    yield [size] * len(own), *described, [is_frequent] * len(own)

    return Rows(Candidate, total, limit, pages, [run])


def _described(
    run: StoredRun, items: Universe | FrequentItems, itemsets: pa.ListArray, counts: Counts
) -> Page:
    names = named(itemsets, items.texts, items.labels)
    return *names, counts, counts / run.record.n_baskets
