"""Counting planned runs level by level, and recording how each ends."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction

from apriori_db.api.offering import add_offers
from apriori_db.api.parents import counter_for, find_parent
from apriori_db.api.planning import PlannedRun
from apriori_db.api.task import Task
from apriori_db.errors import OUT_OF_MEMORY, AprioriError, LimitError, TimedOutError
from apriori_db.ledger.jobs import keep_latest, running_units
from apriori_db.ledger.runs import end_runs
from apriori_db.ledger.writing import RunWriter
from apriori_db.mining.levels import Lattice
from apriori_db.mining.loop import Miner
from apriori_db.mining.rules import RuleSet, derive_rules
from apriori_db.mining.settings import Settings, exact_share
from apriori_db.mining.ties import refuse_endless_ties
from apriori_db.mining.totals import CountedTotals, figures_for
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch

log = logging.getLogger(__name__)
# How long to wait for the ledger, to record why a run has ended.
_STOPPING_SECONDS, _FAILING_SECONDS = 1, 60
_PLAIN_WORDS = {"KeyboardInterrupt": "Stopped by Ctrl-C or SIGTERM.", "MemoryError": OUT_OF_MEMORY}


def count_run(task: Task, run: PlannedRun, *, is_last: bool) -> None:
    """For each level that the run lacks: join, prune, count and commit. Then complete it."""
    settings, dataset = run.plan.settings, run.dataset
    universe = run.plan.universe(dataset)
    lattice = run.begun.lattice if run.begun else Lattice(len(universe))
    writer = RunWriter(task.start(), run.run_id, universe, dataset.items, run.kept.codes)

    def announce(size: int) -> None:
        task.watch.stage(f"Counting level {size}")

    if parent := find_parent(task, run):
        writer.note_parent(parent.earlier.run_id)
    with counter_for(task, run, universe, parent) as counter:
        miner = Miner(counter, universe, settings, announce)
        known = (
            run.begun.record.min_count if run.begun else settings.count_needed(dataset.n_baskets)
        )
        min_count = known or miner.top_threshold(settings.top or 1)
        for level in miner.levels(lattice, min_count):
            refuse_endless_ties(lattice, settings)
            writer.commit_level(level, lattice)
    if settings.offers:
        add_offers(task, run, universe, writer)
    rules, totals = _rules(task, lattice, settings), _totals(task, run, universe, lattice)
    writer.complete(lattice, settings.max_size, rules, totals, is_last=is_last)


def count_runs(task: Task, runs: list[PlannedRun], job: str | None) -> None:
    """Count a unit's runs. One that meets a limit does not keep the others from finishing."""
    past_limit, n_kept = {}, runs[0].plan.execution.keep
    with _ending_on_failure(task, runs):
        if job and n_kept:  # Another process that runs this job now will want to show its result.
            with task.start().writing() as connection:
                at_once = running_units(connection, job)
        for run in runs:
            try:
                with task.counting():
                    count_run(task, run, is_last=run is runs[-1])
            except LimitError as error:
                if len(runs) == 1:
                    raise
                end_runs(task.start(), "failed", str(error), run.run_id)
                past_limit[run.dataset.group] = error
    if past_limit:
        groups, first = ", ".join(map(repr, past_limit)), next(iter(past_limit.values()))
        raise LimitError(f"Every group has its run, but {groups} met a limit. {first}")
    if job and n_kept:
        with task.start().writing() as connection:
            keep_latest(task.database, connection, job, n_kept, spared=at_once)


def _rules(task: Task, lattice: Lattice, settings: Settings) -> tuple[RuleSet, Fraction] | None:
    if settings.min_confidence is None:
        return None
    task.watch.stage("Deriving rules")
    threshold = exact_share(settings.min_confidence, "--min-confidence")
    try:
        return derive_rules(lattice, threshold, settings.max_rules), threshold
    except LimitError:
        raise LimitError(
            f"There are more than {settings.max_rules:,} rules (--max-rules). The levels are kept: "
            "`resume` with a higher --max-rules or --min-confidence finishes the run."
        ) from None


def _totals(
    task: Task, run: PlannedRun, universe: Universe, lattice: Lattice
) -> CountedTotals | None:
    if not (figures := figures_for(run.plan.selection.amount, run.plan.selection.customer)):
        return None
    task.watch.stage("Counting money and customers")
    return task.engine.totals(run.dataset, universe, lattice, figures, run.plan.execution.counting)


@contextmanager
def _ending_on_failure(task: Task, runs: list[PlannedRun]) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        cause = task.watch.cause(error)
        stopped = isinstance(cause, KeyboardInterrupt | SystemExit | TimedOutError)
        words = str(cause) if isinstance(cause, AprioriError) else type(cause).__name__
        # If the ledger is locked or out of reach, the next command finds the lease dead.
        with suppress(AprioriError), Watch(_STOPPING_SECONDS if stopped else _FAILING_SECONDS):
            status = "interrupted" if stopped else "failed"
            end_runs(task.start(), status, _PLAIN_WORDS.get(words, words))
        if stopped:
            which = f"Run {runs[0].run_id}" if len(runs) == 1 else f"A unit of {len(runs):,} runs"
            log.warning("%s is interrupted; `apriori-db resume` goes on with it.", which)
        raise
