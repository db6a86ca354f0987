"""Recognising a table's header, and what it says of the columns, from the first rows."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain

from apriori_db.advice import DoubtError
from apriori_db.sources.files.grid import Row, columns_of
from apriori_db.sources.files.tables import column_names
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection

logger = logging.getLogger(__name__)

MOST_TITLE_ROWS = 20
FEW_ROWS = 10
_MARK = re.compile(r"(?i)|0|\d+\.\d+|[txy]")
_FLAGS = {"", "0", "1", "0.0", "1.0", "true", "false", "yes", "no"}
DIGIT = re.compile(r"\d")
NUMBERED = re.compile(r"(\D*)(\d+)")
HEADING = re.compile(
    r"((order|basket|transaction|invoice|receipt|item|product|sku)s?[ _]?(id|no|name|code)?|t?id)",
    re.IGNORECASE,
)


def header_position(rows: list[Row], selection: Selection) -> int:
    """Pass over titles, to the row with the named columns or else the first of full width."""
    named = {tidy(name).casefold() for name in (*selection.basket, selection.item) if name}
    if len(rows[0]) == 2 and HEADING.fullmatch(rows[0][1]) and not named:
        return 0  # A key and its items, under which rows are as long as they need.
    usual = Counter(map(len, rows)).most_common()
    width = max(length for length, count in usual if count == usual[0][1])

    def fitness(at: int) -> tuple[int, bool, bool]:
        row = rows[at]
        is_wide = len(row) >= width and sum(map(bool, row)) > 1
        names_roles = is_wide and sum(bool(HEADING.fullmatch(cell)) for cell in row) > 1
        return (
            len(named & {cell.casefold() for cell in (*row, *column_names(row))}),
            is_wide,
            names_roles,
        )

    return max(range(min(len(rows), MOST_TITLE_ROWS)), key=fitness)


def is_typed_header(table: list[Row]) -> bool:
    """Tell whether the first row is words that do not come again, above a column of numbers."""
    header = table[0]
    body = [row for row in table[1:] if row != header]
    if len(header) < 2 or len(body) < 2 or any(name.isdigit() for name in header):
        return False
    if 5 * sum(len(row) > len(header) for row in body) > len(body):
        return False
    columns = columns_of(body, len(header))
    filled = sum(10 * sum(map(bool, values)) >= 7 * len(values) for values in columns)
    n_begun = sum(map(bool, columns[0])) or len(body)
    above_numbers = {
        name
        for name, values in zip(header, columns, strict=True)
        if not DIGIT.search(name)
        and not (name and name in values)
        and 10 * len(list(filter(DIGIT.search, values))) > 7 * n_begun
    }
    # In a file of baskets any item may stand in any column.
    own_values = set(columns[0]).isdisjoint(set(columns[1]) - {""})
    # The heading Total may come again, on a row of sums.
    others = set(header) - above_numbers - {""}
    return (
        bool(above_numbers)
        and others.isdisjoint(chain.from_iterable(body))
        and (filled > 1 or (filled == 1 and all(body[0]) and not all(columns[0])))
        and (own_values or any(map(HEADING.fullmatch, header)))
    )


def is_numbered_header(table: list[Row], keys: Sequence[str] = ()) -> bool:
    """Recognise `Item 1, Item 2, ...` above values that are nothing like it."""
    folded = {key.casefold() for key in keys}
    names = [name for name in table[0] if name and name.casefold() not in folded]
    found = [match for match in map(NUMBERED.fullmatch, names) if match]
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


def require_header(table: list[Row], place: str) -> None:
    header = table[0]
    columns = columns_of([row for row in table[1:] if row != header], len(header))
    if any(
        name and (name.isdigit() or name in values)
        for name, values in zip(header, columns, strict=True)
    ):
        raise DoubtError(
            f"The first row of {place}, {repr(column_names(header))[:100]}, looks like an order "
            "line. If it is the header, name --basket and --item.",
            {"header": False},
        )


def has_units_row(table: list[Row]) -> bool:
    """Recognise a second row of words, such as units, above columns of numbers."""
    if len(table) < 4 or any(map(DIGIT.search, table[1])):
        return False
    numeric = [all(map(DIGIT.search, own)) for own in columns_of(table[2:], len(table[1]))]
    above = [cell for cell, is_numeric in zip(table[1], numeric, strict=True) if is_numeric]
    return len(above) > 1 and any(above) and (numeric[0] or not table[1][0])


def _are_flags(values: list[str]) -> bool:
    return {value.lower() for value in set(values)} <= _FLAGS


def id_column(header: Row, rows: list[Row]) -> tuple[str, ...]:
    """Find the column of a one-hot table that names each row instead of marking an item."""
    for name, values in zip(header, columns_of(rows, len(header)), strict=True):
        if not name or len(set(values)) < len(values):
            continue
        counts_from_zero = values == [str(number) for number in range(len(values))]
        # A few quantities may well all differ.
        may_mark = len(values) <= FEW_ROWS and any(map(_MARK.fullmatch, values[counts_from_zero:]))
        if not may_mark and (not _are_flags(values) or HEADING.fullmatch(name)):
            logger.info("Took the column %r for the basket's key.", name)
            return (name,)
    return ()


def is_onehot(header: Row, rows: list[Row], selection: Selection) -> bool:
    """Tell whether the columns hold truth values, but for those that identify the row."""
    keys = {tidy(name).casefold() for name in selection.basket}
    columns = [
        (name, values)
        for name, values in zip(header, columns_of(rows, len(header)), strict=True)
        if name and name.casefold() not in keys
    ]
    flags = [values for _, values in columns if _are_flags(values)]
    others = [(name, values) for name, values in columns if not _are_flags(values)]
    distinct = [column for column in others if len(set(column[1])) == len(rows)]
    if distinct and not keys:
        others.remove(distinct[0])
    # Among many items, a column of notes or one with a bad cell is there to be refused by name.
    are_strays = bool(distinct) and len(flags) > 3 * len(others)
    if others and (not are_strays or any(HEADING.fullmatch(name) for name, _ in others)):
        return False
    # Baskets of the items 0 and 1 look much the same, but hold neither of them twice.
    plain = not any(name.lower() in _FLAGS for name in header if name) or any(
        len(set(filter(None, row))) < len(list(filter(None, row))) for row in rows
    )
    fits = bool(rows) and max(map(len, rows)) <= len(header)
    filled = sum(map(any, zip(*flags, strict=True)))
    return fits and plain and len(flags) > 1 and 2 * filled > len(rows)
