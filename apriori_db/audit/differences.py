"""Wording how stored rows differ from the true ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from sqlalchemy import Table, tuple_

from apriori_db.audit.recount import Ids
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.universe import Universe

ROWS_AT_ONCE = 20_000
Row = tuple[Any, ...]
"""A table's row, less its run's id."""
Reader = Callable[[Row], tuple[Ids, int]]
"""Gives the itemset or rule that a row stands for, and its count."""


class Differences:
    def __init__(self, run: StoredRun, universe: Universe) -> None:
        self._run, self._universe = run, universe

    def in_table(self, kind: str, table: Table, true: Iterator[Row], read: Reader) -> Iterator[str]:
        """Hold a table against its true rows, a stretch of keys at a time."""
        key = tuple_(*(columns := list(table.primary_key)[1:]))
        after: list[Any] = []
        while True:
            page = list(islice(true, ROWS_AT_ONCE))
            last = [tuple_(*row[: len(columns)]) for row in page[-1:]]
            within = *after, *(key <= each for each in last)
            rows = self._run.rows(table, *within, limit=2 * ROWS_AT_ONCE)
            stored = [row[1 : 1 + len(page[0]) if page else None] for row in rows]
            if stored != page:
                yield from self._in_rows(kind, stored, page, read)
            if not page:
                return
            after = [key > last[0]]

    def _in_rows(
        self, kind: str, stored: list[Row], true: list[Row], read: Reader
    ) -> Iterator[str]:
        right = set(stored).intersection(true)
        wrong = [(read(row), row) for row in stored if row not in right]
        missing = {read(row): row for row in true if row not in right}
        yield from self.in_counts(kind, (each for each, _ in wrong), dict(list(missing)))
        for (itemset, count), row in (each for each in wrong if each[0] in missing):
            if row[:4] == missing[itemset, count][:4]:
                yield f"The itemset {self.name(itemset)} is wrongly marked closed or maximal."
            else:
                yield f"The {kind} {self.name(itemset)} has the wrong id or size."

    def in_counts(
        self, kind: str, stored: Iterable[tuple[Ids, int]], true: Mapping[Ids, int]
    ) -> Iterator[str]:
        seen = set()
        for itemset, count in stored:
            if itemset in seen or itemset not in true:
                yield f"The {kind} {self.name(itemset)} is stored, but should not be."
            elif count != true[itemset]:
                yield (
                    f"The {kind} {self.name(itemset)} is stored with a count of {count}, "
                    f"but the recount gives {true[itemset]}."
                )
            seen.add(itemset)
        for itemset in (each for each in true if each not in seen):
            yield f"The {kind} {self.name(itemset)} is missing."

    def name(self, itemset: Ids) -> str:
        """Render an itemset, or a rule whose two sides are parted by -1."""
        texts, labels = self._universe.texts, self._universe.labels

        def one(item: int) -> str:
            if not 0 <= item < len(texts):
                return "->" if item == -1 else f"unknown item {item}"
            return texts[item] if texts[item] == labels[item] else f"{labels[item]} ({texts[item]})"

        return "{" + ", ".join(map(one, itemset)).replace(", ->, ", "} -> {") + "}"
