"""The primitives that SQLite lacks: AND and bit count on blobs, a hash tally, and arrays."""

from functools import reduce
from operator import and_

import numpy as np
from numpy.typing import NDArray

from apriori_db.databases.work_tables.base import Columns

_COUNT_BITS = 31
_SHORT_BYTES = 1200  # Python's integers are quicker until NumPy's set-up pays off.


def bits_and(*bitmaps: bytes) -> bytes:
    if len(bitmaps[0]) < _SHORT_BYTES // 2:
        return reduce(and_, map(int.from_bytes, bitmaps)).to_bytes(len(bitmaps[0]))
    return _common_words(bitmaps).tobytes()


def common_bits(*bitmaps: bytes) -> int:
    if len(bitmaps[0]) < _SHORT_BYTES:
        return reduce(and_, map(int.from_bytes, bitmaps)).bit_count()
    return int(np.add.reduce(np.bitwise_count(_common_words(bitmaps)), dtype=np.uint32))


def _common_words(bitmaps: tuple[bytes, ...]) -> NDArray[np.uint64]:
    return reduce(and_, [np.frombuffer(bitmap, np.uint64) for bitmap in bitmaps])


def array_sum(values: bytes, places: bytes | None = None, bits: bytes = b"") -> int:
    """Sum an array of int64; with a bitmap, only the values whose `places` are set in it."""
    own = np.frombuffer(values, np.int64)
    return int(np.add.reduce(own) if places is None else own.dot(_are_set(places, bits)))


def array_n_distinct(values: bytes, places: bytes | None = None, bits: bytes = b"") -> int:
    """Count an array's distinct positive int32; with a bitmap, as `array_sum` chooses them."""
    own = np.frombuffer(values, np.int32)
    own = own.copy() if places is None else own.compress(_are_set(places, bits))
    own.sort()
    return int(np.count_nonzero(own[1:] != own[:-1]) + (own[0] > 0)) if len(own) else 0


def _are_set(places: bytes, bits: bytes) -> NDArray[np.bool_]:
    marks = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(bool)
    return marks.take(np.frombuffer(places, np.int32))


class PackedItems:
    """Codes as they are packed in a basket's row, and the tally of baskets laid end to end."""

    def __init__(self, n_codes: int) -> None:
        width = 2 if n_codes <= 255**2 else 4
        places = np.arange(width)
        digits = np.arange(n_codes)[:, None] // 255**places % 255 + 1
        self.encoded = (digits << 8 * places).sum(axis=1).astype(f"<u{width}")
        """Each code in base 255, with no zero byte, at which `group_concat` may stop."""

    def tally_later_items(self, item: int, partners: bytes) -> bytes:
        """Give each later item, encoded, with its count, the two packed in an int64."""
        found, own = np.frombuffer(partners, self.encoded.dtype), int(self.encoded[item])
        if len(found) * 20 < len(self.encoded) or found.itemsize > 2:
            later, counts = np.unique(found[found > own], return_counts=True)
        else:
            counts = np.bincount(found)[own + 1 :]
            later = (counts > 0).nonzero()[0]
            later, counts = later + (own + 1), counts[later]
        return (later.astype(np.int64) << _COUNT_BITS | counts).tobytes()

    def columns(self, rows: list[tuple[int, bytes]]) -> Columns:
        """Unpack rows of an item and its tally into (first, second, count)."""
        packed = np.frombuffer(b"".join(tally for _, tally in rows), np.int64)
        items = np.array([item for item, _ in rows], np.int64)
        first = items.repeat([len(tally) // 8 for _, tally in rows])
        later, counts = packed >> _COUNT_BITS, packed & (1 << _COUNT_BITS) - 1
        if self.encoded.itemsize > 2:
            return [first, self.encoded.searchsorted(later), counts]
        code_of = self.encoded.searchsorted(np.arange(int(self.encoded[-1]) + 1))
        return [first, code_of.take(later), counts]
