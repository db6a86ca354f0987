"""Making runs and datasets."""

from collections.abc import Mapping
from typing import Any

from apriori_db.advice import advising
from apriori_db.api.inputs import get_input
from apriori_db.api.plan import Plan
from apriori_db.api.planning import fit_to_items, large_enough, plan_runs
from apriori_db.api.run import Run
from apriori_db.api.running import count_runs
from apriori_db.api.task import open_task
from apriori_db.errors import UsageError
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.location import LedgerLocation, locate
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback


@advising
def mine(
    source: SourceLike | None = None,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> Run:
    """Mine a source, or a stored `dataset`, into a new run of the ledger `db`.

    `source` is a path, a URL, an Engine, a table of any Arrow library or an iterable of baskets,
    and `query` may be a Select. One of `min_support`, `min_count` and `top` is required.
    """
    for name in filter(options.get, ("by", "per")):
        raise UsageError(f"`{name}` makes several runs: call mine_{name}.")
    return _mine(locate(db, schema), source, options, progress)[0]


@advising
def mine_by(
    source: SourceLike | None,
    by: str,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> list[Run]:
    """Make one run for each value of a column or SQL expression, all from one snapshot."""
    return _mine(locate(db, schema), source, {**options, "by": by}, progress)


@advising
def mine_per(
    source: SourceLike | None,
    per: str,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> list[Run]:
    """Make one run for each day, week, month, quarter or year. With `dataset`, give no source."""
    return _mine(locate(db, schema), source, {**options, "per": per}, progress)


def _mine(
    database: LedgerDatabase,
    source: SourceLike | None,
    options: Mapping[str, Any],
    progress: ProgressCallback | None,
) -> list[Run]:
    plan = Plan.of(options, source)
    dataset, job = plan.execution.dataset, plan.execution.name
    with open_task(database, plan.execution, progress) as task:
        found = get_input(task, source, plan.selection, plan.window, dataset=dataset, job=job)
        plan = fit_to_items(found, plan, plan.settings.exclude)
        runs = plan_runs(task, large_enough(found, plan), plan, job)
        count_runs(task, runs, job)
    return [Run(database, run.run_id) for run in runs]
