"""Adding up the pair counts of several slices of the baskets."""

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.sorting import summed_by_key
from apriori_db.mining.levels import Counted, Counts

_DENSE_CELLS = 1 << 25


class PairTotals:
    """Sums in a square array while the items are few, and by merging sorted pairs otherwise."""

    def __init__(self, ids: NDArray[np.integer]) -> None:
        """`ids` gives the item that each code stands for."""
        self._ids, n_cells = ids.astype(np.int32), len(ids) ** 2
        self._dense = np.zeros(n_cells, np.int32) if n_cells <= _DENSE_CELLS else None
        self._keys, self._counts = np.empty((2, 0), np.int64)

    def add(self, first: Counts, second: Counts, counts: Counts) -> None:
        """Take distinct pairs of codes, the lesser first."""
        keys = first * len(self._ids) + second
        if self._dense is not None:
            np.add.at(self._dense, keys, counts.astype(np.int32))
        elif len(keys):
            order = np.argsort(keys)
            keys, counts = (
                np.append(self._keys, keys[order]),
                np.append(self._counts, counts[order]),
            )
            self._keys, self._counts = summed_by_key(keys, counts, merges=True)

    def counted(self) -> Counted:
        """Give the pairs that occur, in order of item."""
        keys: NDArray[np.integer]
        counts: NDArray[np.integer]
        if self._dense is None:
            keys, counts = self._keys[self._counts > 0], self._counts[self._counts > 0]
        else:
            keys = np.flatnonzero(self._dense > 0).astype(np.int32)
            counts = self._dense.take(keys)
        first, second = map(self._ids.take, np.divmod(keys, max(1, len(self._ids))))
        if (np.diff(self._ids) < 0).any():
            first, second = np.minimum(first, second), np.maximum(first, second)
            order = np.argsort(first.astype(np.int64) << 32 | second)
            first, second, counts = first.take(order), second.take(order), counts.take(order)
        return Counted(np.column_stack((first, second)), counts.astype(np.int64))
