"""What changed between two runs."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Counts, Itemsets
from apriori_db.mining.lookup import counts_in, distinct
from apriori_db.results.columns import as_lists, named
from apriori_db.results.rows import Page, Rows, in_pages

Items = tuple[str, ...]


class Change(NamedTuple):
    """An itemset frequent in either run. A count is None where that run never counted it."""

    change: Literal["appeared", "vanished", "moved"]
    items: Items
    labels: Items
    count_a: int | None
    count_b: int | None
    support_a: float | None
    support_b: float | None


def diff(a: StoredRun, b: StoredRun, limit: int | None) -> Rows[Change]:
    """List those that appeared, vanished and moved; within each, the greatest change first."""
    texts = sorted({*a.universe.texts, *b.universe.texts})
    label_of = {
        text: label
        for run in (a, b)
        for text, label in zip(run.universe.texts, run.universe.labels, strict=True)
        if label != text
    }
    labels = [label_of.get(text, text) for text in texts]
    sides = _Side(a, texts), _Side(b, texts)
    sizes = range(1, 1 + max(len(a.levels), len(b.levels)))
    lists, *columns = zip(*(_changes(*sides, size) for size in sizes), strict=True)
    itemsets = pa.concat_arrays(lists)
    kinds, shifts, ours, theirs = map(np.concatenate, columns)
    order = np.lexsort((-shifts, kinds))

    def pages(wanted: int) -> Iterator[Page]:
        for own in in_pages(order, wanted):
            counts = [np.ma.masked_less(side[own], 0) for side in (ours, theirs)]
            yield (
                pa.array(["appeared", "vanished", "moved"]).take(kinds[own]),
                *named(itemsets.take(own), texts, labels),
                *counts,
                counts[0] / a.record.n_baskets,
                counts[1] / b.record.n_baskets,
            )

    return Rows(Change, len(order), limit, pages)


class _Side:
    """A run, asked in the ids of both runs' items together. Those keep the order of its own."""

    def __init__(self, run: StoredRun, texts: list[str]) -> None:
        self._run, self.n_baskets = run, run.record.n_baskets
        self._own_ids = np.array([run.universe.ids.get(text, -1) for text in texts], np.int32)
        self._joint_ids = np.flatnonzero(self._own_ids >= 0).astype(np.int32)

    def frequent(self, size: int) -> Counted:
        own = self._run.frequent(size)
        return Counted(self._joint_ids[own.itemsets], own.counts)

    def counts(self, itemsets: Itemsets, frequent: Counted) -> tuple[NDArray[np.bool_], Counts]:
        """Give whether each is frequent, and its count; -1 if it was never counted."""
        counts = counts_in(frequent, itemsets)
        is_frequent, own = counts >= 0, self._own_ids[itemsets]
        others = ~is_frequent & (own >= 0).all(axis=1)
        counts[others] = self._run.rejected_counts(own[others])
        return is_frequent, counts


def _changes(a: _Side, b: _Side, size: int) -> Page:
    """Give one size's changed itemsets, the kind and extent of each change, and both counts."""
    of_a, of_b = a.frequent(size), b.frequent(size)
    itemsets = distinct(np.concatenate((of_a.itemsets, of_b.itemsets)))
    (in_a, ours), (in_b, theirs) = a.counts(itemsets, of_a), b.counts(itemsets, of_b)
    kinds = np.select([~in_a, ~in_b], [0, 1], 2).astype(np.int8)
    shifts = abs(theirs.clip(0) * a.n_baskets - ours.clip(0) * b.n_baskets)
    kept = (kinds < 2) | (shifts > 0) | (ours != theirs)
    return as_lists(itemsets[kept]), kinds[kept], shifts[kept], ours[kept], theirs[kept]
