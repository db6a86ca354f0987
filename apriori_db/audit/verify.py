"""Verifying a run: its baskets, the totals and threshold on its record, and then its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from sqlalchemy import select

from apriori_db.audit.days import day_problems
from apriori_db.audit.finding_checks import FindingChecker
from apriori_db.audit.offers import offer_problems
from apriori_db.audit.record_checks import confidence_problems, spelling_problems, status_problems
from apriori_db.audit.recount import Recount
from apriori_db.audit.row_checks import RowChecker
from apriori_db.audit.views import view_problems
from apriori_db.datasets.dataset import Dataset
from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import Settings
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch

MOST_PROBLEMS = 100


@dataclass(frozen=True, kw_only=True)
class Verification:
    run_id: int
    against: str
    """The dataset or source that was recounted."""
    source_changed: bool = False
    """The source no longer holds the run's baskets, so it says nothing of the stored counts."""
    changed_days: tuple[str, ...] = ()
    """Of a dated run that kept its baskets, the days on which the source differs."""
    depends_on_day: bool = False
    """The run's filter reads the clock and now selects other lines, changed or not."""
    n_candidates: int = 0
    problems: tuple[str, ...] = ()
    """The first hundred, at most."""

    @property
    def ok(self) -> bool:
        return not (self.source_changed or self.depends_on_day or self.problems)


def find_problems(
    run: StoredRun, dataset: Dataset, universe: Universe, settings: Settings, watch: Watch
) -> tuple[str, ...]:
    """Compare a run with its baskets. `universe` is made afresh from those baskets."""
    if dataset.fingerprint != run.record.fingerprint:
        return ("The stored baskets have been changed: they no longer give the run's fingerprint.",)
    watch.stage("Recounting")
    return tuple(islice(_problems(run, dataset, universe, settings, watch), MOST_PROBLEMS))


def _problems(
    run: StoredRun, dataset: Dataset, universe: Universe, settings: Settings, watch: Watch
) -> Iterator[str]:
    record = run.record
    yield from view_problems(run)
    yield from status_problems(run)
    own_ids = np.array([universe.ids[text] for text in dataset.items.texts], np.int32)
    stands_for = np.column_stack((own_ids, universe.categories[own_ids]))
    recount = Recount(dataset.parts, stands_for, len(universe))
    yield from day_problems(dataset, record)
    item_counts = recount.item_counts[own_ids].tolist()
    sizes = {"n_baskets": recount.n_baskets, "n_items": len(own_ids)}
    support = None if settings.support is None else float(settings.support)
    yield from _differences("run", record, **sizes, min_support=support)
    if record.dataset_id is not None:
        yield from _dataset_problems(run, dataset, sizes, item_counts)
    if not run.levels and record.status != "complete":
        return
    if (needed := settings.count_needed(recount.n_baskets)) not in (None, record.min_count):
        yield from _differences("run", record, min_count=needed)
        return  # Recounting at a made-up threshold might never end.
    try:
        rows_are_right = True
        for problem in RowChecker(run, recount, universe, settings, watch).problems():
            rows_are_right = False
            yield problem
        if rows_are_right:
            yield from FindingChecker(run, watch).problems(dataset, stands_for)
        yield from confidence_problems(run, settings)
        yield from spelling_problems(run)
        yield from offer_problems(run, recount, universe, settings, watch)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        yield f"A stored row is malformed ({error})."


def _dataset_problems(
    run: StoredRun, dataset: Dataset, sizes: dict[str, int], item_counts: list[int]
) -> Iterator[str]:
    """Check what the fingerprint leaves out, since later runs of the dataset rely on it."""
    own = select(schema.datasets).where(schema.datasets.c.dataset_id == run.record.dataset_id)
    with run.database.reading() as connection:
        record = connection.execute(own).first()
    if record is None:
        yield "The run's dataset is missing."
        return
    totals = {"n_baskets": sizes["n_baskets"], "n_lines": sum(item_counts)}
    yield from _differences("dataset", record, **sizes | totals, fingerprint=dataset.fingerprint)
    yield from _differences("dataset's list of segments", dataset, **totals)
    items = dataset.items
    for text, stored, count in zip(items.texts, items.support_counts, item_counts, strict=True):
        if stored != count:
            yield f"The dataset's item {{{text}}} has support_count {stored}, not {count}."


def _differences(owner: str, row: object, **true: object) -> Iterator[str]:
    for name, value in true.items():
        if (stored := getattr(row, name)) != value:
            yield f"The {owner} has {name} {stored}, but it should be {value}."
