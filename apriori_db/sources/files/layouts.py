"""Working out from a file's first rows where its baskets are."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.files.columns import Column, key_column
from apriori_db.sources.files.tables import (
    Chunk,
    Lines,
    Row,
    basket_lines,
    column_names,
    find_column,
    row_lines,
)
from apriori_db.sources.files.types import uses_in
from apriori_db.sources.files.wide import Cells, filled_cells, marked_cells, wide_lines
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection
from apriori_db.sources.shape import LAYOUTS

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 1000
MOST_TITLE_ROWS = 20
_FEW_ROWS = 10
_FLAGS = {"", "0", "1", "0.0", "1.0", "true", "false", "yes", "no"}
_DIGIT = re.compile(r"\d")
_NUMBERED = re.compile(r"(\D*)(\d+)")
_HEADING = re.compile(
    r"((order|basket|transaction|invoice|receipt|item|product|sku)s?[ _]?(id|no|name|code)?|t?id)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Grid:
    """Rows of text, with whatever their format says about them."""

    place: str
    chunks: Callable[[], Iterable[Chunk]]
    """Reads the rows from the start."""
    header: Row | None = None
    """Column names that the format keeps apart from the rows."""
    layout: str | None = None

    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(chunk.rows for chunk in self.chunks())

    def sample(self) -> dict[int, Row]:
        """Give the first rows that hold anything, by position, tidied and without padding."""
        filled = ((at, row) for at, row in enumerate(self.rows()) if "".join(row).strip())
        return {at: _unpadded(list(map(tidy, row))) for at, row in islice(filled, SAMPLE_ROWS)}

    def after(self, position: int, header: Row | None) -> "Grid":
        def chunks() -> Iterator[Chunk]:
            to_skip = position + 1
            for chunk in self.chunks():
                if to_skip:
                    chunk = Chunk(rows := iter(chunk.rows))
                    to_skip -= len(list(islice(rows, to_skip)))
                yield chunk

        return replace(self, chunks=chunks, header=header)


def lay_out(grid: Grid, selection: Selection) -> tuple[Lines, Selection]:
    """Give a grid's order lines, and the selection with the layout that was used."""
    sample = grid.sample()
    rows = list(sample.values())
    if not rows:
        raise SourceError(f"There are no baskets in {grid.place}: it is empty.")
    own = _for_the_file(grid, rows, selection)
    layout = selection.layout or grid.layout or _find_layout(grid, rows, own)
    own = selection if layout == "lines" else own
    selection = replace(selection, layout=layout, basket=own.basket)
    if grid.header is None and layout != "fimi":
        top = _header_position(rows, selection)
        if layout != "baskets" or selection.basket or _is_numbered_header(rows[top:]):
            if layout == "lines" and not selection.item:
                _require_header(rows[top:], grid.place)
            grid, rows = grid.after(list(sample)[top], rows[top]), rows[top + 1 :]
            if layout == "baskets":
                logger.info("Took the first row of %s for a header.", grid.place)
    if grid.header is None:
        _refuse_columns(own, layout, grid.place)
        if selection.basket:
            raise UsageError(f"{grid.place} has no columns. Leave out --basket.")
        return basket_lines(lambda: ((None, row) for row in grid.rows())), selection
    table = row_lines(grid.header, grid.chunks, grid.place)
    return lay_out_table(table, grid.header, lambda: rows, selection, grid.place)


def lay_out_table(
    table: Lines, header: Row, sample: Callable[[], list[Row]], selection: Selection, place: str
) -> tuple[Lines, Selection]:
    """Give the order lines of a table whose header is known."""
    if selection.layout == "lines" or (selection.item and not selection.layout):
        return table, replace(selection, layout="lines")
    rows = sample()
    own = _for_the_file(Grid(place, list, header), rows, selection)
    layout = selection.layout or ("onehot" if is_onehot(header, rows, own) else "lines")
    if layout == "lines":
        return table, replace(selection, layout=layout)
    _refuse_columns(own, layout, place)
    basket = own.basket or (id_column(header, rows) if layout == "onehot" else ())
    keys = [find_column(name, table.header, place) for name in basket]
    # A column without a name is the index that pandas and R write.
    others = [at for at, name in enumerate(header) if name and at not in keys]

    def cells(at: int, column: Column) -> Cells:
        return (
            marked_cells(column, header[at], place) if layout == "onehot" else filled_cells(column)
        )

    def chunks() -> Iterator[tuple[Column | None, Iterable[Cells]]]:
        for columns in table.read([table.header[at] for at in keys + others]):
            key = key_column(columns[: len(keys)], tidies=True) if keys else None
            yield key, map(cells, others, columns[len(keys) :])

    return wide_lines(chunks), replace(selection, layout=layout, basket=basket)


def _refuse_columns(selection: Selection, layout: str, place: str) -> None:
    if selection.item or selection.label or selection.category:
        raise UsageError(
            f"With --layout {layout}, {place} has no column for --item, --label or "
            "--category to name. Leave them out, or give --layout lines."
        )


def check_layout(selection: Selection) -> None:
    if selection.layout not in (None, *LAYOUTS):
        raise UsageError(f"--layout is one of {', '.join(LAYOUTS)}, not {selection.layout!r}.")


def id_column(header: Row, rows: list[Row]) -> tuple[str, ...]:
    """Find the column of a one-hot table that names each row instead of marking an item."""
    for name, values in zip(header, _columns(rows, len(header)), strict=True):
        distinct = set(values)
        counts_from_zero = values == [str(number) for number in range(len(values))]
        if (
            name
            and len(distinct) == len(values)
            and (not _are_flags(values) or _HEADING.fullmatch(name))
            and (counts_from_zero or not distinct & {"", "0", "0.0"})
            and not any(re.fullmatch(r"\d+\.\d+|[txy]", value.lower()) for value in values)
        ):
            logger.info("Took the column %r for the basket's key.", name)
            return (name,)
    return ()


def is_onehot(header: Row, rows: list[Row], selection: Selection) -> bool:
    """Tell whether all columns hold truth values, but for those that identify the row."""
    keys = {tidy(name).casefold() for name in selection.basket}
    columns = [
        values
        for name, values in zip(header, _columns(rows, len(header)), strict=True)
        if name and name.casefold() not in keys
    ]
    if not keys and columns and not _are_flags(columns[0]) and len(set(columns[0])) == len(rows):
        del columns[0]
    # Baskets of the items 0 and 1 look much the same, but hold neither of them twice.
    plain = not any(name.lower() in _FLAGS for name in header if name) or any(
        len(set(filter(None, row))) < len(list(filter(None, row))) for row in rows
    )
    fits = bool(rows) and max(map(len, rows)) <= len(header)
    filled = sum(map(any, zip(*columns, strict=True)))
    is_matrix = len(columns) > 1 and 2 * filled > len(rows)
    return fits and plain and is_matrix and all(map(_are_flags, columns))


def _for_the_file(grid: Grid, rows: list[Row], selection: Selection) -> Selection:
    """Leave out a query that may be reading whole baskets, and the names of its own columns."""
    if not selection.query:
        return selection
    first = grid.header or rows[_header_position(rows, selection)]
    values = set(chain.from_iterable(row for row in rows if row != first))
    headings = {cell.casefold() for cell in first if cell not in values and not cell.isdigit()}
    named = uses_in([selection.query]).named | {tidy(selection.item or "\0").casefold()}
    if (selection.layout or grid.layout) is None and named & headings:
        return selection
    is_made = selection.basket == ("basket",) and "basket" not in headings
    return Selection(basket=() if is_made else selection.basket)


def _find_layout(grid: Grid, rows: list[Row], selection: Selection) -> str:
    if selection.item:
        return "lines"
    if grid.header is not None:
        return "onehot" if is_onehot(grid.header, rows, selection) else "lines"
    table = rows[_header_position(rows, selection) :]
    if is_onehot(table[0], table[1:], selection):
        return "onehot"
    if _is_numbered_header(table, selection.basket):
        return "baskets"
    if selection.basket or selection.label or selection.query or _is_typed_header(table):
        return "lines"
    if doubt := _doubt_about_baskets(grid, rows, table):
        raise SourceError(
            f"The layout of {grid.place} is not clear: {doubt}. If a header names the columns of "
            "order lines, give --basket and --item, or --layout lines. If every row is a basket, "
            "give --layout baskets (--layout fimi where spaces part the items). If every column "
            "is an item, give --layout onehot."
        )
    return "baskets"


def _doubt_about_baskets(grid: Grid, rows: list[Row], table: list[Row]) -> str | None:
    """Give a reason why the rows may be something other than one basket each."""
    first, widest = rows[0], max(map(len, rows))
    if _starts_with_keys([row for row in table if row != table[0]]) or _starts_with_keys(rows):
        return "its first column may hold order numbers"
    if widest == 1 and 2 * sum(bool(re.search("[ ,;]", row[0])) for row in rows) > len(rows):
        return "each row has one value, which may be several items"
    uses = Counter(cell for row in rows for cell in set(row) if cell)
    cells = set(first) - {""}
    later = islice((row for row in grid.rows() if "".join(row).strip()), 1, None)
    if any(not cells.isdisjoint(map(tidy, row)) for row in later):
        return None  # A heading does not come again as a value.
    sharing = sum(any(uses[cell] > 1 for cell in row) for row in rows[1:])
    stands_out = 2 * sharing >= len(rows)
    rectangular = len(rows) > 1 and widest > 1 and all(len(row) == widest for row in rows)
    if any(map(_HEADING.fullmatch, first)) or rectangular or (stands_out and len(first) == widest):
        return f"its first row, {repr(first)[:100]}, may be a header or a basket"
    # A lone word that never comes again is an ordinary basket only where there are others like it.
    lone = [row for row in rows if len(row) == 1 and uses[row[0]] == 1]
    is_odd = lone == [first] and len(rows) > _FEW_ROWS and any(map(str.isalpha, first[0]))
    if stands_out and (is_odd or any(" " in cell for cell in first) or 1 not in grid.sample()):
        return f"its first row, {repr(first)[:100]}, may be a title (then remove it) or a basket"
    return None


def _starts_with_keys(rows: list[Row]) -> bool:
    firsts = [row[0] for row in rows]
    keys = set(firsts)
    if len(rows) < 3 or len(keys) < 2 or min(map(len, rows)) < 2:
        return False
    if not keys.isdisjoint(cell for row in rows for cell in row[1:]):
        return False
    in_runs = sum(1 for _ in groupby(firsts)) == len(keys)
    return len(keys) > 10 or (in_runs and all(map(_DIGIT.search, keys)))


def _header_position(rows: list[Row], selection: Selection) -> int:
    """Pass over titles, to the row with the named columns or else the first of full width."""
    named = {tidy(name).casefold() for name in (*selection.basket, selection.item) if name}
    usual = Counter(map(len, rows)).most_common()
    width = max(length for length, count in usual if count == usual[0][1])

    def fitness(at: int) -> tuple[int, bool]:
        row = rows[at]
        is_wide = len(row) >= width and sum(map(bool, row)) > 1
        return len(named & {cell.casefold() for cell in row}), is_wide

    return max(range(min(len(rows), MOST_TITLE_ROWS)), key=fitness)


def _is_typed_header(table: list[Row]) -> bool:
    """Tell whether the first row is words that do not come again, above a column of numbers."""
    header = table[0]
    body = [row for row in table[1:] if row != header]
    if len(header) < 2 or len(body) < 2 or any(name.isdigit() for name in header):
        return False
    if set(filter(None, header)) & set(chain.from_iterable(body)):
        return False
    columns = _columns(body, len(header))
    filled = sum(10 * sum(map(bool, values)) >= 7 * len(values) for values in columns)
    # In a file of baskets any item may stand in any column.
    own_values = set(columns[0]).isdisjoint(set(columns[1]) - {""})
    return (
        filled > 1
        and (own_values or any(map(_HEADING.fullmatch, header)))
        and any(
            not _DIGIT.search(name)
            and 10 * len(list(filter(_DIGIT.search, values))) > 7 * len(body)
            for name, values in zip(header, columns, strict=True)
        )
    )


def _is_numbered_header(table: list[Row], keys: Sequence[str] = ()) -> bool:
    """Recognise `Item 1, Item 2, ...` above values that are nothing like it."""
    folded = {key.casefold() for key in keys}
    names = [name for name in table[0] if name and name.casefold() not in folded]
    found = [match for match in map(_NUMBERED.fullmatch, names) if match]
    if len(table) < 2 or len(found) < max(2, len(names)) or len({m[1] for m in found}) > 1:
        return False
    start = int(found[0][2])
    stem = re.compile(re.escape(found[0][1]) + r"\d+")
    return (
        start <= 1
        and [int(match[2]) for match in found] == list(range(start, start + len(found)))
        and max(map(len, table)) == len(table[0])
        and not any(stem.fullmatch(cell) for row in table[1:] for cell in row[not table[0][0] :])
    )


def _require_header(table: list[Row], place: str) -> None:
    header = table[0]
    columns = _columns([row for row in table[1:] if row != header], len(header))
    if any(
        name and (name.isdigit() or name in values)
        for name, values in zip(header, columns, strict=True)
    ):
        raise SourceError(
            f"The first row of {place}, {repr(column_names(header))[:100]}, looks like an order "
            "line. Add a header above it, or if it is one, name --basket and --item."
        )


def _are_flags(values: list[str]) -> bool:
    return {value.lower() for value in set(values)} <= _FLAGS


def _columns(rows: list[Row], width: int) -> list[list[str]]:
    return [[row[at] if at < len(row) else "" for row in rows] for at in range(width)]


def _unpadded(row: Row) -> Row:
    while not row[-1]:
        row.pop()
    return row
