"""What changed between two runs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from apriori_db.ledger.reading import StoredRun
from apriori_db.results.rows import Page, Rows, spell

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
    in_a, in_b = _frequent(a), _frequent(b)
    counts_a = in_a | _counted(a, [items for items in in_b if items not in in_a])
    counts_b = in_b | _counted(b, [items for items in in_a if items not in in_b])
    n_a, n_b = a.record.n_baskets, b.record.n_baskets
    changes = []
    for items in in_a | in_b:
        ours, theirs = counts_a.get(items), counts_b.get(items)
        kind = 0 if items not in in_a else 1 if items not in in_b else 2
        shift = abs((theirs or 0) * n_a - (ours or 0) * n_b)
        if kind < 2 or shift or ours != theirs:
            changes.append((kind, -shift, len(items), items, ours, theirs))
    changes.sort()
    label_of = {
        text: label
        for run in (a, b)
        for text, label in zip(run.universe.texts, run.universe.labels, strict=True)
        if label != text
    }

    def pages(wanted: int) -> Iterator[Page]:
        kinds, _, _, itemsets, ours, theirs = zip(*changes[:wanted], strict=True)
        yield (
            [("appeared", "vanished", "moved")[kind] for kind in kinds],
            itemsets,
            [tuple(label_of.get(item, item) for item in items) for items in itemsets],
            ours,
            theirs,
            [None if count is None else count / n_a for count in ours],
            [None if count is None else count / n_b for count in theirs],
        )

    return Rows(Change, len(changes), limit, pages)


def _frequent(run: StoredRun) -> dict[Items, int]:
    itemsets = spell(run.lattice.items_by_id[1:], run.universe.texts)
    return dict(zip(itemsets, run.lattice.counts_by_id[1:].tolist(), strict=True))


def _counted(run: StoredRun, itemsets: list[Items]) -> dict[Items, int]:
    """Give the counts of those that a run counted."""
    ids = run.universe.ids
    found: dict[Items, int] = {}
    by_size = defaultdict(list)
    for items in itemsets:
        if all(item in ids for item in items):
            by_size[len(items)].append(items)
    for own in by_size.values():
        counts = run.counts_of(np.array([[ids[item] for item in items] for items in own], np.int32))
        found |= {items: n for items, n in zip(own, counts.tolist(), strict=True) if n >= 0}
    return found
