"""Files as sources. The format comes from the content, and the layout from the first rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.files import xlsx
from apriori_db.sources.files.delimited import delimited_grid
from apriori_db.sources.files.json import JSON_SUFFIXES, json_lines
from apriori_db.sources.files.layouts import check_layout, lay_out
from apriori_db.sources.files.parquet import PARQUET_MAGIC, is_parquet, parquet_lines
from apriori_db.sources.files.source import LinesSource
from apriori_db.sources.files.tables import Lines
from apriori_db.sources.files.text import File, opened
from apriori_db.sources.lines import Guide, Source
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch


@contextmanager
def open_file(
    path: Path | None, selection: Selection, watch: Watch, guide: Guide
) -> Iterator[Source]:
    """Open a file, a folder of Parquet files, or standard input (None) for its order lines."""
    check_layout(selection)
    if path and (path.is_dir() or is_parquet(path)):
        place = str(path.resolve())
        yield LinesSource(*parquet_lines(path, selection), place, watch, guide, tidies=True)
        return
    with opened(path, selection, watch) as file:
        yield LinesSource(*_read(file, selection), file.place, watch, guide, tidies=True)


def _read(file: File, selection: Selection) -> tuple[Lines, Selection]:
    with file.binary() as raw:
        magic = raw.read(4)
    if magic == PARQUET_MAGIC:
        raise SourceError("Parquet cannot be piped or gzipped. Give the path of the file itself.")
    if magic in xlsx.MAGICS:
        return lay_out(xlsx.sheet_grid(file, selection), selection)
    if selection.table not in (None, "lines"):
        raise UsageError(f"{file.place} has no tables or sheets. Leave out --table.")
    head = file.head()
    start = "".join(head[:20]).lstrip()
    if start.startswith("```"):
        raise SourceError(f"{file.place} is inside a Markdown code fence. Remove the ``` lines.")
    opens_as_json = start.startswith(("[", "{"))
    if file.suffix in JSON_SUFFIXES or (opens_as_json and file.suffix not in (".csv", ".tsv")):
        return json_lines(file, selection)
    return lay_out(delimited_grid(file, head, selection), selection)
