"""Writing a file whole or not at all, and never over a source or the ledger."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import select, union

from apriori_db.databases.connect import explained
from apriori_db.databases.sqlite import is_database
from apriori_db.databases.urls import file_of
from apriori_db.errors import AprioriError, UsageError
from apriori_db.ledger import schema
from apriori_db.ledger.database import LedgerDatabase

FilePath = str | os.PathLike[str]
_COMPANIONS = ("", "-wal", "-shm", "-journal", ".wal")


@contextmanager
def replacing(path: FilePath, ledger: LedgerDatabase) -> Iterator[Path]:
    """Give a draft to write in a folder of its own. It takes the file's place only on success."""
    target = Path(os.path.realpath(path))  # A link is written through, not replaced.
    with explained(AprioriError, f"Cannot write {path}"):
        _refuse_harm(path, target, ledger)
        with tempfile.TemporaryDirectory(prefix=".apriori-", dir=target.parent) as folder:
            yield (draft := Path(folder, "draft"))
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)


def suffix_of(path: FilePath, allowed: Collection[str]) -> str:
    if (suffix := Path(path).suffix.lower()) not in allowed:
        raise UsageError(f"Give a file name that ends in {' or '.join(allowed)}, not {path}.")
    return suffix


def _refuse_harm(path: FilePath, target: Path, ledger: LedgerDatabase) -> None:
    def refusal(what: str) -> UsageError:
        return UsageError(f"{path} is {what}, so it is left as it is. Give another file name.")

    for role, kept in _kept_files(ledger):
        for ending in _COMPANIONS:
            other = f"{os.path.realpath(kept)}{ending}"
            if other == str(target) or _same_file(other, target):
                raise refusal(f"{'part of ' if ending else ''}{role}")
    if target.exists():
        if not target.is_file():
            raise refusal("not a regular file")
        if is_database(target):
            raise refusal("a database")
        if not os.access(target, os.W_OK):
            raise refusal("read-only")


def _kept_files(ledger: LedgerDatabase) -> Iterator[tuple[str, FilePath]]:
    """Yield the ledger's file, and those that any of its runs and datasets were read from."""
    if own := file_of(ledger.engine.url):
        yield "the ledger", own
    tables = schema.runs, schema.datasets, schema.dataset_names
    with ledger.reading() as connection:
        sources = connection.scalars(union(*(select(each.c.source) for each in tables))).all()
    yield from (("a source of baskets", each) for each in sources if Path(each).is_absolute())


def _same_file(other: str, target: Path) -> bool:
    try:
        return target.samefile(other)
    except OSError:
        return False
