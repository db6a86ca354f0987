"""A file as rows of text, before anything is known of where its baskets are."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

from apriori_db.sources.files.tables import Chunk, Row
from apriori_db.sources.lines import tidy

SAMPLE_ROWS = 1000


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


def columns_of(rows: list[Row], width: int) -> list[list[str]]:
    return [[row[at] if at < len(row) else "" for row in rows] for at in range(width)]


def unpadded(row: Row) -> Row:
    row = list(map(tidy, row))
    while row and not row[-1]:
        row.pop()
    return row
