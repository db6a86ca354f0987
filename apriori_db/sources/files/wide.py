"""Tables with a basket in each row: one-hot, or with an item in each cell."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.advice import DoubtError
from apriori_db.sources.files.columns import Column, Columns, as_text, decoded, mapped, text_of
from apriori_db.sources.files.tables import Lines

logger = logging.getLogger(__name__)

Cells = tuple[NDArray[np.integer], Column]
"""The rows in which a column holds an item, and those items."""
Wide = tuple[int, Column | None, Iterable[Cells]]
"""Some rows: how many, their keys if they have any, and their cells."""

MARKS = dict.fromkeys(("true", "yes", "t", "y", "x"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "?", ""), False
)


def wide_lines(chunks: Callable[[], Iterable[Wide]], place: str) -> Lines:
    """Rows with no key are numbered, if they have an item."""

    @cache
    def tell_once(n_empty: int) -> None:
        logger.warning(
            "%d row(s) of %s hold no item, and so are not counted as baskets. mlxtend counts "
            "such rows, which makes its supports lower.",
            n_empty,
            place,
        )

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        n_rows = n_baskets = 0
        for size, keys, cells in chunks():
            rows, items = in_row_order(cells)
            numbers = n_baskets + np.cumsum(np.diff(rows, prepend=-1) > 0)
            n_rows, n_baskets = n_rows + size, int(numbers.max(initial=n_baskets))
            columns = pa.array(numbers) if keys is None else keys.take(rows), items
            yield [columns[position] for position in positions]
        if n_rows > n_baskets:
            tell_once(n_rows - n_baskets)

    return Lines(("basket", "item"), read, "basket", "item")


def in_row_order(cells: Iterable[Cells]) -> Cells:
    if not (found := list(cells)):
        return np.zeros(0, np.int64), pa.array([], pa.string())
    rows = np.concatenate([own for own, _ in found]).astype(np.int64)
    order = rows.argsort(kind="stable")
    return rows[order], pa.concat_arrays([items for _, items in found]).take(order)


def is_filled(column: Column) -> NDArray[np.bool_]:
    lengths = pc.binary_length(pc.utf8_trim_whitespace(as_text(column)))
    return np.asarray(lengths.fill_null(0)) > 0


def filled_cells(column: Column) -> Cells:
    rows = np.flatnonzero(is_filled(texts := as_text(column)))
    return rows, texts.take(rows)


def marked_cells(column: Column, name: str, place: str) -> Cells:
    """Read a one-hot column: truth values or quantities."""
    if (column := decoded(column)).type != pa.bool_():
        column = mapped(column, partial(_mark, name, place)).is_valid()
    rows = pc.indices_nonzero(column).to_numpy()
    return rows, pa.repeat(name, len(rows))


def _mark(name: str, place: str, cell: object) -> str | None:
    word = text_of(cell).strip().lower()
    try:
        if word not in MARKS and not float(word) >= 0:
            raise ValueError(word)
    except ValueError as error:
        raise DoubtError(
            f"Column {name!r} of {place} holds {text_of(cell)[:60]!r}, but a one-hot table holds "
            "only truth values and quantities. If that column identifies the basket, name it "
            "with --basket; if not, remove it."
        ) from error
    return name if (MARKS[word] if word in MARKS else float(word)) else None
