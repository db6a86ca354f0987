"""Python objects as sources: baskets, a pandas DataFrame, or anything with an Arrow stream."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.files.arrow import stream_lines
from apriori_db.sources.files.columns import Column, Columns, column_of, key_column, text_of
from apriori_db.sources.files.grid import SAMPLE_ROWS
from apriori_db.sources.files.layouts import lay_out_table
from apriori_db.sources.files.matrices import is_onehot_matrix, matrix_lines
from apriori_db.sources.files.records import record_lines
from apriori_db.sources.files.roles import roles_given
from apriori_db.sources.files.source import LinesSource
from apriori_db.sources.files.tables import Lines, Row, basket_lines, column_names, find_column
from apriori_db.sources.files.wide import Wide, marked_cells, wide_lines
from apriori_db.sources.lines import BATCH_LINES, Guide, Source
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_FRAME = "a DataFrame"
_MATRIX = "a matrix"
_BASKETS = "baskets from Python"


@contextmanager
def open_object(
    source: object, selection: Selection, watch: Watch, guide: Guide
) -> Iterator[Source]:
    """Open an iterable of baskets, a mapping of keys to baskets, or a DataFrame."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(source, pandas.DataFrame):
        yield LinesSource(*_frame_lines(source, selection), _FRAME, watch, guide, tidies=False)
    elif is_onehot_matrix(source, selection.layout):
        lines, selection = matrix_lines(source, _MATRIX), replace(selection, layout="onehot")
        yield LinesSource(lines, selection, _MATRIX, watch, guide, tidies=False)
    elif _streams_a_table(source):
        with stream_lines(source, selection, _FRAME, watch) as found:
            yield LinesSource(*found, _FRAME, watch, guide, tidies=False)
    else:
        lines = _iterable_lines(source, selection)
        selection = replace(selection, layout="baskets")
        yield LinesSource(lines, selection, _BASKETS, watch, guide, tidies=False)


def _streams_a_table(source: object) -> bool:
    """A Series has a stream too, but is an iterable of baskets."""
    is_column = hasattr(type(source), "dtype") or isinstance(source, pa.ChunkedArray)
    return hasattr(source, "__arrow_c_stream__") and not is_column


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
    return basket_lines(
        lambda: ((None, _items(basket)) for basket in islice(baskets, selection.skip, None))
    )


def _items(basket: Any) -> Row:
    if isinstance(basket, pa.Scalar):
        return _items(basket.as_py())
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
            yield [_column(frame.iloc[start : start + BATCH_LINES, at]) for at in positions]

    def sample() -> list[Row]:
        return [list(map(text_of, row)) for row in head.to_numpy(object).tolist()]

    def records() -> Iterator[dict[str, Any]]:
        for row in frame.itertuples(index=False, name=None):
            yield dict(zip(header, [list(v) if _is_list(v) else v for v in row], strict=True))

    head = frame.head(SAMPLE_ROWS)
    if any(
        kind == "object" and head.iloc[:, at].map(_is_list).any()
        for at, kind in enumerate(frame.dtypes)
    ):
        return record_lines(records, selection, _FRAME)
    table = Lines(column_names(header), read)
    if not (selection.layout or roles_given(selection)) and all(
        t.kind == "b" for t in frame.dtypes
    ):
        selection = replace(selection, layout="onehot")
    else:
        lines, selection = lay_out_table(table, header, sample, selection, _FRAME)
        if selection.layout != "onehot" or selection.null:
            return lines, selection
    keys = [find_column(name, table.header, _FRAME) for name in selection.basket]

    def by_column() -> Iterator[Wide]:
        """Read a column at a time, so that a sparse frame is never made dense."""
        parts = [_column(frame.iloc[:, at]) for at in keys]
        others = (at for at in range(len(header)) if at not in keys)
        cells = (marked_cells(_column(frame.iloc[:, at]), header[at], _FRAME) for at in others)
        yield len(frame), key_column(parts, tidies=False) if keys else None, cells

    return wide_lines(by_column, _FRAME), selection


def _column(series: "Series[Any]") -> Column:
    """Keep numbers and truth values typed, and render each other distinct value once."""
    kind = series.dtype.kind
    if kind in "biuf" and (values := series.to_numpy()).dtype.kind == kind:
        return pa.array(values.astype(float) if kind == "f" else values, from_pandas=True)
    codes, distinct = series.factorize()
    texts = column_of(list(map(text_of, distinct.tolist())))
    return pa.DictionaryArray.from_arrays(codes, texts, mask=codes < 0)


def _is_list(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
