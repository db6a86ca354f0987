"""A run's frequent itemsets, and all its candidates."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.json_text import parse_integers
from apriori_db.errors import LedgerError
from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted
from apriori_db.mining.settings import as_names
from apriori_db.results.rows import PAGE_ROWS, Page, Rows, by_falling_count, in_pages, spell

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


def holding(run: StoredRun, names: Sequence[str]) -> NDArray[np.bool_]:
    """Mark, by itemset id, the itemsets that hold all the named items."""
    holds = np.ones(len(run.lattice.counts_by_id), bool)
    for name in as_names(names):
        if not (items := run.universe.named(name)):
            raise LedgerError(run.universe.unknown(name))
        holds &= np.isin(run.lattice.items_by_id, items).any(axis=1)
    return holds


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
    own = schema.itemsets.c
    wanted = [own.size >= min(min_size or 1, len(run.levels) + 1)]
    if max_size is not None:
        wanted.append(own.size <= min(max_size, len(run.levels)))
    if closed or maximal:
        wanted.append(own.is_maximal if maximal else own.is_closed)
        last = run.levels[-1]
        if last.n_frequent and last.level == run.options["max_size"]:
            log.warning("Itemsets at --max-size are left out: their supersets were not counted.")
    if containing:
        ids = np.flatnonzero(holding(run, containing)).tolist()
        wanted.append(run.database.is_among(own.itemset_id, ids))
    total = run.count(schema.itemsets, *wanted)

    def pages(n_rows: int) -> Iterator[Page]:
        order = own.support_count.desc(), own.itemset_id
        rows = run.rows(schema.itemsets, *wanted, order=order, limit=n_rows)
        if len(rows) < n_rows:
            raise LedgerError(f"Run {run.run_id} has been deleted.")
        for start in range(0, len(rows), PAGE_ROWS):
            _, ids, sizes, lists, counts, *marks = zip(
                *rows[start : start + PAGE_ROWS], strict=True
            )
            items = np.full((len(ids), max(sizes)), -1, np.int32)
            is_item = np.arange(max(sizes)) < np.array(sizes)[:, None]
            items[is_item] = parse_integers(",".join(lists).encode())
            yield ids, sizes, *_described(run, Counted(items, np.array(counts))), *marks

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
            yield run.lattice[size], True
        if frequent is not True:
            yield (rejected := run.rejected(size)), False
            if size == 2:
                yield from ((pairs, False) for pairs in _pairs_that_never_occur(run, rejected))

    def pages(wanted: int) -> Iterator[Page]:
        for size in (each.level for each in levels):
            for counted, is_frequent in groups(size):
                for own in in_pages(by_falling_count(counted.counts), wanted):
                    described = _described(run, counted.where(own))
                    yield [size] * len(own), *described, [is_frequent] * len(own)

    return Rows(Candidate, total, limit, pages)


def _described(run: StoredRun, counted: Counted) -> Page:
    return (
        spell(counted.itemsets, run.universe.texts),
        spell(counted.itemsets, run.universe.labels),
        counted.counts,
        counted.counts / run.record.n_baskets,
    )


def _pairs_that_never_occur(run: StoredRun, rejected: Counted) -> Iterator[Counted]:
    ids = run.lattice[1].itemsets[:, 0]
    n_items = len(run.universe)
    occurring = np.concatenate((rejected.itemsets, run.lattice[2].itemsets)).astype(np.int64)
    keys = np.append(np.sort(occurring @ [n_items, 1]), n_items**2)
    step = max(1, PAGE_ROWS // len(ids))
    for start in range(0, len(ids), step):
        first, second = np.nonzero(ids[start : start + step, None] < ids)
        pairs = np.column_stack((ids[start + first], ids[second]))
        wanted = pairs.astype(np.int64) @ [n_items, 1]
        pairs = pairs[(keys[keys.searchsorted(wanted)] != wanted) & run.universe.may_pair(*pairs.T)]
        yield Counted(pairs, np.zeros(len(pairs), np.int64))
