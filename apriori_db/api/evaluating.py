"""Judging the rankings of offers by a run's last days."""

import logging
from dataclasses import replace
from datetime import date
from typing import NamedTuple

import numpy as np

from apriori_db.api.inputs import today_of
from apriori_db.api.offering import count_offers
from apriori_db.api.rereading import plan_of
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.window import Span, first_of
from apriori_db.errors import UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import RANKINGS
from apriori_db.offers.lists import best_sellers_alone
from apriori_db.offers.trials import score, trials_in
from apriori_db.results.baskets import private_engine, stored_dataset
from apriori_db.results.rows import Rows
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)
_USUAL_OFFERS = 5


class Evaluation(NamedTuple):
    """How one ranking's offers fared. `coverage` is the share of the items that is ever offered."""

    ranking: str
    n_trials: int
    n_hits: int
    n_hits_beyond_best_sellers: int
    hit_rate: float
    hit_rate_beyond_best_sellers: float
    coverage: float


def evaluate(
    run: StoredRun, holdout: str, n_offers: int | None, progress: ProgressCallback | None
) -> Rows[Evaluation]:
    plan = plan_of(run)
    n_offers = (plan.settings.offers or _USUAL_OFFERS) if n_offers is None else n_offers
    settings = replace(plan.settings, offers=n_offers)
    with stored_dataset(run) as dataset, private_engine(progress) as engine:
        earlier, held_out = _split(run, dataset, holdout, today_of(plan.selection))
        universe = plan.universe(dataset)
        if not (trials := [p for p in trials_in(held_out.parts, universe) if len(p.sizes)]):
            raise UsageError(f"No basket of the last {holdout} has two items. Hold out more days.")
        made = count_offers(engine, earlier, universe, settings, RANKINGS)
    sales, rows = made[0].sales, []
    by_ranking = {ranking: lists.offers for ranking, lists in zip(RANKINGS, made, strict=True)}
    by_ranking["best-sellers"] = best_sellers_alone(sales, n_offers)
    for ranking, offers in by_ranking.items():
        n_trials, *hits = score(offers, sales, trials)
        coverage = len(np.unique(offers[offers >= 0])) / max(1, len(sales.best_sellers))
        rows.append((ranking, n_trials, *hits, *(n / n_trials for n in hits), coverage))
    log.info(
        "%d offers an item, from %s, tried on %s.", n_offers, *map(_about, (earlier, held_out))
    )
    return Rows(Evaluation, len(rows), None, lambda _: [list(zip(*rows, strict=True))])


def _split(run: StoredRun, dataset: Dataset, holdout: str, today: date) -> tuple[Dataset, Dataset]:
    """Give the earlier days and the held-out ones. As with `--last`, no future day ends them."""
    if not (days := [segment.day for segment in dataset.segments if segment.day]):
        raise UsageError(f"Run {run.run_id} has no days to hold out. Mine it with --date.")
    last = max((day for day in days if day <= today), default=days[-1])
    if (first := first_of(holdout, last, "--holdout")) <= days[0]:
        raise UsageError(
            f"--holdout {holdout} leaves no days to make offers from: the baskets of run "
            f"{run.run_id} go from {days[0]} to {last}. Hold out fewer."
        )
    before = Span(last=date.fromordinal(first.toordinal() - 1))
    return _days_of(dataset, before), _days_of(dataset, Span(first, last))


def _days_of(dataset: Dataset, span: Span) -> Dataset:
    return dataset.share([segment for segment in dataset.segments if span.holds(segment.day)])


def _about(dataset: Dataset) -> str:
    first, last = dataset.segments[0].day, dataset.segments[-1].day
    return f"{dataset.n_baskets:,} baskets ({first} to {last})"
