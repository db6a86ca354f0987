"""Resuming a stored run, repeating it, and verifying it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from apriori_db.api.execution import RESUME_OPTIONS, Execution
from apriori_db.api.inputs import get_input
from apriori_db.api.plan import given, option_named, selection_from
from apriori_db.api.planning import PlannedRun, fit_to_items, large_enough, plan_runs, run_name
from apriori_db.api.rereading import plan_of, read_again, read_as_mined
from apriori_db.api.running import count_runs
from apriori_db.api.task import Task, open_task
from apriori_db.audit.days import changed_days
from apriori_db.audit.verify import Verification, find_problems
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import LedgerError, SourceError, UsageError
from apriori_db.ledger.datasets import Keeper, options_json
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.runs import UNFINISHED, claim_run, unit_of
from apriori_db.mining.settings import as_names
from apriori_db.options import flag_of, part_for
from apriori_db.sources.clock import reads_clock
from apriori_db.sources.opening import SourceLike
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)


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
                "`apriori-db rerun` mines it as it is now."
            )
        datasets.append(replace(dataset, group=run.record.by_value))
    return datasets


def rerun(
    run: StoredRun,
    source: SourceLike | None,
    changes: Mapping[str, Any],
    progress: ProgressCallback | None,
    *,
    whole_unit: bool = False,
) -> list[int]:
    """Mine a run's own group again, or every group. Give the new runs' ids."""
    record, changes = run.record, dict(changes)
    without = dict.fromkeys(map(option_named, as_names(changes.pop("without", None) or ())))
    changes = given(changes, record.source if source is None else source)
    plan, universe = plan_of(run), run.universe
    # An item excluded by its label stays out even if the label has changed since.
    left_out = (text for text, out in zip(universe.texts, universe.excluded, strict=True) if out)
    exclude = tuple(dict.fromkeys((*plan.settings.exclude, *left_out)))
    name = _given_name(record)
    plan = replace(plan, execution=replace(plan.execution, name=name))
    changed = without | changes
    is_one_group = not (whole_unit or record.by_value is None or changed.keys() & {"per", "by"})
    # Trying other options must not change what a job's readers see, nor its later nights.
    is_trial = changed.keys() - part_for(Execution, changed) and "name" not in changed
    if name and is_trial and not (whole_unit or is_one_group):
        log.info("This run stays out of the job %r. To change the job, give it as --run.", name)
        without |= dict.fromkeys(("name", "keep", "lookback"))
    plan = plan.overridden({"exclude": exclude}).overridden(changes, without)
    job = plan.execution.name
    if is_one_group:  # It must not pass for the whole of its job, nor push that out.
        job = job and run_name(job, record.by_value)
    with open_task(run.database, plan.execution, progress) as task:
        if (dataset := plan.execution.dataset) is not None and source is None:
            # The recorded columns were applied on import. New ones cannot be, and are refused.
            for name in part_for(Selection, without):
                raise UsageError(f"A --dataset keeps its {flag_of(name)}. Give --source too.")
            found = get_input(task, None, selection_from(changes), plan.window, dataset=dataset)
        else:
            plan = replace(plan, execution=replace(plan.execution, dataset=None))
            found = read_again(task, run, source, plan, job=None if is_one_group else job)
        if is_one_group:
            if not (own := [each for each in found.datasets if each.group == record.by_value]):
                raise SourceError(f"The source has no baskets for {record.by_value!r} now.")
            found = replace(found, datasets=own, n_skipped=len(found.datasets) - 1)
        plan = fit_to_items(found, plan, changes.get("exclude", ()))
        runs = plan_runs(task, found if is_one_group else large_enough(found, plan), plan, job)
        count_runs(task, runs, job)
    return [each.run_id for each in runs]


def _given_name(record: Any) -> str | None:
    """Give the `--name` that a run's name was made from."""
    if record.name in (None, run_name(None, record.by_value)):
        return None
    return str(record.name).removesuffix(run_name("", record.by_value) or "")


def verify(
    run: StoredRun, source: SourceLike | None, progress: ProgressCallback | None
) -> Verification:
    record, plan = run.record, plan_of(run)
    with open_task(run.database, Execution(), progress, stores=False) as task:
        stored = record.dataset_id and task.load(record.dataset_id, in_engine=False)
        dataset: Dataset | None
        if source is None and stored:
            against, dataset = "its stored baskets", stored
        else:
            against, (dataset,) = read_as_mined(task, [run], source, in_engine=False)
            if depends_on_day := reads_clock(run.options):
                log.warning(_CLOCK, run.run_id)
            if dataset is None or dataset.fingerprint != record.fingerprint:
                return Verification(
                    run_id=run.run_id,
                    against=against,
                    source_changed=not depends_on_day,
                    depends_on_day=depends_on_day,
                    changed_days=changed_days(stored, dataset) if stored else (),
                )
        return Verification(
            run_id=run.run_id,
            against=against,
            n_candidates=sum(level.n_candidates for level in run.levels),
            problems=find_problems(run, dataset, plan.universe(dataset), plan.settings, task.watch),
        )


_CLOCK = (
    "The filter of run %d reads the clock, so what it selects depends on the day. "
    "Mine with --date and --last instead, which record their days."
)
