"""Making a run's offers: those that it stores, or afresh by another ranking."""

import logging
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from apriori_db.api.planning import PlannedRun
from apriori_db.api.rereading import plan_of
from apriori_db.api.task import Task
from apriori_db.counting.all_pairs import AllPairsCounter
from apriori_db.counting.engine import CountingEngine
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import LimitError
from apriori_db.ledger.offers import Entries, codes_by_id, load_offers
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.writing import RunWriter
from apriori_db.mining.settings import Settings, check_ranking
from apriori_db.mining.universe import Universe
from apriori_db.offers.lists import OfferLists, make_lists
from apriori_db.offers.sales import Sales
from apriori_db.results.baskets import private_engine, stored_dataset

log = logging.getLogger(__name__)
_MOST_PAIRS_A_LINE = 250


def add_offers(task: Task, run: PlannedRun, universe: Universe, writer: RunWriter) -> None:
    settings, counting = run.plan.settings, run.plan.execution.counting
    (lists,) = count_offers(
        task.engine, run.dataset, universe, settings, [settings.ranking], counting
    )
    if run.begun:  # It stays with the register that its first attempt chose.
        codes = codes_by_id(run.begun, universe)
    else:
        codes = np.full(len(universe), -1)
        codes[~universe.is_category] = run.kept.codes
    writer.commit_offers(lists, codes)


def count_offers(
    engine: CountingEngine,
    dataset: Dataset,
    universe: Universe,
    settings: Settings,
    rankings: Sequence[str],
    counting: str = "auto",
) -> list[OfferLists]:
    engine.watch.stage("Counting pairs for offers")
    with (
        engine.staged(dataset) as staged,
        closing(AllPairsCounter(engine, dataset, staged, universe, counting)) as counter,
    ):
        limit = max(settings.candidate_limit(2), _MOST_PAIRS_A_LINE * dataset.n_lines)
        if counter.n_pairs > limit:
            raise LimitError(
                f"Some baskets are too large to make offers from: they hold {counter.n_pairs:,} "
                f"pairs, and the limit is {limit:,}. Check --basket, or leave such baskets out "
                f"with --where. With --max-candidates {counter.n_pairs}, `resume` or `rerun` "
                "counts them all the same."
            )
        sales = Sales.of(dataset, universe)
        return make_lists(counter.pieces(), sales, rankings, settings.offers or 0)


def offers_by(ranking: str, run: StoredRun, wanted: list[int] | None) -> Entries:
    """The best by another measure are seldom among those stored, so the pairs are counted again."""
    check_ranking(ranking, "--sort")
    plan = plan_of(run)
    if ranking == (stored := plan.settings.ranking):
        return load_offers(run, wanted)
    with stored_dataset(run) as dataset, private_engine() as engine:
        log.info("The stored offers go by %s; counting those by %s.", stored, ranking)
        universe = plan.universe(dataset)
        (lists,) = count_offers(engine, dataset, universe, plan.settings, [ranking])
    codes = codes_by_id(run, universe)
    ids = np.arange(len(codes)) if wanted is None else np.flatnonzero(np.isin(codes, wanted))
    return Entries.of(lists, ids, codes)
