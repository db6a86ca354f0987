"""Adding up the pair counts of several slices of the baskets."""

import numpy as np
from numpy.typing import NDArray

from apriori_db.mining.levels import Counted, Counts


class PairTotals:
    """Sums in a square array while the items are few, and by merging sorted pairs otherwise."""

    _DENSE_CELLS = 1 << 25

    def __init__(self, places: NDArray[np.intp]) -> None:
        """`places` gives, for each code, the number that its item has in the result."""
        self._places, self._n_items = places, (n_items := len(places))
        self._dense = np.zeros(n_items**2, np.int32) if n_items**2 <= self._DENSE_CELLS else None
        self._keys, self._counts = np.empty((2, 0), np.int64)

    def add(self, first: Counts, second: Counts, counts: Counts) -> None:
        """Take distinct pairs of codes."""
        first, second = self._places.take(first), self._places.take(second)
        keys = np.minimum(first, second) * self._n_items + np.maximum(first, second)
        if self._dense is not None:
            self._dense[keys] += counts.astype(np.int32)
        elif len(keys):
            keys = np.concatenate((self._keys, keys))
            order = np.argsort(keys, kind="stable")
            keys = keys[order]
            starts = np.flatnonzero(np.diff(keys, prepend=-1))
            self._counts = np.add.reduceat(np.concatenate((self._counts, counts))[order], starts)
            self._keys = keys[starts]

    def counted(self) -> Counted:
        if self._dense is None:
            keys, counts = self._keys[self._counts > 0], self._counts[self._counts > 0]
        else:
            keys = np.flatnonzero(self._dense > 0).astype(np.int32)
            counts = self._dense.take(keys).astype(np.int64)
        pairs = np.empty((len(keys), 2), np.int32)
        pairs[:, 0] = first = keys // self._n_items
        first *= self._n_items
        np.subtract(keys, first, out=pairs[:, 1], casting="unsafe")
        return Counted(pairs, counts)
