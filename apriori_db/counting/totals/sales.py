"""Baskets on this machine, with their money, dealt into slices that share no customer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.counting.recoding import Recoding
from apriori_db.datasets.dataset import PART_LINES, BlockLoader, Dataset
from apriori_db.datasets.reading import check_total
from apriori_db.datasets.spool import Spool
from apriori_db.mining.levels import Counts
from apriori_db.watch import Watch

Numbers = NDArray[np.int32]
NOBODY = 0
"""The customer of a basket that has none."""


@dataclass(frozen=True)
class Sales:
    """A slice's lines of the coded items, by item and then by basket; and its baskets' facts."""

    items: Numbers
    baskets: Numbers
    amounts: Counts
    basket_amounts: Counts
    customers: Numbers

    @classmethod
    def of(cls, baskets: pa.RecordBatch, recoding: Recoding) -> Self:
        """Take baskets from `deal`, and a recoding of the items as those baskets number them."""
        items, amounts = (baskets[name].flatten().to_numpy() for name in ("items", "amounts"))
        offsets = baskets["items"].offsets.to_numpy()
        if not len(amounts):
            amounts = np.zeros(len(items), np.int64)
        check_total(np.abs(amounts).sum(dtype=float))
        basket_amounts = np.add.reduceat(amounts, offsets[:-1])
        basket_of_line = np.arange(len(baskets), dtype=np.int32).repeat(np.diff(offsets))
        found = []
        for codes in (own.take(items) for own in recoding.codes):
            kept = np.flatnonzero(codes >= 0)
            found.append(codes.take(kept).astype(np.int64) << 32 | kept)
        keys = np.concatenate(found)
        keys.sort()
        codes, lines = (keys >> 32).astype(np.int32), keys & 0xFFFFFFFF
        numbers, amounts = basket_of_line.take(lines), amounts.take(lines)
        if recoding.has_categories:  # A category's line is the sum of its items' in the basket.
            starts = np.flatnonzero(np.diff(codes, prepend=-1) | np.diff(numbers, prepend=-1))
            codes, numbers = codes[starts], numbers[starts]
            amounts = np.add.reduceat(amounts, starts)
        return cls(codes, numbers, amounts, basket_amounts, baskets["customer"].to_numpy())


def deal(
    dataset: Dataset, n_slices: int, spool: Spool, watch: Watch
) -> list[Callable[[], pa.RecordBatch]]:
    """Give the slices, as batches of items, amounts and customers' numbers."""
    blocks = dataset.blocks
    customers = _numbered_customers(blocks)
    step = max(1, len(blocks) * PART_LINES // max(1, dataset.n_lines))

    def dealt(start: int) -> list[Callable[[], pa.RecordBatch]]:
        own = [load().select(["items", "amounts"]) for load in blocks[start : start + step]]
        numbers = np.concatenate(customers[start : start + step])
        baskets = pa.concat_batches(own).append_column("customer", pa.array(numbers))
        slice_of = np.where(numbers == NOBODY, np.arange(len(numbers)), numbers) % n_slices
        shares = np.split(
            np.argsort(slice_of, kind="stable"),
            np.bincount(slice_of, minlength=n_slices).cumsum()[:-1],
        )
        return [spool.put_batch(baskets.take(share)) for share in shares]

    def joined(pieces: Sequence[Callable[[], pa.RecordBatch]]) -> Callable[[], pa.RecordBatch]:
        return lambda: pa.concat_batches([load() for load in pieces])

    return list(map(joined, zip(*watch.map(dealt, range(0, len(blocks), step)), strict=True)))


def _numbered_customers(blocks: Sequence[BlockLoader]) -> list[Numbers]:
    """Give each block's customers as numbers, so that no key of theirs reaches the engine."""
    # Each column is copied, to let go of the rest of its block.
    texts = [pa.concat_arrays([load()["customer"]]) for load in blocks]
    encoded = pc.dictionary_encode(pa.chunked_array([pa.array([""]), *texts]))
    return [chunk.indices.to_numpy() for chunk in encoded.chunks[1:]]
