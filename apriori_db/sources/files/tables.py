"""Rows of text, and the table of order lines that every file and object is turned into."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice, repeat
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.advice import DoubtError
from apriori_db.sources.files.columns import Column, Columns, column_of
from apriori_db.sources.lines import BATCH_LINES, tidy
from apriori_db.sources.selection import match_name

Value = TypeVar("Value")
Row = list[str]

ORDINAL = "basket_number"
"""The column that numbers the rows of a table, each of which holds a basket."""

# So few that they are freed before the garbage collector looks at them.
_FEW_ROWS = 500
_CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, parsed only when they are asked for."""

    rows: Iterable[Row]
    at_once: Callable[[int, Sequence[int]], Columns | None] = lambda width, positions: None
    """Gives the columns at some positions instead, if the rows are a plain table of that width."""


@dataclass(frozen=True)
class Lines:
    """A table of order lines."""

    header: Sequence[str]
    chunks: Callable[[Sequence[int]], Iterator[Columns]]
    """Reads the columns at some positions, from the start."""
    basket: str | None = None
    item: str | None = None
    """The columns to mine, where the layout settles them."""
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """Those that the format declares."""

    def read(self, names: Sequence[str]) -> Iterator[Columns]:
        return in_batches(self.chunks([self.header.index(name) for name in names]))


def in_batches(chunks: Iterable[Columns]) -> Iterator[Columns]:
    """Join small chunks of the same types into ones of full size."""
    for _, alike in groupby(chunks, lambda columns: [column.type for column in columns]):
        held, size = [], 0
        for columns in alike:
            held.append(columns)
            size += len(columns[0])
            if size >= rows_at_once(len(columns)):
                yield _joined(held)
                held, size = [], 0
        if size:
            yield _joined(held)


def rows_at_once(n_columns: int) -> int:
    return min(BATCH_LINES, _CELLS_AT_ONCE // n_columns + 1)


def _joined(chunks: list[Columns]) -> Columns:
    return list(map(pa.concat_arrays, zip(*chunks, strict=True))) if chunks[1:] else chunks[0]


def chunked(values: Iterable[Value]) -> Iterator[list[Value]]:
    values = iter(values)
    return iter(lambda: list(islice(values, _FEW_ROWS)), [])


def find_column(name: str, header: Sequence[str], place: str) -> int:
    return header.index(match_name(name if name in header else tidy(name), header, "column", place))


def column_names(header: Sequence[str]) -> list[str]:
    """Name blank and repeated headings by position, so that neither is picked by accident."""
    uses = Counter(name.casefold() for name in header)
    return [
        name if name and uses[name.casefold()] == 1 else f"{name} (column {position})".lstrip()
        for position, name in enumerate(header, 1)
    ]


def row_lines(
    header: Row, chunks: Callable[[], Iterable[Chunk]], place: str, *, is_written: bool = True
) -> Lines:
    """Take rows under a header, less empty rows and, if the file writes it, its repeats."""
    width = len(header)

    def squared(rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            if len(row) > width and "".join(row[width:]).strip():
                raise DoubtError(
                    f"A row of {place} has more values than the header's {width}: "
                    f"{repr(row)[:200]}. Put quotes around a value that holds the separator. If "
                    "each row is a key and its items, set --layout to baskets and name --basket."
                )
            if "".join(row).strip() and not (
                is_written
                and tidy(row[0]).lstrip("\ufeff") == header[0]
                and list(map(tidy, row[1:width])) == header[1:]
            ):
                yield row if len(row) >= width else row + [""] * (width - len(row))

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        names = [header[position] for position in positions]
        for chunk in chunks():
            columns = chunk.at_once(width, positions)
            if columns and not all(map(_has_filler, columns, names)):
                yield columns
                continue
            for rows in chunked(squared(chunk.rows)):
                yield [column_of([row[position] for row in rows]) for position in positions]

    return Lines(column_names(header), read)


def _has_filler(column: Column, name: str) -> bool:
    """Tell whether a column has a cell that may be of an empty row, or of the header again."""
    if column.null_count or column.type != pa.string():
        return bool(column.null_count)
    trimmed = pc.utf8_trim_whitespace(column)
    fillers = {"", name, "\ufeff" + name, unicodedata.normalize("NFD", name)}
    return any(pc.any(pc.equal(trimmed, filler)).as_py() for filler in fillers)


def basket_lines(baskets: Callable[[], Iterable[tuple[str | None, Row]]]) -> Lines:
    """Take (key, items) pairs. A basket with no key is numbered among those that have items."""

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        ordinal = 0
        for chunk in chunked(baskets()):
            columns: list[list[str]] = [[], []]
            for key, cells in chunk:
                if items := list(filter(str.strip, cells)):
                    ordinal += 1
                    columns[0].extend(repeat(str(ordinal) if key is None else key, len(items)))
                    columns[1].extend(items)
            yield [column_of(columns[position]) for position in positions]

    return Lines(("basket", "item"), read, "basket", "item")
