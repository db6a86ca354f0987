"""Finishing the runs that have stopped."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from apriori_db.api.execution import RESUME_OPTIONS
from apriori_db.api.plan import given
from apriori_db.api.planning import PlannedRun
from apriori_db.api.rereading import plan_of, read_as_mined
from apriori_db.api.running import count_runs
from apriori_db.api.task import Task, open_task
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import LedgerError, SourceError, UsageError
from apriori_db.ledger.datasets import Keeper, options_json
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.runs import UNFINISHED, claim_run, unit_of
from apriori_db.options import flag_of
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback


def resume(
    run: StoredRun,
    source: SourceLike | None,
    changes: Mapping[str, Any],
    progress: ProgressCallback | None,
) -> None:
    """Finish a run, and every other unfinished one of its unit."""
    for name in given(changes).keys() - RESUME_OPTIONS:
        raise UsageError(f"`resume` cannot change {flag_of(name)}; `rerun` can.")
    unit = unit_of(run.database, run.record.unit_id)
    stopped = [StoredRun(run.database, each.run_id) for each in unit if each.status in UNFINISHED]
    if not stopped:
        raise LedgerError(
            f"Run {run.run_id} is {run.record.status}, so there is nothing to resume."
        )
    plan = plan_of(stopped[0]).overridden(changes)
    if (plan.settings.max_size or 2**31) < (n_levels := max(len(each.levels) for each in stopped)):
        raise UsageError(f"Run {run.run_id} has {n_levels} levels, more than --max-size.")
    with open_task(run.database, plan.execution, progress) as task:
        datasets = _own_datasets(task, stopped, source)
        lease, planned = task.start(), []
        taken = {"lease": lease.token, "engine": task.engine.description}
        taken["options"] = options_json(plan.recorded())
        with lease.writing() as connection:
            keeper = Keeper(run.database, connection)
            for each, dataset in zip(stopped, datasets, strict=True):
                kept = keeper.keep(dataset, {"source": each.record.source}, with_baskets=False)
                # Stored baskets lack the store's spellings of their items, which its SQL needs.
                afresh = {} if each.levels else {**kept.place, "lines_sql": None}
                claim_run(connection, each.record, **taken, **afresh)
                begun = each if each.levels else None
                planned.append(PlannedRun(each.run_id, plan, dataset, kept, begun))
        count_runs(task, planned, run.record.job)


def _own_datasets(
    task: Task, runs: Sequence[StoredRun], source: SourceLike | None
) -> list[Dataset]:
    if runs[0].record.dataset_id is not None:
        found: Sequence[Dataset | None] = [task.load(run.record.dataset_id) for run in runs]
    else:
        _, found = read_as_mined(task, runs, source)
    datasets = []
    for run, dataset in zip(runs, found, strict=True):
        if dataset is None or dataset.fingerprint != run.record.fingerprint:
            raise SourceError(
                f"The source has changed since run {run.run_id}, which kept no snapshot of it. "
                f"`apriori-db rerun --run {run.run_id}` mines it as it is now."
            )
        datasets.append(replace(dataset, group=run.record.by_value))
    return datasets
