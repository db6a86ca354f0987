"""Registers: the items of related datasets and runs, with their labels, stored once.

An item keeps its code for good, so the segments that hold it never change. A new label or category
starts a new edition, and a row holds `since` one edition `until` another. A dataset or a run names
its edition, and packs its items, in code-point order, as a JSON array of entries:

    support_count * 2^31 + code
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, delete, exists, or_, select, update

from apriori_db.datasets.dataset import Items, positions_in
from apriori_db.datasets.json_arrays import json_rows, parse_integers
from apriori_db.errors import LedgerError
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.ids import next_id
from apriori_db.ledger.schema import register_items

_CODE_BITS = 31
_COLUMNS = ("item", "label", "category")


@dataclass
class Register:
    """One edition. `columns` has the item, the label and the category of each code."""

    register_id: int
    edition: int
    columns: list[pa.Array]

    @property
    def texts(self) -> pa.Array:
        return self.columns[0]

    @property
    def labels(self) -> pa.Array:
        return self.columns[1]

    @property
    def place(self) -> dict[str, int]:
        return {"register_id": self.register_id, "edition": self.edition}

    def items_of(self, entries: str) -> Items:
        codes, counts = unpack(entries)
        if codes.max(initial=-1) >= len(self.texts) or self.texts.take(codes).null_count:
            raise LedgerError("The stored baskets have been changed: some items are missing.")
        texts, labels, categories = (own.take(codes).to_pylist() for own in self.columns)
        return Items(texts, labels, categories, counts)

    def enter(
        self, database: LedgerDatabase, connection: Connection, items: Items
    ) -> NDArray[np.int64]:
        """Make the latest edition say what `items` does, and give their codes."""
        given = [
            pa.array(own, pa.string()) for own in (items.texts, items.labels, items.categories)
        ]
        codes = positions_in(self.texts, given[0]).astype(np.int64)
        is_new = codes < 0
        is_stale = np.zeros(len(codes), bool)
        for ours, theirs in zip(self.columns[1:], given[1:], strict=True):
            known = ours.take(pa.array(codes, mask=is_new)).fill_null("")
            is_stale |= pc.not_equal(known, theirs.fill_null("")).to_numpy(zero_copy_only=False)
        if not len(rows := np.flatnonzero(is_new | is_stale)):
            return codes
        self.edition = next_id(connection)
        own = register_items.c
        ended = database.is_among(own.code, codes[is_stale & ~is_new].tolist())
        current = (own.register_id == self.register_id) & own.until.is_(None)
        connection.execute(update(register_items).where(current, ended).values(until=self.edition))
        codes[is_new] = np.arange(is_new.sum()) + len(self.texts)
        added = [column.take(rows) for column in given]
        database.insert(
            connection,
            register_items,
            register_id=self.register_id,
            code=codes[rows].tolist(),
            since=self.edition,
            **{name: column.to_pylist() for name, column in zip(_COLUMNS, added, strict=True)},
        )
        places = np.arange(len(self.texts) + is_new.sum())
        places[codes[rows]] = np.arange(len(rows)) + len(self.texts)
        both = zip(self.columns, added, strict=True)
        self.columns = [pa.concat_arrays(pair).take(places) for pair in both]
        return codes


def pack(codes: NDArray[np.int64], support_counts: NDArray[np.int64]) -> str:
    return json_rows((support_counts << _CODE_BITS | codes)[None])[0]


def unpack(entries: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Give the codes and the support counts."""
    packed = parse_integers(entries.encode())
    return packed & (1 << _CODE_BITS) - 1, packed >> _CODE_BITS


def new_register(connection: Connection) -> Register:
    number = next_id(connection)
    return Register(number, number, [pa.array([], pa.string())] * len(_COLUMNS))


def in_edition(register_id: int, edition: int) -> ColumnElement[bool]:
    own = register_items.c
    holds = (own.since <= edition) & or_(own.until.is_(None), own.until > edition)
    return (own.register_id == register_id) & holds


def load_register(
    database: LedgerDatabase, connection: Connection, register_id: int, edition: int
) -> Register:
    own = register_items.c
    query = select(own.code, *own[_COLUMNS]).where(in_edition(register_id, edition))
    codes, *columns = database.fetch_columns(connection, query)
    places = np.full(max(codes, default=-1) + 1, -1)
    places[codes] = np.arange(len(codes))
    by_code = pa.array(places, mask=places < 0)
    return Register(register_id, edition, [pa.array(c, pa.string()).take(by_code) for c in columns])


def free_editions(connection: Connection, register_id: int) -> None:
    """Delete the rows that no dataset or run can see any more."""
    own, users = register_items.c, (schema.datasets, schema.runs)
    uses = [exists().where(each.c.register_id == register_id) for each in users]
    unused = delete(register_items).where(own.register_id == register_id)
    if connection.scalar(select(or_(*uses))):
        for each, use in zip(users, uses, strict=True):
            unused = unused.where(~use.where(each.c.edition.between(own.since, own.until - 1)))
        unused = unused.where(own.until.is_not(None))
    connection.execute(unused)
