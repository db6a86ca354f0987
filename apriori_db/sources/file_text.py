"""A file's bytes and text, and the rows of the delimited formats."""

import codecs
import csv
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, cast

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.file_layouts import SAMPLE_ROWS, Grid
from apriori_db.sources.file_tables import Row, chunked
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

# In order of preference: commas are common inside the values of the other two.
_SEPARATORS = "\t;,|"
_SEPARATOR_LINE = re.compile(r"sep=(.)\s*")
_FIMI_COMMENTS = ("#", "%", "@")
_UNDECODED = "\udfff"
codecs.register_error("apriori_db.mark", lambda e: (_UNDECODED, cast(UnicodeDecodeError, e).end))


@dataclass(frozen=True)
class File:
    """An open file that can be read several times, one pass after another."""

    place: str
    suffix: str
    descriptor: int
    encoding: str
    watch: Watch

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        os.lseek(self.descriptor, 0, os.SEEK_SET)
        try:
            with open(self.descriptor, "rb", closefd=False) as raw:
                zipped = raw.peek(2).startswith(b"\x1f\x8b")
                yield cast(IO[bytes], gzip.GzipFile(fileobj=raw)) if zipped else raw
        except (OSError, EOFError, zlib.error) as error:
            raise SourceError(f"Cannot read {self.place}: {error}.") from error

    @contextmanager
    def text(self, errors: str = "strict") -> Iterator[IO[str]]:
        try:
            with self.binary() as raw, io.TextIOWrapper(raw, self.encoding, errors, "") as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
        except UnicodeDecodeError as error:
            with self.text("apriori_db.mark") as marked:
                line = next((at for at, line in enumerate(marked, 1) if _UNDECODED in line), 1)
            raise self._undecodable(line) from error
        except UnicodeError as error:
            raise self._undecodable(1) from error

    def head(self) -> list[str]:
        with self.text() as text:
            lines = list(islice(text, SAMPLE_ROWS))
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                raise self._undecodable(number)
        return lines

    def _undecodable(self, line: int) -> SourceError:
        return SourceError(
            f"Cannot read line {line} of {self.place} as {self.encoding} text. Name the file's "
            "encoding with --encoding, such as cp1252 or utf-16."
        )


@contextmanager
def opened(path: Path | None, selection: Selection, watch: Watch) -> Iterator[File]:
    """Open a file, or keep what a pipe gives in a temporary file that has no name."""
    place = str(path.absolute()) if path else "standard input"
    encoding = selection.encoding or "UTF-8"
    try:
        "".encode(encoding)
    except LookupError as error:
        raise UsageError(f"--encoding {encoding} is unknown. Try cp1252 or utf-16.") from error
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            if not (path and path.is_file()):
                spool = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(stream, spool)
                spool.flush()
                stream = spool
        except OSError as error:
            raise SourceError(f"Cannot read {place}: {error.strerror}.") from error
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
        yield File(place, suffix, stream.fileno(), encoding, watch)


def delimited_grid(file: File, head: list[str], selection: Selection) -> Grid:
    """Read CSV in any of its dialects, or FIMI."""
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
