"""The fate of any itemset in a run, from its stored supports alone, and the baskets with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any, Literal

import numpy as np

from apriori_db.audit.query import members_of, standalone_query
from apriori_db.errors import LedgerError, UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.results.baskets import stored_dataset
from apriori_db.results.labels import readable_names
from apriori_db.results.names import find_item, items_named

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
    """The store, or the ledger where the store could not give the same baskets again."""


def explain(run: StoredRun, names: Sequence[str]) -> Fate:
    if not names:
        raise UsageError("Name at least one item.")
    if not run.levels:
        raise LedgerError(f"Run {run.run_id} has not finished any level.")
    universe, record = run.universe, run.record
    n_baskets, min_count = record.n_baskets, record.min_count
    if unknown := [name for name in names if find_item(run, name) is None]:
        return Fate(
            verdict="unknown item",
            explanation=" ".join(map(universe.unknown, unknown)),
            items=tuple(names),
            labels=tuple(names),
            n_baskets=n_baskets,
            min_count=min_count,
            nearest=tuple(close for name in unknown for close in universe.nearest(name)),
        )
    ids = items_named(run, names)
    sql, place = standalone_query(run, ids)

    name_of = {item: (universe.texts[item], universe.labels[item]) for item in ids}
    readable = readable_names(name_of.values(), [run])

    def shown(items: Sequence[int]) -> str:
        return "{" + ", ".join(readable[name_of[item]] for item in items) + "}"

    def fate(verdict: Verdict, explanation: str, **details: Any) -> Fate:
        return Fate(
            verdict=verdict,
            explanation=f"{shown(ids)} {explanation}",
            items=tuple(universe.texts[item] for item in ids),
            labels=tuple(universe.labels[item] for item in ids),
            n_baskets=n_baskets,
            min_count=min_count,
            sql=sql,
            sql_runs_on=place,
            **details,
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
    max_size = run.options["max_size"]
    if max_size and len(ids) > max_size:
        return fate("beyond max size", f"was never counted: it is beyond --max-size {max_size}.")
    if subset := _infrequent_subset(run, ids):
        count = _count(run, subset)
        reason = f"was never counted: its subset {shown(subset)} is only {standing(count)}."
        texts = tuple(universe.texts[item] for item in subset)
        return fate("pruned", reason, subset=texts, subset_count=count)
    return fate("not reached", f"was not counted: the run stopped after level {len(run.levels)}.")


def baskets_holding(run: StoredRun, names: Sequence[str]) -> Iterator[str]:
    """Yield the keys of the stored baskets that hold all the named items."""
    dataset_ids = np.cumsum(~run.universe.is_category) - 1
    wanted = [dataset_ids[members_of(run, item)] for item in items_named(run, names)]
    with stored_dataset(run) as dataset:
        for baskets in (load() for load in dataset.blocks):
            lists = baskets["items"]
            items, rows = dataset.ids[lists.flatten()], lists.value_parent_indices().to_numpy()
            found = reduce(np.intersect1d, (rows[np.isin(items, own)] for own in wanted), rows)
            yield from baskets["key"].take(found).to_pylist()


def _count(run: StoredRun, ids: Sequence[int]) -> int:
    itemset = np.array([ids], np.int32)
    count = run.frequent_counts(itemset)[0]
    return int(count if count >= 0 else run.rejected_counts(itemset)[0])


def _infrequent_subset(run: StoredRun, ids: list[int]) -> list[int] | None:
    """Find a smallest one. All its own subsets are frequent, so it was counted."""
    for size in range(1, min(len(ids), len(run.levels) + 1)):
        subsets = np.array(list(combinations(ids, size)), np.int32)
        if len(infrequent := subsets[run.frequent_counts(subsets) < 0]):
            return [int(item) for item in infrequent[0]]
    return None
