"""Files as sources. The format comes from the content, and the layout from the first rows."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources import file_xlsx
from apriori_db.sources.file_layouts import LAYOUTS, check_layout, lay_out
from apriori_db.sources.file_records import JSON_SUFFIXES, json_lines
from apriori_db.sources.file_source import LinesSource
from apriori_db.sources.file_tables import Lines
from apriori_db.sources.file_text import File, delimited_grid, opened
from apriori_db.sources.lines import Source
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

if TYPE_CHECKING:
    from sqlalchemy import Connection

__all__ = ["LAYOUTS", "as_table", "open_file"]

_PARQUET_MAGIC = b"PAR1"


@contextmanager
def open_file(path: Path | None, selection: Selection, watch: Watch) -> Iterator[Source]:
    """Open a file, a folder of Parquet files, or standard input (None) for its order lines."""
    with _laid_out(path, selection, watch) as source:
        if isinstance(source, LinesSource):
            source.resolve(watch)
            yield source
            return
    from apriori_db.sources.store import open_parquet

    with open_parquet(source, replace(selection, layout="lines"), watch) as in_place:
        yield in_place


@contextmanager
def as_table(path: Path | None, selection: Selection, watch: Watch) -> Iterator["Connection"]:
    """Give a file as the read-only table `lines`.

    Order lines keep the file's own columns; every other layout has `basket` and `item`.
    """
    with _laid_out(path, selection, watch) as source:
        if isinstance(source, LinesSource):
            table = source.as_table(watch)
        else:
            from apriori_db.sources.store import parquet_connection

            table = parquet_connection(source, watch)
        with table as connection:
            yield connection


@contextmanager
def _laid_out(
    path: Path | None, selection: Selection, watch: Watch
) -> Iterator[LinesSource | Path]:
    """Give the file's lines, or the path of Parquet that DuckDB can read in place."""
    check_layout(selection)
    with ExitStack() as stack:
        if path and _is_parquet(path):
            from apriori_db.sources.file_parquet import parquet_lines
            from apriori_db.sources.store import parquet_connection

            place = str(path.absolute())
            connection = stack.enter_context(parquet_connection(path, watch))
            found = parquet_lines(connection, selection, place)
            if found is None:
                stack.close()
                yield path
                return
        else:
            file = stack.enter_context(opened(path, selection, watch))
            place, found = file.place, _read(file, selection)
        yield LinesSource(*found, place, tidies=True)


def _is_parquet(path: Path) -> bool:
    try:
        if not path.is_file():
            return path.is_dir()
        with path.open("rb") as file:
            return file.read(4) == _PARQUET_MAGIC
    except OSError:
        return False  # Opening it to read says why.


def _read(file: File, selection: Selection) -> tuple[Lines, Selection]:
    with file.binary() as raw:
        magic = raw.read(4)
    if magic == _PARQUET_MAGIC:
        raise SourceError("Parquet cannot be piped or gzipped. Give the path of the file itself.")
    if magic in file_xlsx.MAGICS:
        return lay_out(file_xlsx.sheet_grid(file, selection), selection)
    if selection.table not in (None, "lines"):
        raise UsageError(f"{file.place} has no tables or sheets. Leave out --table.")
    head = file.head()
    start = "".join(head[:20]).lstrip()
    if start.startswith("```"):
        raise SourceError(f"{file.place} is inside a Markdown code fence. Remove the ``` lines.")
    opens_as_json = start.startswith(("[", "{"))
    if file.suffix in JSON_SUFFIXES or (opens_as_json and file.suffix not in (".csv", ".tsv")):
        return json_lines(file, head, selection)
    return lay_out(delimited_grid(file, head, selection), selection)
