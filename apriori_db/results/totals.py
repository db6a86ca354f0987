"""The money and the customers of itemsets, as measures and as columns."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.errors import UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.totals import load_totals
from apriori_db.mining.levels import Counted, Counts, Itemsets
from apriori_db.mining.lookup import as_keys, positions_in
from apriori_db.results.columns import as_money
from apriori_db.results.ranking import Ranking

TOTALS = {"revenue": "amount", "basket_revenue": "amount", "n_customers": "customer"}
"""Each figure, and the option of `mine` that counts it."""


def check_totals(run: StoredRun, ranking: Ranking) -> None:
    for name, option in TOTALS.items():
        if name in ranking.measures and not run.options.get(option):
            raise UsageError(
                f"Run {run.run_id} has no {name}. Mine with --{option} COLUMN to count it."
            )


def total_of(run: StoredRun, name: str, itemset_ids: NDArray[np.integer]) -> Counts:
    values: Counts = getattr(load_totals(run, itemset_ids), name)
    return values


def pair_ids(run: StoredRun, frequent: Counted, pairs: Itemsets) -> Counts:
    """Give each pair's itemset id, or 0 unless it is among the run's `frequent` pairs."""
    places = positions_in(as_keys(frequent.itemsets), pairs)
    return np.where(places < 0, 0, run.first_id(2) + places)


def total_columns(run: StoredRun, itemset_ids: NDArray[np.integer]) -> list[pa.Array]:
    """Give the three figures. They are null where the run lacks one, and for id 0: no itemset."""
    is_stored = itemset_ids > 0
    places = pa.array(np.cumsum(is_stored) - 1, mask=~is_stored)
    revenue, basket_revenue, n_customers = (
        pa.nulls(len(places), pa.int64()) if own is None else pa.array(own).take(places)
        for own in load_totals(run, itemset_ids[is_stored])
    )
    return [as_money(revenue), as_money(basket_revenue), n_customers]
