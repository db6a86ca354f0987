"""The layouts of Parquet that DuckDB cannot mine in place: one-hot, and lists of items."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection

from apriori_db.sources.files.layouts import Grid, lay_out
from apriori_db.sources.files.records import list_field, record_lines
from apriori_db.sources.files.tables import CHUNK_ROWS, Lines, chunked, text_of
from apriori_db.sources.lines import tidy
from apriori_db.sources.selection import Selection


def parquet_lines(
    connection: Connection, selection: Selection, place: str
) -> tuple[Lines, Selection] | None:
    """Read the table `lines`, or give None if it has one order line in each row already."""
    connection.exec_driver_sql("SET TimeZone = 'UTC'")  # Moments are spelt in this zone.
    if found := _whole_baskets(connection, selection, place):
        return found
    connection.exec_driver_sql("RESET TimeZone")  # A user's SQL is about to run in DuckDB.
    return None


def _whole_baskets(
    connection: Connection, selection: Selection, place: str
) -> tuple[Lines, Selection] | None:
    header = list(connection.exec_driver_sql("SELECT * FROM lines LIMIT 0").keys())

    def rows() -> Iterator[Any]:
        result = connection.exec_driver_sql("SELECT * FROM lines")
        while chunk := result.fetchmany(CHUNK_ROWS):
            yield from chunk

    def records() -> Iterator[dict[str, Any]]:
        return (dict(zip(header, row, strict=True)) for row in rows())

    if list_field(records(), selection):
        return record_lines(records, selection, place)
    if selection.item and not selection.layout:
        return None
    grid = Grid(
        place, lambda: chunked(list(map(text_of, row)) for row in rows()), list(map(tidy, header))
    )
    lines, selection = lay_out(grid, selection)
    return None if selection.layout == "lines" else (lines, selection)
