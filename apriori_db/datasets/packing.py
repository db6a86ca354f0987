"""Grouping a source's lines into baskets on this machine, by a sort that spills to disk."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.datasets.blocks import (
    BLOCK_BASKETS,
    BLOCKS_AT_ONCE,
    Baskets,
    as_numbers,
    as_strings,
    write_block,
)
from apriori_db.datasets.dataset import (
    BlockLoader,
    Dataset,
    Home,
    Part,
    Segment,
    dated_fingerprint,
    day_digest,
    fingerprint,
    n_parts_for,
)
from apriori_db.datasets.items import dense_ids
from apriori_db.datasets.json_arrays import lists_of
from apriori_db.datasets.reading import Chunk, Reading, no_baskets
from apriori_db.datasets.sorting import sorted_distinct, summed_by_key
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.datasets.survey import SortedLines, Survey, as_day
from apriori_db.sources.lines import Source
from apriori_db.watch import Watch


@contextmanager
def packed(source: Source, watch: Watch) -> Iterator[list[Dataset]]:
    """Read a source once. Give its dataset, or under `--by` one for each group that has baskets."""
    with closing(Spool()) as spool:
        with closing(Spool()) as scratch:
            reading = Reading(source, scratch, watch)
            groups = reading.groups().items()
            found = (_pack(reading, *group, scratch, spool, watch) for group in groups)
            if not (datasets := list(filter(None, found))):
                raise no_baskets(source, reading.n_rows)
        yield datasets


class _Block(NamedTuple):
    load: BlockLoader
    digest: bytes
    n_lines: int
    hashed: Spooled | None
    """Its text, where that is what the ledger stores."""

    def text(self, item_texts: pa.Array) -> bytes:
        return self.hashed.load().tobytes() if self.hashed else write_block(self.load(), item_texts)


@dataclass(eq=False)
class _Spooled(Home):
    texts: pa.Array
    watch: Watch
    by_day: dict[object, list[_Block]] = field(default_factory=lambda: defaultdict(list))

    def blocks(self, segments: Sequence[Segment]) -> list[BlockLoader]:
        return [block.load for segment in segments for block in self.by_day[segment.day]]

    def written(
        self, segments: Sequence[Segment], codes: NDArray[np.integer]
    ) -> Iterable[tuple[int, bytes]]:
        item_texts = as_numbers(codes)

        def write(some: list[tuple[int, _Block]]) -> list[tuple[int, bytes]]:
            return [(place, block.text(item_texts)) for place, block in some]

        blocks = [(n, block) for n, each in enumerate(segments) for block in self.by_day[each.day]]
        # The ledger takes so many at a time, and the next are written meanwhile.
        batches = (blocks[n : n + BLOCKS_AT_ONCE] for n in range(0, len(blocks), BLOCKS_AT_ONCE))
        return chain.from_iterable(self.watch.map(write, batches))


def _pack(
    reading: Reading,
    group: str | None,
    chunks: list[Chunk],
    scratch: Spool,
    spool: Spool,
    watch: Watch,
) -> Dataset | None:
    survey = Survey(reading, scratch)
    if not (pieces := survey.sort(chunks, watch)):
        return None
    ranks, days = survey.baskets_in_order
    ids, is_dated = dense_ids(survey.has_item), days is not None
    home = _Spooled(reading.book.texts.filter(survey.has_item), watch)
    # A day's digest must not depend on the other days' items, so it writes its own out.
    item_texts = as_strings(home.texts) if is_dated else as_numbers(np.arange(len(home.texts)))
    new_days = [] if days is None else (np.flatnonzero(np.diff(days)) + 1).tolist()
    day_spans = list(pairwise([0, *new_days, len(ranks)]))
    edges = np.concatenate([*(np.arange(*span, BLOCK_BASKETS) for span in day_spans), [len(ranks)]])
    step = math.ceil((len(edges) - 1) / n_parts_for(sum(piece.lines.length for piece in pieces)))
    bounds = survey.numbers_at(ranks, edges[:-1:step])
    cuts = list(watch.map(lambda piece: piece.places_of(bounds), pieces))

    def merge(n: int) -> tuple[NDArray[np.intp], list[_Block]]:
        own = edges[n * step : (n + 1) * step + 1]
        part, amounts = _merged(pieces, [cut[n : n + 2] for cut in cuts])
        items = part.items if survey.has_item.all() else ids.take(part.items)
        baskets = survey.baskets(ranks[own[0] : own[-1]], lists_of(part.sizes, items), amounts)
        blocks = [
            block_of(baskets[start - own[0] : stop - own[0]]) for start, stop in pairwise(own)
        ]
        return np.bincount(items, minlength=len(home.texts)), blocks

    def block_of(baskets: Baskets) -> _Block:
        text = write_block(baskets, item_texts)
        hashed = None if is_dated else spool.put(np.frombuffer(text, np.uint8))
        n_lines = len(baskets["items"].flatten())
        return _Block(spool.put_batch(baskets), hashlib.sha256(text).digest(), n_lines, hashed)

    counts, starts = np.zeros(len(home.texts), np.int64), iter(edges)
    for own_counts, blocks in watch.map(merge, range(len(bounds) - 1)):
        counts += own_counts
        for block, start in zip(blocks, starts, strict=False):
            home.by_day[None if days is None else as_day(days[start])].append(block)
    items = reading.book.describe(ids, counts, survey.tallies())

    segments = []
    for (start, stop), blocks in zip(day_spans, home.by_day.values(), strict=True):
        day, digests = None if days is None else as_day(days[start]), [b.digest for b in blocks]
        digest = day_digest(day, digests) if is_dated else fingerprint(items, digests)
        sizes = {"n_baskets": stop - start, "n_lines": sum(block.n_lines for block in blocks)}
        segments.append(Segment(day=day, digest=digest, home=home, **sizes))
    return Dataset(
        items=items,
        segments=segments,
        fingerprint=dated_fingerprint(items, segments) if is_dated else segments[0].digest,
        is_dated=is_dated,
        n_rows_dropped=survey.n_dropped,
        dropped_by_day=survey.dropped_by_day,
        group=group,
        lookups=reading.book.lookups,
    )


def _merged(
    pieces: list[SortedLines], cuts: list[NDArray[np.intp]]
) -> tuple[Part, NDArray[np.int64] | None]:
    """Make baskets of a stretch of each piece. The amounts of an item's lines add up."""
    stretches = list(zip(pieces, cuts, strict=True))
    lines = np.concatenate([piece.lines.load(*cut) for piece, cut in stretches])
    if not (amounts := [piece.amounts.load(*cut) for piece, cut in stretches if piece.amounts]):
        return Part.of_lines(sorted_distinct(lines)), None
    lines, sums = summed_by_key(lines, np.concatenate(amounts), merges=False)
    return Part.of_lines(lines), sums
