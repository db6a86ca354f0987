"""Keeping a source's baskets in the ledger, under a name."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from apriori_db.advice import advising
from apriori_db.api.execution import Execution
from apriori_db.api.inputs import get_input
from apriori_db.api.plan import given, selection_from
from apriori_db.api.planning import refuse_mixed_categories, run_name
from apriori_db.api.task import open_task
from apriori_db.datasets.window import Window
from apriori_db.errors import UsageError
from apriori_db.ledger import datasets
from apriori_db.ledger.database import LedgerDatabase
from apriori_db.ledger.datasets import DatasetInfo, Keeper
from apriori_db.ledger.location import LedgerLocation, locate
from apriori_db.options import part_for
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback


@advising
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
    if options.get("per"):
        raise UsageError("`per` makes several datasets: call import_per.")
    return _import(locate(db, schema), source, name, options, progress)[0]


@advising
def import_per(
    source: SourceLike,
    per: str,
    *,
    name: str,
    db: LedgerLocation = None,
    schema: str | None = None,
    progress: ProgressCallback | None = None,
    **options: Any,
) -> list[DatasetInfo]:
    """Keep a dataset for each period, named like `name: 2024-Q1`."""
    return _import(locate(db, schema), source, name, {**options, "per": per}, progress)


def _import(
    database: LedgerDatabase,
    source: SourceLike,
    name: str,
    options: Mapping[str, Any],
    progress: ProgressCallback | None,
) -> list[DatasetInfo]:
    if not isinstance(name, str) or not name.strip() or len(name) > 200:
        raise UsageError("--name takes a name of 1 to 200 characters.")
    selection, window = selection_from(options, source), Window(**part_for(Window, given(options)))
    if selection.by or window.lookback:
        raise UsageError("`by` and `lookback` are for mining, not for importing.")
    with open_task(database, Execution(), progress) as task:
        found = get_input(task, source, selection, window)
        names = [str(run_name(name, dataset.group)) for dataset in found.datasets]
        for dataset in found.datasets:
            refuse_mixed_categories(dataset)
        database.open(create=True)
        task.watch.stage("Storing the dataset")
        with database.writing() as connection:
            keeper = Keeper(database, connection)
            for own, dataset in zip(names, found.datasets, strict=True):
                origin = datasets.origin_of(
                    replace(dataset, group=None), found.source, found.selection
                )
                datasets.name_dataset(
                    connection, keeper.keep(dataset, origin).dataset_id, own, origin
                )
            database.refresh_statistics(connection)
            by_name = {each.dataset: each for each in datasets.list_datasets(connection)}
    return [by_name[own] for own in names]
