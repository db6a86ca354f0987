"""Reading the money and the customers of a complete run's frequent itemsets."""

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import select

from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.schema import itemset_totals
from apriori_db.mining.totals import Totals, figures_for

__all__ = ["Totals", "load_totals"]

_ROWS_AT_ONCE = 100_000


def load_totals(run: StoredRun, itemset_ids: NDArray[np.integer]) -> Totals:
    """Give each id's figures. The ids may come in any order, and more than once."""
    names = figures_for(run.options.get("amount"), run.options.get("customer"))
    if not names:
        return Totals()
    own = itemset_totals.c
    query = select(own.itemset_id, *own[names]).where(own.run_id == run.run_id)
    ids, places = np.unique(itemset_ids, return_inverse=True)
    figures = np.empty((len(names), len(ids)), np.int64)
    with run.reading() as connection:
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            some = ids[start : start + _ROWS_AT_ONCE].tolist()
            listed = query.where(run.database.is_among(own.itemset_id, some))
            found, *columns = run.database.fetch_columns(connection, listed)
            if len(found) < len(some) or any(None in column for column in columns):
                raise run.edited()
            figures[:, ids.searchsorted(found)] = columns
    return Totals(**dict(zip(names, figures[:, places], strict=True)))
