"""From datasets to runs that are on record and have yet to be counted."""

import logging
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

from apriori_db.api.inputs import Input
from apriori_db.api.plan import Plan
from apriori_db.api.task import Task
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.window import Span, period_of
from apriori_db.errors import SourceError, UsageError, hide_passwords
from apriori_db.ledger.datasets import Keeper, Kept, options_json, origin_of
from apriori_db.ledger.jobs import latest_unit
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.runs import start_unit
from apriori_db.version import __version__

log = logging.getLogger(__name__)
_MOST_LISTED = 20


@dataclass(frozen=True)
class PlannedRun:
    run_id: int
    plan: Plan
    dataset: Dataset
    kept: Kept
    begun: StoredRun | None = None
    """The run as it stands, if it has levels already."""
    previous: Any = None
    """The record of the same group's run in the job's last unit."""


def plan_runs(task: Task, found: Input, plan: Plan, job: str | None) -> list[PlannedRun]:
    """Record a run for each dataset, and keep the datasets, all in one transaction."""
    plan = replace(plan, selection=found.selection)
    lease, support = task.start(), plan.settings.support
    has_secret = found.lines_sql and hide_passwords(found.lines_sql) != found.lines_sql
    common = {
        "job": job,
        "source": found.source,
        "engine": task.engine.description,
        "options": options_json(plan.recorded()),
        "version": __version__,
        "lease": lease.token,
        "dataset_name": found.dataset_name,
        "read_from": found.read_from,
        "n_groups": len(found.datasets) + found.n_skipped,
        "lines_sql": None if has_secret else found.lines_sql,
        "min_support": None if support is None else float(support),
    }
    task.watch.stage("Storing the dataset")
    with lease.writing() as connection:
        keeper, kept, records = Keeper(task.database, connection), [], []
        for dataset in found.datasets:
            origin = origin_of(dataset, found.source, found.selection)
            with_baskets = plan.execution.snapshot and dataset.home.reaches_ledger
            kept.append(keeper.keep(dataset, origin, with_baskets=with_baskets))
            records.append(common | _facts(dataset, kept[-1], plan) | _days(dataset, found, plan))
        previous = {each.by_value: each for each in latest_unit(connection, job)} if job else {}
        ids = start_unit(connection, records)
    return [
        PlannedRun(
            n, plan, _in_one_home(task, dataset, own), own, previous=previous.get(dataset.group)
        )
        for n, dataset, own in zip(ids, found.datasets, kept, strict=True)
    ]


def _in_one_home(task: Task, dataset: Dataset, kept: Kept) -> Dataset:
    """Days that `--lookback` has joined are counted from the ledger, which now has them all."""
    if kept.dataset_id is None or len({segment.home for segment in dataset.segments}) == 1:
        return dataset
    return replace(dataset, segments=task.load(kept.dataset_id).segments)


def _facts(dataset: Dataset, kept: Kept, plan: Plan) -> dict[str, Any]:
    return {
        "name": run_name(plan.execution.name, dataset.group),
        "by_value": dataset.group,
        "fingerprint": dataset.fingerprint,
        "n_baskets": dataset.n_baskets,
        "n_items": len(dataset.items.texts),
        "n_rows_dropped": dataset.n_rows_dropped,
        "min_count": plan.settings.count_needed(dataset.n_baskets),
        "dataset_id": kept.dataset_id,
        **kept.place,
    }


def _days(dataset: Dataset, found: Input, plan: Plan) -> dict[str, date | None]:
    """Give a run's window as literal days. An open end is where the baskets end."""
    own = [segment.day for segment in dataset.segments if segment.day]
    if not own:
        return dict.fromkeys(("first_day", "last_day"))
    first, last = found.span
    span = Span(
        found.days.first if first == date.min else first,
        found.days.last if last == date.max else last,
    )
    if plan.window.per:
        span = span.within(period_of(own[0], plan.window.per)[1])
    return {"first_day": span.first, "last_day": span.last}


def run_name(name: str | None, group: str | None) -> str | None:
    if group is None:
        return name
    return (group or "(blank)") if name is None else f"{name}: {group or '(blank)'}"


def fit_to_items(found: Input, plan: Plan, exclude: tuple[str, ...]) -> Plan:
    """Refuse what would give a wrong result. Each name newly given to exclude must be an item's.

    A category is recorded in full, so that a name never means an item in one run of a job and a
    category in another.
    """
    for dataset in found.datasets:
        refuse_mixed_categories(dataset)
    universe_of, names = replace(plan, selection=found.selection).universe, plan.settings.exclude
    for name in exclude:
        if any(universe_of(dataset).items_named(name) for dataset in found.datasets):
            continue
        universes = map(universe_of, found.datasets)
        in_full = {own.texts[item] for own in universes for item in own.categories_named(name)}
        if not in_full:
            raise SourceError(f"In --exclude: {universe_of(found.datasets[0]).unknown(name)}")
        names = (*(other for other in names if other != name), *sorted(in_full))
    return replace(plan, settings=replace(plan.settings, exclude=names))


def large_enough(found: Input, plan: Plan) -> Input:
    """Pass over the groups that are too small to mine, and list them."""
    if not (plan.selection.by or plan.window.per):
        if plan.settings.min_baskets:
            raise UsageError(
                "--min-baskets is the least size of a group, so it goes with --by or --per."
            )
        return found
    large = [each for each in found.datasets if plan.settings.suits_group(each.n_baskets)]
    if small := [each for each in found.datasets if not plan.settings.suits_group(each.n_baskets)]:
        reason = (
            f"fewer than {plan.settings.min_baskets:,} baskets (--min-baskets)"
            if plan.settings.min_baskets
            else f"so few baskets that {plan.settings.min_support} of them is one, and every "
            "combination would be frequent (--min-baskets 1 mines them all the same)"
        )
        if not large:
            raise SourceError(f"Nothing was mined: every group has {reason}.")
        listed = ", ".join(f"{run_name(None, each.group)} ({each.n_baskets:,})" for each in small)
        log.warning("Skipped %d group(s) with %s: %s.", len(small), reason, listed)
    return replace(found, datasets=large, n_skipped=len(small))


def refuse_mixed_categories(dataset: Dataset) -> None:
    if mixed := dataset.items.mixed:
        listed = "; ".join(
            f"{dataset.items.texts[item]!r} in {' and '.join(map(repr, sorted(mixed[item])))}"
            for item in sorted(mixed)[:_MOST_LISTED]
        )
        raise SourceError(
            f"--category needs one category for each item, and {len(mixed):,} item(s) have "
            f"several: {listed}. Name the column of the items' own table, as TABLE.COLUMN, or "
            "give that column as --item to mine each line's own category."
        )
