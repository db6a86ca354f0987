"""A run's frequent itemsets, and all its candidates."""

import logging
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Select, func, or_, select

from apriori_db.datasets.json_arrays import lists_of, parse_integers
from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Counts
from apriori_db.mining.universe import Universe
from apriori_db.results.columns import as_lists, named
from apriori_db.results.frequent_items import FrequentItems, load_frequent_items
from apriori_db.results.names import Sized, groups_named
from apriori_db.results.ranking import Ranking, by_falling_count, check_options
from apriori_db.results.rows import PAGE_ROWS, Page, Rows, in_pages
from apriori_db.results.totals import TOTALS, Totalled, check_totals, total_columns, total_of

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


_OWN = schema.itemsets.c
_ROWS = select(*_OWN["itemset_id", "size", "item_ids", "support_count", "is_closed", "is_maximal"])
_BY_COUNT = Ranking([], [], "support_count", ascending=False)


def select_itemsets(run: StoredRun, wanted: ItemsetFilter) -> Rows[Itemset]:
    """Filter and order in the ledger, so that a first page does not load the whole run."""
    check_options(wanted, ItemsetFilter)
    ranking = Ranking.of(wanted, ["support_count", "support", *TOTALS], "support_count")
    check_totals(run, ranking)
    groups, max_size = groups_named(run, wanted), wanted.get("max_size")
    smallest = max(1, wanted.get("min_size") or 1, len({own[0] for own in groups if not own[1:]}))
    first = run.first_id(smallest)
    end = run.first_id(1 + (len(run.levels) if max_size is None else max(0, max_size)))
    listed = func.replace(func.replace(_OWN.item_ids, "[", ","), "]", ",")
    conditions = [or_(*(listed.like(f"%,{item},%") for item in group)) for group in groups]
    if is_marked := wanted.get("closed") or wanted.get("maximal"):
        conditions.append(_OWN.is_maximal if wanted.get("maximal") else _OWN.is_closed)
        last = run.levels[-1]
        if last.n_frequent and last.level == run.options["max_size"]:
            log.warning("Itemsets at --max-size are left out: their supersets were not counted.")
    in_range = _OWN.itemset_id.between(first, end - 1)
    if ranking != _BY_COUNT:
        return _ranked(run, [in_range, *conditions], ranking, wanted.get("limit"))
    total = run.count(schema.itemsets, in_range, *conditions) if conditions else max(0, end - first)

    def pages(n_rows: int) -> Iterator[Page]:
        # An itemset with k items more than it needs comes after 2^k - 1 of its own subsets.
        needed = max(smallest, len(groups))
        stop = end if is_marked else min(end, run.first_id(needed + n_rows.bit_length()))
        query = _ROWS.where(_OWN.itemset_id.between(first, stop - 1), *conditions)
        return _pages(run, query.order_by(_OWN.support_count.desc(), _OWN.itemset_id).limit(n_rows))

    return Rows(Itemset, total, wanted.get("limit"), pages, [run])


def _ranked(
    run: StoredRun, conditions: list[ColumnElement[bool]], ranking: Ranking, limit: int | None
) -> Rows[Itemset]:
    """Choose and order by the figures alone, and fetch the items of just those that are shown."""
    query = select(_OWN.itemset_id, _OWN.support_count).where(_OWN.run_id == run.run_id)
    with run.reading() as connection:
        found = np.array(run.database.fetch_columns(connection, query.where(*conditions)), np.int64)
    ids, counts = found[:, found[0].argsort()]

    def values(name: str) -> NDArray[Any]:
        if name in TOTALS:
            return total_of(run, name, ids)
        return np.asarray(counts / run.record.n_baskets if name == "support" else counts)

    passes = ranking.passing(values, len(ids))
    ids, counts = ids[passes], counts[passes]

    def pages(n_rows: int) -> Iterator[Page]:
        for own in in_pages(ids[ranking.order(values, counts, n_rows)], n_rows):
            query = _ROWS.where(run.database.is_among(_OWN.itemset_id, own.tolist()))
            (page,) = _pages(run, query.order_by(_OWN.itemset_id))
            yield [column.take(own.argsort().argsort()) for column in page]

    return Rows(Itemset, len(ids), limit, pages, [run])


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
            yield (rejected := run.rejected(size)), False
            if size == 2:
                yield from ((pairs, False) for pairs in _pairs_that_never_occur(run, rejected))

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


def _pairs_that_never_occur(run: StoredRun, rejected: Counted) -> Iterator[Counted]:
    ids = run.frequent_items
    n_items = len(run.universe)
    occurring = np.concatenate((rejected.itemsets, run.frequent(2).itemsets)).astype(np.int64)
    keys = np.append(np.sort(occurring @ [n_items, 1]), [n_items**2])
    step = max(1, PAGE_ROWS // len(ids))
    for start in range(0, len(ids), step):
        first, second = np.nonzero(ids[start : start + step, None] < ids)
        pairs = np.column_stack((ids[start + first], ids[second]))
        wanted = pairs.astype(np.int64) @ [n_items, 1]
        pairs = pairs[(keys[keys.searchsorted(wanted)] != wanted) & run.universe.may_pair(*pairs.T)]
        yield Counted(pairs, np.zeros(len(pairs), np.int64))
