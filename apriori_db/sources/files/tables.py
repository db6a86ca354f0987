"""The table that every file and object is turned into, and that is read in Arrow batches."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import TypeVar

import pyarrow as pa

from apriori_db.advice import DoubtError
from apriori_db.errors import SourceError, suggest
from apriori_db.sources.lines import BATCH_LINES, tidy
from apriori_db.sources.selection import Selection, match_name

Value = TypeVar("Value")
Batches = Iterator[pa.RecordBatch]

ORDINAL = "basket_number"
"""The column that numbers the rows of a table, each of which holds a basket."""
PART = "source_table"
"""The column that names each line's file or sheet, where several are read as one table."""

# So few that they are freed before the garbage collector looks at them.
_FEW_ROWS = 500
_CELLS_AT_ONCE = 8_000_000


@dataclass(frozen=True)
class Table:
    place: str
    header: Sequence[str]
    batches: Callable[[Sequence[str]], Batches]
    """Reads at least the named columns, from the start, in batches of any size."""
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """Those that the format declares."""
    tidies: bool = True
    """Whether values are to be trimmed and put in NFC. Those of a Python object are not."""

    def read(self, names: Iterable[str]) -> Batches:
        wanted = list(dict.fromkeys(names))
        return full_batches(batch.select(wanted) for batch in self.batches(wanted))

    def column(self, name: str) -> str:
        return find_column(name, self.header, self.place)

    def doubts(self, selection: Selection, place: str) -> dict[str, DoubtError]:
        """Say what looks wrong in it, once its columns have been chosen."""
        return {}


LaidOut = tuple[Table, Selection]
"""A table of order lines, and the options with what its layout has settled."""
Tables = Mapping[str, Callable[[Selection], LaidOut]]
"""For each table of a source, the way to open it."""


def full_batches(batches: Iterable[pa.RecordBatch]) -> Batches:
    """Join small batches of the same types into ones of full size."""
    for schema, alike in groupby(batches, lambda batch: batch.schema):
        held, size = [], 0
        for batch in alike:
            held.append(batch)
            if (size := size + len(batch)) >= rows_at_once(len(schema)):
                yield pa.concat_batches(held) if held[1:] else batch
                held, size = [], 0
        if size:
            yield pa.concat_batches(held) if held[1:] else held[0]


def rows_at_once(n_columns: int) -> int:
    return min(BATCH_LINES, _CELLS_AT_ONCE // n_columns + 1)


def chunked(values: Iterable[Value]) -> Iterator[list[Value]]:
    values = iter(values)
    return iter(lambda: list(islice(values, _FEW_ROWS)), [])


def find_column(name: str, header: Sequence[str], place: str) -> str:
    return match_name(name if name in header else tidy(name), header, "column", place)


def match_all(patterns: Iterable[str], names: Sequence[str], kind: str, place: str) -> list[str]:
    """Find the tables or columns that fit some patterns, in which * stands for any text."""
    found: list[str] = []
    for pattern in patterns:
        wanted = re.compile(re.escape(tidy(pattern)).replace(r"\*", ".*"), re.IGNORECASE)
        if not (fitting := list(filter(wanted.fullmatch, names))):
            close = suggest(pattern.strip("* "), names)
            raise SourceError(f"There is no {kind} {pattern!r} in {place}. {close}")
        found += fitting
    return list(dict.fromkeys(found))


def column_names(header: Sequence[str]) -> list[str]:
    """Name blank and repeated headings by position, so that neither is picked by accident."""
    uses = Counter(name.casefold() for name in header)
    return [
        name if name and uses[name.casefold()] == 1 else f"{name} (column {position})".lstrip()
        for position, name in enumerate(header, 1)
    ]
