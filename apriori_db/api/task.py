"""One command's hold on a ledger and an engine, and the datasets that it gets through them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager

from sqlalchemy.sql.expression import TableClause

from apriori_db.api.execution import Execution
from apriori_db.counting.engines import choose_engine
from apriori_db.databases.connect import explained
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.packing import packed
from apriori_db.datasets.spool import Spool
from apriori_db.datasets.staging.baskets import BasketTable
from apriori_db.discovery.guide import cautious_guide
from apriori_db.discovery.plausibility import Witness, refuse_misreading
from apriori_db.errors import EngineError
from apriori_db.ledger import datasets
from apriori_db.ledger.database import Lease, LedgerDatabase
from apriori_db.sources.lines import Source
from apriori_db.sources.opening import SourceLike, open_source
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback, Watch


class Task:
    def __init__(
        self,
        database: LedgerDatabase,
        engine: str | None,
        watch: Watch,
        held: ExitStack,
        stores: bool,
    ) -> None:
        self.database, self.watch, self._held, self._stores = database, watch, held, stores
        work_schema = database.schema_name if stores else "pg_temp"
        self.engine = choose_engine(engine, database.engine, work_schema, watch)
        self._lease: Lease | None = None
        self._spool = held.enter_context(closing(Spool()))
        self._loaded: dict[int, Dataset] = {}

    def start(self) -> Lease:
        """Make the ledger, take a lease and start the engine, unless that is done already.

        It comes as late as it can, so that a source which cannot be read leaves nothing behind.
        """
        if self._lease is None:
            if self._stores:
                self.database.open(create=True)
            self._lease = self._held.enter_context(self.database.lease())
            self._held.enter_context(self.engine.running(self._lease))
        return self._lease

    def opened(self, source: SourceLike, selection: Selection) -> AbstractContextManager[Source]:
        return open_source(source, selection, self.watch, cautious_guide(self.watch))

    def datasets_of(self, source: Source, *, in_engine: bool, is_new: bool) -> list[Dataset]:
        """Only a new reading is checked for plausibility; one that a run has made stands."""
        witness = Witness(source)
        if in_engine and self.engine.holds(source):
            self.start()
            found = self.engine.stage(source)
        else:
            found = self._held.enter_context(packed(witness if is_new else source, self.watch))
        if is_new:
            refuse_misreading(witness, found)
        return found

    def load(self, dataset_id: int, *, in_engine: bool = True) -> Dataset:
        """Open a stored dataset, once for the whole task."""
        if dataset_id not in self._loaded:
            unpack = self._unpack if in_engine and self.engine.is_ledger_server else None
            loaded = datasets.load_dataset(self.database, dataset_id, self._spool, unpack)
            self._loaded[dataset_id] = loaded
        return self._loaded[dataset_id]

    def counting(self) -> AbstractContextManager[None]:
        return explained(EngineError, f"Counting on {self.engine.description} failed")

    def _unpack(
        self, blocks: TableClause, sizes: Mapping[int, int], holding: Sequence[int]
    ) -> tuple[BasketTable, list[range]]:
        self.start()
        return self.engine.unpack(blocks, sizes, holding)


@contextmanager
def open_task(
    database: LedgerDatabase,
    execution: Execution,
    progress: ProgressCallback | None,
    *,
    stores: bool = True,
) -> Iterator[Task]:
    """With `stores` false, the task leaves nothing in the ledger's database."""
    with Watch(execution.timeout, progress) as watch, ExitStack() as held:
        task = Task(database, execution.engine, watch, held, stores)
        database.revision()  # A ledger that cannot be used is refused before any long reading.
        with task.counting():
            yield task
