"""Sizing up a run without storing anything."""

from dataclasses import replace
from typing import Any, NamedTuple

from apriori_db.advice import advising
from apriori_db.api.inputs import get_input
from apriori_db.api.plan import Plan
from apriori_db.api.planning import fit_to_items, large_enough
from apriori_db.api.task import Task, open_task
from apriori_db.datasets.dataset import Dataset
from apriori_db.ledger.location import LedgerLocation, locate
from apriori_db.mining.loop import Miner
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback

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


@advising
def estimate(
    source: SourceLike | None = None,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> list[Estimate]:
    """Read a source as `mine` would, and estimate each run that it would make."""
    plan = Plan.of(options, source)
    with open_task(locate(db, schema), plan.execution, progress, stores=False) as task:
        # With no job, every day is read: the estimate is that of a run from scratch.
        found = get_input(task, source, plan.selection, plan.window, dataset=plan.execution.dataset)
        plan = fit_to_items(found, plan, plan.settings.exclude)
        found = large_enough(found, plan)
        task.start()
        plan = replace(plan, selection=found.selection)
        return [_estimate(task, dataset, plan) for dataset in found.datasets]


def _estimate(task: Task, dataset: Dataset, plan: Plan) -> Estimate:
    n_items, n_baskets, n_lines = len(dataset.items.texts), dataset.n_baskets, dataset.n_lines
    universe = plan.universe(dataset)
    with task.engine.counter(dataset, universe, plan.execution.counting) as counter:
        miner = Miner(counter, universe, plan.settings, lambda _: task.watch.check())
        settings, items = plan.settings, counter.items().counted
        min_count = settings.count_needed(n_baskets) or miner.top_threshold(settings.top or 1)
        items = items.where(items.counts >= min_count)
        n_pairs, n_within = miner.n_pairs(items), counter.pairs_within_baskets(items)
        method = "+".join(counter.plan_for_pairs(items))
    snapshot = n_lines * (len(str(n_items)) + 1) + n_baskets * _STORED_BASKET
    counts = n_items * _STORED_ITEM + min(n_pairs, n_within) * _STORED_PAIR
    return Estimate(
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
        ledger_bytes=counts + snapshot * plan.execution.snapshot,
        work_bytes=n_lines * _WORK_LINE + n_baskets * _WORK_BASKET,
    )
