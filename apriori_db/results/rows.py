"""A result's rows, made a page at a time so that a first page of millions costs little."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import UsageError
from apriori_db.mining.levels import Itemsets, Positions
from apriori_db.results.frames import to_frame

if TYPE_CHECKING:
    import pandas

Record = TypeVar("Record")
Page = Sequence[Sequence[Any] | NDArray[Any]]
"""Some rows as one sequence for each field of their record."""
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
        self.total = total
        self._record, self._pages = record, pages
        self._length = total if limit is None else min(limit, total)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Record]:
        for page in self.pages():
            columns = (each.tolist() if isinstance(each, np.ndarray) else each for each in page)
            yield from map(self._record._make, zip(*columns, strict=True))

    def __getitem__(self, position: int) -> Record:
        return next(islice(self, range(len(self))[position], None))

    def __repr__(self) -> str:
        return f"<{len(self):,} of {self.total:,} {self._record.__name__} rows>"

    def pages(self) -> Iterator[Page]:
        """Yield the rows column by column, which is quicker in bulk than one at a time."""
        left = len(self)
        for page in self._pages(left) if left else ():
            yield [column[:left] for column in page]
            if (left := left - len(page[0])) <= 0:
                return

    def to_pandas(self) -> "pandas.DataFrame":
        """Give a DataFrame, with mlxtend's column names and frozensets where it has them."""
        return to_frame(self.types, list(self.pages()))


def in_pages(positions: Positions, wanted: int) -> Iterator[Positions]:
    for start in range(0, min(wanted, len(positions)), PAGE_ROWS):
        yield positions[start : min(wanted, start + PAGE_ROWS)]


def by_falling_count(counts: NDArray[np.int64]) -> Positions:
    """Order by count, greatest first, and leave ties as they stand."""
    most = counts.max(initial=0)
    return np.argsort((most - counts).astype(np.min_scalar_type(most)), kind="stable")


def spell(itemsets: Itemsets, names: list[str]) -> list[tuple[str, ...]]:
    """Give each itemset, perhaps padded with -1, as a tuple of its items' names."""
    sizes = (itemsets >= 0).sum(axis=1)
    table = np.array(names, object)[itemsets].tolist()
    return [tuple(row[:size]) for row, size in zip(table, sizes.tolist(), strict=True)]
