"""Signs that a file's rows are not simply one basket each, and the options to offer for each."""

import re
from collections import Counter
from itertools import groupby, islice, pairwise

from apriori_db.advice import DoubtError, Options
from apriori_db.sources.cells import separator_in
from apriori_db.sources.files.grid import Grid, Row, columns_of
from apriori_db.sources.files.layouts.headers import DIGIT, FEW_ROWS, HEADING, MOST_TITLE_ROWS
from apriori_db.sources.files.layouts.wide import MARKS
from apriori_db.sources.files.tables import column_names
from apriori_db.sources.lines import tidy

_MOST_SPACED_COLUMNS = 5
_DAY = re.compile(r"\d+[-/.]\d\d?[-/.]\d+")
_TITLE = re.compile(r"(?i)report|sales|export|basket|transaction|orders|dataset|:$")
_COLUMN_WORD = re.compile(
    r"(?i)_|\b(id|order|invoice|item|product|sku|name|date|qty|quantity|price|total|customer)\b"
)


def refuse_doubtful_baskets(
    grid: Grid, sample: dict[int, Row], table: list[Row], n_skipped: int
) -> None:
    """`table` is the sample from the row that would be its header."""
    rows = list(sample.values())
    first, cells = rows[0], [row[0] for row in rows]
    as_keyed = _keyed_below_notes(sample) or _keyed(table, has_title=table != rows) or _keyed(rows)
    if max(map(len, rows)) == 1 and 2 * sum(map(_may_be_several, cells)) > len(rows):
        reason, remedies = "each row has one value, which may be several items", _parted(cells)
    elif as_keyed:
        reason, remedies = "one of its columns may hold order numbers", [as_keyed]
    elif _comes_again(grid, first):
        return
    elif len(rows) == 1 and any(map(_COLUMN_WORD.search, first)):
        cause = f"There are no baskets in {grid.place}, if {repr(first)[:100]} is its header."
        raise DoubtError(f"{cause} If that is its one basket, set --layout to baskets.")
    elif _may_be_header(rows):
        reason = f"its first row, {repr(first)[:100]}, may be a header or a basket"
        remedies = _under_header(rows)
    elif n_rows := _title_rows(sample):
        reason = f"its first row, {repr(first)[:100]}, may be a title or a basket"
        remedies = [{"layout": "baskets", "skip": n_rows}]
    else:
        return
    cause = f"The layout of {grid.place} is not clear: {reason}."
    remedies = [{**own, "skip": own.get("skip", 0) + n_skipped or None} for own in remedies]
    raise DoubtError(cause, *remedies, {"layout": "baskets"})


def refuse_doubtful_fimi(grid: Grid, sample: dict[int, Row], n_skipped: int) -> None:
    """Order lines with spaces between their columns look like FIMI's baskets, as does a title."""
    rows = list(sample.values())
    is_narrow = len(set(map(len, rows))) == 1 and len(rows[0]) <= _MOST_SPACED_COLUMNS
    if is_narrow and _key_of_lines(columns_of(rows, len(rows[0]))) == 0:
        reason, remedy = "its first column may hold order numbers", _keyed(rows) or {}
    elif 0 in sample and (n_rows := _title_rows(sample)) and not _comes_again(grid, rows[0]):
        reason, remedy = (
            "its first row may be a title",
            {"layout": "fimi", "skip": n_rows + n_skipped},
        )
    else:
        return
    cause = f"The layout of {grid.place} is not clear: {reason}."
    raise DoubtError(cause, remedy, {"layout": "fimi"})


def _keyed(rows: list[Row], *, has_title: bool = False) -> Options | None:
    """Describe rows that have an order's key: order lines, or a basket in each row."""
    body = [row for row in rows[1:] if row != rows[0]]
    if len(body) < 2 or max(map(len, body)) < 2:
        return None
    values = {cell for row in body for cell in row}
    has_header = values.isdisjoint(filter(None, rows[0])) and not DIGIT.search(rows[0][0])
    if has_title and not has_header:
        return None
    columns = columns_of(body if has_header else rows, max(map(len, rows)))
    positions = [str(n + 1) for n in range(len(columns))]
    names = column_names(rows[0]) if has_header else positions
    is_ragged = len(set(map(len, body))) > 2
    key = None if is_ragged else _key_of_lines(columns)
    if key is None and not _are_keys(columns[0], columns[1:]):
        return None
    found = {"header": has_header, "basket": names[key or 0]}
    others = [at for at in range(min(len(columns), len(names))) if at != (key or 0)]
    repeats = len(set(columns[key or 0])) < len(columns[0])
    if repeats and is_ragged and not has_header and _DAY.match(columns[0][0]):
        return {"header": False, "item_columns": tuple(positions[1:])}
    if repeats and others and not is_ragged:
        keys = columns[key or 0]  # A column that the order decides, as a customer's, is no item.
        varying = [at for at in others if _varies_within(keys, columns[at])]
        return found | {"item": names[max(varying or others, key=lambda at: _as_item(columns[at]))]}
    undated = [names[at] for at in others if not all(map(_DAY.match, columns[at]))]
    if not has_header and 0 < len(undated) < len(others):
        return found | {"item_columns": tuple(undated)}
    if len(columns) == 2 == len(names) and (separator := separator_in(columns[1])):
        return found | {"item": names[1], "split": separator}
    return found | {"layout": "baskets"}


def _keyed_below_notes(sample: dict[int, Row]) -> Options | None:
    """Look again, from the first row that begins as the last one does, but for its digits."""
    forms = [re.sub(r"\d+", "0", row[0]) for row in sample.values()]
    start = forms.index(forms[-1])
    is_header = start == 1 and len(next(iter(sample.values()))) > 1
    if is_header or not (0 < start <= MOST_TITLE_ROWS and set(forms[start:]) == {forms[-1]}):
        return None
    found = _keyed(list(sample.values())[start:])
    return found and {**found, "skip": list(sample)[start]}


def _are_keys(firsts: list[str], others: list[list[str]]) -> bool:
    keys = set(firsts)
    are_numbers = len(keys) > FEW_ROWS and all(key.isdecimal() and len(key) < 20 for key in keys)
    if are_numbers and all(int(b) == int(a) + 1 for a, b in pairwise(firsts)):
        return True  # They count the rows, even if items have such numbers too.
    if len(keys) < 2 or not all(others[0]) or not all(map(keys.isdisjoint, others)):
        return False
    return len(keys) > FEW_ROWS or (_in_runs(firsts) and all(map(DIGIT.search, keys)))


def _key_of_lines(columns: list[list[str]]) -> int | None:
    """Find a column of numbers that stay the same for a few rows, and then never come again."""
    for at, values in enumerate(columns[:3] if len(columns) > 1 and all(columns[1]) else ()):
        keys = set(values)
        is_key = all(DIGIT.search(key) and not _DAY.match(key) for key in keys) and _in_runs(values)
        others = (set(other) for other in columns if other is not values)
        is_key = is_key and all(key.isdecimal() for other in others for key in keys & other)
        if is_key and max(2, len(values) / 100) < len(keys) <= 0.9 * len(values):
            return at
    return None


def _in_runs(values: list[str]) -> bool:
    return sum(1 for _ in groupby(values)) == len(set(values))


def _varies_within(keys: list[str], values: list[str]) -> bool:
    return len(set(zip(keys, values, strict=True))) > len(set(keys))


def _as_item(values: list[str]) -> tuple[bool, bool, int]:
    is_measure = any(_DAY.match(value) or re.fullmatch(r"\d+[.,]\d+", value) for value in values)
    return not (is_measure or _in_runs(values)), not values[0].isdigit(), len(set(values))


def _may_be_several(cell: str) -> bool:
    return bool(re.search(r"[ ,;|]|^\[", cell))


def _parted(cells: list[str]) -> list[Options]:
    """Describe rows of one value each."""
    has_heading = bool(HEADING.fullmatch(cells[0]))
    separator = separator_in(cells[has_heading:]) or next((m for m in ",;" if m in cells[-1]), " ")
    if separator != " ":
        return [
            {"split": separator, **({"item": cells[0]} if has_heading else {"layout": "baskets"})}
        ]
    rows = [cell.split() for cell in cells]
    is_titled = {word for row in rows[1:] for word in row}.isdisjoint(rows[0])
    as_fimi: list[Options] = [{"layout": "fimi", "skip": n} for n in (1, 0)[not is_titled :]]
    as_keyed = _keyed(rows)
    return [{**as_keyed, "separator": " "}, *as_fimi] if as_keyed else as_fimi


def _comes_again(grid: Grid, first: Row) -> bool:
    """A heading or a title does not come again as a value."""
    cells = set(first) - {""}
    later = islice((row for row in grid.rows() if "".join(row).strip()), 1, None)
    return any(not cells.isdisjoint(map(tidy, row)) for row in later)


def _sharing(rows: list[Row]) -> list[bool]:
    uses = Counter(cell for row in rows for cell in set(row) if cell)
    return [any(uses[cell] > 1 for cell in row) for row in rows]


def _may_be_header(rows: list[Row]) -> bool:
    widths = set(map(len, rows))
    is_widest = len(rows[0]) == max(widths) > 1
    stands_out = 2 * sum(_sharing(rows)) >= len(rows) or (len(rows) > 1 and len(widths) == 1)
    return any(map(HEADING.fullmatch, rows[0])) or (is_widest and stands_out)


def _under_header(rows: list[Row]) -> list[Options]:
    names = column_names(rows[0])
    columns = columns_of(rows[1:], len(names))
    as_baskets: Options = {"layout": "baskets", "skip": 1}
    cells = {cell.lower() for row in rows[1:] for cell in row} - MARKS.keys()
    is_numeric = all(re.fullmatch(r"[\d.]+", cell) for cell in cells)
    if is_numeric and len(names) > 2 and any(len(set(row)) < len(row) for row in rows[1:]):
        return [{"layout": "onehot"}, as_baskets]
    if (
        len(names) < 2
        or max(map(len, rows)) > len(names)
        or set(columns[0]) & set(columns[1]) - {""}
    ):
        return [as_baskets]
    item = max(range(1, len(names)), key=lambda at: len(rows) > 1 and _as_item(columns[at]))
    is_unique = len(set(columns[0])) == len(columns[0])
    as_lines = {"basket": names[0], "item": names[item]}
    return [as_lines | {"split": separator_in(columns[item]) if is_unique else None}, as_baskets]


def _title_rows(sample: dict[int, Row]) -> int:
    """Count the rows above the first basket, if the first of them is unlike a rare basket."""
    rows = list(sample.values())
    sharing, title = _sharing(rows), " ".join(rows[0])
    if 2 * sum(sharing) < len(rows) or not any(map(str.isalpha, title)):
        return 0
    start = sharing.index(True)
    items = [cell for row in rows[start:] for cell in row if cell]
    # A lone word that never comes again is an ordinary basket only where there are others like it.
    has_peers = any(
        len(row) == 1 and not s for row, s in zip(rows[start:], sharing[start:], strict=True)
    )
    is_odd = len(rows[0]) == 1 and len(rows) > FEW_ROWS and not has_peers
    is_styled = 10 * sum(cell[0].isupper() == title[0].isupper() for cell in items) < len(items)
    if is_odd or is_styled or " " in "".join(rows[0]) or _TITLE.search(title) or 1 not in sample:
        return list(sample)[start] if start <= MOST_TITLE_ROWS else 1
    return 0
