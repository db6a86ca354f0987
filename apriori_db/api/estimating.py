"""Sizing up a run without storing anything."""

from dataclasses import replace
from typing import Any, NamedTuple

from apriori_db.api.job import open_job, with_query_text
from apriori_db.api.options import Plan
from apriori_db.ledger.database import LedgerLocation, locate
from apriori_db.sources.opening import SourceLike

# Rough bytes, from the packed forms in the ledger and the widest work tables of any engine.
_STORED_ITEM, _STORED_BASKET, _STORED_PAIR = 100, 12, 10
_WORK_LINE, _WORK_BASKET = 45, 120


class Estimate(NamedTuple):
    """What a run would meet at level 2. The counts are exact, and the bytes are rough."""

    by_value: str | None
    n_baskets: int
    n_lines: int
    n_items: int
    n_rows_dropped: int
    min_count: int
    n_frequent_items: int
    n_candidate_pairs: int
    n_pairs_within_baskets: int
    """The rows that the pair join yields."""
    method: str
    is_within_limit: bool
    ledger_bytes: int
    work_bytes: int


def estimate(
    source: SourceLike | None = None,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    by: str | None = None,
    **options: Any,
) -> list[Estimate]:
    """Read a source as `mine` would, and estimate each run that it would make."""
    plan = Plan.of(with_query_text(source, {**options, "by": by}))
    estimates = []
    with open_job(locate(db, schema), options, stores=False) as job:
        found = job.input(source, plan)
        plan = replace(plan, selection=found.selection)
        for dataset in found.datasets:
            n_items, n_baskets, n_lines = (
                len(dataset.items.texts),
                dataset.n_baskets,
                dataset.n_lines,
            )
            with job.miner(dataset, plan.universe(dataset), plan) as (miner, counter):
                min_count = plan.settings.count_needed(n_baskets) or miner.top_threshold(
                    plan.settings.top or 1
                )
                items = counter.items().counted
                items = items.where(items.counts >= min_count)
                n_pairs, n_within = miner.n_pairs(items), counter.pairs_within_baskets(items)
                method = "+".join(counter.plan_for_pairs(items))
            stored_line = len(str(n_items)) + 1
            snapshot = n_lines * stored_line + n_baskets * _STORED_BASKET if plan.snapshot else 0
            estimates.append(
                Estimate(
                    by_value=dataset.group,
                    n_baskets=n_baskets,
                    n_lines=n_lines,
                    n_items=n_items,
                    n_rows_dropped=dataset.n_rows_dropped,
                    min_count=min_count,
                    n_frequent_items=len(items),
                    n_candidate_pairs=n_pairs,
                    n_pairs_within_baskets=n_within,
                    method=method,
                    is_within_limit=min(n_pairs, n_within) <= plan.settings.candidate_limit(2),
                    ledger_bytes=snapshot
                    + n_items * _STORED_ITEM
                    + min(n_pairs, n_within) * _STORED_PAIR,
                    work_bytes=n_lines * _WORK_LINE + n_baskets * _WORK_BASKET,
                )
            )
    return estimates
