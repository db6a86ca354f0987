"""Grouping a source's lines into baskets on this machine, by a sort that spills to disk."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.datasets.blocks import BLOCK_BASKETS, as_numbers, write_block
from apriori_db.datasets.dataset import (
    BlockLoader,
    Dataset,
    Home,
    Part,
    Segment,
    fingerprint,
    n_parts_for,
    sorted_distinct,
)
from apriori_db.datasets.items import ATTRIBUTES, Tally, dense_ids
from apriori_db.datasets.json_arrays import lists_of
from apriori_db.datasets.reading import Chunk, Reading, no_baskets
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.sources.lines import Source
from apriori_db.watch import Watch


@contextmanager
def packed(source: Source, watch: Watch) -> Iterator[list[Dataset]]:
    """Read a source once. Give its dataset, or under `--by` one for each group that has baskets."""
    with closing(Spool()) as spool:
        with closing(Spool()) as scratch:
            reading = Reading(source, scratch, watch)
            groups = reading.groups().items()
            found = (_Packer(reading, scratch, spool, watch).pack(*group) for group in groups)
            if not (datasets := list(filter(None, found))):
                raise no_baskets(source, reading.n_rows)
        yield datasets


@dataclass
class _Spooled(Home):
    texts: pa.Array
    loaders: list[BlockLoader] = field(default_factory=list)
    hashed: list[Spooled] = field(default_factory=list)

    def blocks(self, segments: Sequence[Segment]) -> list[BlockLoader]:
        return self.loaders

    def written(self, segment: Segment) -> Iterable[bytes]:
        return (block.load().tobytes() for block in self.hashed)


class _Packer:
    """Packs one group. A line is `basket << 32 | item`, so that sorting lines makes baskets."""

    def __init__(self, reading: Reading, scratch: Spool, spool: Spool, watch: Watch) -> None:
        self._reading, self._scratch, self._spool, self._watch = reading, scratch, spool, watch
        self._has_basket = np.zeros(len(reading.values["basket"]), bool)
        self._has_item = np.zeros(len(reading.book.texts), bool)
        self._tallies: dict[str, list[tuple[NDArray[np.int64], ...]]] = defaultdict(list)

    def pack(self, group: str | None, chunks: list[Chunk]) -> Dataset | None:
        runs = list(self._watch.map(self._in_basket_order, chunks))
        if not (n_usable := sum(run.length for run, _ in runs)):
            return None
        ids, ranks = dense_ids(self._has_item), np.flatnonzero(self._has_basket)
        home = _Spooled(self._reading.book.texts.filter(self._has_item))
        item_texts = as_numbers(np.arange(len(home.texts)))
        per_part = BLOCK_BASKETS * math.ceil(len(ranks) / BLOCK_BASKETS / n_parts_for(n_usable))
        bounds = np.append(ranks[::per_part], ranks[-1] + 1) << 32
        cuts = list(self._watch.map(lambda run: run[0].load().searchsorted(bounds), runs))

        def merge(n: int) -> tuple[NDArray[np.intp], list[tuple[BlockLoader, Spooled, bytes]]]:
            pieces = [run.load(*cut[n : n + 2]) for (run, _), cut in zip(runs, cuts, strict=True)]
            part = Part.of_lines(sorted_distinct(np.concatenate(pieces)))
            items = part.items if self._has_item.all() else ids.take(part.items)
            keys = self._reading.values["basket"].take(ranks[n * per_part : (n + 1) * per_part])
            baskets = pa.record_batch({"key": keys, "items": lists_of(part.sizes, items)})
            blocks = []
            for start in range(0, len(baskets), BLOCK_BASKETS):
                block = baskets.slice(start, BLOCK_BASKETS)
                text = write_block(block, item_texts)
                hashed = self._spool.put(np.frombuffer(text, np.uint8))
                blocks.append((self._spool.put_batch(block), hashed, hashlib.sha256(text).digest()))
            return np.bincount(items, minlength=len(home.texts)), blocks

        counts, digests = np.zeros(len(home.texts), np.int64), []
        for own, blocks in self._watch.map(merge, range(len(bounds) - 1)):
            counts += own
            for load, hashed, digest in blocks:
                home.loaders.append(load)
                home.hashed.append(hashed)
                digests.append(digest)
        items = self._reading.book.describe(ids, counts, self._summed_tallies())
        found = fingerprint(items, digests)
        whole = Segment(
            day=None, digest=found, n_baskets=len(ranks), n_lines=int(counts.sum()), home=home
        )
        return Dataset(
            items=items,
            segments=[whole],
            fingerprint=found,
            n_rows_dropped=sum(n_dropped for _, n_dropped in runs),
            group=group,
        )

    def _in_basket_order(self, chunk: Chunk) -> tuple[Spooled, int]:
        """Set aside a chunk's usable lines, and count the others."""
        baskets, items = chunk["basket"](), chunk["item"]()
        usable = (baskets | items) >= 0
        rows = slice(None) if usable.all() else usable
        baskets, items = baskets[rows], items[rows].astype(np.int64)
        self._has_basket[baskets] = self._has_item[items] = True
        for role in chunk.keys() & ATTRIBUTES:
            pairs = items << 32 | chunk[role]()[rows] + 1
            self._tallies[role].append(np.unique(pairs, return_counts=True))
        lines = baskets.astype(np.int64) << 32 | items
        if (baskets[1:] < baskets[:-1]).any():
            lines.sort()
        return self._scratch.put(lines), len(usable) - len(lines)

    def _summed_tallies(self) -> dict[str, Tally]:
        tallies = {}
        for role, pieces in self._tallies.items():
            pairs, n_lines = map(np.concatenate, zip(*pieces, strict=True))
            pairs, places = np.unique(pairs, return_inverse=True)
            values = pa.concat_arrays([pa.array([""]), self._reading.values[role]])
            summed = np.bincount(places, n_lines).astype(np.int64)
            tallies[role] = Tally(pairs >> 32, values.take(pairs & 0xFFFFFFFF), summed)
        return tallies
