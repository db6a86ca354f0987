"""Any itemset's count in a run: as it is stored, or else counted by SQL on the stored baskets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.run_items import category_prefix
from apriori_db.mining.levels import Counts, Itemsets
from apriori_db.mining.lookup import counts_in
from apriori_db.mining.universe import Universe
from apriori_db.results.baskets import private_engine, stored_dataset


def true_counts(
    run: StoredRun, joint: Universe, levels: Sequence[Itemsets]
) -> tuple[NDArray[np.bool_], Counts]:
    """Give, end to end, whether each itemset of a wider universe is frequent, and its count.

    The count is -1 if it needs baskets that were not kept, or a category that was not mined.
    """
    ids = np.array([run.universe.ids.get(text, -1) for text in joint.texts], np.int32)
    prefix, is_unmined = category_prefix(run.options.get("category")), joint.is_category & (ids < 0)
    for category in np.flatnonzero(is_unmined):
        is_unmined[category] = not joint.texts[category].startswith(prefix)
    marks, counts, lacking = [], [], []
    for level in levels:
        own = ids[level]
        is_sold = (own >= 0).all(axis=1)
        found = np.where(is_unmined[level].any(axis=1), -1, 0)
        found[is_sold] = counts_in(run.frequent(level.shape[1]), own[is_sold])
        marks.append(found > 0)
        others = is_sold & (found < 0)
        found[others] = run.rejected_counts(own[others])
        counts.append(found)
        if len(rows := np.flatnonzero(is_sold & (found < 0))):
            lacking.append((found, rows, own[rows]))
    if lacking and run.record.dataset_id is not None:
        with (
            stored_dataset(run) as dataset,
            private_engine() as engine,
            engine.counter(dataset, run.universe, "auto") as counter,
        ):
            for found, rows, itemsets in lacking:
                found[rows] = (
                    counter.support_counts[itemsets[:, 0]]
                    if itemsets.shape[1] == 1
                    else counter.itemsets(run.frequent(1), itemsets).counted.counts
                )
    return np.concatenate(marks), np.concatenate(counts)
