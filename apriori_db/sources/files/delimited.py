"""The rows of CSV, in any of its dialects, and of FIMI."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from apriori_db.errors import SourceError
from apriori_db.sources.files.layouts import Grid
from apriori_db.sources.files.tables import Row, chunked
from apriori_db.sources.files.text import File
from apriori_db.sources.selection import Selection

# In order of preference: commas are common inside the values of the other two.
_SEPARATORS = "\t;,|"
_SEPARATOR_LINE = re.compile(r"sep=(.)\s*")
_FIMI_COMMENTS = ("#", "%", "@")


def delimited_grid(file: File, head: list[str], selection: Selection) -> Grid:
    if selection.layout == "fimi" or (not selection.layout and _is_fimi(file, head)):
        return Grid(file.place, lambda: _fimi_chunks(file), layout="fimi")
    stated = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    separator = stated[1] if stated else _find_separator(file, head, selection)

    def chunks() -> Iterator[list[Row]]:
        with file.text() as text:
            reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                for chunk in chunked(islice(reader, 1, None) if stated else reader):
                    file.watch.check()
                    yield chunk
            except csv.Error as error:
                raise SourceError(
                    f"Cannot read line {reader.line_num} of {file.place} ({error}). Look there "
                    "or above for a quote that is not closed, or not doubled inside a value."
                ) from error

    return Grid(file.place, chunks)


def _fimi_chunks(file: File) -> Iterator[list[Row]]:
    with file.text() as text:
        for lines in chunked(text):
            file.watch.check()
            yield [line.split() for line in lines if not line.startswith(_FIMI_COMMENTS)]


def _is_fimi(file: File, head: list[str]) -> bool:
    lines = [line.strip() for line in head if line.strip() and not line.startswith(_FIMI_COMMENTS)]
    numeric = [bool(re.fullmatch(r"[\d\s]+", line)) for line in lines]
    if file.suffix != ".dat":
        return all(numeric) and any(" " in line for line in lines)
    # Words above numbers are a header or a title, which the other layouts know about.
    has_heading = any(numeric) and not numeric[0]
    return all(numeric) or not (has_heading or any(re.search("[,;\t]", line) for line in lines))


def _find_separator(file: File, head: list[str], selection: Selection) -> str:
    """Pick what parts the most rows. `csv.Sniffer` needs rows of one length, unlike baskets."""
    bare = re.sub(r'"[^"]*"', lambda quoted: re.sub(r"[\t;,|\r\n]", "", quoted[0]), "".join(head))
    lines = [line for line in bare.splitlines() if line.strip()]
    counts = {mark: Counter(line.count(mark) for line in lines) for mark in _SEPARATORS}
    parted = {mark: len(lines) - counts[mark].pop(0, 0) for mark in _SEPARATORS}
    if file.suffix == ".tsv" and (parted["\t"] or max(parted.values()) < len(lines)):
        return "\t"
    if 2 * parted["|"] < len(lines):
        parted["|"] = 0

    def names_item(mark: str) -> bool:
        cells = (cell for line in lines[:20] if mark in line for cell in line.split(mark))
        return (selection.item or "\0").casefold() in {
            cell.strip(' "').casefold() for cell in cells
        }

    best, second, *_ = sorted(_SEPARATORS, key=lambda m: (names_item(m), parted[m]), reverse=True)
    if not parted[best]:
        return ","
    is_regular = 10 * max(counts[best].values()) >= 8 * len(lines)
    if 2 * parted[second] > parted[best] and not (is_regular or names_item(best)):
        raise SourceError(
            f"Either {best!r} or {second!r} may separate the values of {file.place}. "
            f"Say which in a first line such as: sep={best}"
        )
    return best
