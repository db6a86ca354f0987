"""A file's bytes and text."""

import codecs
import gzip
import io
import os
import select
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import IO, Any, cast

from apriori_db.advice import DoubtError
from apriori_db.errors import LimitError, SourceError, UsageError
from apriori_db.sources.files.grid import SAMPLE_ROWS
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

LONGEST_LINE = 10_000_000
_FIRST_BLOCK, _BLOCK = 1 << 16, 1 << 22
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
    doubts: dict[str, DoubtError] = field(default_factory=dict)
    """What looked wrong while it was read, by kind."""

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

    def blocks(self) -> Iterator[str]:
        """Give the text in runs of whole lines. The first is short, as it holds the header."""
        with self.text() as text:
            size = _FIRST_BLOCK
            while block := text.read(size):
                self.watch.check()
                if len(rest := text.readline(LONGEST_LINE)) == LONGEST_LINE:
                    raise LimitError(
                        f"A line of {self.place} is longer than the limit of {LONGEST_LINE:,} "
                        "characters. Write each basket or order line on a line of its own."
                    )
                yield block + rest
                size = _BLOCK

    def lines_before(self, block: int) -> int:
        return sum(len(lines_in(each)) for each in islice(self.blocks(), block))

    def head(self) -> list[str]:
        """Give the first lines. The last may be cut short: a JSON document can be one line."""
        with self.text() as text:
            lines = list(islice(io.StringIO(text.read(_BLOCK), newline=""), SAMPLE_ROWS))
        for number, line in enumerate(lines, 1):
            if "\0" in line:
                if line.count("\0") > len(line) / 4:
                    raise self._undecodable(number)
                raise SourceError(
                    f"Line {number} of {self.place} holds a NUL character; remove it."
                )
        return lines

    def _undecodable(self, line: int) -> SourceError:
        with self.binary() as raw:
            start = raw.read(4)
        is_wide = b"\0" in start or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        likely = "utf-16" if is_wide else "cp1252"
        return DoubtError(
            f"Cannot read line {line} of {self.place} as {self.encoding} text. Name the file's "
            "encoding with --encoding; cp1252 is that of Windows in western Europe.",
            *([{"encoding": likely}] if likely != self.encoding else []),
        )


def lines_in(block: str) -> list[str]:
    return io.StringIO(block, newline="").readlines()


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
            stream: Any = (
                stack.enter_context(open(path, "rb", opener=_at_once)) if path else sys.stdin.buffer
            )
            if not (path and path.is_file()):
                pipe, stream = stream, stack.enter_context(tempfile.TemporaryFile())
                stream.writelines(iter(lambda: _next_bytes(pipe, watch), b""))
                stream.flush()
        except OSError as error:
            raise SourceError(f"Cannot read {place}: {error.strerror}.") from error
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix if path else ""
        yield File(place, suffix, stream.fileno(), encoding, watch)


def _at_once(path: str, flags: int) -> int:
    """Open a named pipe without waiting for its writer."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _next_bytes(pipe: io.BufferedReader, watch: Watch) -> bytes:
    watch.check()
    with suppress(OSError):  # Not every stream can be waited on.
        while not select.select([pipe], [], [], 0.1)[0]:
            watch.check()
    return pipe.read1(_FIRST_BLOCK)
