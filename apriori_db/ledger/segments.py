"""Storing segments once, and reading their baskets back."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count, groupby, islice
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import Connection, FromClause, func, insert, select, table
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression, Query
from apriori_db.datasets.blocks import BLOCKS_AT_ONCE, read_block
from apriori_db.datasets.dataset import (
    BlockLoader,
    Dataset,
    Home,
    Items,
    Segment,
    day_digest,
    fingerprint,
    positions_in,
)
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.datasets.staging.baskets import BasketTable
from apriori_db.errors import LedgerError
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.ids import next_id
from apriori_db.ledger.registers import Register
from apriori_db.watch import current_watch

_MOST_SOUGHT_CODES = 100
Unpack = Callable[[TableClause, Mapping[int, int], Sequence[int]], tuple[BasketTable, list[range]]]


class ChangedBasketsError(LedgerError):
    def __init__(self) -> None:
        super().__init__(
            "The stored baskets have been changed or deleted: they no longer give the dataset's "
            "fingerprint. Delete the dataset and its runs, then import or mine the source again."
        )


def keep_segments(
    database: LedgerDatabase, connection: Connection, dataset: Dataset, register: Register
) -> list[int]:
    """Store those of a new dataset's segments that its register lacks, and give the ids of all."""
    own = schema.segments.c
    stored = select(own.digest, own.segment_id).where(own.register_id == register.register_id)
    ids: dict[str, int] = dict(connection.execute(stored).all())
    lacking = [segment for segment in dataset.segments if segment.digest not in ids]
    for home, some in groupby(lacking, lambda segment: segment.home):
        segments = list(some)
        first = next_id(connection, count=len(segments))
        written = home.written(segments, positions_in(register.texts, home.texts))
        if written is None:
            raise LedgerError("The dataset was deleted while it was being opened.")
        checksums = _checksums(
            _store_blocks(database, connection, first, written, dataset.is_dated)
        )
        numbers = range(first, first + len(segments))
        records = [
            {name: getattr(segment, name) for name in ("day", "digest", "n_baskets", "n_lines")}
            | {"segment_id": n, "register_id": register.register_id, "checksum": checksums.get(n)}
            for n, segment in zip(numbers, segments, strict=True)
        ]
        connection.execute(insert(schema.segments), records)
        ids |= {segment.digest: n for n, segment in zip(numbers, segments, strict=True)}
    return [ids[segment.digest] for segment in dataset.segments]


def _store_blocks(
    database: LedgerDatabase,
    connection: Connection,
    first_id: int,
    written: Iterable[tuple[int, bytes]] | FromClause,
    is_dated: bool,
) -> Sequence[Any]:
    """Of dated segments, give each block's segment id and digest, in order."""
    blocks = schema.segment_blocks
    if isinstance(written, FromClause):
        rows = select(written.c.place + first_id, written.c.block, written.c.baskets)
        connection.execute(insert(blocks).from_select(blocks.c.keys(), rows))
        new = select(blocks.c.segment_id, _digest(blocks.c.baskets)).order_by(*blocks.primary_key)
        return (
            connection.execute(new.where(blocks.c.segment_id >= first_id)).all() if is_dated else []
        )
    digests, counters, rest = [], defaultdict[int, Iterator[int]](count), iter(written)
    while some := [(first_id + place, text) for place, text in islice(rest, BLOCKS_AT_ONCE)]:
        current_watch().check()
        database.insert(
            connection,
            blocks,
            segment_id=[segment_id for segment_id, _ in some],
            block=[next(counters[segment_id]) for segment_id, _ in some],
            baskets=[text.decode() for _, text in some],
        )
        digests += [(n, hashlib.sha256(text).digest()) for n, text in some if is_dated]
    return digests


def _checksums(digests: Iterable[Any]) -> dict[int, str]:
    by_segment = groupby(digests, itemgetter(0))
    return {n: day_digest(None, (digest for _, digest in own)) for n, own in by_segment}


def _digest(text: Expression) -> Expression:
    """Hash a block on a Postgres ledger, so that its baskets need not leave the server."""
    return func.sha256(func.convert_to(text, "UTF8"))


@dataclass(eq=False)
class StoredSegments(Home):
    """A stored dataset's segments. Their baskets are fetched, and checked, when they are wanted."""

    database: LedgerDatabase
    register_id: int
    texts: pa.Array
    items: Items
    records: dict[str, Any]
    """The rows of `segments`, by digest."""
    spool: Spool
    unpack: Unpack | None
    """Stages some blocks, where the engine is the ledger's own server."""
    fetched: dict[int, list[BlockLoader]] = field(default_factory=dict)
    _spans: dict[Segment, range] = field(default_factory=dict)
    _baskets: BasketTable = field(init=False, repr=False)

    @property
    def is_staged(self) -> bool:
        return self.unpack is not None

    def blocks(self, segments: Sequence[Segment]) -> list[BlockLoader]:
        """Copy the blocks to the spool, so that the ledger is not held while they are used."""
        ids = [self.records[segment.digest].segment_id for segment in segments]
        if wanted := [s for s, n in zip(segments, ids, strict=True) if n not in self.fetched]:
            copies, digests = defaultdict(list), []
            with self.database.reading() as connection:
                query = self._blocks(wanted).execution_options(yield_per=BLOCKS_AT_ONCE)
                for segment_id, text in connection.execute(query):
                    current_watch().check()
                    copy = self.spool.put(np.frombuffer(block := text.encode(), np.uint8))
                    copies[segment_id].append(self._parsed_once(copy))
                    digests.append((segment_id, hashlib.sha256(block).digest()))
            self._check(wanted, digests)
            self.fetched |= copies
        return [load for segment_id in ids for load in self.fetched[segment_id]]

    def staged(
        self, segments: Sequence[Segment], ids: NDArray[np.int32] | None
    ) -> FromClause | None:
        if self.unpack is None:
            return None
        spans = self._unpacked(segments)
        return self._baskets.some(spans, ids)

    def holding(
        self, segments: Sequence[Segment], ids: NDArray[np.int32] | None, codes: Sequence[int]
    ) -> FromClause | None:
        wanted = [segment for segment in segments if segment not in self._spans]
        if self.unpack is None or not wanted or len(codes) > _MOST_SOUGHT_CODES:
            return self.staged(segments, ids)
        spans = [self._spans[segment] for segment in segments if segment in self._spans]
        spans += self._add(wanted, codes)
        return self._baskets.some(spans, ids)

    def code_counts(self, segments: Sequence[Segment]) -> NDArray[np.int64]:
        if self.unpack is None:
            return super().code_counts(segments)
        spans = self._unpacked(segments)
        return self._baskets.code_counts(spans, len(self.texts))

    def _unpacked(self, segments: Sequence[Segment]) -> list[range]:
        """Once they are in the engine's table, the segments no longer depend on the ledger."""
        if wanted := [segment for segment in segments if segment not in self._spans]:
            self._spans.update(zip(wanted, self._add(wanted), strict=True))
        return [self._spans[segment] for segment in segments]

    def _add(self, segments: Sequence[Segment], holding: Sequence[int] = ()) -> list[range]:
        assert self.unpack
        query = self._blocks(segments)
        segment_id, text = query.selected_columns
        with self.database.reading() as connection:
            digests = connection.execute(query.with_only_columns(segment_id, _digest(text))).all()
        self._check(segments, digests)
        blocks = table(schema.segment_blocks.name, schema=self.database.schema_name)
        sizes = {self.records[each.digest].segment_id: each.n_baskets for each in segments}
        self._baskets, spans = self.unpack(blocks, sizes, holding)
        return spans

    def _parsed_once(self, copy: Spooled) -> BlockLoader:
        parsed = cache(lambda: self.spool.put_batch(read_block(copy.load().tobytes())))
        return lambda: parsed()()

    def _blocks(self, segments: Sequence[Segment]) -> Query:
        blocks = schema.segment_blocks.c
        ids = [self.records[segment.digest].segment_id for segment in segments]
        query = select(blocks.segment_id, blocks.baskets)
        query = query.where(self.database.is_among(blocks.segment_id, ids))
        return query.order_by(blocks.segment_id, blocks.block)

    def _check(self, segments: Sequence[Segment], digests: Sequence[Any]) -> None:
        records = [self.records[segment.digest] for segment in segments]
        if records[0].checksum is None:
            is_sound = fingerprint(self.items, (own for _, own in digests)) == records[0].digest
        else:
            is_sound = _checksums(digests) == {each.segment_id: each.checksum for each in records}
        if not is_sound:
            raise ChangedBasketsError
