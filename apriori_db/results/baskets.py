"""A run's stored baskets, for the questions that its counts cannot answer."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from apriori_db.databases.connect import explained
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.spool import Spool
from apriori_db.errors import EngineError, LedgerError
from apriori_db.ledger.datasets import load_dataset
from apriori_db.ledger.reading import StoredRun
from apriori_db.watch import ProgressCallback, Watch

if TYPE_CHECKING:
    from apriori_db.counting.engine import CountingEngine


@contextmanager
def stored_dataset(run: StoredRun) -> Iterator[Dataset]:
    """Copy the baskets out of the ledger, so that it is not held while they are used."""
    if run.record.dataset_id is None:
        raise LedgerError(
            f"Run {run.run_id} kept no baskets (--no-snapshot). `rerun --snapshot` keeps them."
        )
    with closing(Spool()) as spool:
        try:
            dataset = load_dataset(run.database, run.record.dataset_id, spool)
            _ = dataset.blocks
        finally:
            run.confirm()
        yield dataset


@contextmanager
def private_engine(progress: ProgressCallback | None = None) -> Iterator["CountingEngine"]:
    """Count in private SQLite databases, so that a reader's rights on the ledger suffice."""
    from apriori_db.counting.engines.sqlite import SQLiteEngine

    with Watch(progress=progress) as watch, explained(EngineError, "Counting on sqlite failed"):
        yield SQLiteEngine(watch)
