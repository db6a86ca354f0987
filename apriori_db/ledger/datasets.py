"""Keeping, finding, loading and freeing datasets."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    Connection,
    Row,
    column,
    delete,
    exists,
    insert,
    select,
    table,
    update,
)

from apriori_db.datasets.dataset import Dataset, Segment, dated_fingerprint
from apriori_db.datasets.spool import Spool
from apriori_db.errors import LedgerError, hide_passwords, suggest
from apriori_db.ledger import registers, schema
from apriori_db.ledger.database import LedgerDatabase, as_text, now
from apriori_db.ledger.ids import next_id, take_turn
from apriori_db.ledger.registers import Register, free_editions, load_register, new_register, pack
from apriori_db.ledger.segments import ChangedBasketsError, StoredSegments, Unpack, keep_segments
from apriori_db.sources.selection import SQL_OPTIONS, Selection


class DatasetInfo(NamedTuple):
    """A row of `apriori_datasets`. An unnamed dataset goes by the start of its fingerprint."""

    dataset: str
    is_named: bool
    n_baskets: int
    n_items: int
    n_lines: int
    n_rows_dropped: int
    n_runs: int
    source: str
    created_at: str
    fingerprint: str


_VIEW = table("apriori_datasets", *map(column, (*DatasetInfo._fields, "dataset_id", "selection")))


def list_datasets(connection: Connection) -> list[DatasetInfo]:
    rows = sorted(connection.execute(select(_VIEW)), key=lambda row: (row.dataset_id, row.dataset))
    return [
        DatasetInfo(*row[:-2])._replace(
            is_named=bool(row.is_named), created_at=as_text(row.created_at)
        )
        for row in rows
    ]


def find_dataset(connection: Connection, name: str) -> Row[Any]:
    rows = connection.execute(select(_VIEW)).all()
    named = [row for row in rows if row.dataset == name]
    if found := named or [row for row in rows if name in (row.fingerprint, row.fingerprint[:12])]:
        return found[0]
    raise LedgerError(f"There is no dataset {name!r}. {suggest(name, (r.dataset for r in rows))}")


@dataclass(frozen=True)
class Kept:
    """Where a dataset's items are in the ledger, and its id if its baskets are there too."""

    dataset_id: int | None
    register_id: int
    edition: int
    codes: NDArray[np.int64]

    @property
    def place(self) -> dict[str, int]:
        return {"register_id": self.register_id, "edition": self.edition}


class Keeper:
    """Stores datasets, within one transaction."""

    def __init__(self, database: LedgerDatabase, connection: Connection) -> None:
        take_turn(connection)
        self._database, self._connection = database, connection
        self._shared: Register | None = None

    def keep(self, dataset: Dataset, origin: dict[str, Any], *, with_baskets: bool = True) -> Kept:
        """Store a dataset, or just its items, unless the ledger has it already."""
        connection, records, items = self._connection, schema.datasets, dataset.items
        same = select(records).where(records.c.fingerprint == dataset.fingerprint)
        if found := connection.execute(same).first():
            codes, _ = registers.unpack(_entries(connection, found.dataset_id))
            if len(codes) != len(items.texts):
                raise ChangedBasketsError
            dataset_id = found.dataset_id if with_baskets else None
            return Kept(dataset_id, found.register_id, found.edition, codes)
        register = self._register_for(dataset, origin["source"])
        codes = register.enter(self._database, connection, items)
        if not with_baskets:
            return Kept(None, **register.place, codes=codes)
        dataset_id = next_id(connection, "dataset_id")
        record = {
            "dataset_id": dataset_id,
            "fingerprint": dataset.fingerprint,
            "n_baskets": dataset.n_baskets,
            "n_items": len(items.texts),
            "n_lines": dataset.n_lines,
        }
        connection.execute(insert(records), record | origin | register.place)
        segment_ids = keep_segments(self._database, connection, dataset, register)
        load = partial(self._database.insert, connection, dataset_id=dataset_id)
        load(schema.dataset_entries, entries=[pack(codes, items.support_counts)])
        load(schema.dataset_segments, segment_id=segment_ids)
        return Kept(dataset_id, **register.place, codes=codes)

    def _register_for(self, dataset: Dataset, source: str) -> Register:
        """Days are shared within a register. Take the one that has most, else the source's."""
        connection, segments, runs = self._connection, schema.segments.c, schema.runs.c
        if not dataset.is_dated:  # Its blocks hold its own ids.
            return new_register(connection)
        if stored := [
            s.home.register_id for s in dataset.segments if isinstance(s.home, StoredSegments)
        ]:
            register_id: int | None = stored[0]
        elif self._shared:
            return self._shared
        else:
            digests = {segment.digest for segment in dataset.segments}
            days = select(segments.register_id, segments.digest).where(
                segments.checksum.is_not(None)
            )
            sharing = Counter(own for own, digest in connection.execute(days) if digest in digests)
            dated = select(runs.register_id).where(
                runs.source == source, runs.last_day.is_not(None)
            )
            latest = connection.scalar(dated.order_by(runs.run_id.desc()).limit(1))
            register_id = max(sharing, key=sharing.__getitem__, default=latest)
        if self._shared is None or self._shared.register_id != register_id:
            self._shared = (
                new_register(connection)
                if register_id is None
                else load_register(self._database, connection, register_id, next_id(connection))
            )
        return self._shared


def origin_of(dataset: Dataset, source: str, selection: Selection) -> dict[str, Any]:
    """Record where a dataset came from."""
    return {
        "source": source,
        "selection": options_json({**asdict(selection), "by_value": dataset.group}),
        "n_rows_dropped": dataset.n_rows_dropped,
        "created_at": now(),
    }


def options_json(options: dict[str, Any]) -> str:
    """Write options for the record, less any password in their SQL."""
    masked = {name: hide_passwords(options[name]) for name in SQL_OPTIONS if options.get(name)}
    return json.dumps(options | masked, ensure_ascii=False)


def name_dataset(
    connection: Connection, dataset_id: int | None, name: str, origin: dict[str, Any]
) -> None:
    names = schema.dataset_names
    named = connection.scalar(select(names.c.dataset_id).where(names.c.name == name))
    if named is None:
        connection.execute(insert(names), {"name": name, "dataset_id": dataset_id, **origin})
    elif named != dataset_id:
        raise LedgerError(
            f"The dataset {name!r} exists and holds other baskets. Choose another --name, "
            "or remove that one with `delete --dataset`."
        )


def unname_dataset(connection: Connection, name: str) -> bool:
    """Remove a name, and say whether the baskets went. A run or another name may need them."""
    take_turn(connection)
    found = find_dataset(connection, name)
    if not found.is_named:
        raise LedgerError(
            f"The dataset {name!r} has no name: it goes when its last run is deleted."
        )
    connection.execute(
        delete(schema.dataset_names).where(schema.dataset_names.c.name == found.dataset)
    )
    runs = schema.runs
    connection.execute(
        update(runs).where(runs.c.dataset_name == found.dataset).values(dataset_name=None)
    )
    return free_if_unused(connection, found.dataset_id)


def free_if_unused(connection: Connection, dataset_id: int) -> bool:
    """Delete a dataset that has no name and no run, with all that no other shares. Say if so."""
    records, members = schema.datasets, schema.dataset_segments
    users = (
        exists().where(t.c.dataset_id == dataset_id) for t in (schema.runs, schema.dataset_names)
    )
    unused = select(records.c.register_id).where(records.c.dataset_id == dataset_id)
    if (register_id := connection.scalar(unused.where(*(~use for use in users)))) is None:
        return False
    own = select(members.c.segment_id).where(members.c.dataset_id == dataset_id)
    unshared = own.except_(select(members.c.segment_id).where(members.c.dataset_id != dataset_id))
    for each in (schema.segment_blocks, schema.segments):
        connection.execute(delete(each).where(each.c.segment_id.in_(unshared)))
    for each in schema.DATASET_TABLES:
        connection.execute(delete(each).where(each.c.dataset_id == dataset_id))
    free_editions(connection, register_id)
    return True


def load_dataset(
    database: LedgerDatabase,
    dataset_id: int,
    spool: Spool,
    unpack: Unpack | None = None,
) -> Dataset:
    """Describe a stored dataset. Its baskets come to the spool, or are unpacked, on first use."""
    records, members, segments = schema.datasets, schema.dataset_segments, schema.segments
    with database.reading() as connection:
        record = connection.execute(
            select(records).where(records.c.dataset_id == dataset_id)
        ).first()
        if record is None:
            raise LedgerError("The dataset is no longer in the ledger.")
        register = load_register(database, connection, record.register_id, record.edition)
        items = register.items_of(_entries(connection, dataset_id))
        own = select(segments).join(members, members.c.segment_id == segments.c.segment_id)
        own = own.where(members.c.dataset_id == dataset_id).order_by(segments.c.day.nulls_last())
        rows = connection.execute(own).all()
    by_digest = {row.digest: row for row in rows}
    home = StoredSegments(
        database, record.register_id, register.texts, items, by_digest, spool, unpack
    )
    own_segments = [
        Segment(day=r.day, digest=r.digest, n_baskets=r.n_baskets, n_lines=r.n_lines, home=home)
        for r in rows
    ]
    is_dated = any(row.checksum for row in rows)
    if (
        dated_fingerprint(items, own_segments) != record.fingerprint
        if is_dated
        else [(row.day, row.digest) for row in rows] != [(None, record.fingerprint)]
    ):
        raise ChangedBasketsError
    return Dataset(
        items=items,
        segments=own_segments,
        fingerprint=record.fingerprint,
        is_dated=is_dated,
        n_rows_dropped=record.n_rows_dropped,
    )


def _entries(connection: Connection, dataset_id: int) -> str:
    own = schema.dataset_entries.c
    return connection.scalar(select(own.entries).where(own.dataset_id == dataset_id)) or "[]"
