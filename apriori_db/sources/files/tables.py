"""Every layout of a file or a Python object, turned into one table of order lines."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, islice, repeat
from typing import Any, TypeVar

from apriori_db.errors import SourceError
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import match_name

Value = TypeVar("Value")
Row = list[str]
Columns = list[list[str]]

# So few that they are freed before the garbage collector looks at them.
CHUNK_ROWS = 500
_MARKS = dict.fromkeys(("true", "yes", "t", "y", "x"), True) | dict.fromkeys(
    ("false", "no", "f", "n", "?", ""), False
)


@dataclass(frozen=True)
class Lines:
    """A table of text, with the empty text for a missing value."""

    header: Sequence[str]
    read: Callable[[Sequence[int]], Iterator[Columns]]
    """Reads the columns at some positions, from the start, a chunk at a time."""
    basket: str | None = None
    item: str | None = None
    """The columns to mine, where the layout settles them."""

    def first(self, n_rows: int) -> "Lines":
        """Stop after the chunk that completes so many rows."""

        def read(positions: Sequence[int]) -> Iterator[Columns]:
            seen = 0
            for columns in self.read(positions):
                yield columns
                if (seen := seen + len(columns[0])) >= n_rows:
                    return

        return replace(self, read=read)


def chunked(values: Iterable[Value]) -> Iterator[list[Value]]:
    values = iter(values)
    return iter(lambda: list(islice(values, CHUNK_ROWS)), [])


def text_of(value: Any) -> str:
    """Spell a typed value. Spreadsheets and pandas hold 7 as 7.0, so that is written 7."""
    if type(value) is str:
        return value
    if value is None or type(value).__name__ == "NAType" or (value != value) is True:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if type(value).__module__ == "numpy" and not value.shape and value.dtype.kind in "bf":
        return text_of(value.item())
    return str(value)


def texts_of(values: list[Any]) -> list[str]:
    return values if set(map(type, values)) == {str} else list(map(text_of, values))


def find_column(name: str, header: Sequence[str], place: str) -> int:
    return header.index(match_name(name if name in header else tidy(name), header, "column", place))


def column_names(header: Sequence[str]) -> list[str]:
    """Name blank and repeated headings by position, so that neither is picked by accident."""
    uses = Counter(name.casefold() for name in header)
    return [
        name if name and uses[name.casefold()] == 1 else f"{name} (column {position})".lstrip()
        for position, name in enumerate(header, 1)
    ]


def row_lines(header: Row, chunks: Callable[[], Iterator[list[Row]]], place: str) -> Lines:
    """Take rows under a header, less empty rows and repeats of the header."""
    width = len(header)

    def squared(rows: list[Row]) -> Iterator[Row]:
        for row in rows:
            if "".join(row[width:]).strip():
                raise SourceError(
                    f"A row of {place} has more values than the header's {width}: "
                    f"{repr(row)[:200]}. Put quotes around a value that holds the separator, "
                    "or give --layout baskets if each row is a basket."
                )
            if "".join(row).strip() and list(map(tidy, row[:width])) != header:
                yield row + [""] * (width - len(row))

    def is_square(rows: list[Row]) -> bool:
        if set(map(len, rows)) != {width}:
            return False
        firsts = [row[0].strip() for row in rows]
        return all(firsts) and header[0] not in firsts

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        for chunk in chunks():
            rows = chunk if is_square(chunk) else list(squared(chunk))
            yield [[row[position] for row in rows] for position in positions]

    return Lines(column_names(header), read)


def basket_lines(baskets: Callable[[], Iterable[tuple[str | None, Row]]]) -> Lines:
    """Take (key, items) pairs. A basket with no key is numbered among those that have items."""

    def read(positions: Sequence[int]) -> Iterator[Columns]:
        ordinal = 0
        for chunk in chunked(baskets()):
            columns: Columns = [[], []]
            for key, cells in chunk:
                if items := list(filter(str.strip, cells)):
                    ordinal += 1
                    columns[0].extend(repeat(str(ordinal) if key is None else key, len(items)))
                    columns[1].extend(items)
            yield [columns[position] for position in positions]

    return Lines(("basket", "item"), read, "basket", "item")


@lru_cache(maxsize=1024)
def is_marked(cell: str) -> bool:
    """Read a one-hot cell: a truth value or a quantity. Raises ValueError for anything else."""
    word = cell.strip().lower()
    if word in _MARKS:
        return _MARKS[word]
    if not float(word) >= 0:
        raise ValueError(cell)
    return float(word) > 0


def marked_items(names: Row, cells: Row, place: str) -> Row:
    try:
        return list(compress(names, map(is_marked, cells)))
    except ValueError as error:
        if len(cells) > 1:
            for name, cell in zip(names, cells, strict=True):
                marked_items([name], [cell], place)
        raise SourceError(
            f"Column {names[0]!r} of {place} holds {cells[0][:60]!r}, but a one-hot table holds "
            "only truth values and quantities. If that column identifies the basket, name it "
            "with --basket; if not, remove it."
        ) from error
