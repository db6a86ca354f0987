"""Repeating a stored run, or a job, on today's data."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

from apriori_db.api.execution import Execution
from apriori_db.api.inputs import Input, get_input
from apriori_db.api.plan import Plan, given, option_named, selection_from
from apriori_db.api.planning import fit_to_items, large_enough, plan_runs, run_name
from apriori_db.api.rereading import plan_of, read_again
from apriori_db.api.running import count_runs
from apriori_db.api.task import open_task
from apriori_db.errors import SourceError, UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import as_names
from apriori_db.options import flag_of, part_for
from apriori_db.sources.opening import SourceLike
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)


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
    changed, plan = without | changes, _as_given(run)
    is_one_group = not (whole_unit or record.by_value is None or changed.keys() & {"per", "by"})
    # Trying other options must not change what a job's readers see, nor its later nights.
    is_trial = changed.keys() - part_for(Execution, changed) and "name" not in changed
    if (job := plan.execution.name) and is_trial and not (whole_unit or is_one_group):
        log.info("This run stays out of the job %r. To change the job, give it as --run.", job)
        without |= dict.fromkeys(("name", "keep", "lookback"))
    plan = plan.overridden(changes, without)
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
            found = _only_group(found, record.by_value)
        plan = fit_to_items(found, plan, changes.get("exclude", ()))
        runs = plan_runs(task, found if is_one_group else large_enough(found, plan), plan, job)
        count_runs(task, runs, job)
    return [each.run_id for each in runs]


def _as_given(run: StoredRun) -> Plan:
    """Give a run's plan, with the `--name` that its own name was made from."""
    plan, universe, group = plan_of(run), run.universe, run.record.by_value
    name = None
    if run.record.name not in (None, run_name(None, group)):
        name = run.record.name.removesuffix(run_name("", group) or "")
    # An item excluded by its label stays out even if the label has changed since.
    left_out = compress(universe.texts, universe.excluded)
    exclude = tuple(dict.fromkeys((*plan.settings.exclude, *left_out)))
    return plan.overridden({"name": name, "exclude": exclude}, without=["name"])


def _only_group(found: Input, group: str) -> Input:
    if not (own := [each for each in found.datasets if each.group == group]):
        raise SourceError(f"The source has no baskets for {group!r} now.")
    return replace(found, datasets=own, n_skipped=len(found.datasets) - 1)
