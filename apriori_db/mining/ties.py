"""Seeing early that `--top` has met a tie too large to be of use."""

import math

import numpy as np

from apriori_db.errors import LimitError
from apriori_db.mining.levels import Lattice
from apriori_db.mining.settings import Settings


def refuse_endless_ties(lattice: Lattice, settings: Settings) -> None:
    """Items that are in every basket of a frequent itemset make all their combinations frequent."""
    last = lattice.levels[-1]
    if not settings.top or last.size < 2 or not len(last):
        return
    subsets, smaller = lattice.subsets(last.size), lattice[last.size - 1]
    tied = subsets[smaller.counts[subsets] == last.counts[:, None]]
    n_companions = np.bincount(tied, minlength=1)
    n_items = int(n_companions.max()) + smaller.size
    largest = min(n_items, settings.max_size or n_items)
    n_itemsets = sum(math.comb(n_items, size) for size in range(3, min(largest, 64) + 1))
    if n_itemsets > (most := settings.top + settings.candidate_limit(3) // 10):
        raise LimitError(
            f"--top {settings.top} keeps ties, and {n_items:,} items are all in the same "
            f"{smaller.counts[n_companions.argmax()]:,} baskets, as in a standing order. Their "
            f"combinations make over {most:,} itemsets. Give --max-size 2, or leave those "
            "baskets out with --where."
        )
