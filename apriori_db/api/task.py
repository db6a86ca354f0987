"""One command's hold on a ledger and an engine, and the datasets that it gets through them."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from sqlalchemy import FromClause

from apriori_db.api.execution import Execution
from apriori_db.api.plan import selection_from
from apriori_db.counting.engines import choose_engine
from apriori_db.databases.connect import explained
from apriori_db.databases.statements import Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.packing import packed
from apriori_db.datasets.spool import Spool
from apriori_db.discovery.guide import cautious_guide
from apriori_db.errors import EngineError, UsageError
from apriori_db.ledger import datasets
from apriori_db.ledger.database import Lease, LedgerDatabase
from apriori_db.sources.opening import SourceLike, open_source
from apriori_db.sources.selection import Selection
from apriori_db.watch import ProgressCallback, Watch


@dataclass(frozen=True, kw_only=True)
class Input:
    """Datasets ready to mine, and where they came from."""

    datasets: list[Dataset]
    source: str
    selection: Selection
    lines_sql: str | None = None
    dataset_name: str | None = None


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

    def input(self, source: SourceLike | None, selection: Selection, dataset: str | None) -> Input:
        if (source is None) == (dataset is None):
            raise UsageError("Give a SOURCE (a database or a file) or --dataset, one of the two.")
        return (
            self._stored(str(dataset), selection)
            if source is None
            else self.read(source, selection)
        )

    def read(self, source: SourceLike, selection: Selection, *, in_engine: bool = True) -> Input:
        with open_source(source, selection, self.watch, cautious_guide(self.watch)) as opened:
            if in_engine and self.engine.holds(opened):
                self.start()
                found = self.engine.stage(opened)
            else:
                found = self._held.enter_context(packed(opened, self.watch))
            return Input(
                datasets=found,
                source=opened.description,
                selection=opened.selection,
                lines_sql=opened.lines_sql(),
            )

    def load(self, dataset_id: int, *, in_engine: bool = True) -> Dataset:
        stays = in_engine and self.engine.is_ledger_server
        spool = self._held.enter_context(closing(Spool()))
        return datasets.load_dataset(
            self.database, dataset_id, spool, self._unpack if stays else None
        )

    def counting(self) -> AbstractContextManager[None]:
        return explained(EngineError, f"Counting on {self.engine.description} failed")

    def _unpack(self, blocks: Query) -> FromClause:
        self.start()
        return self.engine.unpack(blocks)

    def _stored(self, name: str, selection: Selection) -> Input:
        if replace(selection, category=None) != Selection():
            raise UsageError("A --dataset has its baskets already: give no columns or filters.")
        self.database.open(create=False)
        with self.database.reading() as connection:
            found = datasets.find_dataset(connection, name)
        recorded = json.loads(found.selection)
        group, imported = recorded.pop("by_value"), selection_from(recorded)
        if selection.category not in (None, imported.category):
            raise UsageError("A dataset has only the --category that it was imported with.")
        dataset = self.load(found.dataset_id)
        return Input(
            datasets=[replace(dataset, n_rows_dropped=found.n_rows_dropped, group=group)],
            source=found.source,
            selection=imported,
            dataset_name=found.dataset if found.is_named else None,
        )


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
