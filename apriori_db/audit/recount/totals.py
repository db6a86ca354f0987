"""Adding up an itemset's money and customers, in memory."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from apriori_db.audit.recount.supports import Ids
from apriori_db.datasets.dataset import Dataset
from apriori_db.mining.levels import Counts, Itemsets

Held = tuple[NDArray[np.int32], Counts]
"""The ascending baskets that hold an itemset, and what its own lines come to in each."""


class TotalsRecount:
    def __init__(self, dataset: Dataset, stands_for: Itemsets, frequent: NDArray[np.int32]) -> None:
        """`stands_for` gives each item of the dataset as the run's item and category (or -1)."""
        stands_for = np.where(np.isin(stands_for, frequent), stands_for, -1)[dataset.ids]
        self._spent = np.zeros(dataset.n_baskets, np.int64)
        self._customers = np.zeros(dataset.n_baskets, np.int32)
        lines, numbers, first = [], {"": 0}, 0
        for block in (load() for load in dataset.blocks):
            own = np.arange(first, first + len(block), dtype=np.int32)
            first += len(block)
            baskets = own.repeat(block["items"].value_lengths())
            amounts = block["amounts"].flatten().to_numpy()
            if not len(amounts):  # The run has customers alone.
                amounts = np.zeros(len(baskets), np.int64)
            np.add.at(self._spent, baskets, amounts)
            names = block["customer"].to_pylist()
            self._customers[own] = [numbers.setdefault(name or "", len(numbers)) for name in names]
            made = stands_for[block["items"].flatten().to_numpy()]
            kept = np.nonzero(made >= 0)
            lines.append((made[kept], baskets[kept[0]], amounts[kept[0]]))
        items, self._baskets, self._amounts = map(np.concatenate, zip(*lines, strict=True))
        self._by_item = np.argsort(items, kind="stable")
        self._starts = np.append([0], np.bincount(items).cumsum())
        self._of_item, self._of_prefix = lru_cache(256)(self._merge), lru_cache(64)(self._held)

    def totals(self, itemset: Ids) -> dict[str, int]:
        baskets, amounts = self._held(itemset)
        customers = np.sort(self._customers[baskets])
        return {
            "revenue": int(amounts.sum()),
            "basket_revenue": int(self._spent[baskets].sum()),
            "n_customers": int(np.count_nonzero(np.diff(customers, prepend=0))),
        }

    def _held(self, itemset: Ids) -> Held:
        if len(itemset) == 1:
            return self._of_item(itemset[0])
        both = self._of_prefix(itemset[:-1]), self._of_item(itemset[-1])
        (few, ours), (many, theirs) = sorted(both, key=lambda held: len(held[0]))
        places = many.searchsorted(few).clip(max=len(many) - 1)
        is_shared = many[places] == few
        return few[is_shared], (ours + theirs[places])[is_shared]

    def _merge(self, item: int) -> Held:
        """Add up an item's lines by basket, as a category may have several in one."""
        own = self._by_item[self._starts[item] : self._starts[item + 1]]
        baskets, starts = np.unique(self._baskets[own], return_index=True)
        return baskets, np.add.reduceat(self._amounts[own], starts)
