"""Rows as an Excel workbook."""

import math
from pathlib import Path
from typing import Any

from apriori_db.errors import LimitError, require
from apriori_db.exports.text import json_array, plain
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
                sheet.write_string(line, place, json_array(value))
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
    for page in rows.pages():
        for name, column in zip(rows.columns, page, strict=True):
            for items in set(column) if len(column) and isinstance(column[0], tuple) else ():
                # Excel counts UTF-16 units, so an emoji is two.
                if (length := len(json_array(items).encode("utf-16-le")) // 2) > MAX_CHARACTERS:
                    raise LimitError(
                        f"A value of {name!r} has {length:,} characters, and an xlsx cell holds "
                        f"{MAX_CHARACTERS:,}. {_WAY_OUT}"
                    )
