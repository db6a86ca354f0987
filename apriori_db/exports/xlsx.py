"""Rows as an Excel workbook."""

import math
from pathlib import Path
from typing import Any

from apriori_db.errors import LimitError, require
from apriori_db.exports.text import compact_json, plain
from apriori_db.results.columns import python_values
from apriori_db.results.rows import Rows

MAX_ROWS = 1_048_575
"""A sheet's rows below the header."""
MAX_CHARACTERS = 32_767
_WAY_OUT = "Export to .csv, .json or .parquet instead."


def write_xlsx(path: Path, rows: Rows[Any]) -> None:
    xlsxwriter = require("xlsxwriter", "xlsx")
    _check_limits(rows)
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    book = xlsxwriter.Workbook(str(path), options)
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(rows.columns) - 1)
    for place, name in enumerate(rows.columns):
        holds_items = name.endswith(("items", "labels", "antecedent", "consequent"))
        sheet.set_column(place, place, 45 if holds_items else max(12, len(name) + 4))
    sheet.write_row(0, 0, rows.columns, book.add_format({"bold": True}))
    for line, row in enumerate(rows, 1):
        for place, value in enumerate(row):
            if isinstance(value, tuple):
                sheet.write_string(line, place, compact_json(value))
            elif isinstance(value, float) and math.isfinite(value):
                sheet.write_number(line, place, value)
            else:
                sheet.write(line, place, plain(value))
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError that it wraps.


def _check_limits(rows: Rows[Any]) -> None:
    """Refuse before the slow part. Past either limit, the library would silently drop data."""
    if len(rows) > MAX_ROWS:
        raise LimitError(
            f"There are {len(rows):,} rows, and an xlsx sheet holds {MAX_ROWS:,}. {_WAY_OUT}"
        )
    itemsets = [name for name, kind in rows.types.items() if kind == tuple[str, ...]]
    for batch in rows.batches():
        for name in itemsets:
            if (length := python_values(batch[name], _length).max(initial=0)) > MAX_CHARACTERS:
                raise LimitError(
                    f"A value of {name!r} has {length:,} characters, and an xlsx cell holds "
                    f"{MAX_CHARACTERS:,}. {_WAY_OUT}"
                )


def _length(items: tuple[str, ...]) -> int:
    """Count as Excel does, in UTF-16 units: an emoji is two."""
    return len(compact_json(items).encode("utf-16-le")) // 2
