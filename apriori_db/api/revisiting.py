"""Going back to a stored run's baskets or source: resume, rerun and verify."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from apriori_db.api.execution import RESUME_OPTIONS, Execution
from apriori_db.api.plan import Plan, given, selection_from
from apriori_db.api.planning import PlannedRun, check_items, plan_runs, run_name
from apriori_db.api.running import count_runs
from apriori_db.api.task import Input, Task, open_task
from apriori_db.audit.verify import Verification, find_problems
from apriori_db.databases.urls import describe, is_url, to_url
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import MASK, LedgerError, SourceError, UsageError, hide_passwords
from apriori_db.ledger.datasets import keep_dataset, options_json
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.runs import UNFINISHED, claim_run, unit_of
from apriori_db.options import flag_of
from apriori_db.sources.opening import SourceLike
from apriori_db.sources.selection import SQL_OPTIONS, Selection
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
    plans = [_plan(each).overridden(changes) for each in stopped]
    for each, plan in zip(stopped, plans, strict=True):
        if (plan.settings.max_size or len(each.levels)) < len(each.levels):
            raise UsageError(
                f"Run {each.run_id} has {len(each.levels)} levels, more than --max-size."
            )
    with open_task(run.database, plans[0].execution, progress) as task:
        datasets = _own_datasets(task, stopped, source, plans[0].selection)
        lease, planned = task.start(), []
        with lease.writing() as connection:
            for each, plan, dataset in zip(stopped, plans, datasets, strict=True):
                kept = keep_dataset(run.database, connection, dataset, None)
                taken = {"lease": lease.token, "engine": task.engine.description}
                taken["options"] = options_json(plan.recorded())
                # Stored baskets do not say how the store spells their items, as its SQL must.
                afresh = {} if each.levels else {**kept.place, "lines_sql": None}
                claim_run(connection, each.record, **taken, **afresh)
                planned.append(
                    PlannedRun(each.run_id, plan, dataset, kept, each if each.levels else None)
                )
        count_runs(task, planned)


def _own_datasets(
    task: Task, runs: list[StoredRun], source: SourceLike | None, selection: Selection
) -> list[Dataset]:
    if runs[0].record.dataset_id is not None:
        return [replace(task.load(r.record.dataset_id), group=r.record.by_value) for r in runs]
    found = {each.group: each for each in _read_again(task, runs[0], source, selection).datasets}
    for run in runs:
        if getattr(found.get(run.record.by_value), "fingerprint", None) != run.record.fingerprint:
            raise SourceError(
                f"The source has changed since run {run.run_id}, which kept no snapshot of it. "
                "`apriori-db rerun` mines it as it is now."
            )
    return [found[run.record.by_value] for run in runs]


def rerun(
    run: StoredRun,
    source: SourceLike | None,
    changes: Mapping[str, Any],
    progress: ProgressCallback | None,
) -> list[int]:
    """Mine a run's own group again, and give the new run's id."""
    record, changes = run.record, given(changes, run.record.source if source is None else source)
    plan, universe = _plan(run), run.universe
    # An item excluded by its label stays out even if the label has changed since.
    left_out = (text for text, out in zip(universe.texts, universe.excluded, strict=True) if out)
    exclude = tuple(dict.fromkeys((*plan.settings.exclude, *left_out)))
    plan = plan.overridden({"exclude": exclude, "name": _given_name(record), **changes})
    with open_task(run.database, plan.execution, progress) as task:
        if plan.execution.dataset is not None and source is None:
            # The recorded columns were applied on import. New ones cannot be, and are refused.
            found = task.input(None, selection_from(changes), plan.execution.dataset)
        else:
            plan = replace(plan, execution=replace(plan.execution, dataset=None))
            found = _read_again(task, run, source, plan.selection)
        if not (own := [each for each in found.datasets if each.group == record.by_value]):
            raise SourceError(f"The source has no baskets for {record.by_value!r} now.")
        found = replace(found, datasets=own)
        check_items(found, plan, changes.get("exclude", ()))
        # One group must not pass for the whole of its job.
        job = plan.execution.name and run_name(plan.execution.name, record.by_value)
        runs = plan_runs(task, found, plan, job)
        count_runs(task, runs)
    return [each.run_id for each in runs]


def verify(
    run: StoredRun, source: SourceLike | None, progress: ProgressCallback | None
) -> Verification:
    record, plan = run.record, _plan(run)
    with open_task(run.database, Execution(), progress, stores=False) as task:
        if source is None and record.dataset_id is not None:
            against, dataset = "its stored baskets", task.load(record.dataset_id, in_engine=False)
        else:
            found = _read_again(task, run, source, plan.selection, in_engine=False)
            against = found.source
            own = [each for each in found.datasets if each.group == record.by_value]
            if [each.fingerprint for each in own] != [record.fingerprint]:
                return Verification(run_id=run.run_id, against=against, source_changed=True)
            (dataset,) = own
        return Verification(
            run_id=run.run_id,
            against=against,
            n_candidates=sum(level.n_candidates for level in run.levels),
            problems=find_problems(run, dataset, plan.universe(dataset), plan.settings, task.watch),
        )


def _plan(run: StoredRun) -> Plan:
    try:
        return Plan.of({**run.options, "engine": run.record.engine})
    except (ValueError, TypeError, AttributeError) as error:
        raise LedgerError(f"The options of run {run.run_id} have been edited: {error}") from error


def _given_name(record: Any) -> str | None:
    """Give the `--name` that a run's name was made from."""
    if record.name in (None, run_name(None, record.by_value)):
        return None
    return str(record.name).removesuffix(run_name("", record.by_value) or "")


def _read_again(
    task: Task,
    run: StoredRun,
    source: SourceLike | None,
    selection: Selection,
    *,
    in_engine: bool = True,
) -> Input:
    """Read a run's lines as they are now."""
    for name in SQL_OPTIONS:
        recorded = run.options.get(name) or ""
        stand_in = recorded.replace(MASK, "secret")
        if getattr(selection, name) == recorded != stand_in != hide_passwords(stand_in):
            raise UsageError(
                f"The {flag_of(name)} of run {run.run_id} held a password, which was not kept, so "
                f"it cannot be run as it stands. `rerun` takes the {flag_of(name)} again."
            )
    recorded = run.record.source
    if source is None:
        if not (is_url(recorded) or Path(recorded).is_absolute()):
            raise UsageError(f"Run {run.run_id} read {recorded}, which is gone. Give --source.")
        # Where the ledger is the store, its URL has the password that the record lacks.
        is_ledger = is_url(recorded) and describe(to_url(recorded)) == run.database.description
        source = run.database.url if is_ledger else recorded
    try:
        return task.read(source, selection, in_engine=in_engine)
    except SourceError as error:
        if source is recorded and is_url(recorded) and "password" in str(error):
            way_out = "A run keeps no password: give --source the URL with it."
            raise SourceError(f"{str(error).rstrip('.')}. {way_out}") from error
        raise
