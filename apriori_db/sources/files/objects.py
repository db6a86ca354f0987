"""Python objects as sources: an iterable of baskets, or a pandas DataFrame."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.files.layouts import (
    SAMPLE_ROWS,
    Grid,
    check_layout,
    id_column,
    is_onehot,
    lay_out,
)
from apriori_db.sources.files.records import record_lines
from apriori_db.sources.files.source import LinesSource
from apriori_db.sources.files.tables import (
    Columns,
    Lines,
    Row,
    basket_lines,
    chunked,
    column_names,
    find_column,
    marked_items,
    text_of,
)
from apriori_db.sources.lines import BATCH_LINES, Guide, Source, composite_key
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_FRAME = "a DataFrame"
_BASKETS = "baskets from Python"


@contextmanager
def open_object(
    source: object, selection: Selection, watch: Watch, guide: Guide
) -> Iterator[Source]:
    """Open an iterable of baskets, a mapping of keys to baskets, or a DataFrame."""
    check_layout(selection)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        yield LinesSource(*_frame_lines(source, selection), _FRAME, watch, guide, tidies=False)
    else:
        lines = _iterable_lines(source, selection)
        selection = replace(selection, layout="baskets")
        yield LinesSource(lines, selection, _BASKETS, watch, guide, tidies=False)


def _iterable_lines(source: object, selection: Selection) -> Lines:
    if not isinstance(source, Iterable) or isinstance(source, str | bytes):
        raise UsageError(
            f"Cannot mine a {type(source).__name__}. Give a path, a database URL, an Engine, "
            "a DataFrame or an iterable of baskets."
        )
    if selection.basket or selection.item or selection.label or selection.category:
        raise UsageError(
            "An iterable of baskets has no columns for basket, item, label or category to name. "
            "Leave them out, or give order lines as a DataFrame."
        )
    # SQL reads the baskets twice, and a generator gives them once.
    has_sql = selection.where or selection.query or selection.by
    baskets = list(source) if has_sql and isinstance(source, Iterator) else source
    if isinstance(baskets, Mapping):
        return basket_lines(lambda: ((text_of(k), _items(v)) for k, v in baskets.items()))
    return basket_lines(lambda: ((None, _items(basket)) for basket in baskets))


def _items(basket: Any) -> Row:
    if _is_list(basket):
        return list(map(text_of, basket))
    if not text_of(basket):
        return []
    raise SourceError(
        f"A basket is a list, tuple or set of items, but one is the {type(basket).__name__} "
        f"{repr(basket)[:60]}. Write the baskets like [['a', 'b'], ['a']]."
    )


def _frame_lines(frame: "DataFrame", selection: Selection) -> tuple[Lines, Selection]:
    if frame.empty:
        raise SourceError("There are no baskets in the DataFrame: it is empty.")
    if set(selection.basket) & (set(frame.index.names) - set(frame.columns)):
        frame = frame.reset_index()
    header = list(map(text_of, frame.columns))

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        for start in range(0, len(frame), BATCH_LINES):
            yield [_texts(frame.iloc[start : start + BATCH_LINES, at]) for at in positions]

    def rows(part: "DataFrame") -> Iterator[Row]:
        return (list(map(text_of, row)) for row in part.itertuples(index=False, name=None))

    def records() -> Iterator[dict[str, Any]]:
        for row in frame.itertuples(index=False, name=None):
            yield dict(zip(header, [list(v) if _is_list(v) else v for v in row], strict=True))

    head = frame.head(SAMPLE_ROWS)
    if any(
        kind == "object" and head.iloc[:, at].map(_is_list).any()
        for at, kind in enumerate(frame.dtypes)
    ):
        return record_lines(records, selection, _FRAME)
    layout = selection.layout or ("lines" if selection.item else None)
    if layout is None and all(kind.kind == "b" for kind in frame.dtypes):
        layout = "onehot"
    elif layout in (None, "onehot"):
        sample = list(rows(head))
        layout = layout or ("onehot" if is_onehot(header, sample, selection) else "lines")
        if layout == "onehot" and not selection.basket:
            selection = replace(selection, basket=id_column(header, sample))
    selection = replace(selection, layout=layout)
    if layout == "lines":
        return Lines(column_names(header), read), selection
    if layout == "onehot" and not (selection.item or selection.label or selection.category):
        return _onehot_lines(frame, header, selection), selection
    return lay_out(Grid(_FRAME, lambda: chunked(rows(frame)), header), selection)


def _onehot_lines(frame: "DataFrame", header: Row, selection: Selection) -> Lines:
    """Read a column at a time, so that a sparse frame is never made dense."""
    import numpy as np

    keys = [find_column(name, header, _FRAME) for name in selection.basket]
    holders = {}
    for at, name in enumerate(header):
        if at not in keys:
            column = frame.iloc[:, at]
            marks = [v for v in column.unique() if marked_items([name], [text_of(v)], _FRAME)]
            values = column.to_numpy()
            holders[at] = np.flatnonzero(values if values.dtype == bool else column.isin(marks))
    if keys:
        parts = zip(*(_texts(frame.iloc[:, at]) for at in keys), strict=True)
        baskets = [composite_key(part) if keys[1:] else part[0] for part in parts]
    else:
        has_items = np.zeros(len(frame), bool)
        for rows in holders.values():
            has_items[rows] = True
        baskets = list(map(str, np.cumsum(has_items).tolist()))

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        for at, rows in holders.items():
            columns = [[baskets[row] for row in rows.tolist()], [header[at]] * len(rows)]
            yield [columns[position] for position in positions]

    return Lines(("basket", "item"), read)


def _texts(column: "Series[Any]") -> list[str]:
    """Spell each distinct value once. A missing one has the code -1."""
    codes, values = column.factorize()
    return list(map([*map(text_of, values.tolist()), ""].__getitem__, codes.tolist()))


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
