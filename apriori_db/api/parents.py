"""Finding the earlier run that a job's next one can build on."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from apriori_db.api.planning import PlannedRun
from apriori_db.api.task import Task
from apriori_db.counting.counter import SqlCounter
from apriori_db.counting.incremental import Earlier, IncrementalCounter
from apriori_db.datasets.dataset import Dataset, Segment
from apriori_db.errors import LedgerError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.loop import Counter
from apriori_db.mining.universe import Universe


@dataclass(frozen=True)
class Parent:
    earlier: Earlier
    came: Dataset | None
    went: Dataset | None


def find_parent(task: Task, run: PlannedRun) -> Parent | None:
    """Load all that is needed of the job's last run, if building on it is the cheaper way.

    Nothing is read of it afterwards, so it may be deleted at any time.
    """
    if run.previous is None or run.previous.dataset_id is None or not run.dataset.is_dated:
        return None
    with suppress(LedgerError):
        before = task.load(run.previous.dataset_id)
        came, went = (_lacking(*pair) for pair in [(run.dataset, before), (before, run.dataset)])
        if 2 * sum(segment.n_lines for segment in (*came, *went)) > run.dataset.n_lines:
            return None
        stored = StoredRun(task.database, run.previous.run_id)
        with stored.reading():
            sizes = (level.level for level in stored.levels)
            levels = [(stored.frequent(size), stored.rejected(size)) for size in sizes]
            earlier = Earlier(stored.run_id, stored.universe, levels)
        # Counting their items fetches the days' baskets.
        return Parent(
            earlier, run.dataset.share(came) if came else None, before.share(went) if went else None
        )
    return None


@contextmanager
def counter_for(
    task: Task, run: PlannedRun, universe: Universe, parent: Parent | None
) -> Iterator[Counter]:
    with ExitStack() as held:

        def on(dataset: Dataset, items: Universe) -> SqlCounter:
            return held.enter_context(
                task.engine.counter(dataset, items, run.plan.execution.counting)
            )

        if parent is None:
            yield on(run.dataset, universe)
            return
        came = on(parent.came, universe) if parent.came else None
        went = on(parent.went, parent.earlier.universe) if parent.went else None
        yield IncrementalCounter(universe, on(run.dataset, universe), parent.earlier, came, went)


def _lacking(ours: Dataset, theirs: Dataset) -> list[Segment]:
    known = {segment.digest for segment in theirs.segments}
    return [segment for segment in ours.segments if segment.digest not in known]
