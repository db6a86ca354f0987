"""Arrays to and from JSON text in bulk, with no Python object for each value."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def lists_of(sizes: NDArray[np.integer], values: NDArray[np.integer] | pa.Array) -> pa.Array:
    """Cut values, laid end to end, into lists of these sizes."""
    return pa.ListArray.from_arrays(np.append([0], np.cumsum(sizes)).astype(np.int32), values)


def with_commas(lists: pa.Array, texts: pa.Array | None = None) -> pa.Array:
    """Write each list of numbers with commas between; with `texts`, those at these positions."""
    numbers = lists.flatten()
    values = numbers.cast(pa.string()) if texts is None else texts.take(numbers)
    return pc.binary_join(lists_of(lists.value_lengths().to_numpy(), values), ",")


def json_arrays(sizes: NDArray[np.integer], numbers: NDArray[np.integer]) -> list[str]:
    """Write each of some lists, laid end to end, as a JSON array."""
    inner = with_commas(lists_of(sizes, numbers))
    arrays: list[str] = pc.binary_join_element_wise("[", inner, "]", "").to_pylist()
    return arrays


def json_rows(table: NDArray[np.integer]) -> list[str]:
    return json_arrays(np.full(len(table), table.shape[1]), table.ravel())


def escaped(texts: pa.Array) -> pa.Array:
    """Give texts as they stand between JSON's quotes."""
    if pa.types.is_integer(texts.type):
        return texts.cast(pa.string())
    is_odd = pc.match_substring_regex(texts, r'["\\\x00-\x1f]')
    odd = [json.dumps(text, ensure_ascii=False)[1:-1] for text in texts.filter(is_odd).to_pylist()]
    return pc.replace_with_mask(texts, is_odd, pa.array(odd, pa.string())) if odd else texts


def parse_integers(text: bytes) -> NDArray[np.int64]:
    """Read the numbers of JSON arrays, or of a bare list with commas, flattened."""
    return np.fromstring(text.translate(None, b"[]{} "), np.int64, sep=",")
