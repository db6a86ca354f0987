"""The rows of the work table `bitmaps(item, block, bits)`, made from baskets on this machine."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Part, sorted_distinct
from apriori_db.mining.levels import Counts, Itemsets

SPARSE_BLOCK_BASKETS = 512
"""A block's size where there is no room for whole bitmaps. A line then takes 64 bytes at most."""
_BYTES_AT_ONCE = 32 << 20
_BITS = np.array([1 << place for place in range(8)], np.uint8)


def room_for(n_baskets: int) -> int:
    """Say how many bitmaps, each of so many baskets, may be held at once."""
    return 8 * _BYTES_AT_ONCE // max(64, n_baskets)


@dataclass(frozen=True)
class Bitmaps:
    """The rows are in order of item, and then of block."""

    items: Counts
    blocks: Counts
    bits: NDArray[np.uint8]

    @classmethod
    def whole(cls, parts: Iterable[Part], used: NDArray[np.bool_]) -> Self:
        """Make one bitmap for each used item, of all the baskets."""
        items, rows = np.flatnonzero(used), np.cumsum(used, dtype=np.int32) - 1
        pieces = []
        for part in parts:
            own, baskets = part.lines_of(used)
            pieces.append(_set_bits(len(items), len(part.sizes), rows.take(own), baskets))
        return cls(items, np.zeros_like(items), np.hstack(pieces))

    @classmethod
    def in_blocks(cls, part: Part, used: NDArray[np.bool_], block_baskets: int) -> Self:
        """Make a bitmap for each used item and each block that it is in."""
        if used.sum() <= room_for(max(len(part.sizes), block_baskets)):
            return cls.whole([part], used).cut(block_baskets)
        items, baskets = part.lines_of(used)
        keys = items.astype(np.int64) << 32 | baskets // block_baskets
        found = sorted_distinct(keys.copy())
        rows, places = found.searchsorted(keys), baskets % block_baskets
        bits = _set_bits(len(found), block_baskets, rows, places)
        return cls(found >> 32, found & 0xFFFFFFFF, bits)

    def cut(self, block_baskets: int) -> Self:
        """Cut whole bitmaps into blocks, and drop the empty ones."""
        padded = np.pad(self.bits, ((0, 0), (0, -self.bits.shape[1] % (block_baskets // 8))))
        n_blocks = padded.shape[1] * 8 // block_baskets
        words = padded.view(np.uint64).reshape(-1, block_baskets // 64)
        kept = np.flatnonzero(words.any(axis=1))
        rows = kept // n_blocks
        bits = (words if len(kept) == len(words) else words.take(kept, axis=0)).view(np.uint8)
        return type(self)(self.items.take(rows), kept - rows * n_blocks, bits)

    def with_itemsets(self, kept: NDArray[np.bool_], itemsets: Itemsets) -> Self:
        """Of whole bitmaps, keep some, and add one for each itemset, coded after every item."""
        own, rows = np.flatnonzero(kept), self.items.searchsorted(itemsets)
        bits = self.bits.take(np.append(self.items.searchsorted(own), rows[:, 0]), axis=0)
        for column in rows.T[1:]:
            bits[len(own) :] &= self.bits.take(column, axis=0)
        items = np.append(own, np.arange(len(itemsets)) + len(kept))
        return type(self)(items, np.zeros_like(items), bits)

    def as_values(self) -> NDArray[np.void]:
        """Give each row's bits as one value, which `tolist` makes bytes."""
        return self.bits.view(f"V{self.bits.shape[1]}").ravel()

    def only(self, used: NDArray[np.bool_]) -> Self:
        if (rows := used.take(self.items)).all():
            return self
        return type(self)(self.items[rows], self.blocks[rows], self.bits.compress(rows, axis=0))


def _set_bits(
    n_rows: int, n_baskets: int, rows: NDArray[np.integer], places: NDArray[np.int32]
) -> NDArray[np.uint8]:
    bits = np.zeros((n_rows, (n_baskets + 63) // 64 * 8), np.uint8)
    np.add.at(bits.ravel(), rows * bits.shape[1] + (places >> 3), _BITS.take(places & 7))
    return bits
