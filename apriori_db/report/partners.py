"""Each item's strongest partners: among all items, if the baskets are few enough to count again."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np
import pyarrow as pa

from apriori_db.counting.all_pairs import AllPairsCounter
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Positions
from apriori_db.mining.lookup import stacked
from apriori_db.offers.ranking import strongest, worth_offering
from apriori_db.offers.sales import Sales
from apriori_db.report.columns import listed, measured
from apriori_db.results.baskets import private_engine, stored_dataset
from apriori_db.results.totals import TOTALS, pair_ids, total_columns

MAX_PARTNERS = 10
# Counting again may add only a few seconds to a report.
MAX_LINES = 2_000_000
MAX_PAIRS_WITHIN = 50_000_000


def partner_table(run: StoredRun, rejected: list[Counted], items: Positions) -> dict[str, Any]:
    """Rank as offers are ranked. An item's partners are items, and a category's are categories."""
    universe, frequent = run.universe, run.frequent(2)
    sales = Sales(run.record.n_baskets, run.items.support_counts, universe.categories)

    def best_of(pairs: Counted) -> Counted:
        return strongest(
            pairs.where(np.isin(pairs.itemsets[:, 0], items)), sales, "g", MAX_PARTNERS
        )

    of_level = stacked(frequent, *rejected[1:2])
    n_categories = universe.is_category[of_level.itemsets].sum(axis=1)
    best = best_of(worth_offering(of_level.where(n_categories == 2), sales))
    with ExitStack() as stack:
        recounted = _all_pairs(run, stack)
        for pairs in recounted or [of_level.where(n_categories == 0)]:
            best = best_of(stacked(best, worth_offering(pairs, sales)))
    ours, theirs = best.itemsets.T
    totals = total_columns(run, pair_ids(run, frequent, np.sort(best.itemsets)))
    columns = {
        "item": ours.tolist(),
        "other": theirs.tolist(),
        **measured(sales.table(ours, theirs, best.counts), "confidence", "lift", "g"),
        **listed(pa.table(totals, names=list(TOTALS)), ["revenue"]),
    }
    return {"are_among_all": recounted is not None, "rows": columns}


def _all_pairs(run: StoredRun, stack: ExitStack) -> Iterator[Counted] | None:
    """Count every pair of items in the stored baskets, unless there are none or too many."""
    n_lines = run.items.support_counts[~run.universe.is_category].clip(0).sum()
    if run.record.dataset_id is None or n_lines > MAX_LINES:
        return None
    dataset = stack.enter_context(stored_dataset(run))
    engine = stack.enter_context(private_engine())
    counter = AllPairsCounter(engine, dataset, None, run.universe, "auto")
    stack.enter_context(closing(counter))
    return counter.pieces() if counter.n_pairs <= MAX_PAIRS_WITHIN else None
