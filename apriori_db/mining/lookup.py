"""Tables of itemsets of one size, where no lattice is at hand: finding, sorting and stacking."""

import numpy as np
from numpy.typing import NDArray

from apriori_db.mining.levels import Counted, Counts, Itemsets, Positions

Keys = NDArray[np.bytes_]


def as_keys(itemsets: Itemsets) -> Keys:
    """Make of each itemset one value that sorts as the itemset does."""
    return np.ascontiguousarray(itemsets, ">i4").view(f"S{4 * itemsets.shape[1]}").ravel()


def positions_in(keys: Keys, itemsets: Itemsets) -> Positions:
    """Give each itemset's position among sorted keys; else -1."""
    wanted = as_keys(itemsets)
    found = keys.searchsorted(wanted, "right") - 1
    return np.where(keys[found] == wanted, found, -1) if len(keys) else found


def counts_in(known: Counted, itemsets: Itemsets) -> Counts:
    """Give each itemset's count in a sorted table; else -1."""
    return np.append(known.counts, [-1])[positions_in(as_keys(known.itemsets), itemsets)]


def distinct(itemsets: Itemsets) -> Itemsets:
    """Sort itemsets and drop the repeats."""
    return itemsets[np.unique(as_keys(itemsets), return_index=True)[1]]


def stacked(*tables: Counted) -> Counted:
    itemsets, counts = zip(*((each.itemsets, each.counts) for each in tables), strict=True)
    return Counted(np.concatenate(itemsets), np.concatenate(counts))
