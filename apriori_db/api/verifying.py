"""Getting the baskets that some runs are to be held against, and verifying each run."""

import logging
from collections.abc import Sequence

from apriori_db.api.execution import Execution
from apriori_db.api.rereading import plan_of, read_as_mined
from apriori_db.api.task import Task, open_task
from apriori_db.audit.verify import Verification, find_problems
from apriori_db.audit.verify.audit import Audit
from apriori_db.audit.verify.views import view_problems
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import LedgerError
from apriori_db.ledger.reading import StoredRun
from apriori_db.sources.clock import reads_clock
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)
_CHANGED = "The stored baskets have been changed: they no longer give the run's fingerprint."
_CLOCK = (
    "The filter of run %d reads the clock, so what it selects depends on the day. "
    "Mine with --date and --last instead, which record their days."
)


def verify(
    runs: Sequence[StoredRun], source: SourceLike | None, progress: ProgressCallback | None
) -> list[Verification]:
    """Verify runs of one unit. A source is read once for them all."""
    for run in runs:
        if run.record.status == "running":
            raise LedgerError(f"Run {run.run_id} is still running. Verify it once it has ended.")
    first = runs[0]
    try:
        with open_task(first.database, Execution(), progress, stores=False) as task:
            known = view_problems(first.database)
            if source is None and all(run.record.dataset_id for run in runs):
                return [_against_stored(task, run, known) for run in runs]
            name, datasets = read_as_mined(task, runs, source, in_engine=False)
            if reads_clock(first.options):
                log.warning(_CLOCK, first.run_id)
            read = zip(runs, datasets, strict=True)
            return [_against_source(task, run, known, name, dataset) for run, dataset in read]
    finally:
        for run in runs:
            run.confirm()  # What another process has just done is no tampering.


def _against_stored(task: Task, run: StoredRun, known: Sequence[str]) -> Verification:
    dataset = task.load(run.record.dataset_id, in_engine=False)
    return _recounted(task, run, known, "its stored baskets", dataset)


def _against_source(
    task: Task, run: StoredRun, known: Sequence[str], name: str, dataset: Dataset | None
) -> Verification:
    stored = run.record.dataset_id and task.load(run.record.dataset_id, in_engine=False)
    if dataset and dataset.fingerprint == run.record.fingerprint:
        return _recounted(task, run, known, name, dataset)
    depends_on_day = reads_clock(run.options)
    return Verification(
        run_id=run.run_id,
        against=name,
        source_changed=not depends_on_day,
        depends_on_day=depends_on_day,
        changed_days=_changed_days(stored, dataset) if stored and stored.is_dated else (),
    )


def _recounted(
    task: Task, run: StoredRun, known: Sequence[str], against: str, dataset: Dataset
) -> Verification:
    plan = plan_of(run)
    problems: tuple[str, ...] = (_CHANGED,)
    if dataset.fingerprint == run.record.fingerprint:
        task.watch.stage("Recounting")
        audit = Audit(run, dataset, plan.universe(dataset), plan.settings, task.watch)
        problems = find_problems(audit, known)
    n_candidates = sum(level.n_candidates for level in run.levels)
    return Verification(
        run_id=run.run_id, against=against, n_candidates=n_candidates, problems=problems
    )


def _changed_days(stored: Dataset, now: Dataset | None) -> tuple[str, ...]:
    differing = set(stored.segments) ^ set(now.segments if now else ())
    return tuple(sorted({str(segment.day or "no date") for segment in differing}))
