"""The rows of a spreadsheet."""

import io
from typing import Any

from apriori_db.errors import SourceError, require
from apriori_db.sources.files.columns import text_of
from apriori_db.sources.files.layouts import MOST_TITLE_ROWS, Grid
from apriori_db.sources.files.tables import Chunk
from apriori_db.sources.files.text import File
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection, match_name

MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def sheet_grid(file: File, selection: Selection) -> Grid:
    """Read the named sheet, or the only one that shows anything or has the item's column."""
    name = selection.table
    calamine = require("python_calamine", "xlsx")
    try:
        with file.binary() as raw:
            book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(raw.read()))
        if name is not None:
            names = [match_name(name, book.sheet_names, "sheet", file.place)]
        else:
            visible = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
        sheets = [book.get_sheet_by_name(each, load_merged_cells=True) for each in names]
    except calamine.CalamineError as error:
        raise SourceError(
            f"Cannot read {file.place} as a workbook ({error}). If it is an archive, unpack it."
        ) from error
    sheets = [sheet for sheet in sheets if sheet.height]
    if selection.item:
        sheets = [sheet for sheet in sheets if _has_heading(sheet, selection.item)] or sheets
    if len(sheets) > 1:
        choices = ", ".join(repr(sheet.name) for sheet in sheets)
        raise SourceError(f"{file.place} has several sheets. Pick one with --table: {choices}.")
    cells = _cells(sheets[0]) if sheets else []
    return Grid(file.place, lambda: [Chunk(list(map(text_of, row)) for row in cells)])


def _has_heading(sheet: Any, name: str) -> bool:
    cells = (cell for row in sheet.to_python(nrows=MOST_TITLE_ROWS) for cell in row)
    return tidy(name).casefold() in {tidy(text_of(cell)).casefold() for cell in cells}


def _cells(sheet: Any) -> list[list[Any]]:
    """Give the used cells. One merged down an order's lines has its value on each of them."""
    rows: list[list[Any]] = sheet.to_python()
    top, left = sheet.start
    for (first, column), (last, _) in sheet.merged_cell_ranges or ():
        if top <= first < top + len(rows) and 0 <= column - left < sheet.width:
            for row in rows[first - top + 1 : last - top + 1]:
                row[column - left] = rows[first - top][column - left]
    return rows
