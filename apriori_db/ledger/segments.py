"""Storing segments once, and reading their baskets back."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from sqlalchemy import Connection, FromClause, column, func, insert, literal, select, table

from apriori_db.databases.statements import Query
from apriori_db.datasets.blocks import read_block
from apriori_db.datasets.dataset import BlockLoader, Dataset, Home, Items, Segment, fingerprint
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.errors import LedgerError
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.ids import next_id
from apriori_db.ledger.registers import Register
from apriori_db.watch import current_watch

_BLOCKS_AT_ONCE = 16


class ChangedBasketsError(LedgerError):
    def __init__(self) -> None:
        super().__init__(
            "The stored baskets have been changed: they no longer give the dataset's fingerprint. "
            "Delete the dataset and its runs, then import or mine the source again."
        )


def keep_segments(
    database: LedgerDatabase, connection: Connection, dataset: Dataset, register: Register
) -> list[int]:
    """Store a new dataset's segments, and give their ids."""
    (segment,), segment_id = dataset.segments, next_id(connection)
    written, blocks = dataset.home.written(segment), schema.segment_blocks
    if written is None:
        raise LedgerError("The dataset was deleted while it was being opened.")
    if isinstance(written, FromClause):
        rows = select(literal(segment_id), written.c.block, written.c.baskets)
        connection.execute(insert(blocks).from_select(blocks.c.keys(), rows))
    else:
        texts, first = map(bytes.decode, written), 0
        while some := list(islice(texts, _BLOCKS_AT_ONCE)):
            current_watch().check()
            numbers = range(first, first := first + len(some))
            database.insert(connection, blocks, segment_id=segment_id, block=numbers, baskets=some)
    facts = {name: getattr(segment, name) for name in ("day", "digest", "n_baskets", "n_lines")}
    record = {"segment_id": segment_id, "register_id": register.register_id, **facts}
    connection.execute(insert(schema.segments), record)
    return [segment_id]


@dataclass
class StoredSegments(Home):
    """A stored dataset's segments. Their baskets are fetched, and checked, when they are wanted."""

    database: LedgerDatabase
    texts: pa.Array
    items: Items
    records: dict[str, Any]
    """The rows of `segments`, by digest."""
    spool: Spool
    unpack: Callable[[Query], FromClause] | None
    """Stages some blocks, where the engine is the ledger's own server."""

    def blocks(self, segments: Sequence[Segment]) -> list[BlockLoader]:
        """Copy the blocks to the spool, so that the ledger is not held while they are used."""
        copies: list[Spooled] = []

        def digests(connection: Connection) -> Iterator[tuple[int, bytes]]:
            query = self._blocks(segments).execution_options(yield_per=_BLOCKS_AT_ONCE)
            for segment_id, text in connection.execute(query):
                current_watch().check()
                copies.append(self.spool.put(np.frombuffer(block := text.encode(), np.uint8)))
                yield segment_id, hashlib.sha256(block).digest()

        with self.database.reading() as connection:
            self._check(segments, digests(connection))
        return list(map(self._parsed_once, copies))

    def staged(self, segments: Sequence[Segment]) -> FromClause | None:
        if self.unpack is None:
            return None
        blocks = self._blocks(segments, self.database.schema_name)
        segment_id, text = blocks.selected_columns
        digests = blocks.with_only_columns(segment_id, func.sha256(func.convert_to(text, "UTF8")))
        with self.database.reading() as connection:
            self._check(segments, connection.execute(digests))
        return self.unpack(blocks.with_only_columns(text))

    def _parsed_once(self, copy: Spooled) -> BlockLoader:
        parsed = cache(lambda: self.spool.put_batch(read_block(copy.load().tobytes())))
        return lambda: parsed()()

    def _blocks(self, segments: Sequence[Segment], schema_name: str | None = None) -> Query:
        names = schema.segment_blocks.c.keys()
        blocks = table(schema.segment_blocks.name, *map(column, names), schema=schema_name).c
        ids = [self.records[segment.digest].segment_id for segment in segments]
        query = select(blocks.segment_id, blocks.baskets)
        query = query.where(self.database.is_among(blocks.segment_id, ids))
        return query.order_by(blocks.segment_id, blocks.block)

    def _check(self, segments: Sequence[Segment], digests: Iterable[Any]) -> None:
        found = [digest for _, digest in digests]
        if fingerprint(self.items, found) != segments[0].digest:
            raise ChangedBasketsError
