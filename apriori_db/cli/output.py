"""Printing rows as a table, CSV or JSON."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, cast

from apriori_db.cli.messages import note, say, terminal_safe

if TYPE_CHECKING:
    from apriori_db import Rows
    from apriori_db.ledger.reading import StoredRun

FIRST_PAGE = 20
_NARROWEST_TEXT = 12
_READABLE_TEXT = 24
_SPARE = "basket_revenue confidence_ba confidence_ab expected_count n_customers revenue"
"""The columns that a narrow terminal loses, in turn, unless the rows go by them."""
_JSON_IN_MEMORY = 32 << 20
Columns = Mapping[str, Callable[[Any], object]]
"""A table's headings, each with the way to get its cell from a row."""


class Figure(str):
    """Text that is set to the right, as a number is."""


def percent(share: float | None) -> Figure:
    if share is None:
        return Figure()
    places = 1 if share >= 0.1 else 2 if share >= 0.001 or share == 0 else 4
    return Figure(f"{share:.{places}%}")


def decimal(value: float | None, places: int = 2) -> Figure:
    if value is None:
        return Figure()
    if value != value:
        return Figure("undefined")
    return Figure(f"{value:,.{places}f}" if value == 0 or abs(value) >= 0.1 else f"{value:.2g}")


def money(amount: Decimal | None) -> Figure | None:
    with localcontext(rounding=ROUND_HALF_UP):
        return None if amount is None else Figure(f"{amount:,.2f}")


_MEASURE_COLUMNS: dict[str, tuple[str, Callable[[Any], object]]] = {
    "support_count": ("baskets", int),
    "expected_count": ("expected", partial(decimal, places=1)),
    "g": ("g", partial(decimal, places=1)),
    "support": ("support", percent),
    "confidence": ("confidence", percent),
    "confidence_ab": ("a->b", percent),
    "confidence_ba": ("b->a", percent),
    "revenue": ("revenue", money),
    "basket_revenue": ("basket revenue", money),
    "n_customers": ("customers", lambda count: count),
}
"""The heading and the format of each measure that is not a decimal under its own name."""
TOTALS = "revenue", "basket_revenue", "n_customers"


def measure_columns(*names: str) -> Columns:
    def column(name: str) -> tuple[str, Callable[[Any], object]]:
        heading, formatted = _MEASURE_COLUMNS.get(name, (name, decimal))
        return heading, lambda row: formatted(getattr(row, name))

    return dict(map(column, names))


def _measures_used(wanted: Mapping[str, Any]) -> set[str]:
    used = {wanted["sort"], *wanted["at_least"], *wanted["at_most"]}
    if wanted.get("min_customers"):
        used.add("n_customers")
    return used | {"confidence_ab", "confidence_ba"} if "confidence" in used else used


class Named(NamedTuple):
    """An itemset in a table: shown by its labels, and its items too where a label is shared."""

    items: Sequence[str]
    labels: Sequence[str]


def _render_itemsets(values: list[list[object]], runs: Sequence["StoredRun"]) -> list[list[object]]:
    from apriori_db.results.labels import joined, readable_names

    itemsets = [value for row in values for value in row if isinstance(value, Named)]
    names = readable_names((name for each in itemsets for name in zip(*each, strict=True)), runs)

    def render(itemset: Named) -> str:
        return joined(names[name] for name in zip(*itemset, strict=True))

    return [[render(each) if isinstance(each, Named) else each for each in row] for row in values]


def page_limit(form: str, limit: int | None) -> int | None:
    return FIRST_PAGE if limit is None and form == "table" else limit


def print_rows(
    rows: "Rows[Any]",
    form: str,
    columns: Columns,
    noun: str,
    wanted: Mapping[str, Any] | None = None,
) -> None:
    """A table also shows the measures by which the rows are `wanted`: sorted or filtered."""
    if form != "table":
        print_data(rows.columns, rows, form)
        return
    page, used = list(rows), _measures_used(wanted) if wanted else set()
    columns = {**columns, **measure_columns(*(name for name in rows.columns if name in used))}
    spare = measure_columns(*(name for name in _SPARE.split() if name not in used))
    filled = {name: get for name, get in columns.items() if any(get(r) is not None for r in page)}
    print_table(page, filled, rows.runs, spare)
    _print_extent(noun, len(page), rows.total)


def print_records(
    names: Sequence[str],
    rows: Iterable[Sequence[Any]],
    form: str,
    columns: Columns,
    noun: str,
    total: int,
) -> None:
    if form == "table":
        print_table(page := list(rows), columns)
        _print_extent(noun, len(page), total)
    else:
        print_data(names, rows, form)


def _print_extent(noun: str, n_shown: int, total: int) -> None:
    more = "; --limit shows more" if n_shown < total else ""
    say(f"{noun.capitalize()}: {n_shown:,} of {total:,}{more}")


def print_data(names: Sequence[str], rows: Iterable[Sequence[Any]], form: str) -> None:
    from apriori_db.exports.text import write_csv, write_json

    if form == "json":
        # Held back until it is whole, so that a failure midway can print its own JSON instead.
        with tempfile.SpooledTemporaryFile(_JSON_IN_MEMORY, "w+", encoding="ascii") as held:
            write_json(cast(TextIO, held), names, rows)
            held.seek(0)
            shutil.copyfileobj(held, sys.stdout)
    else:
        write_csv(sys.stdout, names, rows, terminal_safe if sys.stdout.isatty() else str)


def print_one(fields: Mapping[str, Any], form: str) -> None:
    """Print one record as a JSON object, or as CSV with one row."""
    from apriori_db.exports.text import json_object

    if form == "json":
        print(json_object(fields))
    else:
        print_data(list(fields), [list(fields.values())], form)


def print_table(
    rows: Sequence[Any],
    columns: Columns,
    runs: Sequence["StoredRun"] = (),
    spare: Iterable[str] = (),
) -> None:
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    if not rows:
        return
    values = _render_itemsets([[get(row) for get in columns.values()] for row in rows], runs)
    cells = dict(zip(columns, zip(*(map(_cell, row) for row in values), strict=True), strict=True))
    figures = {name for name, own in cells.items() if any(isinstance(each, Figure) for each in own)}

    def needed(for_text: int) -> int:
        widest = {name: max(map(cell_len, (name, *own))) for name, own in cells.items()}
        return sum(2 + (n if name in figures else min(n, for_text)) for name, n in widest.items())

    width = Console().width if sys.stdout.isatty() else 1000
    for heading in spare:
        if needed(_READABLE_TEXT) > width:
            cells.pop(heading, None)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in cells:
        justify: Any = "right" if (is_figure := heading in figures) else "left"
        table.add_column(Text(_cell(heading)), justify=justify, overflow="fold", no_wrap=is_figure)
    for row in zip(*cells.values(), strict=True):
        table.add_row(*map(Text, row))
    # A table that is still too wide runs past the terminal's edge, so that nothing is cut from it.
    Console(width=max(width, needed(_NARROWEST_TEXT))).print(table)
    if left_out := [heading for heading in columns if heading not in cells]:
        note(f"A wider terminal also shows: {', '.join(left_out)}")


def one_line(text: str) -> str:
    """Keep a user's text from passing for a line of ours."""
    return text.replace("\n", "\\n")


def _cell(value: object) -> str:
    if isinstance(value, Figure):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return Figure(f"{value:,}")
    return "" if value is None else one_line(terminal_safe(str(value)))
