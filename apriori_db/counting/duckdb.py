"""Counting on DuckDB, in memory up to a limit and on disk past it."""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import URL

from apriori_db.counting.bitmaps import Bitmaps
from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.part_workspace import PartTables, PartWorkspace
from apriori_db.counting.workspace import Costs, Workspace
from apriori_db.databases.connect import open_engine
from apriori_db.databases.duckdb import DuckDBDialect, native_of, spill_folder
from apriori_db.datasets.dataset import Dataset
from apriori_db.mining.levels import Counts, Itemsets
from apriori_db.watch import Watch

DEFAULT_MEMORY = "1GB"
_BLOCK_BASKETS = 8192  # Each step of a query holds 2,048 bitmaps.


class DuckDBEngine(CountingEngine):
    description = "duckdb"

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        for folder in spill_folder("").parent.glob(spill_folder("*").name):
            if lease.is_abandoned(folder.name.rpartition("-")[2]):
                shutil.rmtree(folder, ignore_errors=True)
        settings = {
            "memory_limit": os.environ.get("APRIORI_DUCKDB_MEMORY", DEFAULT_MEMORY),
            "temp_directory": str(spill_folder(lease.token)),
            "perfect_ht_threshold": 20,
            "preserve_insertion_order": False,
            # The joins are written in their best order, and the planner's guesses can explode.
            "disabled_optimizers": "join_order, build_side_probe_side",
        }
        spill_folder(lease.token).mkdir(mode=0o700)
        try:
            with open_engine(URL.create("duckdb"), writable=True).connect() as connection:
                for name, value in settings.items():
                    connection.exec_driver_sql(f"SET GLOBAL {name} = ?", (value,))
                self._database = native_of(connection)
                yield
        finally:
            shutil.rmtree(spill_folder(lease.token), ignore_errors=True)

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch, self._database)


class _Tables(PartTables):
    def __init__(self, session: Any, pair_join: threading.Lock) -> None:
        self._session, self._pair_join = session, pair_join
        self._turn: AbstractContextManager[object] = nullcontext()

    def load_lines(
        self, items: NDArray[np.int32], baskets: NDArray[np.int32], *, for_pairs: bool
    ) -> None:
        self._load("lines", basket=baskets, item=items)
        if for_pairs:  # One such join uses every core, and two could exhaust the memory limit.
            self._turn = self._pair_join

    def load_bitmaps(self, bitmaps: Bitmaps) -> None:
        if bitmaps.bits.shape[1] * 8 > _BLOCK_BASKETS:
            bitmaps = bitmaps.cut(_BLOCK_BASKETS)
        items, blocks = bitmaps.items.astype(np.int32), bitmaps.blocks.astype(np.int32)
        bits = bitmaps.as_values().astype(object)
        self._load("bitmaps", "item, block, bits::BIT AS bits", item=items, block=blocks, bits=bits)

    def load_candidates(self, names: list[str], candidates: Itemsets) -> None:
        columns = np.vstack((np.arange(len(candidates)), candidates.T)).astype(np.int32, order="C")
        self._load("candidates", **dict(zip(names, columns, strict=True)))

    def fetch(self, sql: str, names: Iterable[str]) -> list[Counts]:
        with self._turn:
            columns = self._session.execute(sql).fetchnumpy()
        return [columns[name].astype(np.int64) for name in names]

    def _load(self, table: str, selected: str = "*", /, **columns: NDArray[Any]) -> None:
        """Copy arrays to a table, as only its statistics allow grouping by a perfect hash."""
        self._session.register("arriving", columns)
        self._session.execute(f"CREATE TEMP TABLE {table} AS SELECT {selected} FROM arriving")
        self._session.unregister("arriving")


class _Workspace(PartWorkspace[_Tables]):
    dialect = DuckDBDialect()
    costs = Costs(
        line=50,
        pair=30,
        indexed_line=20,
        line_lookup=15,
        bit=20,
        bitmap_lookup=20,
        bitmap_byte=0.5,
        second_query=1e7,
    )

    def __init__(self, dataset: Dataset, watch: Watch, database: Any) -> None:
        super().__init__(dataset, watch)
        self._database, self._pair_join = database, threading.Lock()

    @contextmanager
    def tables(self) -> Iterator[_Tables]:
        with closing(self._database.cursor()) as session, self.watch.cancelling(session.interrupt):
            session.execute("SET enable_progress_bar = false")
            yield _Tables(session, self._pair_join)
