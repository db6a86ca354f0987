"""Making runs and datasets."""

from collections.abc import Mapping
from typing import Any

from apriori_db.api.execution import Execution
from apriori_db.api.plan import Plan, selection_from
from apriori_db.api.planning import check_items, large_enough, plan_runs, refuse_mixed_categories
from apriori_db.api.run import Run
from apriori_db.api.running import count_runs
from apriori_db.api.task import open_task
from apriori_db.errors import UsageError
from apriori_db.ledger import datasets
from apriori_db.ledger.database import LedgerDatabase, LedgerLocation, locate
from apriori_db.ledger.datasets import DatasetInfo
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback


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
    if options.get("by"):
        raise UsageError("`by` makes several runs: call mine_by.")
    return _mine(locate(db, schema), source, options, progress)[0]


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


def _mine(
    database: LedgerDatabase,
    source: SourceLike | None,
    options: Mapping[str, Any],
    progress: ProgressCallback | None,
) -> list[Run]:
    plan = Plan.of(options, source)
    with open_task(database, plan.execution, progress) as task:
        found = task.input(source, plan.selection, plan.execution.dataset)
        check_items(found, plan, plan.settings.exclude)
        found = large_enough(found, plan)
        runs = plan_runs(task, found, plan, job=plan.execution.name)
        count_runs(task, runs)
    return [Run(database, run.run_id) for run in runs]


def import_dataset(
    source: SourceLike,
    *,
    name: str,
    db: LedgerLocation = None,
    schema: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> DatasetInfo:
    """Keep a source's baskets in the ledger under a name, for `mine(dataset=name)`."""
    if not name.strip() or len(name) > 200:
        raise UsageError("--name takes a name of 1 to 200 characters.")
    selection, database = selection_from(options, source), locate(db, schema)
    if selection.by:
        raise UsageError("A dataset is imported whole: leave out `by`.")
    with open_task(database, Execution(), progress) as task:
        found = task.read(source, selection)
        (dataset,) = found.datasets
        refuse_mixed_categories(dataset)
        origin = datasets.origin_of(dataset, found.source, found.selection)
        database.open(create=True)
        task.watch.stage("Storing the dataset")
        with database.writing() as connection:
            kept = datasets.keep_dataset(database, connection, dataset, origin)
            datasets.name_dataset(connection, kept.dataset_id, name, origin)
            database.refresh_statistics(connection)
            return next(each for each in datasets.list_datasets(connection) if each.dataset == name)
