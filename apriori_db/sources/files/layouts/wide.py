"""Sources with a basket in each row: a list of items, an item in each cell, or one-hot.

Each becomes a table of `basket` and `item`. Rows with no key are numbered, if they have an item.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.advice import DoubtError
from apriori_db.sources.files.columns import as_text, column_of, decoded, is_filled, mapped, text_of
from apriori_db.sources.files.tables import Batches, Table, chunked
from apriori_db.sources.shape import NULL_WORDS

logger = logging.getLogger(__name__)

Cells = tuple[NDArray[np.integer], pa.Array]
"""The rows in which a column holds an item, and those items."""
Wide = tuple[int, pa.Array | None, Iterable[Cells]]
"""Some rows: how many, their keys if they have any, and their cells."""

MARKS = dict.fromkeys(("true", "yes", "t", "y", "x"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "?", ""), False
)


def basket_lines(
    baskets: Callable[[], Iterable[tuple[str | None, list[str]]]], place: str
) -> Table:
    """Take pairs of a key and its items."""

    def batches(_: Sequence[str]) -> Batches:
        n_baskets = 0
        for chunk in chunked(baskets()):
            keys, sizes, items = list[str](), list[int](), list[str]()
            for key, cells in chunk:
                if filled := list(filter(str.strip, cells)):
                    n_baskets += 1
                    keys.append(str(n_baskets) if key is None else key)
                    sizes.append(len(filled))
                    items += filled
            of_line = column_of(keys).take(np.arange(len(keys)).repeat(sizes))
            yield pa.record_batch({"basket": of_line, "item": column_of(items)})

    return Table(place, ("basket", "item"), batches)


def wide_lines(chunks: Callable[[], Iterable[Wide]], place: str) -> Table:
    @cache
    def tell_once(n_empty: int) -> None:
        logger.warning(
            "%d row(s) of %s hold no item, and so are not counted as baskets. mlxtend counts "
            "such rows, which makes its supports lower.",
            n_empty,
            place,
        )

    def batches(_: Sequence[str]) -> Batches:
        n_rows = n_baskets = 0
        for size, keys, cells in chunks():
            rows, items = in_row_order(cells)
            numbers = n_baskets + np.cumsum(np.diff(rows, prepend=-1) > 0)
            n_rows, n_baskets = n_rows + size, int(numbers.max(initial=n_baskets))
            baskets = numbers if keys is None else keys.take(rows)
            yield pa.record_batch({"basket": baskets, "item": items})
        if n_rows > n_baskets:
            tell_once(n_rows - n_baskets)

    return Table(place, ("basket", "item"), batches)


def in_row_order(cells: Iterable[Cells]) -> Cells:
    if not (found := list(cells)):
        return np.zeros(0, np.int64), pa.array([], pa.string())
    rows = np.concatenate([own for own, _ in found]).astype(np.int64)
    order = rows.argsort(kind="stable")
    return rows[order], pa.concat_arrays([items for _, items in found]).take(order)


def filled_cells(column: pa.Array) -> Cells:
    rows = np.flatnonzero(is_filled(texts := as_text(column)))
    return rows, texts.take(rows)


def marked_cells(column: pa.Array, name: str, place: str) -> Cells:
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
            "with --basket; if not, correct the cell or remove the column.",
            *([{"null": (cell,)}] if cell in NULL_WORDS else []),
        ) from error
    return name if (MARKS[word] if word in MARKS else float(word)) else None
