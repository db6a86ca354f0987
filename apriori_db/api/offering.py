"""Making a run's offers, and reading them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from apriori_db.api.execution import Execution
from apriori_db.api.planning import PlannedRun
from apriori_db.api.rereading import plan_of
from apriori_db.api.task import Task, open_task
from apriori_db.counting.all_pairs import AllPairsCounter
from apriori_db.datasets.dataset import Dataset
from apriori_db.errors import LimitError, UsageError
from apriori_db.ledger.offers import Entries, codes_by_id, load_offers
from apriori_db.ledger.reading import StoredRun
from apriori_db.ledger.writing import RunWriter
from apriori_db.mining.settings import Settings, check_ranking
from apriori_db.mining.universe import Universe
from apriori_db.offers.lists import OfferLists, make_lists
from apriori_db.offers.sales import Sales
from apriori_db.results.offers import ItemOffer, codes_named, list_offers
from apriori_db.results.rows import Rows
from apriori_db.watch import ProgressCallback

log = logging.getLogger(__name__)
_MOST_PAIRS_A_LINE = 250


def add_offers(task: Task, run: PlannedRun, universe: Universe, writer: RunWriter) -> None:
    settings, counting = run.plan.settings, run.plan.execution.counting
    (lists,) = count_offers(task, run.dataset, universe, settings, [settings.ranking], counting)
    if run.begun:  # It stays with the register that its first attempt chose.
        codes = codes_by_id(run.begun, universe)
    else:
        codes = np.full(len(universe), -1)
        codes[~universe.is_category] = run.kept.codes
    writer.commit_offers(lists, codes)


def count_offers(
    task: Task,
    dataset: Dataset,
    universe: Universe,
    settings: Settings,
    rankings: Sequence[str],
    counting: str = "auto",
) -> list[OfferLists]:
    task.watch.stage("Counting pairs for offers")
    with (
        task.engine.staged(dataset) as staged,
        closing(AllPairsCounter(task.engine, dataset, staged, universe, counting)) as counter,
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


def offers(
    run: StoredRun,
    names: Sequence[str],
    sort: str | None,
    exclude: Sequence[str],
    limit: int | None,
) -> Rows[ItemOffer]:
    check_ranking(sort, "--sort")
    if not run.options.get("offers"):
        raise UsageError(
            f"Run {run.run_id} has no stored offers. `mine` or `rerun` with --offers 5 makes them."
        )
    wanted = codes_named(run, names) if names else None
    if sort is None or sort == plan_of(run).settings.ranking:
        return list_offers(run, load_offers(run, wanted), exclude, limit)
    return list_offers(run, _chosen_afresh(run, wanted, sort), exclude, limit)


@contextmanager
def stored_baskets(
    run: StoredRun, purpose: str, progress: ProgressCallback | None = None
) -> Iterator[tuple[Task, Dataset]]:
    """Open a run's baskets, to be counted in private tables, so that a reader's rights suffice."""
    if run.record.dataset_id is None:
        raise UsageError(
            f"{purpose} needs the baskets, and run {run.run_id} kept no snapshot. "
            "`rerun --snapshot` keeps them."
        )
    with open_task(run.database, Execution(engine="sqlite"), progress, stores=False) as task:
        yield task, task.load(run.record.dataset_id, in_engine=False)


def _chosen_afresh(run: StoredRun, wanted: list[int] | None, ranking: str) -> Entries:
    """The best by another measure are seldom among those stored, so the pairs are counted again."""
    plan = plan_of(run)
    with stored_baskets(run, f"--sort {ranking}") as (task, dataset):
        log.info(
            "The stored offers go by %s; counting those by %s.", plan.settings.ranking, ranking
        )
        universe = plan.universe(dataset)
        (lists,) = count_offers(task, dataset, universe, plan.settings, [ranking])
    codes = codes_by_id(run, universe)
    ids = np.arange(len(codes)) if wanted is None else np.flatnonzero(np.isin(codes, wanted))
    return Entries.of(lists, ids, codes)
