"""Tables with a basket in each row: one-hot, or with an item in each cell."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.errors import SourceError
from apriori_db.sources.files.columns import Column, Columns, as_text, decoded, mapped, text_of
from apriori_db.sources.files.tables import Lines

Cells = tuple[NDArray[np.uint64], Column]
"""The rows in which a column holds an item, and those items."""

_MARKS = dict.fromkeys(("true", "yes", "t", "y", "x"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "?", ""), False
)


def wide_lines(chunks: Callable[[], Iterable[tuple[Column | None, Iterable[Cells]]]]) -> Lines:
    """Take each chunk's keys and cells. Rows with no key are numbered if they have an item."""

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        n_numbered = 0
        for keys, cells in chunks():
            found = [each for each in cells if len(each[0])]
            if not found:
                continue
            rows = np.concatenate([own for own, _ in found]).astype(np.int64)
            order = rows.argsort(kind="stable")
            numbers = n_numbered + np.cumsum(np.diff(rows[order], prepend=-1) > 0)
            n_numbered = numbers[-1]
            baskets = pa.array(numbers) if keys is None else keys.take(rows[order])
            columns = baskets, pa.concat_arrays([items for _, items in found]).take(order)
            yield [columns[position] for position in positions]

    return Lines(("basket", "item"), read, "basket", "item")


def filled_cells(column: Column) -> Cells:
    texts = as_text(column)
    rows = pc.indices_nonzero(pc.not_equal(pc.utf8_trim_whitespace(texts), ""))
    return rows.to_numpy(), texts.take(rows)


def marked_cells(column: Column, name: str, place: str) -> Cells:
    """Read a one-hot column: truth values or quantities."""
    if (column := decoded(column)).type != pa.bool_():
        column = mapped(column, partial(_mark, name, place)).is_valid()
    rows = pc.indices_nonzero(column).to_numpy()
    return rows, pa.repeat(name, len(rows))


def _mark(name: str, place: str, cell: object) -> str | None:
    word = text_of(cell).strip().lower()
    try:
        if word not in _MARKS and not float(word) >= 0:
            raise ValueError(word)
    except ValueError as error:
        raise SourceError(
            f"Column {name!r} of {place} holds {text_of(cell)[:60]!r}, but a one-hot table holds "
            "only truth values and quantities. If that column identifies the basket, name it "
            "with --basket; if not, remove it."
        ) from error
    return name if (_MARKS[word] if word in _MARKS else float(word)) else None
