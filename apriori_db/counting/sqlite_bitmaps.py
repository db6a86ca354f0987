"""SQLite's work table for the bitmap form, and the bit count that it lacks."""

import sqlite3
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import PartLoader, sorted_distinct
from apriori_db.mining.levels import Counts, Itemsets

_BITS = np.array([1 << place for place in range(8)], np.uint8)


@dataclass(frozen=True)
class Bitmaps:
    """The rows of `bitmaps(item, block, bits)`."""

    items: Counts
    blocks: Counts
    bits: NDArray[np.uint8]

    @classmethod
    def of(
        cls, parts: list[PartLoader], used: NDArray[np.bool_], block_baskets: int | None
    ) -> Self:
        """Make a bitmap for each used item, or with `block_baskets` for each block it is in."""
        pieces, n_baskets = [], 0
        for load in parts:
            part = load()
            kept = used.take(part.items)
            numbers = np.arange(n_baskets, n_baskets := n_baskets + len(part.sizes), dtype=np.int32)
            pieces.append((numbers.repeat(part.sizes).compress(kept), part.items.compress(kept)))
        if block_baskets is None:
            items, blocks = np.flatnonzero(used), np.zeros(used.sum(), np.int64)
            row_of = np.cumsum(used) - 1
            placed = ((row_of.take(own), baskets) for baskets, own in pieces)
        else:
            keys = [
                own.astype(np.int64) << 32 | baskets // block_baskets for baskets, own in pieces
            ]
            present = sorted_distinct(np.concatenate(keys))
            items, blocks = present >> 32, present & 0xFFFFFFFF
            placed = (
                (present.searchsorted(own), baskets % block_baskets)
                for own, (baskets, _) in zip(keys, pieces, strict=True)
            )
        bits = np.zeros((len(items), ((block_baskets or n_baskets) + 63) // 64 * 8), np.uint8)
        for rows, places in placed:
            np.add.at(bits.ravel(), rows * bits.shape[1] + (places >> 3), _BITS.take(places & 7))
        return cls(items, blocks, bits)

    def with_itemsets(self, itemsets: Itemsets, first_code: int) -> Self:
        """Add a bitmap for each itemset, under codes of its own. There must be one block."""
        rows = self.items.searchsorted(itemsets)
        bits = self.bits.take(np.append(np.arange(len(self.items)), rows[:, 0]), axis=0)
        for column in rows.T[1:]:
            bits[len(self.items) :] &= self.bits.take(column, axis=0)
        items = np.append(self.items, np.arange(len(itemsets)) + first_code)
        return type(self)(items, np.zeros_like(items), bits)

    def load(self, database: sqlite3.Connection) -> None:
        # With one block, the item is the rowid. Then groups come in order, and bitmaps are
        # not copied through a sorter, as they would be behind an automatic index.
        keys = (
            "UNIQUE (item, block), UNIQUE (block, item)"
            if self.blocks.any()
            else "PRIMARY KEY (item)"
        )
        database.execute("PRAGMA automatic_index = OFF")
        database.execute(f"CREATE TABLE bitmaps (item INTEGER, block INTEGER, bits BLOB, {keys})")
        database.create_function("common_bits", -1, _common_bits)
        rows = zip(self.items.tolist(), self.blocks.tolist(), self.bits, strict=True)
        database.executemany("INSERT INTO bitmaps VALUES (?, ?, ?)", rows)


def _common_bits(first: bytes, *others: bytes) -> int:
    if len(first) < 1200:  # Python's integers are quicker until NumPy's set-up pays off.
        common = int.from_bytes(first)
        for other in others:
            common &= int.from_bytes(other)
        return common.bit_count()
    words = np.frombuffer(first, np.uint64)
    for other in others:
        words = words & np.frombuffer(other, np.uint64)
    return int(np.add.reduce(np.bitwise_count(words), dtype=np.uint32))
