"""A result's rows, made a page at a time so that a first page of millions costs little."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.errors import UsageError
from apriori_db.mining.levels import Positions
from apriori_db.results.columns import arrow_type, python_values
from apriori_db.results.frames import to_frame

if TYPE_CHECKING:
    import pandas

Record = TypeVar("Record")
Page = Sequence[Any]
"""Some rows as one column for each field of their record: anything that Arrow takes."""
PAGE_ROWS = 50_000


class Rows(Generic[Record]):
    """Named tuples in a fixed order. Iterate as often as you like.

    `total` is the number of rows before any `limit`, and `len()` the number after it.
    """

    def __init__(
        self, record: Any, total: int, limit: int | None, pages: Callable[[int], Iterable[Page]]
    ) -> None:
        """`pages` is told how many rows are wanted, and may give more."""
        if limit is not None and limit < 0:
            raise UsageError(f"--limit takes a number of rows, not {limit}.")
        self.columns: tuple[str, ...] = record._fields
        self.types: dict[str, Any] = record.__annotations__
        self.schema = pa.schema((name, arrow_type(kind)) for name, kind in self.types.items())
        self.total = total
        self._record, self._pages = record, pages
        self._length = total if limit is None else min(limit, total)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Record]:
        for batch in self.batches():
            columns = (python_values(column).tolist() for column in batch.columns)
            yield from map(self._record._make, zip(*columns, strict=True))

    def __getitem__(self, position: int) -> Record:
        position = range(len(self))[position]
        head: Rows[Record] = Rows(self._record, self.total, position + 1, self._pages)
        return next(islice(head, position, None))

    def __repr__(self) -> str:
        return f"<{len(self):,} of {self.total:,} {self._record.__name__} rows>"

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the rows as Arrow batches, which is quicker in bulk than one at a time."""
        left = len(self)
        for page in self._pages(left) if left else ():
            yield (batch := pa.record_batch(list(page), schema=self.schema))[:left]
            if (left := left - len(batch)) <= 0:
                return

    def to_pandas(self) -> "pandas.DataFrame":
        """Give a DataFrame, with mlxtend's column names and frozensets where it has them."""
        return to_frame(self.types, self.batches())


def in_pages(positions: Positions, wanted: int) -> Iterator[Positions]:
    for start in range(0, min(wanted, len(positions)), PAGE_ROWS):
        yield positions[start : min(wanted, start + PAGE_ROWS)]


def by_falling_count(counts: NDArray[np.int64]) -> Positions:
    """Order by count, greatest first, and leave ties as they stand."""
    most = counts.max(initial=0)
    return np.argsort((most - counts).astype(np.min_scalar_type(most)), kind="stable")
