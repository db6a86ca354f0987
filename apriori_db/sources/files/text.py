"""A file's bytes and text."""

import codecs
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, cast

from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.files.layouts import SAMPLE_ROWS
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

_HEAD_CHARACTERS = 1 << 22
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
        """Give the first lines. The last may be cut short: a JSON document can be one line."""
        with self.text() as text:
            lines = list(islice(io.StringIO(text.read(_HEAD_CHARACTERS), newline=""), SAMPLE_ROWS))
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
