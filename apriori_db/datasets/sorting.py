"""Grouping integers by a sort. `np.unique` hashes first, which is far slower."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]


def sorted_distinct(values: Integers) -> Integers:
    """Sort in place and drop repeats."""
    values.sort()
    repeated = values[1:] == values[:-1]
    return values.compress(np.append(True, ~repeated)) if repeated.any() else values


def summed_by_key(keys: Integers, values: Integers, *, merges: bool) -> tuple[Integers, Integers]:
    """Give the distinct keys in order, each with its sum. `merges` suits a few sorted pieces."""
    order = np.argsort(keys, kind="stable" if merges else None)
    keys = keys.take(order)
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    return keys.take(starts), np.add.reduceat(values.take(order), starts)
