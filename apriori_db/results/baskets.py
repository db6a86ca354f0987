"""A run's stored baskets, for the questions that its counts cannot answer."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.spool import Spool
from apriori_db.errors import LedgerError
from apriori_db.ledger.datasets import load_dataset
from apriori_db.ledger.reading import StoredRun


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
