"""Reading a stored run back into arrays."""

import json
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Table, column, func, select, table

from apriori_db.datasets.json_text import parse_integers
from apriori_db.errors import LedgerError
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.pair_rows import Entries, unpack_pairs
from apriori_db.ledger.run_items import RunItems, load_run_items
from apriori_db.mining.levels import Counted, Counts, Itemsets, Lattice
from apriori_db.mining.universe import Universe


class RunInfo(NamedTuple):
    """A row of `apriori_runs`."""

    run_id: int
    name: str | None
    status: str
    source: str
    dataset: str | None
    by_value: str | None
    n_baskets: int
    n_items: int
    n_rows_dropped: int
    min_support: float | None
    min_count: int | None
    n_itemsets: int | None
    n_rules: int | None
    engine: str
    options: dict[str, Any]
    fingerprint: str
    version: str
    started_at: str
    finished_at: str | None
    error: str | None


class LevelInfo(NamedTuple):
    """A row of `apriori_levels`."""

    level: int
    n_candidates: int
    n_frequent: int
    method: str
    sql: str | None
    seconds: float


def list_runs(database: LedgerDatabase, run_id: int | None = None) -> list[RunInfo]:
    view = table("apriori_runs", *map(column, RunInfo._fields))
    query = select(view).order_by(view.c.run_id)
    with database.reading() as connection:
        rows = connection.execute(query if run_id is None else query.where(view.c.run_id == run_id))
        return [RunInfo(*row)._replace(options=json.loads(row.options)) for row in rows]


class StoredRun:
    """One run's private rows, each kind loaded on first use."""

    def __init__(self, database: LedgerDatabase, run_id: int) -> None:
        self.database, self.run_id = database, run_id
        if not (0 < run_id < 2**31 and (found := self.rows(schema.runs))):
            raise LedgerError(f"There is no run {run_id}. `apriori-db runs` lists them.")
        self.record = found[0]

    def rows(
        self,
        source: Table,
        *conditions: ColumnElement[bool],
        order: Sequence[ColumnElement[Any]] = (),
        limit: int | None = None,
    ) -> Sequence[Any]:
        """Give this run's rows of a table, by default in key order."""
        query = select(source).where(source.c.run_id == self.run_id, *conditions)
        with self.database.reading() as connection:
            return connection.execute(
                query.order_by(*order or source.primary_key).limit(limit)
            ).all()

    def count(self, source: Table, *conditions: ColumnElement[bool]) -> int:
        query = select(func.count()).where(source.c.run_id == self.run_id, *conditions)
        with self.database.reading() as connection:
            return int(connection.execute(query).scalar_one())

    @cached_property
    def options(self) -> dict[str, Any]:
        options: dict[str, Any] = json.loads(self.record.options)
        return options

    @cached_property
    def levels(self) -> list[LevelInfo]:
        return [LevelInfo(*row[1:]) for row in self.rows(schema.levels)]

    @cached_property
    def items(self) -> RunItems:
        with self.database.reading() as connection:
            return load_run_items(connection, self.record)

    @property
    def universe(self) -> Universe:
        return self.items.universe

    @cached_property
    def itemset_rows(self) -> Sequence[Any]:
        return self.rows(schema.itemsets, schema.itemsets.c.size <= len(self.levels))

    @cached_property
    def lattice(self) -> Lattice:
        by_size = {
            size: list(rows) for size, rows in groupby(self.itemset_rows, lambda row: row[2])
        }
        lattice = Lattice(len(self.universe))
        for level in self.levels:
            rows = by_size.get(level.level, [])
            if len(rows) != level.n_frequent:
                raise LedgerError(
                    f"Run {self.run_id} has been changed or deleted. `apriori-db verify` says how."
                )
            lattice.add(_counted(rows, level.level))
        return lattice

    def pair_entries(self, place: int | None = None) -> Entries:
        """Give level 2's packed entries: all, or those of the first item at one place."""
        pairs = schema.rejected_pairs
        rows = self.rows(pairs) if place is None else self.rows(pairs, pairs.c.place == place)
        return unpack_pairs([row[1:] for row in rows], max(1, self.levels[0].n_frequent))

    def rejected(self, size: int, first_item: int | None = None) -> Counted:
        """Give a level's rejected candidates, but for pairs that never occur.

        Where only those that start with `first_item` are needed, others may be left out.
        """
        if size == 1:
            ids = np.flatnonzero(~self.universe.excluded).astype(np.int32)
            counted = Counted(ids[:, None], self.items.support_counts[ids])
        elif size == 2:
            frequent = self.lattice[1].itemsets[:, 0]
            place = None if first_item is None else int(frequent.searchsorted(first_item))
            first, second, counts, _ = self.pair_entries(place)
            pairs = np.column_stack((frequent[first], frequent[second]))
            counted = Counted(pairs, counts).where(counts > 0)
        else:
            table = schema.rejected_itemsets
            counted = _counted(self.rows(table, table.c.size == size), size)
        return counted.where(counted.counts < self.record.min_count)

    def counts_of(self, itemsets: Itemsets) -> Counts:
        """Give the stored count of each of some itemsets of one size; -1 if it was no candidate."""
        size, counts = itemsets.shape[1], np.full(len(itemsets), -1)
        if size > len(self.levels) or not len(itemsets):
            return counts
        if size == 2:
            counts[self.are_candidate_pairs(itemsets)] = 0
        firsts = set(itemsets[:, 0].tolist())
        rejected = self.rejected(size, firsts.pop() if len(firsts) == 1 else None)
        wanted = _as_keys(itemsets)
        for known in (rejected, self.lattice[size]):
            if len(known):
                keys = _as_keys(known.itemsets)
                found = np.minimum(keys.searchsorted(wanted), len(keys) - 1)
                counts = np.where(keys[found] == wanted, known.counts[found], counts)
        return counts

    def are_candidate_pairs(self, pairs: Itemsets) -> NDArray[np.bool_]:
        is_frequent = np.isin(pairs, self.lattice[1].itemsets).all(axis=1)
        allowed: NDArray[np.bool_] = is_frequent & self.universe.may_pair(*pairs.T)
        return allowed


def _counted(rows: Sequence[Any], size: int) -> Counted:
    """Read rows whose fourth and fifth columns are `item_ids` and `support_count`."""
    ids = parse_integers(",".join(row[3] for row in rows).encode()).astype(np.int32)
    return Counted(ids.reshape(len(rows), size), np.array([row[4] for row in rows], np.int64))


def _as_keys(itemsets: Itemsets) -> NDArray[np.bytes_]:
    """View each itemset as one value that sorts as the itemset does."""
    return np.ascontiguousarray(itemsets, ">i4").view(f"S{4 * itemsets.shape[1]}").ravel()
