"""Grouping a source's lines into baskets, by a sort that spills to disk."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.datasets.basket_keys import BasketKeys, KeyOrder
from apriori_db.datasets.blocks import (
    BLOCK_BASKETS,
    blocks_per_part,
    write_block,
)
from apriori_db.datasets.dataset import (
    Dataset,
    Part,
    PartLoader,
    fingerprint,
    sorted_distinct,
)
from apriori_db.datasets.items import ATTRIBUTES, ItemBook, Tally, dense_ids
from apriori_db.datasets.joined import Joined
from apriori_db.datasets.json_text import Words, number_words
from apriori_db.datasets.spellings import ranks_in, respeller
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.datasets.vocabulary import Vocabulary
from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.lines import Batch, Catalog, Source
from apriori_db.watch import Watch

Chunk = dict[str, Spooled]
"""Lines as codes: an array for each role."""


@contextmanager
def packed(source: Source, watch: Watch, most_groups: int | None = None) -> Iterator[list[Dataset]]:
    """Read a source once. Give its dataset, or under `--by` one for each group that has baskets."""
    with closing(Spool()) as spool:
        try:
            datasets = _pack(source, spool, watch, most_groups)
        except UnicodeDecodeError as error:
            nearby = error.object[max(0, error.start - 20) : error.end + 20]
            raise SourceError(
                f"A value in {source.description} is not UTF-8 text, near {nearby!r}. "
                "Use --query to convert its column, with hex() for example."
            ) from error
        yield datasets


def check_groups(n_groups: int, most: int | None) -> None:
    if most is not None and n_groups > most:
        raise UsageError(f"--by gives {n_groups:,} groups; the limit is {most:,}.")


def no_baskets(source: Source, n_rows: int) -> SourceError:
    if n_rows:
        reason = f"every row, of {n_rows:,}, has a NULL or blank basket or item"
    else:
        reason = "no row passes --where" if source.selection.where else "it has no rows"
    return SourceError(f"There are no baskets in {source.description}: {reason}.")


def _pack(source: Source, spool: Spool, watch: Watch, most_groups: int | None) -> list[Dataset]:
    vocabularies = {role: Vocabulary() for role in ("item", "group", *ATTRIBUTES)}
    chunks: list[Chunk] = []
    with closing(Spool()) as scratch:
        keys = BasketKeys(scratch)

        def put(role: str, values: Joined) -> Spooled:
            if role == "basket":
                return keys.put(values)
            return scratch.put(vocabularies[role].encode(values))

        def take(batch: Batch) -> None:
            if len(batch):
                columns = zip(batch.column_names, batch.columns, strict=True)
                chunks.append({role: put(role, _joined(role, own)) for role, own in columns})
            watch.advance(len(batch))

        watch.stage("Reading lines")
        catalog = source.read(take, watch)
        watch.stage("Grouping lines into baskets")
        order = keys.order(source.tidies, catalog.equals.get("basket", ()), watch)
        packer = _Packer(source, catalog, order, vocabularies, spool, scratch, watch)
        groups = packer.split(chunks, most_groups) if source.selection.by else [(None, chunks)]
        datasets = [found for group, own in groups if (found := packer.pack(own, group))]
    if not datasets:
        raise no_baskets(source, sum(chunk["item"].length for chunk in chunks))
    return datasets


def _joined(role: str, column: pa.Array) -> Joined:
    texts = column.cast(pa.string()).fill_null("")
    for bad in texts.filter(pc.match_substring(texts, "\0")).to_pylist():
        raise SourceError(f"The {role} {bad[:60]!r} holds a NUL character; remove it.")
    whole = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "\0")
    return Joined(whole[0].as_buffer().to_pybytes(), b"\0")


class _Packer:
    def __init__(
        self,
        source: Source,
        catalog: Catalog,
        order: KeyOrder,
        vocabularies: dict[str, Vocabulary],
        spool: Spool,
        scratch: Spool,
        watch: Watch,
    ) -> None:
        self._vocabularies, self._spool, self._scratch = vocabularies, spool, scratch
        self._order, self._watch = order, watch
        self._respell = respeller(source.tidies, ())
        self._book = ItemBook(vocabularies["item"].texts(), source, catalog)

    def split(self, chunks: list[Chunk], most: int | None) -> list[tuple[str | None, list[Chunk]]]:
        """Part the lines by their `--by` value."""
        spellings = [
            self._respell(text) for text in self._vocabularies["group"].texts(slice(1, None))
        ]
        names = sorted(set(spellings))
        check_groups(len(names), most)
        ranks = np.append(-1, ranks_in(names, spellings))  # Codes start at 1.
        groups: list[list[Chunk]] = [[] for _ in names]
        for chunk in chunks:
            codes = {role: spooled.load() for role, spooled in chunk.items()}
            of_line = ranks[codes.pop("group")]
            order = np.argsort(of_line)
            for rows in np.split(order, np.flatnonzero(np.diff(of_line[order])) + 1):
                own = {role: self._scratch.put(column[rows]) for role, column in codes.items()}
                groups[of_line[rows[0]]].append(own)
            self._watch.check()
        return list(zip(names, groups, strict=True))

    def pack(self, chunks: list[Chunk], group: str | None) -> Dataset | None:
        has_basket = np.zeros(self._order.n_ranks, bool)
        has_item = np.zeros(len(self._book.texts), bool)
        tallies: dict[str, Counter[int]] = {role: Counter() for role in ATTRIBUTES}
        n_rows = sum(chunk["item"].length for chunk in chunks)

        def sort(chunk: Chunk) -> tuple[Spooled, int, dict[str, dict[int, int]]]:
            baskets = self._order.ranks(chunk["basket"].load())
            items = self._book.ranks.take(chunk["item"].load())
            usable = (baskets | items) >= 0
            rows = slice(None) if usable.all() else usable
            baskets, items = baskets[rows], items[rows]
            has_basket[baskets] = has_item[items] = True
            own = {r: _tally(items, chunk[r].load()[rows]) for r in ATTRIBUTES if r in chunk}
            lines = baskets.astype(np.int64) << 32 | items
            return self._scratch.put(sorted_distinct(lines)), len(items), own

        runs, n_usable = [], 0
        for run, usable, own in self._watch.map(sort, chunks):
            runs.append(run)
            n_usable += usable
            for role, tally in own.items():
                tallies[role].update(tally)
        if not n_usable:
            return None

        item_ids = dense_ids(has_item)
        ranks = np.flatnonzero(has_basket)
        per_part = BLOCK_BASKETS * blocks_per_part(len(ranks), n_usable)
        bounds = np.append(ranks[::per_part], ranks[-1] + 1) << 32
        cuts = list(self._watch.map(lambda run: run.load().searchsorted(bounds).tolist(), runs))
        n_items = int(has_item.sum())
        item_words = number_words(np.arange(n_items))

        def merge(n: int) -> tuple[PartLoader, NDArray[np.intp], list[tuple[Spooled, bytes]]]:
            pieces = [run.load(*cut[n : n + 2]) for run, cut in zip(runs, cuts, strict=True)]
            part = Part.of_lines(sorted_distinct(np.concatenate(pieces)))
            if n_items < len(item_ids):
                part = Part(part.sizes, item_ids.take(part.items))
            own = ranks[n * per_part : (n + 1) * per_part]
            blocks = [
                (self._spool.put(np.frombuffer(block, np.uint8)), hashlib.sha256(block).digest())
                for block in self._blocks(part, own, item_words)
            ]
            counts = np.bincount(part.items, minlength=n_items)
            return self._spool.put_part(part), counts, blocks

        support_counts = np.zeros(n_items, np.int64)
        parts, blocks = [], []
        for part, counts, own_blocks in self._watch.map(merge, range(len(bounds) - 1)):
            parts.append(part)
            support_counts += counts
            blocks += own_blocks
        spelt = {role: self._spelt(role, tally) for role, tally in tallies.items()}
        described = self._book.describe(item_ids, support_counts, spelt)
        return Dataset(
            items=described,
            n_baskets=len(ranks),
            n_rows_dropped=n_rows - n_usable,
            fingerprint=fingerprint(described, (digest for _, digest in blocks)),
            group=group,
            parts=parts,
            blocks=lambda: (block.load().tobytes() for block, _ in blocks),
        )

    def _blocks(self, part: Part, ranks: NDArray[np.intp], item_words: Words) -> Iterator[bytes]:
        line = 0
        for start, stop in pairwise(range(0, len(ranks) + BLOCK_BASKETS, BLOCK_BASKETS)):
            sizes = part.sizes[start:stop]
            block = Part(sizes, part.items[line : line + sizes.sum()])
            line += len(block.items)
            yield write_block(block, self._order.spelt(ranks[start:stop]), item_words)

    def _spelt(self, role: str, tally: Counter[int]) -> Tally:
        values = self._vocabularies[role].texts()
        return ((pair >> 32, values[pair & 0xFFFFFFFF], lines) for pair, lines in tally.items())


def _tally(items: NDArray[np.int32], values: NDArray[np.int32]) -> dict[int, int]:
    pairs, lines = np.unique(items.astype(np.int64) << 32 | values, return_counts=True)
    return dict(zip(pairs.tolist(), lines.tolist(), strict=True))
