"""Keeping, finding, loading and freeing datasets."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import (
    Connection,
    Row,
    column,
    delete,
    exists,
    func,
    insert,
    literal,
    select,
    table,
    update,
)

from apriori_db.databases.statements import Query
from apriori_db.datasets.blocks import blocks_per_part, read_blocks
from apriori_db.datasets.dataset import Dataset, Items, PartLoader, fingerprint
from apriori_db.datasets.spool import Spool
from apriori_db.errors import LedgerError, suggest
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase, now
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

_BLOCKS_AT_ONCE = 16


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
    return [DatasetInfo(*row[:-2])._replace(is_named=bool(row.is_named)) for row in rows]


def find_dataset(connection: Connection, name: str) -> Row[Any]:
    rows = connection.execute(select(_VIEW)).all()
    named = [row for row in rows if row.dataset == name]
    if found := named or [row for row in rows if name in (row.fingerprint, row.fingerprint[:12])]:
        return found[0]
    raise LedgerError(f"There is no dataset {name!r}. {suggest(name, (r.dataset for r in rows))}")


def take_turn(connection: Connection) -> None:
    connection.execute(update(schema.last_ids).values(only_row=1))


def next_id(connection: Connection, name: str) -> int:
    """Give an id that no run or dataset has ever had."""
    last = schema.last_ids.c[name]
    connection.execute(update(schema.last_ids).values({last: last + 1}))
    return int(connection.execute(select(last)).scalar_one())


def keep_dataset(
    database: LedgerDatabase,
    connection: Connection,
    dataset: Dataset,
    origin: dict[str, Any],
    watch: Watch,
) -> int:
    """Store a dataset unless the ledger has it already, and give its id."""
    take_turn(connection)
    records, items = schema.datasets, dataset.items
    same = select(records.c.dataset_id).where(records.c.fingerprint == dataset.fingerprint)
    if (found := connection.scalar(same)) is not None:
        return int(found)
    dataset_id = next_id(connection, "dataset_id")
    sizes = {
        "n_baskets": dataset.n_baskets,
        "n_items": len(items.texts),
        "n_lines": dataset.n_lines,
    }
    record = {"dataset_id": dataset_id, "fingerprint": dataset.fingerprint, **sizes, **origin}
    connection.execute(insert(records), record)
    load = partial(database.insert, connection, dataset_id=dataset_id)
    load(
        schema.dataset_items,
        item_id=range(len(items.texts)),
        item=items.texts,
        label=items.labels,
        category=items.categories,
        support_count=items.support_counts.tolist(),
    )
    if dataset.staged is None:
        blocks, first = map(bytes.decode, dataset.blocks()), 0
        while some := list(islice(blocks, _BLOCKS_AT_ONCE)):
            watch.check()
            load(schema.basket_blocks, block=range(first, first := first + len(some)), baskets=some)
    elif dataset.staged_blocks is not None:
        staged = select(literal(dataset_id), dataset.staged_blocks)
        connection.execute(
            insert(schema.basket_blocks).from_select(schema.basket_blocks.c.keys(), staged)
        )
    else:
        raise LedgerError("The dataset was deleted while it was being opened.")
    database.refresh_statistics(connection, *schema.DATASET_TABLES)
    return dataset_id


def origin_of(dataset: Dataset, source: str, selection: Selection) -> dict[str, Any]:
    """Record where a dataset came from."""
    return {
        "source": source,
        "selection": json.dumps(
            {**asdict(selection), "by_value": dataset.group}, ensure_ascii=False
        ),
        "n_rows_dropped": dataset.n_rows_dropped,
        "created_at": now(),
    }


def name_dataset(
    connection: Connection, dataset_id: int, name: str, origin: dict[str, Any]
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


def unname_dataset(connection: Connection, name: str) -> None:
    """Remove a name. The baskets stay for as long as a run or another name needs them."""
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
    free_if_unused(connection, found.dataset_id)


def free_if_unused(connection: Connection, dataset_id: int) -> None:
    users = (schema.runs, schema.dataset_names)
    if not any(
        connection.scalar(select(exists().where(each.c.dataset_id == dataset_id))) for each in users
    ):
        for each in schema.DATASET_TABLES:
            connection.execute(delete(each).where(each.c.dataset_id == dataset_id))


def blocks_query(dataset_id: int, schema_name: str | None = None) -> Query:
    blocks = table(
        schema.basket_blocks.name, *map(column, schema.basket_blocks.c.keys()), schema=schema_name
    )
    return (
        select(blocks.c.baskets).where(blocks.c.dataset_id == dataset_id).order_by(blocks.c.block)
    )


def stored_blocks(connection: Connection, dataset_id: int) -> Iterator[bytes]:
    with connection.execute(blocks_query(dataset_id).execution_options(yield_per=16)) as result:
        for (block,) in result:
            yield block.encode()


def describe_dataset(connection: Connection, dataset_id: int) -> Dataset:
    """Load all of a dataset but its baskets."""
    records, items = schema.datasets, schema.dataset_items
    record = connection.execute(select(records).where(records.c.dataset_id == dataset_id)).first()
    rows = select(items).where(items.c.dataset_id == dataset_id).order_by(items.c.item_id)
    if record is None or not (found := connection.execute(rows).all()):
        raise LedgerError("The dataset is no longer in the ledger.")
    _, _, texts, labels, categories, counts = map(list, zip(*found, strict=True))
    return Dataset(
        items=Items(texts, labels, categories, np.array(counts, np.int64)),
        n_baskets=record.n_baskets,
        n_rows_dropped=record.n_rows_dropped,
        fingerprint=record.fingerprint,
    )


def check_on_server(connection: Connection, dataset_id: int, dataset: Dataset) -> None:
    """Hold a dataset against its fingerprint, without its baskets leaving Postgres."""
    blocks = blocks_query(dataset_id)
    digest = func.sha256(func.convert_to(blocks.selected_columns.baskets, "UTF8"))
    _refuse_if_changed(dataset, connection.scalars(blocks.with_only_columns(digest)))


def _refuse_if_changed(dataset: Dataset, block_digests: Iterable[bytes]) -> None:
    if fingerprint(dataset.items, block_digests) != dataset.fingerprint:
        raise LedgerError(
            "The stored baskets have been changed: they no longer give the dataset's fingerprint. "
            "Delete the dataset and its runs, then import or mine the source again."
        )


def with_baskets(
    connection: Connection, dataset_id: int, dataset: Dataset, spool: Spool, watch: Watch
) -> Dataset:
    """Copy a dataset's baskets to a spool, so that the ledger is not held while they are used."""
    watch.stage("Loading the dataset")
    blocks, digests = [], []
    for block in stored_blocks(connection, dataset_id):
        watch.check()
        blocks.append(spool.put(np.frombuffer(block, np.uint8)))
        digests.append(hashlib.sha256(block).digest())
    _refuse_if_changed(dataset, digests)
    step = blocks_per_part(dataset.n_baskets, dataset.n_lines)

    def texts(start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        return (block.load().tobytes() for block in blocks[start:stop])

    def parse(start: int) -> PartLoader:
        return spool.put_part(read_blocks(texts(start, start + step)))

    return replace(dataset, parts=list(watch.map(parse, range(0, len(blocks), step))), blocks=texts)
