"""Going back to a stored run's baskets or source: resume, rerun and verify."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from apriori_db.api.job import Input, Job, open_job, with_query_text
from apriori_db.api.mining import given_name, mine_input
from apriori_db.api.options import Plan, selection_from
from apriori_db.api.run import Run
from apriori_db.audit.verify import Verification, find_problems
from apriori_db.databases.urls import describe, is_url, to_url
from apriori_db.errors import LedgerError, SourceError, UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.writing import RunWriter, claim_run
from apriori_db.mining.levels import Lattice
from apriori_db.mining.settings import as_names
from apriori_db.sources.opening import SourceLike


def resume(run: StoredRun, source: SourceLike | None, options: Mapping[str, Any]) -> Run:
    record = run.record
    if record.status in ("complete", "running"):
        raise LedgerError(f"Run {run.run_id} is {record.status}, so there is nothing to resume.")
    plan = _plan(run).overridden(options)
    if (plan.settings.max_size or len(run.levels)) < len(run.levels):
        raise UsageError(f"Run {run.run_id} has {len(run.levels)} levels, more than --max-size.")
    with _job_like(run, options) as job:
        if record.dataset_id is not None:
            dataset = job.load(record.dataset_id)
        else:
            found = _read_again(job, run, source, plan).datasets
            if [each.fingerprint for each in found] != [record.fingerprint]:
                raise SourceError(
                    f"The source has changed since run {run.run_id}, which kept no snapshot of it. "
                    "`apriori-db rerun` mines it as it is now."
                )
            (dataset,) = found
        universe, token = plan.universe(dataset), job.lease.token
        lattice = run.lattice if run.levels else Lattice(len(universe))
        taken = {"lease": token, "engine": job.engine.description, "options": plan.as_json()}
        claim_run(run.database, run.run_id, record.lease, **taken)
        writer = RunWriter(job.lease, run.run_id, job.watch)
        job.finish(writer, dataset, universe, plan, lattice, record.min_count)
    return Run(run.database, run.run_id)


def rerun(run: StoredRun, source: SourceLike | None, options: Mapping[str, Any]) -> Run:
    record = run.record
    # An item excluded by its label stays out even if the label has changed since.
    plan, universe = _plan(run), run.universe
    left_out = (text for text, out in zip(universe.texts, universe.excluded, strict=True) if out)
    plan = plan.overridden({"exclude": tuple(dict.fromkeys((*plan.settings.exclude, *left_out)))})
    changes = with_query_text(record.source if source is None else source, options)
    plan = plan.overridden(changes)
    with _job_like(run, options) as job:
        if plan.dataset is not None and source is None:
            # The recorded columns were applied on import. New ones cannot be, and are refused.
            found = job.input(None, replace(plan, selection=selection_from(changes)))
        else:
            plan = replace(plan, dataset=None)
            found = _read_again(job, run, source, plan)
        if not found.datasets:
            raise SourceError(f"The source has no baskets for {record.by_value!r} now.")
        name = options.get("name") or given_name(record.name, record.by_value)
        return mine_input(job, found, plan, name, as_names(options.get("exclude") or ()))[0]


def verify(run: StoredRun, source: SourceLike | None, options: Mapping[str, Any]) -> Verification:
    record, plan = run.record, _plan(run)
    with open_job(run.database, options, stores=False) as job:
        if source is None and record.dataset_id is not None:
            against, dataset = "its stored baskets", job.load(record.dataset_id, in_engine=False)
        else:
            found = _read_again(job, run, source, plan, in_engine=False)
            against = found.source
            if [each.fingerprint for each in found.datasets] != [record.fingerprint]:
                return Verification(run_id=run.run_id, against=against, source_changed=True)
            (dataset,) = found.datasets
        return Verification(
            run_id=run.run_id,
            against=against,
            n_candidates=sum(level.n_candidates for level in run.levels),
            problems=find_problems(run, dataset, plan.universe(dataset), plan.settings, job.watch),
        )


def _plan(run: StoredRun) -> Plan:
    try:
        return Plan.of(run.options)
    except (ValueError, TypeError, AttributeError) as error:
        raise LedgerError(f"The options of run {run.run_id} have been edited: {error}") from error


def _job_like(run: StoredRun, options: Mapping[str, Any]) -> AbstractContextManager[Job]:
    return open_job(run.database, {**options, "engine": options.get("engine") or run.record.engine})


def _read_again(
    job: Job, run: StoredRun, source: SourceLike | None, plan: Plan, *, in_engine: bool = True
) -> Input:
    """Read a run's lines as they are now. Under `--by`, only its own group is given."""
    recorded = run.record.source
    if source is None:
        if not (is_url(recorded) or Path(recorded).is_absolute()):
            raise UsageError(f"Run {run.run_id} read {recorded}, which is gone. Give --source.")
        # Where the ledger is the store, its URL has the password that the record lacks.
        is_ledger = is_url(recorded) and describe(to_url(recorded)) == run.database.description
        source = run.database.url if is_ledger else recorded
    try:
        found = job.read(source, plan.selection, in_engine=in_engine)
    except SourceError as error:
        if source is recorded and is_url(recorded) and "password" in str(error):
            way_out = "A run keeps no password: give --source the URL with it."
            raise SourceError(f"{str(error).rstrip('.')}. {way_out}") from error
        raise
    own = [dataset for dataset in found.datasets if dataset.group == run.record.by_value]
    return replace(found, datasets=own)
