"""One job's hold on a ledger and an engine: getting datasets, and mining them into runs."""

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from apriori_db.api.options import Plan, given, selection_from, watch_from
from apriori_db.counting.counter import SqlCounter
from apriori_db.counting.engine import CountingEngine
from apriori_db.counting.engines import choose_engine
from apriori_db.databases.connect import explained
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.packing import packed
from apriori_db.datasets.spool import Spool
from apriori_db.discovery.guide import cautious_guide
from apriori_db.errors import (
    OUT_OF_MEMORY,
    AprioriError,
    EngineError,
    LimitError,
    TimedOutError,
    UsageError,
)
from apriori_db.ledger import datasets
from apriori_db.ledger.database import Lease, LedgerDatabase
from apriori_db.ledger.writing import RunWriter, start_run
from apriori_db.mining.levels import Lattice
from apriori_db.mining.loop import Miner
from apriori_db.mining.rules import derive_rules
from apriori_db.mining.settings import exact_share
from apriori_db.mining.universe import Universe
from apriori_db.sources.opening import SourceLike, open_source, query_text
from apriori_db.sources.selection import Selection
from apriori_db.version import __version__
from apriori_db.watch import Watch

log = logging.getLogger(__name__)
MOST_GROUPS = 1000
# How long to wait for the ledger, to record why a run has ended.
_STOPPING_SECONDS, _FAILING_SECONDS = 1, 60
_PLAIN_WORDS = {"KeyboardInterrupt": "Stopped by Ctrl-C or SIGTERM.", "MemoryError": OUT_OF_MEMORY}


@dataclass(frozen=True, kw_only=True)
class Input:
    """Datasets ready to mine, and where they came from."""

    datasets: list[Dataset]
    source: str
    selection: Selection
    lines_sql: str | None = None
    dataset_name: str | None = None


class Job:
    """The ledger is made, and the engine started, only once the source has proved readable."""

    def __init__(
        self,
        database: LedgerDatabase,
        engine: CountingEngine,
        watch: Watch,
        held: ExitStack,
        stores: bool,
    ) -> None:
        self.database, self.engine, self.watch = database, engine, watch
        self._held, self._stores = held, stores

    @cached_property
    def lease(self) -> Lease:
        """Get ready to work, on first use."""
        if self._stores:
            self.database.open(create=True)
        lease = self._held.enter_context(self.database.lease())
        self._held.enter_context(self.engine.running(lease))
        return lease

    def input(self, source: SourceLike | None, plan: Plan) -> Input:
        if (source is None) == (plan.dataset is None):
            raise UsageError("Give a SOURCE (a database or a file) or --dataset, one of the two.")
        if source is not None:
            return self.read(source, plan.selection, most_groups=MOST_GROUPS)
        if replace(plan.selection, category=None) != Selection():
            raise UsageError("A --dataset has its baskets already: give no columns or filters.")
        self.database.open(create=False)
        with self.database.reading() as connection:
            found = datasets.find_dataset(connection, str(plan.dataset))
        recorded = json.loads(found.selection)
        group, selection = recorded.pop("by_value"), selection_from(recorded)
        if plan.selection.category not in (None, selection.category):
            raise UsageError("A dataset has only the --category that it was imported with.")
        dataset = replace(self.load(found.dataset_id), n_rows_dropped=found.n_rows_dropped)
        return Input(
            datasets=[replace(dataset, group=group)],
            source=found.source,
            selection=selection,
            dataset_name=found.dataset if found.is_named else None,
        )

    def read(
        self,
        source: SourceLike,
        selection: Selection,
        *,
        in_engine: bool = True,
        most_groups: int | None = None,
    ) -> Input:
        with open_source(source, selection, self.watch, cautious_guide(self.watch)) as opened:
            if in_engine and self.engine.holds(opened):
                _ = self.lease
                found = self.engine.stage(opened, most_groups)
            else:
                found = self._held.enter_context(packed(opened, self.watch, most_groups))
            return Input(
                datasets=found,
                source=opened.description,
                selection=opened.selection,
                lines_sql=opened.lines_sql(),
            )

    def load(self, dataset_id: int, *, in_engine: bool = True) -> Dataset:
        with self.database.reading() as connection:
            dataset = datasets.describe_dataset(connection, dataset_id)
            if not (in_engine and self.engine.is_ledger_server):
                spool = self._held.enter_context(closing(Spool()))
                return datasets.with_baskets(connection, dataset_id, dataset, spool, self.watch)
            datasets.check_on_server(connection, dataset_id, dataset)
        _ = self.lease
        blocks = datasets.blocks_query(dataset_id, self.database.schema_name)
        return replace(dataset, staged=self.engine.unpack(blocks))

    def start(self, found: Input, dataset: Dataset, plan: Plan, name: str | None) -> RunWriter:
        """Record a run, and in the same transaction keep its dataset."""
        token, support = self.lease.token, plan.settings.support
        self.watch.stage("Storing the dataset")
        with self.lease.writing() as connection:
            dataset_id = None
            if plan.snapshot and (self.engine.is_ledger_server or dataset.staged is None):
                origin = datasets.origin_of(dataset, found.source, found.selection)
                dataset_id = datasets.keep_dataset(
                    self.database, connection, dataset, origin, self.watch
                )
            run_id = datasets.next_id(connection, "run_id")
            start_run(
                connection,
                run_id,
                name=name,
                source=found.source,
                engine=self.engine.description,
                options=plan.as_json(),
                fingerprint=dataset.fingerprint,
                version=__version__,
                lease=token,
                n_baskets=dataset.n_baskets,
                n_items=len(dataset.items.texts),
                n_rows_dropped=dataset.n_rows_dropped,
                dataset_id=dataset_id,
                dataset_name=found.dataset_name if dataset_id else None,
                by_value=dataset.group,
                lines_sql=found.lines_sql,
                min_count=plan.settings.count_needed(dataset.n_baskets),
                min_support=None if support is None else float(support),
            )
        return RunWriter(self.lease, run_id, self.watch)

    @contextmanager
    def miner(
        self, dataset: Dataset, universe: Universe, plan: Plan
    ) -> Iterator[tuple[Miner, SqlCounter]]:
        _ = self.lease
        with self.counting(), self.engine.counter(dataset, universe, plan.counting) as counter:
            yield Miner(counter, universe, plan.settings, self._announce), counter

    def _announce(self, size: int) -> None:
        self.watch.stage(f"Counting level {size}")

    def counting(self) -> AbstractContextManager[None]:
        return explained(EngineError, f"Counting on {self.engine.description} failed")

    def finish(
        self,
        writer: RunWriter,
        dataset: Dataset,
        universe: Universe,
        plan: Plan,
        lattice: Lattice,
        min_count: int | None,
    ) -> None:
        """Count and commit the levels that the lattice lacks, and complete the run."""
        settings, rules, too_many_rules = plan.settings, None, None
        texts = dataset.items.texts
        spellings = {universe.ids[texts[n]]: own for n, own in dataset.items.spellings.items()}
        with self._ending_on_failure(writer):
            with self.miner(dataset, universe, plan) as (miner, _):
                min_count = min_count or miner.top_threshold(settings.top or 1)
                for level in miner.levels(lattice, min_count):
                    writer.commit_level(level, lattice, universe, spellings)
            if settings.min_confidence is not None:
                self.watch.stage("Deriving rules")
                threshold = exact_share(settings.min_confidence, "--min-confidence")
                try:
                    rules = derive_rules(lattice, threshold, settings.max_rules), threshold
                except LimitError as error:
                    too_many_rules = error
            writer.complete(lattice, settings.max_size, rules)
        if too_many_rules:
            raise LimitError(f"Run {writer.run_id}: {too_many_rules}")

    @contextmanager
    def _ending_on_failure(self, writer: RunWriter) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            cause = self.watch.cause(error)
            stopped = isinstance(cause, KeyboardInterrupt | SystemExit | TimedOutError)
            words = str(cause) if isinstance(cause, AprioriError) else type(cause).__name__
            words = _PLAIN_WORDS.get(words, words)
            # If the ledger is locked or out of reach, the next command finds the lease dead.
            with suppress(AprioriError), Watch(_STOPPING_SECONDS if stopped else _FAILING_SECONDS):
                writer.end("interrupted" if stopped else "failed", words)
            if stopped:
                log.warning(
                    "Run %d is interrupted; `apriori-db resume` goes on with it.", writer.run_id
                )
            raise


@contextmanager
def open_job(
    database: LedgerDatabase, options: Mapping[str, Any], *, stores: bool = True
) -> Iterator[Job]:
    """Start a job. With `stores` false, it leaves nothing in the ledger's database."""
    with watch_from(options) as watch, ExitStack() as held:
        work_schema = database.schema_name if stores else "pg_temp"
        engine = choose_engine(options.get("engine"), database.engine, work_schema, watch)
        job = Job(database, engine, watch, held, stores)
        database.revision()  # A ledger that cannot be used is refused before any long reading.
        with job.counting():
            yield job


def with_query_text(source: SourceLike | None, options: Mapping[str, Any]) -> dict[str, Any]:
    """Give the options that were set, with a Select as the text that a run records."""
    found = given(options)
    if source is not None and not isinstance(found.get("query", ""), str):
        found["query"] = query_text(found["query"], source)
    return found
