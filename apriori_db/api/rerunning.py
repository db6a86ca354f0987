"""Repeating a stored run, or a job, on today's data."""

import logging
import shlex
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

from apriori_db.api.inputs import Input, get_input
from apriori_db.api.plan import Plan, given, option_named, selection_from
from apriori_db.api.planning import fit_to_items, large_enough, plan_runs, run_name
from apriori_db.api.rereading import SOURCE, plan_of, read_again
from apriori_db.api.running import count_runs
from apriori_db.api.task import open_task
from apriori_db.errors import SourceError, UsageError
from apriori_db.ledger.jobs import latest_unit
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import as_names
from apriori_db.options import flag_of, part_for
from apriori_db.sources.opening import SourceLike
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)
_JOB_OPTIONS = ("keep", "lookback")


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
    without = dict.fromkeys(map(option_named, as_names(changes.pop("without", None))))
    changes = given(changes, record.source if source is None else source)
    changed, plan = without | changes, _as_given(run)
    is_one_group = not (whole_unit or record.by_value is None or changed.keys() & {"per", "by"})
    is_job_named = whole_unit or "name" in changed
    is_plain = source is None and changed.keys() <= {"timeout"}
    # A trial, an old run or a lone group must not change what a job's readers and nights get.
    in_job = not is_one_group and (is_job_named or (is_plain and _leads_its_job(run)))
    if not in_job:
        for name in changes.keys() & _JOB_OPTIONS:
            raise UsageError(f"{flag_of(name)} is for a whole job. Give the job's name as --run.")
        without |= dict.fromkeys(_JOB_OPTIONS if is_one_group else (*_JOB_OPTIONS, "name"))
        if record.job:
            way_in = f"For the job's next run, give --run {shlex.quote(record.job)}."
            log.info("This run stays out of the job %r. %s", record.job, way_in)
    plan = plan.overridden(changes, without)
    job = plan.execution.name if in_job else None
    with open_task(run.database, plan.execution, progress) as task:
        if (dataset := plan.execution.dataset) is not None and source is None:
            # The recorded columns were applied on import. New ones cannot be, and are refused.
            for name in part_for(Selection, without):
                raise UsageError(f"A --dataset keeps its {flag_of(name)}. Give {SOURCE} too.")
            found = get_input(task, None, selection_from(changes), plan.window, dataset=dataset)
        else:
            plan = replace(plan, execution=replace(plan.execution, dataset=None))
            found = read_again(task, run, source, plan, job=job)
        if is_one_group:
            found = _only_group(found, record.by_value)
        plan = fit_to_items(found, plan, changes.get("exclude", ()))
        runs = plan_runs(task, found if is_one_group else large_enough(found, plan), plan, job)
        count_runs(task, runs, job)
    return [each.run_id for each in runs]


def _leads_its_job(run: StoredRun) -> bool:
    """Say whether a run is its job's latest, or of a job that has yet to complete one."""
    if run.record.job is None:
        return False
    with run.database.reading() as connection:
        return all(each.run_id == run.run_id for each in latest_unit(connection, run.record.job))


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
