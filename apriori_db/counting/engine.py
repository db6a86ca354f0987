"""What a run needs of a database that counts."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any, Protocol

from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.counter import SqlCounter, Staged
from apriori_db.counting.primitives import Primitives
from apriori_db.counting.totals.counter import TotalsCounter
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.staging.baskets import BasketTable
from apriori_db.mining.levels import Lattice
from apriori_db.mining.totals import CountedTotals
from apriori_db.mining.universe import Universe
from apriori_db.sources.lines import Source


class Lease(Protocol):
    """A process's proof that it is alive, by which later ones tell what they may clear away."""

    token: str

    def is_abandoned(self, token: str) -> bool:
        """Say whether a token belongs to a dead process of the same ledger."""


class CountingEngine(Primitives[Any]):
    description: str
    """What the run records: no password, and enough to open it again."""
    is_ledger_server = False
    """Whether baskets can pass between engine and ledger without leaving the server."""

    def running(self, lease: Lease) -> AbstractContextManager[None]:
        """Connect, and on leaving drop every work table. Only `holds` works outside this."""
        return nullcontext()

    def holds(self, source: Source) -> bool:
        """Say whether a source is in this very database, so that its baskets need not leave."""
        return False

    def stage(self, source: Source) -> list[Dataset]:
        """Make the datasets of a source that the engine holds."""
        raise NotImplementedError

    def unpack(
        self, blocks: TableClause, sizes: Mapping[int, int], holding: Sequence[int]
    ) -> tuple[BasketTable, list[range]]:
        """Stage stored segments, given the baskets in each by its id, where `is_ledger_server`.

        With codes in `holding`, only the items of the baskets that hold one are sure to be there.
        """
        raise NotImplementedError

    @contextmanager
    def counter(self, dataset: Dataset, universe: Universe, counting: str) -> Iterator[SqlCounter]:
        """Count on a dataset, in the form that `--counting` names. Several may be open at once."""
        with (
            self.staged(dataset) as staged,
            closing(SqlCounter(self, dataset, staged, universe, counting)) as counter,
        ):
            yield counter

    def totals(
        self,
        dataset: Dataset,
        universe: Universe,
        lattice: Lattice,
        figures: tuple[str, ...],
        counting: str,
    ) -> CountedTotals:
        """Count these figures for every itemset of a finished lattice."""
        counted = TotalsCounter(self, dataset, universe, lattice).count(figures, counting)
        self.rest()
        return counted

    def rest(self) -> None:
        """Let go of what only counting needs."""

    def staged(self, dataset: Dataset) -> AbstractContextManager[Staged | None]:
        """Give the way to the dataset's baskets in the engine's database, if they are there."""
        return nullcontext(dataset.holding if dataset.home.is_staged else None)
