"""What the readers of days and of amounts both do with an Arrow array."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.errors import SourceError


def holds_numbers(values: pa.Array) -> bool:
    kind = values.type
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or kind == pa.float64())


def as_floats(values: pa.Array) -> NDArray[np.float64]:
    """Cast to floats, with NaN for NULL."""
    return np.asarray(values.cast(pa.float64(), safe=False).fill_null(np.nan))


def cast_to_text(values: pa.Array, option: str) -> pa.Array:
    try:
        return values.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise SourceError(
            f"{option} cannot read values of type {values.type}. Name another column."
        ) from error


def map_distinct(read: Callable[[Any], int], values: pa.Array) -> NDArray[np.int64]:
    """Read every value, with one call for each distinct one."""
    encoded = values.dictionary_encode(null_encoding="encode")
    results = np.array([read(value) for value in encoded.dictionary.to_pylist()], np.int64)
    return results.take(np.asarray(encoded.indices, np.intp))
