"""A run's frequent itemsets, and all its candidates."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from sqlalchemy import ColumnElement, func, select

from apriori_db.datasets.json_arrays import lists_of, parse_integers
from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Counts
from apriori_db.results.columns import as_lists, named
from apriori_db.results.names import items_named
from apriori_db.results.rows import PAGE_ROWS, Page, Rows, by_falling_count, in_pages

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


class Candidate(NamedTuple):
    level: int
    items: tuple[str, ...]
    labels: tuple[str, ...]
    support_count: int
    support: float
    is_frequent: bool


def select_itemsets(
    run: StoredRun,
    *,
    closed: bool,
    maximal: bool,
    containing: Sequence[str],
    min_size: int | None,
    max_size: int | None,
    limit: int | None,
) -> Rows[Itemset]:
    """Filter and order in the ledger, so that a first page does not load the whole run."""
    own, items = schema.itemsets.c, items_named(run, containing)
    smallest = max(1, min_size or 1, len(items))
    first = run.first_id(smallest)
    end = run.first_id(1 + (len(run.levels) if max_size is None else max(0, max_size)))
    listed = func.replace(func.replace(own.item_ids, "[", ","), "]", ",")
    wanted: list[ColumnElement[bool]] = [listed.like(f"%,{item},%") for item in items]
    if closed or maximal:
        wanted.append(own.is_maximal if maximal else own.is_closed)
        last = run.levels[-1]
        if last.n_frequent and last.level == run.options["max_size"]:
            log.warning("Itemsets at --max-size are left out: their supersets were not counted.")
    in_range = own.itemset_id.between(first, end - 1)
    total = run.count(schema.itemsets, in_range, *wanted) if wanted else max(0, end - first)

    def pages(n_rows: int) -> Iterator[Page]:
        # An itemset with k items more than the smallest comes after 2^k - 1 of its own subsets.
        stop = end if closed or maximal else min(end, run.first_id(smallest + n_rows.bit_length()))
        query = (
            select(own.itemset_id, own.size, own.item_ids, own.support_count)
            .add_columns(own.is_closed, own.is_maximal)
            .where(own.run_id == run.run_id, own.itemset_id.between(first, stop - 1), *wanted)
            .order_by(own.support_count.desc(), own.itemset_id)
            .limit(n_rows)
        )
        with run.reading() as connection:  # All at once: the ledger must not wait on the caller.
            result = connection.execute(query.execution_options(yield_per=PAGE_ROWS))
            fetched = [list(map(pa.array, zip(*rows, strict=True))) for rows in result.partitions()]
        for ids, sizes, texts, counts, *marks in fetched:
            items = lists_of(sizes.to_numpy(), parse_integers(",".join(texts.to_pylist()).encode()))
            yield ids, sizes, *_described(run, items, counts.to_numpy()), *marks

    return Rows(Itemset, total, limit, pages)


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
                    described = _described(run, as_lists(some.itemsets), some.counts)
                    yield [size] * len(own), *described, [is_frequent] * len(own)

    return Rows(Candidate, total, limit, pages)


def _described(run: StoredRun, itemsets: pa.ListArray, counts: Counts) -> Page:
    names = named(itemsets, run.universe.texts, run.universe.labels)
    return *names, counts, counts / run.record.n_baskets


def _pairs_that_never_occur(run: StoredRun, rejected: Counted) -> Iterator[Counted]:
    ids = run.frequent_items
    n_items = len(run.universe)
    occurring = np.concatenate((rejected.itemsets, run.frequent(2).itemsets)).astype(np.int64)
    keys = np.append(np.sort(occurring @ [n_items, 1]), n_items**2)
    step = max(1, PAGE_ROWS // len(ids))
    for start in range(0, len(ids), step):
        first, second = np.nonzero(ids[start : start + step, None] < ids)
        pairs = np.column_stack((ids[start + first], ids[second]))
        wanted = pairs.astype(np.int64) @ [n_items, 1]
        pairs = pairs[(keys[keys.searchsorted(wanted)] != wanted) & run.universe.may_pair(*pairs.T)]
        yield Counted(pairs, np.zeros(len(pairs), np.int64))
