"""Single items' bitmaps, made from baskets on this machine."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apriori_db.counting.recoding import Marks
from apriori_db.datasets.dataset import Part

_BITS = np.array([1 << place for place in range(8)], np.uint8)


@dataclass(frozen=True)
class Bitmaps:
    """The rows of the work table `bitmaps`, in order of item and then of span."""

    items: NDArray[np.intp]
    spans: NDArray[np.intp]
    bits: NDArray[np.uint8]

    @classmethod
    def cut(cls, items: NDArray[np.intp], bits: NDArray[np.uint8], span_baskets: int) -> Self:
        """Cut whole bitmaps into spans of at most so many baskets, and drop the empty ones."""
        width = min(bits.shape[1], span_baskets // 8)
        if lacking := -bits.shape[1] % width:
            bits = np.pad(bits, ((0, 0), (0, lacking)))
        words = bits.view(np.uint64).reshape(-1, width // 8)
        kept = np.flatnonzero(words.any(axis=1))
        rows, spans = np.divmod(kept, bits.shape[1] // width)
        words = words if len(kept) == len(words) else words.take(kept, axis=0)
        return cls(items.take(rows), spans, words.view(np.uint8))


def whole_bitmaps(part: Part, used: Marks) -> NDArray[np.uint8]:
    """Make a row for each used item, with a bit for each basket."""
    return bitmaps_of_lines(*part.lines_of(used), used, len(part.sizes))


def bitmaps_of_lines(
    baskets: NDArray[np.int32], items: NDArray[np.int32], used: Marks, n_baskets: int
) -> NDArray[np.uint8]:
    bits = np.zeros((used.sum(), (n_baskets + 63) // 64 * 8), np.uint8)
    starts = (np.cumsum(used) - 1) * bits.shape[1]
    np.add.at(bits.ravel(), starts.take(items) + (baskets >> 3), _BITS.take(baskets & 7))
    return bits
