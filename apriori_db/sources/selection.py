"""Which part of a source holds the baskets."""

from collections.abc import Iterable
from dataclasses import dataclass

from apriori_db.errors import SourceError, UsageError, suggest

LINES = "lines"
"""The name that a query, or a file, goes by in SQL."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The options that say what to read. Each has the meaning of its command-line twin."""

    table: str | None = None
    query: str | None = None
    basket: tuple[str, ...] = ()
    item: str | None = None
    label: str | None = None
    where: str | None = None
    category: str | None = None
    by: str | None = None
    layout: str | None = None
    encoding: str | None = None
    ignore_case: bool = False

    def __post_init__(self) -> None:
        if self.table is not None and self.query is not None:
            raise UsageError("Give --table or --query, not both.")
        if self.item in self.basket:
            raise UsageError(f"--basket and --item are the same column, {self.item!r}.")


def match_name(name: str, names: Iterable[str], kind: str, place: str) -> str:
    """Find a table or column as typed, else in another letter case, else name the nearest."""
    names = list(names)
    if name in names:
        return name
    alike = [known for known in names if known.casefold() == name.casefold()]
    if len(alike) == 1:
        return alike[0]
    raise SourceError(f"There is no {kind} {name!r} in {place}. {suggest(name, names)}")
