"""The forms in which a database sends a whole column as one value, and splitting it again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.sources.lines import repeated, stretches_of

TEXTS = (",", "\x1f")
"""Texts, with one of these between them."""
INTEGERS = "integers"
MONEY = "money"
"""Amounts as integers: times `MONEY_SCALE` and cut off, so with one digit more than is kept."""
MONEY_SCALE, MOST_MONEY = 100_000, 10**8
UUIDS = "uuids"
"""Sixteen bytes for each, with nothing between."""
BINARY = (">i2", ">i4", ">i8")
"""Integers, in the bytes of NumPy's type of that name."""


def split_column(sent: bytes, form: str, size: int) -> pa.Array | None:
    """Give a column's values, unless they turn out not to suit the form."""
    if form == UUIDS:
        return _as_uuids(sent) if len(sent) == 16 * size else None
    if form in BINARY:
        numbers = np.frombuffer(sent, form)
        return pa.array(numbers.astype(np.int64)) if len(numbers) == size else None
    whole = pa.array([sent], pa.binary())
    values = pc.split_pattern(whole, form if form in TEXTS else ",").values.view(pa.string())
    if len(values) != size or b"\0" in sent:
        return None
    if form in TEXTS:
        return values
    if not pc.min(pc.binary_length(values)).as_py():
        values = pc.if_else(pc.equal(values, ""), None, values)
    try:
        values[:100].cast(pa.int64())  # Arrow words an error for every value that fails.
        integers = values.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    return _as_amounts(integers) if form == MONEY else integers


def _as_amounts(cut_off: pa.Array) -> pa.Array | None:
    """Round to four places, unless some amount is so near a tie that all its digits matter."""
    numbers = np.asarray(cut_off.fill_null(0))
    kept = (numbers + 5) // 10
    if numbers.min() < -MOST_MONEY * MONEY_SCALE or np.abs(numbers - 10 * kept).max() >= 4:
        return None
    return pa.array(kept / (MONEY_SCALE // 10), mask=np.asarray(cut_off.is_null()))


def _as_uuids(sent: bytes) -> pa.Array:
    """Format each stretch of equal values once."""
    values, lengths = stretches_of(_of_width(16, sent))
    digits = values.buffers()[1][: 16 * len(values)].to_pybytes().hex().encode()
    rows = np.frombuffer(digits, np.uint8).reshape(-1, 32)
    texts = _of_width(36, np.insert(rows, [8, 12, 16, 20], ord("-"), axis=1).tobytes())
    return repeated(texts.cast(pa.string()), lengths)


def _of_width(width: int, data: bytes) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(width), len(data) // width, [None, pa.py_buffer(data)])
