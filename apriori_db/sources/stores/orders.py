"""Filtering lines by their orders without a join: each order is judged once, not once a line."""

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.sources.lines import Batch, Sink

Keys = NDArray[np.int64] | NDArray[np.bytes_]


def filtered(sink: Sink, listed: list[Batch], *, keeps_listed: bool) -> Sink:
    """Pass on only the lines whose basket is listed, or only the others."""
    columns = [batch["basket"] for batch in listed]
    are_integers = all(pa.types.is_integer(own.type) for own in columns)

    @cache
    def sorted_keys(as_integers: bool) -> Keys:
        return np.sort(np.concatenate([_keys(own, as_integers) for own in columns]))

    def take(batch: Batch) -> None:
        runs = pc.run_end_encode(batch["basket"])
        as_integers = are_integers and pa.types.is_integer(runs.values.type)
        keys, known = _keys(runs.values, as_integers), sorted_keys(as_integers)
        is_listed = known.take(known.searchsorted(keys), mode="clip") == keys
        is_listed &= runs.values.is_valid().to_numpy(zero_copy_only=False)
        lengths = np.diff(runs.run_ends.to_numpy(), prepend=0)
        sink(batch.filter(np.repeat(is_listed == keeps_listed, lengths)))

    return take if listed else (lambda _: None) if keeps_listed else sink


def _keys(column: pa.Array, as_integers: bool) -> Keys:
    if as_integers:
        return np.asarray(column.fill_null(0), np.int64)
    return np.array(column.cast(pa.string()).fill_null("").view(pa.binary()).to_pylist(), np.bytes_)
