"""The rows of CSV, in any of its dialects."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from apriori_db.advice import DoubtError, Options
from apriori_db.sources.files.formats.text import File, lines_in
from apriori_db.sources.files.grid import Chunk, Grid, Row
from apriori_db.sources.selection import Selection
from apriori_db.sources.shape import unescaped

# In order of preference: commas are common inside the values of the other two.
_SEPARATORS = "\t;,|"
_SEPARATOR_LINE = re.compile(r"sep=(.)\s*")


def delimited_grid(file: File, head: list[str], selection: Selection) -> Grid:
    stated = _SEPARATOR_LINE.fullmatch(head[0]) if head else None
    separator = unescaped(selection.separator or "") or (
        stated[1] if stated else _find_separator(file, head[selection.skip :], selection)
    )
    # A file that encloses its separator somewhere is not one that never quotes.
    enclosed = re.compile('(^|{0})"[^"]*{0}[^"]*"({0}|\\s*$)'.format(re.escape(separator)))
    remedies = (
        [{"quotes": False}] if selection.quotes and not any(map(enclosed.search, head)) else []
    )
    chunks = partial(_chunks, file, separator, selection.quotes, remedies)
    return Grid(file.place, chunks).after(bool(stated))


def _chunks(
    file: File, separator: str, quotes: bool, remedies: Sequence[Options]
) -> Iterator[Chunk]:
    blocks = enumerate(file.blocks())

    def rows(number: int, block: str) -> Iterator[Row]:
        waiting, taken = deque(lines_in(block)), []

        def lines() -> Iterator[str]:
            while waiting:
                taken.append(waiting.popleft())
                yield taken[-1]
                if not waiting:  # Asked for more, so a quoted value runs on into the next block.
                    waiting.extend(lines_in(next(blocks, (0, ""))[1]))

        quoting: Any = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
        reader = csv.reader(
            lines(), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True
        )
        try:
            while waiting:
                row = next(reader)
                if len(taken) > 1:
                    _note_swallowed_rows(file, taken, separator, len(row))
                taken.clear()
                yield row
        except csv.Error as error:
            raise DoubtError(
                f"Cannot read line {file.lines_before(number) + reader.line_num} of {file.place} "
                f"({error}). Look there or above for a quote that is not closed, or not doubled "
                "inside a value.",
                *remedies,
            ) from error

    for number, block in blocks:
        yield Chunk(rows(number, block), partial(_columns, block, separator, quotes))


def _note_swallowed_rows(file: File, lines: list[str], separator: str, width: int) -> None:
    """A value may span lines, but not lines that each have all the columns of a row."""
    if width > 1 and all(line.count(separator) == width - 1 for line in lines if line.strip()):
        cause = (
            f"A quote in {file.place} has made one row of {len(lines)}, "
            f"from {lines[0].strip()[:80]!r} on."
        )
        file.doubts.setdefault("swallowed", DoubtError(cause, {"quotes": False}, {"as_is": True}))


def _columns(
    block: str, separator: str, quotes: bool, width: int, positions: Sequence[int]
) -> list[pa.Array] | None:
    """Parse a plain table with Arrow, which takes no ragged row and would not see a stray quote."""
    raw, has_quotes = block.encode(), quotes and '"' in block
    if separator not in _SEPARATORS or (has_quotes and not _quotes_are_paired(raw, separator)):
        return None
    names = list(map(str, range(width)))
    wanted = dict.fromkeys((names[position] for position in positions), pa.string())
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(raw),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quotes and '"', newlines_in_values=has_quotes
            ),
            pyarrow.csv.ConvertOptions(column_types=wanted, include_columns=list(wanted)),
        )
    except pa.ArrowInvalid:
        return None
    if has_quotes and len(table) < np.count_nonzero(np.frombuffer(raw, np.uint8) == ord("\n")):
        return None  # A value spans lines, and has to be looked at.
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


def _find_separator(file: File, head: list[str], selection: Selection) -> str:
    """Pick what parts the most rows. `csv.Sniffer` needs rows of one length, unlike baskets."""
    bare = "".join(head)
    if selection.quotes:
        bare = re.sub(r'"[^"]*"', lambda quoted: re.sub(r"[\t;,|\r\n]", "", quoted[0]), bare)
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
        return " " if names_item(" ") or not selection.header else ","
    is_regular = 10 * max(counts[best].values()) >= 8 * len(lines)
    if 2 * parted[second] > parted[best] and not (is_regular or names_item(best)):
        cause = f"Either {best!r} or {second!r} may separate the values of {file.place}."
        raise DoubtError(cause, *({"separator": repr(mark)[1:-1]} for mark in (best, second)))
    return best
