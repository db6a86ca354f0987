"""What level 2 knows of each item: its substitutes, and its count with any other."""

from typing import Any

import numpy as np

from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Positions
from apriori_db.mining.lookup import stacked
from apriori_db.offers.sales import places_in_groups
from apriori_db.report.columns import item_ids, listed
from apriori_db.results.pairs import select_pairs

MAX_SUBSTITUTES = 5
MAX_SUBSTITUTE_PAIRS = 20_000
MAX_PAIR_COUNTS = 300_000
# No pair nearer to chance is significant, and g is far quicker to work out than a p-value.
_WELL_BELOW_CHANCE = {"g": -2}


def substitutes(run: StoredRun, items: Positions) -> dict[str, Any]:
    """Share the run's clearest substitutes out among their items."""
    pairs = select_pairs(
        run,
        {
            "substitutes": True,
            "within": bool(run.universe.is_category.any()),
            "significant": True,
            "at_most": _WELL_BELOW_CHANCE,
            "limit": MAX_SUBSTITUTE_PAIRS,
        },
    )
    rows = pairs.to_arrow()
    sides = np.column_stack([item_ids(run.universe, rows[side]) for side in ("item_a", "item_b")])
    ours, theirs = sides.ravel(), sides[:, ::-1].ravel()
    order = np.argsort(ours, kind="stable")
    order = order[(places_in_groups(ours[order]) < MAX_SUBSTITUTES) & np.isin(ours[order], items)]
    columns = {
        "item": ours[order].tolist(),
        "other": theirs[order].tolist(),
        **listed(rows.take(order // 2), ["support_count", "expected_count", "lift", "g"]),
    }
    return {"is_whole": len(pairs) == pairs.total, "rows": columns}


def pair_counts(frequent: Counted, rejected: Counted) -> dict[str, Any]:
    """Give the greatest counts, by first item. Any other counted pair has `others_at_most`."""
    pairs, others_at_most = stacked(frequent, rejected), 0
    if (n_over := len(pairs) - MAX_PAIR_COUNTS) > 0:
        others_at_most = int(np.partition(pairs.counts, n_over - 1)[n_over - 1])
        pairs = pairs.where(pairs.counts > others_at_most)
    pairs = pairs.where(np.lexsort(pairs.itemsets.T[::-1]))
    firsts, starts = np.unique(pairs.itemsets[:, 0], return_index=True)
    seconds, counts = (np.split(own, starts)[1:] for own in (pairs.itemsets[:, 1], pairs.counts))
    by_first = {
        first: {"others": others.tolist(), "counts": both.tolist()}
        for first, others, both in zip(firsts.tolist(), seconds, counts, strict=True)
    }
    return {"others_at_most": others_at_most, "by_first": by_first}
