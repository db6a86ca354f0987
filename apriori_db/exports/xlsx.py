"""Rows as an Excel workbook, with names as people read them."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from apriori_db.errors import LimitError, require
from apriori_db.exports.text import plain
from apriori_db.results.columns import python_values
from apriori_db.results.labels import LABEL_COLUMNS
from apriori_db.results.rows import Rows, records_of

MAX_ROWS = 1_048_575
"""A sheet's rows below the header."""
MAX_CHARACTERS = 32_767
_WAY_OUT = "Export to .csv, .json or .parquet instead."


def write_xlsx(path: Path, rows: Rows[Any]) -> None:
    xlsxwriter = require("xlsxwriter", "xlsx")
    _check_limits(rows)
    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    book = xlsxwriter.Workbook(str(path), options)
    sheet, money = book.add_worksheet(), book.add_format({"num_format": "#,##0.00##"})
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(rows), len(rows.columns) - 1)
    for place, name in enumerate(rows.columns):
        width = 45 if name in LABEL_COLUMNS.values() else 20 if name in LABEL_COLUMNS else 12
        sheet.set_column(place, place, max(width, len(name) + 4))
    sheet.write_row(0, 0, rows.columns, book.add_format({"bold": True}))
    for line, row in enumerate(records_of(rows.batches(flat=True)), 1):
        for place, value in enumerate(row):
            if isinstance(value, str):
                _write_text(sheet, line, place, value)
            elif isinstance(value, Decimal):
                sheet.write_number(line, place, value, money)
            else:
                sheet.write(line, place, plain(value))
    try:
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # The OSError that it wraps.


def _write_text(sheet: Any, line: int, place: int, text: str) -> None:
    if text.startswith("<r>"):  # Given whole, the library would take it for its own XML.
        sheet.write_rich_string(line, place, "<", "r", text[2:])
    else:
        sheet.write_string(line, place, text)


def _check_limits(rows: Rows[Any]) -> None:
    """Refuse before the slow part. Past either limit, the library would silently drop data."""
    if len(rows) > MAX_ROWS:
        raise LimitError(
            f"There are {len(rows):,} rows, and an xlsx sheet holds {MAX_ROWS:,}. {_WAY_OUT}"
        )
    for batch in rows.batches(flat=True):
        for name in (field.name for field in batch.schema if field.type == pa.string()):
            if (length := python_values(batch[name], _length).max(initial=0)) > MAX_CHARACTERS:
                raise LimitError(
                    f"A value of {name!r} has {length:,} characters, and an xlsx cell holds "
                    f"{MAX_CHARACTERS:,}. {_WAY_OUT}"
                )


def _length(text: str | None) -> int:
    """Count as Excel does, in UTF-16 units: an emoji is two."""
    return len((text or "").encode("utf-16-le")) // 2
