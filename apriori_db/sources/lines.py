"""The one form in which every source hands over its order lines."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from apriori_db.errors import SourceError
from apriori_db.sources.selection import Selection
from apriori_db.watch import Watch

BATCH_LINES = 200_000
BLANKS = " \t\r\n"
"""A database value made of these alone is blank."""


@dataclass(frozen=True)
class Batch:
    """Some lines, a column at a time, so that no Python object is needed per line.

    `columns` maps a role (`basket` and `item`, and any of `label`, `category` and `group`) to
    its `size` values: UTF-8, joined by the `separator` byte, with NULL as the empty text.
    """

    columns: Mapping[str, bytes]
    size: int
    separator: bytes = b"\0"

    @classmethod
    def of(cls, **columns: Sequence[str]) -> Self:
        """Join columns of equal length, each named for its role."""
        size = len(columns["item"])
        try:
            joined = {role: "\0".join(values).encode() for role, values in columns.items()}
        except UnicodeEncodeError as error:
            raise SourceError(f"A value is not valid Unicode text ({error.reason}).") from error
        for role, values in columns.items():
            if joined[role].count(0) > max(size - 1, 0):
                bad = next(value for value in values if "\0" in value)
                raise SourceError(f"The {role} {bad[:60]!r} holds a NUL character; remove it.")
        return cls(joined, size)


Sink = Callable[[Batch], None]
"""Takes batches in any order, from any thread."""


@dataclass(frozen=True, kw_only=True)
class Catalog:
    """What a source knows beyond its lines."""

    lookups: Mapping[str, Iterable[tuple[str, str]]] = field(default_factory=dict)
    """For `label` and `category`, where another table holds them: (item, value) pairs."""
    equals: Mapping[str, Iterable[tuple[str, str]]] = field(default_factory=dict)
    """For `basket` and `item`: pairs of different spellings that the source calls equal."""


class Source(ABC):
    """Something that can be read for its order lines."""

    description: str
    """Where it is, with no password: a URL or absolute path if it can be opened again."""
    selection: Selection
    """The options as they were resolved, enough to read the same lines again."""
    tidies: bool = False
    """Whether values are to be trimmed and put in NFC, as those of a file are."""

    @abstractmethod
    def read(self, sink: Sink, watch: Watch) -> Catalog:
        """Pass every selected line to the sink, unusable ones too, from one snapshot."""

    def lines_sql(self) -> str | None:
        """Give a standalone query for the usable lines as text, once they have been read."""
        return None


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


KEY_JOINER = "|"
KEY_ESCAPES = (("\\", "\\\\"), (KEY_JOINER, "\\" + KEY_JOINER))


def composite_key(parts: Sequence[str]) -> str:
    """Spell a basket key of several columns. It is blank if any part is."""
    if not all(part.strip(BLANKS) for part in parts):
        return ""
    for plain, escaped in KEY_ESCAPES:
        parts = [part.replace(plain, escaped) for part in parts]
    return KEY_JOINER.join(parts)
