"""The fate of any itemset in a run, from its stored supports alone."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from apriori_db.errors import LedgerError, UsageError
from apriori_db.ledger.datasets import stored_blocks
from apriori_db.ledger.reading import StoredRun, list_runs

Verdict = Literal[
    "frequent", "rejected", "pruned", "beyond max size", "excluded", "unknown item", "not reached"
]


@dataclass(frozen=True, kw_only=True)
class Fate:
    """What became of an itemset. `explanation` says it in a sentence."""

    verdict: Verdict
    explanation: str
    items: tuple[str, ...]
    labels: tuple[str, ...]
    n_baskets: int
    min_count: int | None
    support_count: int | None = None
    """Set if the itemset was counted."""
    short_by: int | None = None
    subset: tuple[str, ...] | None = None
    """For a pruned itemset, a smallest subset that is not frequent."""
    subset_count: int | None = None
    nearest: tuple[str, ...] = ()
    """For an unknown item, the nearest names."""
    sql: str | None = None
    """A standalone query that recounts the itemset."""
    sql_runs_on: str | None = None
    """The store, or the ledger where the source was not a database."""


def explain(run: StoredRun, names: Sequence[str]) -> Fate:
    if not names:
        raise UsageError("Name at least one item.")
    if not run.levels:
        raise LedgerError(f"Run {run.run_id} has not finished any level.")
    universe, record = run.universe, run.record
    n_baskets, min_count = record.n_baskets, record.min_count
    if unknown := [name for name in names if universe.find(name) is None]:
        return Fate(
            verdict="unknown item",
            explanation=" ".join(map(universe.unknown, unknown)),
            items=tuple(names),
            labels=tuple(names),
            n_baskets=n_baskets,
            min_count=min_count,
            nearest=tuple(close for name in unknown for close in universe.nearest(name)),
        )
    ids = _ids(run, names)
    sql, place = _recount_sql(run, ids)

    def shown(items: Sequence[int]) -> str:
        return "{" + ", ".join(universe.labels[item] for item in items) + "}"

    def fate(verdict: Verdict, explanation: str, **details: object) -> Fate:
        return Fate(
            verdict=verdict,
            explanation=f"{shown(ids)} {explanation}",
            items=tuple(universe.texts[item] for item in ids),
            labels=tuple(universe.labels[item] for item in ids),
            n_baskets=n_baskets,
            min_count=min_count,
            sql=sql,
            sql_runs_on=place,
            **details,  # type: ignore[arg-type]
        )

    def standing(count: int) -> str:
        share = f"{100 * count / n_baskets:.3g}%"
        return f"in {count:,} of {n_baskets:,} baskets ({share}); the threshold is {min_count:,}"

    if excluded := [item for item in ids if universe.excluded[item]]:
        return fate("excluded", f"was never counted: --exclude left out {shown(excluded)}.")
    if own := [item for item in ids if universe.categories[item] in ids]:
        return fate("excluded", f"was never counted: it pairs {shown(own)} with its own category.")
    count = _count(run, ids)
    if count >= min_count:
        return fate("frequent", f"is frequent: it is {standing(count)}.", support_count=count)
    if count >= 0:
        short = min_count - count
        reason = f"was counted and rejected, {short:,} short: it is {standing(count)}."
        return fate("rejected", reason, support_count=count, short_by=short)
    max_size = json.loads(record.options)["max_size"]
    if len(ids) > (max_size or len(ids)):
        return fate("beyond max size", f"was never counted: it is beyond --max-size {max_size}.")
    if subset := _infrequent_subset(run, ids):
        count = _count(run, subset)
        reason = f"was never counted: its subset {shown(subset)} is only {standing(count)}."
        texts = tuple(universe.texts[item] for item in subset)
        return fate("pruned", reason, subset=texts, subset_count=count)
    return fate("not reached", f"was not counted: the run stopped after level {len(run.levels)}.")


def baskets_holding(run: StoredRun, names: Sequence[str]) -> Iterator[str]:
    """Yield the keys of the stored baskets that hold all the named items."""
    if run.record.dataset_id is None:
        raise LedgerError(
            f"Run {run.run_id} kept no baskets (--no-snapshot). Its recount query can list them."
        )
    dataset_ids = np.cumsum(~run.universe.is_category) - 1
    wanted = [set(dataset_ids[_members(run, item)].tolist()) for item in _ids(run, names)]
    with run.database.reading() as connection:
        for block in stored_blocks(connection, run.record.dataset_id):
            found = json.loads(block)
            for members in wanted:
                found = {key: own for key, own in found.items() if not members.isdisjoint(own)}
            yield from found


def _ids(run: StoredRun, names: Sequence[str]) -> list[int]:
    ids = set()
    for name in names:
        if (item := run.universe.find(name)) is None:
            raise LedgerError(run.universe.unknown(name))
        ids.add(item)
    return sorted(ids)


def _members(run: StoredRun, item: int) -> list[int]:
    """Give the dataset's items that an item of the run stands for: a category has several."""
    return np.flatnonzero(run.universe.categories == item).tolist() or [item]


def _count(run: StoredRun, ids: Sequence[int]) -> int:
    return int(run.counts_of(np.array([ids], np.int32))[0])


def _infrequent_subset(run: StoredRun, ids: list[int]) -> list[int] | None:
    """Find a smallest one. All its own subsets are frequent, so it was counted."""
    for size in range(1, min(len(ids), len(run.levels) + 1)):
        subsets = np.array(list(combinations(ids, size)), np.int32)
        if len(infrequent := subsets[run.lattice.find(subsets) < 0]):
            return [int(item) for item in infrequent[0]]
    return None


def _literal(database: str, text: str) -> str:
    """Quote text in printable characters alone, so that the query can be copied from a screen."""
    if database.startswith(("mysql", "mariadb")) and ("\\" in text or not text.isprintable()):
        return f"_utf8mb4 x'{text.encode().hex()}'"
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    cast = "::json" if database.startswith("postgres") else ""
    return f"({_literal(database, json.dumps([text]))}{cast} ->> 0)"


def _recount_sql(run: StoredRun, ids: list[int]) -> tuple[str | None, str | None]:
    record = run.record
    literal = partial(_literal, record.source if record.lines_sql else run.database.description)

    def spellings(item: int) -> list[str]:
        row = run.item_rows[item]
        return json.loads(row.spellings) if row.spellings and record.lines_sql else [row.item]

    conditions = []
    if record.lines_sql:
        lines, place = f"({record.lines_sql}) AS order_lines", record.source
        if record.by_value is not None:
            conditions.append(f"by_value = {literal(record.by_value)}")
    elif dataset := list_runs(run.database, run.run_id)[0].dataset:
        lines = "apriori_transactions"
        if schema := run.database.schema_name:
            lines = '"' + schema.replace('"', '""') + f'".{lines}'
        place = run.database.description
        conditions.append(f"dataset = {literal(dataset)}")
    else:
        return None, None
    lists = [
        ", ".join(literal(text) for member in _members(run, item) for text in spellings(member))
        for item in ids
    ]
    conditions.append(f"item IN ({', '.join(lists)})")
    having = "\n    AND ".join(
        f"count(CASE WHEN item IN ({each}) THEN 1 END) > 0" for each in lists
    )
    return (
        "SELECT count(*) AS support_count FROM (\n"
        f"  SELECT basket FROM {lines}\n"
        f"  WHERE {' AND '.join(conditions)}\n"
        f"  GROUP BY basket\n  HAVING {having}\n) AS baskets;"
    ), place
