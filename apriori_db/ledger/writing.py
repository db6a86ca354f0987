"""Writing a run: its record, each level in one transaction, its rules and its end."""

import json
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import count, repeat
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, insert, select, update

from apriori_db.datasets.json_text import json_rows
from apriori_db.errors import LedgerError
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase, now
from apriori_db.ledger.datasets import free_if_unused, take_turn
from apriori_db.ledger.pair_rows import pack_pairs
from apriori_db.mining.levels import Counted, Lattice, Level
from apriori_db.mining.rules import RuleSet
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch

_ROWS_AT_ONCE = 100_000


class RunWriter:
    """Writes to a run for as long as the run is under this writer's lease."""

    def __init__(self, database: LedgerDatabase, run_id: int, lease: str, watch: Watch) -> None:
        self.database, self.run_id = database, run_id
        self._lease, self._watch = lease, watch

    def commit_level(
        self,
        level: Level,
        lattice: Lattice,
        universe: Universe,
        spellings: Mapping[str, list[str]],
    ) -> None:
        """Store the lattice's newest level."""
        run_id, size, frequent = self.run_id, level.counted.size, level.frequent
        frequent_ids = lattice[1].itemsets[:, 0].astype(np.int64)
        with self.database.writing() as connection:

            def load(into: Any, rows: Any) -> None:
                self.database.insert(connection, into, rows)

            self._update(connection, min_count=level.min_count)
            summary = level.n_candidates, len(frequent), level.method, level.sql, level.seconds
            load(schema.levels, [(run_id, size, *summary)])
            ids = count(lattice.first_id(size))
            # Closed and not maximal is the commonest case; `complete` corrects the rest.
            rows = ((run_id, next(ids), size, *row, 1, 0) for row in self._rows(frequent))
            load(schema.itemsets, rows)
            if size == 1:
                load(schema.run_items, self._item_rows(level.counted, universe, spellings))
                load(schema.frequent_items, zip(repeat(run_id), count(), frequent_ids.tolist()))
            elif size == 2:
                packed = pack_pairs(level.counted, frequent_ids, level.min_count)
                load(schema.rejected_pairs, ((run_id, *row) for row in packed))
            else:
                rejected = self._rows(level.counted.where(level.counted.counts < level.min_count))
                placed = ((run_id, size, place, *row) for place, row in enumerate(rejected))
                load(schema.rejected_itemsets, placed)

    def complete(
        self, lattice: Lattice, max_size: int | None, rules: tuple[RuleSet, Fraction] | None
    ) -> None:
        """Mark the closed and maximal itemsets, store any rules, and publish the run."""
        itemsets = schema.itemsets
        own = update(itemsets).where(itemsets.c.run_id == self.run_id)
        marks = [lattice.closed_and_maximal(level.size) for level in lattice.levels]
        closed, maximal = map(np.concatenate, zip(*marks, strict=True))
        with self.database.writing() as connection:
            self._update(connection, status="complete", finished_at=now(), error=None)
            for marked, values in (
                (~closed, {"is_closed": False}),
                (maximal, {"is_maximal": True}),
            ):
                ids = json.dumps((np.flatnonzero(marked) + 1).tolist())
                listed = itemsets.c.itemset_id.in_(self.database.listed(ids))
                connection.execute(own.where(listed).values(values))
            if max_size:
                unknown = own.where(itemsets.c.size == max_size)
                connection.execute(unknown.values(is_closed=None, is_maximal=None))
            if rules:
                replace_rules(self.database, connection, self.run_id, *rules, self._watch)

    def end(self, status: str, error: str) -> None:
        with self.database.writing() as connection:
            self._update(connection, status=status, error=error, finished_at=now())

    def _update(self, connection: Connection, **values: Any) -> None:
        runs = schema.runs
        ours = (runs.c.run_id == self.run_id) & (runs.c.lease == self._lease)
        change = update(runs).where(ours, runs.c.status != "complete").values(values)
        if not connection.execute(change).rowcount:
            raise LedgerError(f"Run {self.run_id} was deleted or resumed by another process.")

    def _rows(self, counted: Counted) -> Iterator[tuple[str, int]]:
        for start in range(0, len(counted), _ROWS_AT_ONCE):
            self._watch.check()
            rows = slice(start, start + _ROWS_AT_ONCE)
            yield from zip(
                json_rows(counted.itemsets[rows]), counted.counts[rows].tolist(), strict=True
            )

    def _item_rows(
        self, counted: Counted, universe: Universe, spellings: Mapping[str, list[str]]
    ) -> Iterator[tuple[Any, ...]]:
        counts = dict(zip(counted.itemsets[:, 0].tolist(), counted.counts.tolist(), strict=True))
        described = zip(universe.texts, universe.labels, universe.categories.tolist(), strict=True)
        for item, (text, label, category) in enumerate(described):
            yield (
                self.run_id,
                item,
                text,
                None if label == text else label,
                json.dumps(spellings[text]) if text in spellings else None,
                None if category < 0 else category,
                counts.get(item),
            )


def start_run(connection: Connection, run_id: int, **record: Any) -> None:
    values = {"run_id": run_id, "status": "running", "started_at": now(), **record}
    connection.execute(insert(schema.runs), values)


def claim_run(database: LedgerDatabase, run_id: int, old_lease: str, **record: Any) -> None:
    """Take over an unfinished run, unless another process has just done so."""
    runs = schema.runs
    unfinished = (runs.c.lease == old_lease) & runs.c.status.in_(("interrupted", "failed"))
    values = {"status": "running", "error": None, "finished_at": None, **record}
    with database.writing() as connection:
        claim = update(runs).where(runs.c.run_id == run_id, unfinished).values(values)
        if not connection.execute(claim).rowcount:
            raise LedgerError(f"Run {run_id} was deleted or resumed by another process.")


def replace_rules(
    database: LedgerDatabase,
    connection: Connection,
    run_id: int,
    rules: RuleSet,
    min_confidence: Fraction,
    watch: Watch,
) -> None:
    runs = schema.runs
    noted = {"min_confidence": str(min_confidence), "n_rules": len(rules)}
    if not connection.execute(update(runs).where(runs.c.run_id == run_id).values(noted)).rowcount:
        raise LedgerError(f"Run {run_id} was deleted by another process.")
    connection.execute(delete(schema.rules).where(schema.rules.c.run_id == run_id))
    order = np.argsort(rules.antecedents.astype(np.int64) << 32 | rules.consequents)

    def rows() -> Iterator[tuple[int, ...]]:
        for start in range(0, len(rules), _ROWS_AT_ONCE):
            watch.check()
            some = rules.where(order[start : start + _ROWS_AT_ONCE])
            columns = some.antecedents, some.consequents, some.counts[2]
            yield from zip(repeat(run_id), *(column.tolist() for column in columns))

    database.insert(connection, schema.rules, rows())


def delete_run(database: LedgerDatabase, run_id: int) -> None:
    """Delete a run, and its dataset if that has no name and no other run."""
    runs = schema.runs
    with database.writing() as connection:
        take_turn(connection)
        record = connection.execute(
            select(runs).where(runs.c.run_id == run_id).with_for_update()
        ).first()
        if record is None:
            raise LedgerError(f"There is no run {run_id}. `apriori-db runs` lists them.")
        if record.status == "running":
            raise LedgerError(f"Run {run_id} is still running. Stop it before deleting it.")
        for table in schema.RUN_TABLES:
            connection.execute(delete(table).where(table.c.run_id == run_id))
        if record.dataset_id is not None:
            free_if_unused(connection, record.dataset_id)
