"""A file as rows of text, before anything is known of where its baskets are."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.advice import DoubtError
from apriori_db.sources.files.columns import column_of
from apriori_db.sources.files.tables import Batches, Table, chunked, column_names
from apriori_db.sources.lines import tidy

Row = list[str]
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Chunk:
    """Some rows of a file, parsed only when they are asked for."""

    rows: Iterable[Row]
    at_once: Callable[[int, Sequence[int]], list[pa.Array] | None] = lambda width, positions: None
    """Gives the columns at some positions instead, if the rows are a plain table of that width."""


@dataclass(frozen=True)
class Grid:
    """Rows of text, with whatever their format says about them."""

    place: str
    chunks: Callable[[], Iterable[Chunk]]
    """Reads the rows from the start."""
    header: Row | None = None
    """Column names that the format keeps apart from the rows."""
    layout: str | None = None

    def rows(self, nulls: tuple[str, ...] = ()) -> Iterator[Row]:
        rows = chain.from_iterable(chunk.rows for chunk in self.chunks())
        return ([c * (c.strip() not in nulls) for c in row] for row in rows) if nulls else rows

    def sample(self, nulls: tuple[str, ...] = ()) -> dict[int, Row]:
        """Give the first rows that hold anything, by position, tidied and without padding."""
        filled = ((at, row) for at, row in enumerate(self.rows(nulls)) if "".join(row).strip())
        return {at: unpadded(row) for at, row in islice(filled, SAMPLE_ROWS)}

    def after(self, n_rows: int) -> "Grid":
        def chunks() -> Iterator[Chunk]:
            to_skip = n_rows
            for chunk in self.chunks():
                if to_skip:
                    chunk = Chunk(rows := iter(chunk.rows))
                    to_skip -= sum(1 for _ in islice(rows, to_skip))
                yield chunk

        return replace(self, chunks=chunks)

    def as_table(self, header: Row, *, may_repeat: bool) -> Table:
        """Take the rows under a header, less empty rows and the header's repeats."""
        width, all_names = len(header), column_names(header)

        def squared(rows: Iterable[Row]) -> Iterator[Row]:
            for row in rows:
                if len(row) > width and "".join(row[width:]).strip():
                    raise _too_long(row, width, self.place)
                if "".join(row).strip() and not (
                    may_repeat
                    and tidy(row[0]).lstrip("\ufeff") == header[0]
                    and list(map(tidy, row[1:width])) == header[1:]
                ):
                    yield row if len(row) >= width else row + [""] * (width - len(row))

        def batches(names: Sequence[str]) -> Batches:
            positions = list(map(all_names.index, names))
            for chunk in self.chunks():
                columns = chunk.at_once(width, positions)
                if columns and not all(map(_has_filler, columns, (header[at] for at in positions))):
                    yield pa.record_batch(columns, names)
                    continue
                for rows in chunked(squared(chunk.rows)):
                    columns = [column_of([row[at] for row in rows]) for at in positions]
                    yield pa.record_batch(columns, names)

        return Table(self.place, all_names, batches)


def columns_of(rows: list[Row], width: int) -> list[list[str]]:
    return [[row[at] if at < len(row) else "" for row in rows] for at in range(width)]


def unpadded(row: Row) -> Row:
    row = list(map(tidy, row))
    while row and not row[-1]:
        row.pop()
    return row


def _has_filler(column: pa.Array, heading: str) -> bool:
    """Tell whether a column has a cell that may be of an empty row, or of the header again."""
    if column.null_count or column.type != pa.string():
        return bool(column.null_count)
    trimmed = pc.utf8_trim_whitespace(column)
    fillers = {"", heading, "\ufeff" + heading, unicodedata.normalize("NFD", heading)}
    return any(pc.any(pc.equal(trimmed, filler)).as_py() for filler in fillers)


def _too_long(row: Row, width: int, place: str) -> DoubtError:
    return DoubtError(
        f"A row of {place} has more values than the header's {width}: {repr(row)[:200]}. Put "
        "quotes around a value that holds the separator. If each row is a key and its items, set "
        "--layout to baskets and name --basket."
    )
