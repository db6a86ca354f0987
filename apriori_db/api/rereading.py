"""Going back to a stored run's plan and source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from apriori_db.api.inputs import Input, get_input
from apriori_db.api.plan import Plan
from apriori_db.api.task import Task
from apriori_db.databases.urls import describe, is_url, to_url
from apriori_db.datasets.dataset import Dataset, dated_fingerprint, positions_in
from apriori_db.datasets.days import within
from apriori_db.datasets.reading import NoBasketsError
from apriori_db.datasets.window import Span, Window
from apriori_db.errors import MASK, LedgerError, SourceError, UsageError, hide_passwords
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.registers import load_register
from apriori_db.options import flag_of
from apriori_db.sources.opening import SourceLike
from apriori_db.sources.selection import SQL_OPTIONS

SOURCE = "--source (in Python, source=)"


def plan_of(run: StoredRun) -> Plan:
    try:
        return Plan.of({**run.options, "engine": run.record.engine, "name": run.record.name})
    except (ValueError, TypeError, AttributeError) as error:
        raise LedgerError(f"The options of run {run.run_id} have been edited: {error}") from error


def read_again(
    task: Task,
    run: StoredRun,
    source: SourceLike | None,
    plan: Plan,
    *,
    job: str | None = None,
    in_engine: bool = True,
) -> Input:
    """Read a run's source as it is now."""
    for name in SQL_OPTIONS:
        recorded = run.options.get(name) or ""
        stand_in = recorded.replace(MASK, "secret")
        if getattr(plan.selection, name) == recorded != stand_in != hide_passwords(stand_in):
            raise UsageError(
                f"The {flag_of(name)} of run {run.run_id} held a password, which was not kept, so "
                f"it cannot be run as it stands. `rerun` takes the {flag_of(name)} again."
            )
    recorded = run.record.source
    if source is None:
        if not (is_url(recorded) or Path(recorded).is_absolute()):
            raise UsageError(f"Run {run.run_id} read {recorded}, which is gone. Give {SOURCE}.")
        # Where the ledger is the store, its URL has the password that the record lacks.
        is_ledger = is_url(recorded) and describe(to_url(recorded)) == run.database.description
        source = run.database.url if is_ledger else recorded
    try:
        return get_input(
            task, source, plan.selection, plan.window, job=job, in_engine=in_engine, is_new=False
        )
    except SourceError as error:
        if source is recorded and is_url(recorded) and "password" in str(error):
            way_out = f"A run keeps no password: give {SOURCE} the URL with it."
            raise SourceError(f"{str(error).rstrip('.')}. {way_out}") from error
        raise


def read_as_mined(
    task: Task, runs: Sequence[StoredRun], source: SourceLike | None, *, in_engine: bool = True
) -> tuple[str, list[Dataset | None]]:
    """Name the source, and give what it now holds of each run's group, in that run's days."""
    plan, records = plan_of(runs[0]), [run.record for run in runs]
    keeps_dateless = plan.window.keeps_dateless and not _was_imported_by_days(task, runs[0], plan)
    window = Window()
    if records[0].last_day and not keeps_dateless:
        first, last = min(r.first_day for r in records), max(r.last_day for r in records)
        window = Window(from_=str(first), to=str(last), per=plan.window.per)
    try:
        found = read_again(task, runs[0], source, replace(plan, window=window), in_engine=in_engine)
    except NoBasketsError:
        return records[0].source, [None] * len(runs)
    by_value = {dataset.group: dataset for dataset in found.datasets}

    def own(run: StoredRun) -> Dataset | None:
        dataset, record = by_value.get(None) or by_value.get(run.record.by_value), run.record
        if dataset and record.last_day:
            span = Span(record.first_day, record.last_day)
            dataset = within(dataset, span, keeps_dateless=keeps_dateless)
        return _labelled_as(run, dataset) if dataset and dataset.is_dated else dataset

    return found.source, list(map(own, runs))


def _was_imported_by_days(task: Task, run: StoredRun, plan: Plan) -> bool:
    """A stored dataset does not say whether its window left out the baskets with no date."""
    if plan.execution.dataset is None:
        return False
    return task.load(run.record.dataset_id, in_engine=False).segments[-1].day is not None


def _labelled_as(run: StoredRun, dataset: Dataset) -> Dataset:
    """Take the run's own labels, since those of a reading depend on which other days it covers."""
    with run.reading() as connection:
        register = load_register(
            run.database, connection, run.record.register_id, run.record.edition
        )
    codes = positions_in(register.texts, pa.array(dataset.items.texts, pa.string()))
    labels = register.labels.take(pa.array(codes, mask=codes < 0)).to_pylist()
    items = replace(dataset.items, labels=labels)
    return replace(dataset, items=items, fingerprint=dated_fingerprint(items, dataset.segments))
