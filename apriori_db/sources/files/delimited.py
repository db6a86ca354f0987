"""The rows of CSV, in any of its dialects, and of FIMI."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from apriori_db.errors import SourceError
from apriori_db.sources.files.columns import Columns
from apriori_db.sources.files.layouts import Grid
from apriori_db.sources.files.tables import Chunk, Row
from apriori_db.sources.files.text import File, lines_in
from apriori_db.sources.selection import Selection

# In order of preference: commas are common inside the values of the other two.
_SEPARATORS = "\t;,|"
_SEPARATOR_LINE = re.compile(r"sep=(.)\s*")
_FIMI_COMMENTS = ("#", "%", "@")


def delimited_grid(file: File, head: list[str], selection: Selection) -> Grid:
    if selection.layout == "fimi" or (not selection.layout and _is_fimi(file, head)):
        return Grid(file.place, lambda: map(_fimi_chunk, file.blocks()), layout="fimi")
    stated = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    separator = stated[1] if stated else _find_separator(file, head, selection)
    grid = Grid(file.place, partial(_chunks, file, separator))
    return grid.after(0, None) if stated else grid


def _chunks(file: File, separator: str) -> Iterator[Chunk]:
    blocks = enumerate(file.blocks())

    def rows(number: int, block: str) -> Iterator[Row]:
        waiting = deque(lines_in(block))

        def lines() -> Iterator[str]:
            while waiting:
                yield waiting.popleft()
                if not waiting:  # Asked for more, so a quoted value runs on into the next block.
                    waiting.extend(lines_in(next(blocks, (0, ""))[1]))

        reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
        try:
            while waiting:
                yield next(reader)
        except csv.Error as error:
            raise SourceError(
                f"Cannot read line {file.lines_before(number) + reader.line_num} of {file.place} "
                f"({error}). Look there or above for a quote that is not closed, or not doubled "
                "inside a value."
            ) from error

    for number, block in blocks:
        yield Chunk(rows(number, block), partial(_columns, block, separator))


def _columns(block: str, separator: str, width: int, positions: Sequence[int]) -> Columns | None:
    """Parse a plain table with Arrow, which takes no ragged row and would not see a stray quote."""
    raw, has_quotes = block.encode(), '"' in block
    if separator not in _SEPARATORS or (has_quotes and not _quotes_are_paired(raw, separator)):
        return None
    names = list(map(str, range(width)))
    wanted = dict.fromkeys((names[position] for position in positions), pa.string())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(raw),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
        )
    except pa.ArrowInvalid:
        return None
    longest = max(pc.max(pc.binary_length(column)).as_py() or 0 for column in table.columns)
    columns = [table[names[position]].combine_chunks() for position in positions]
    return columns if longest <= csv.field_size_limit() else None


def _quotes_are_paired(raw: bytes, separator: str) -> bool:
    """Tell whether every quote opens a value, closes one, or is doubled inside one."""
    text = np.frombuffer(raw, np.uint8)
    quotes = np.flatnonzero(text == ord('"'))
    outside = text.take(np.concatenate([quotes[::2] - 1, quotes[1::2] + 1]), mode="clip")
    strays = outside.tobytes().translate(None, f'{separator}"\r\n'.encode())
    return len(quotes) % 2 == 0 and not strays


def _fimi_chunk(block: str) -> Chunk:
    return Chunk(line.split() for line in lines_in(block) if not line.startswith(_FIMI_COMMENTS))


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
