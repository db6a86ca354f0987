"""The rows of a user's own query, whose columns have no types until they are fetched."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from apriori_db.results.rows import Rows

if TYPE_CHECKING:
    import pandas


class QueryRows(Rows[Any]):
    """Named tuples, equal to the list of them."""

    def __init__(self, names: Iterable[str], rows: Sequence[Any]) -> None:
        self.columns, self.runs, self._rows = tuple(made_distinct(names)), (), rows
        self.total = self._length = len(rows)

    def __iter__(self) -> Iterator[Any]:
        return islice(self._rows, len(self))

    def __getitem__(self, position: Any) -> Any:
        return self._rows[position]

    def __eq__(self, other: object) -> bool:
        return self._rows == other

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr(self._rows)

    @cached_property
    def schema(self) -> pa.Schema:
        return self._batch.schema

    def batches(self, *, flat: bool = False) -> Iterator[pa.RecordBatch]:
        yield self._batch[: len(self)]

    def to_arrow(self, *, flat: bool = False) -> pa.Table:
        return pa.table(self._batch)

    def to_pandas(self, *, flat: bool = False) -> "pandas.DataFrame":
        return super().to_pandas(flat=True)

    @cached_property
    def _batch(self) -> pa.RecordBatch:
        columns = ([row[place] for row in self._rows] for place in range(len(self.columns)))
        return pa.record_batch(list(map(_as_arrow, columns)), names=self.columns)

    def _as_shown(self) -> Iterable[Sequence[Any]]:
        return self


def _as_arrow(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError):  # A column of SQLite's may mix numbers and text.
        return pa.array([None if value is None else str(value) for value in values])


def made_distinct(names: Iterable[str]) -> list[str]:
    """Mark a repeated column name with underscores, or JSON would keep only its last value."""
    distinct: list[str] = []
    for name in names:
        while name in distinct:
            name += "_"
        distinct.append(name)
    return distinct
