"""Making runs and datasets."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from apriori_db.api.job import Input, Job, open_job, with_query_text
from apriori_db.api.options import Plan, selection_from
from apriori_db.api.run import Run
from apriori_db.errors import LimitError, SourceError, UsageError
from apriori_db.ledger import datasets
from apriori_db.ledger.database import LedgerDatabase, LedgerLocation, locate
from apriori_db.ledger.datasets import DatasetInfo
from apriori_db.mining.levels import Lattice
from apriori_db.sources.opening import SourceLike
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)


def mine(
    source: SourceLike | None = None,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    **options: Any,
) -> Run:
    """Mine a source, or a stored `dataset`, into a new run of the ledger `db`.

    `source` is a path, a URL, an Engine, a DataFrame or an iterable of baskets, and `query` may be
    a Select. One of `min_support`, `min_count` and `top` is required.
    """
    if "by" in options:
        raise UsageError("`by` makes several runs: call mine_by.")
    return _mine(locate(db, schema), source, options)[0]


def mine_by(
    source: SourceLike,
    by: str,
    *,
    db: LedgerLocation = None,
    schema: str | None = None,
    **options: Any,
) -> list[Run]:
    """Make one run for each value of a column or SQL expression, all from one snapshot."""
    return _mine(locate(db, schema), source, {**options, "by": by})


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
    selection, database = selection_from(with_query_text(source, options)), locate(db, schema)
    with open_job(database, {"progress": progress}) as job:
        found = job.read(source, selection)
        (dataset,) = found.datasets
        origin = datasets.origin_of(dataset, found.source, found.selection)
        database.open(create=True)
        job.watch.stage("Storing the dataset")
        with database.writing() as connection:
            dataset_id = datasets.keep_dataset(database, connection, dataset, origin, job.watch)
            datasets.name_dataset(connection, dataset_id, name, origin)
            return next(each for each in datasets.list_datasets(connection) if each.dataset == name)


def _mine(
    database: LedgerDatabase, source: SourceLike | None, options: Mapping[str, Any]
) -> list[Run]:
    plan = Plan.of(with_query_text(source, options))
    with open_job(database, options) as job:
        found = job.input(source, plan)
        return mine_input(
            job, found, plan, options.get("name"), new_exclusions=plan.settings.exclude
        )


def mine_input(
    job: Job, found: Input, plan: Plan, name: str | None, new_exclusions: tuple[str, ...]
) -> list[Run]:
    """Mine each dataset. A name newly given to `exclude` must be that of an item."""
    plan = replace(plan, selection=found.selection)
    universes = [plan.universe(dataset) for dataset in found.datasets]
    for excluded in new_exclusions:
        if not any(universe.named(excluded) for universe in universes):
            raise SourceError(f"In --exclude: {universes[0].unknown(excluded)}")
    runs: list[Run] = []
    past_limit = []
    try:
        for dataset, universe in zip(found.datasets, universes, strict=True):
            writer = job.start(found, dataset, plan, _run_name(name, dataset.group))
            min_count = plan.settings.count_needed(dataset.n_baskets)
            try:
                job.finish(writer, dataset, universe, plan, Lattice(len(universe)), min_count)
            except LimitError as error:
                if dataset.group is None:
                    raise
                past_limit.append((dataset.group, error))
            runs.append(Run(job.database, writer.run_id))
    finally:
        if unstarted := [each.group for each in found.datasets[len(runs) + 1 :]]:
            log.warning("%d later groups have no run, from %r on.", len(unstarted), unstarted[0])
    if past_limit:
        groups = ", ".join(repr(group) for group, _ in past_limit)
        raise LimitError(f"Every group has its run, but {groups} met a limit. {past_limit[0][1]}")
    return runs


def _run_name(name: str | None, group: str | None) -> str | None:
    if group is None:
        return name
    return (group or "(blank)") if name is None else f"{name}: {group or '(blank)'}"


def given_name(run_name: str | None, group: str | None) -> str | None:
    """Give the `--name` that a run's name was made from."""
    if run_name is None or run_name == _run_name(None, group):
        return None
    return run_name.removesuffix(_run_name("", group) or "")
