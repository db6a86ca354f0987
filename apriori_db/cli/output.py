"""Printing rows as a table, CSV or JSON."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, cast

if TYPE_CHECKING:
    from apriori_db import Rows
    from apriori_db.ledger.reading import StoredRun

FIRST_PAGE = 20
_NARROWEST_TEXT = 12
_READABLE_TEXT = 24
_SPARE = {
    "basket revenue": {"basket_revenue"},
    "b->a": {"confidence_ba", "confidence"},
    "a->b": {"confidence_ab", "confidence"},
    "expected": {"expected_count"},
    "customers": {"n_customers"},
    "revenue": {"revenue"},
}
"""The columns that a narrow terminal loses, in turn, unless the rows go by their measures."""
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


TOTAL_COLUMNS: Columns = {
    "revenue": lambda row: money(row.revenue),
    "basket revenue": lambda row: money(row.basket_revenue),
    "customers": lambda row: row.n_customers,
}


def measure_columns(measures: Iterable[str], wanted: Mapping[str, Any]) -> Columns:
    """Give a column for each of these measures that the rows are sorted or filtered by."""

    def cell(name: str) -> Callable[[Any], Figure]:
        return lambda row: decimal(getattr(row, name))

    return {name: cell(name) for name in measures if name in _measures_used(wanted)}


def spare_columns(wanted: Mapping[str, Any]) -> list[str]:
    return [heading for heading, own in _SPARE.items() if not own & _measures_used(wanted)]


def _measures_used(wanted: Mapping[str, Any]) -> set[str]:
    customers = ["n_customers"] if wanted.get("min_customers") else []
    return {wanted["sort"], *wanted["at_least"], *wanted["at_most"], *customers}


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
    rows: "Rows[Any]", form: str, columns: Columns, noun: str, spare: Sequence[str] = ()
) -> None:
    if form != "table":
        print_data(rows.columns, rows, form)
        return
    page = list(rows)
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
    from apriori_db.cli.messages import say

    more = "; --limit shows more" if n_shown < total else ""
    say(f"{noun.capitalize()}: {n_shown:,} of {total:,}{more}")


def print_data(names: Sequence[str], rows: Iterable[Sequence[Any]], form: str) -> None:
    from apriori_db.cli.messages import terminal_safe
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
    spare: Sequence[str] = (),
) -> None:
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from apriori_db.cli.messages import note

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
    from apriori_db.cli.messages import terminal_safe

    if isinstance(value, Figure):
        return value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return Figure(f"{value:,}")
    return "" if value is None else one_line(terminal_safe(str(value)))
