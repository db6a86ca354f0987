"""A work table of numbered baskets, in which each segment is a range of numbers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import FromClause, func, or_, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression, Query
from apriori_db.databases.work_tables.base import ServerTables

DETAILS = ("amounts", "customer")


@dataclass
class BasketTable(ABC):
    """It has `basket` and `items`, which are codes, and may have the `DETAILS`."""

    tables: ServerTables
    table: TableClause
    _mappings: TableClause | None = None
    """The ids of codes. A statement would be too long with them, and a table for each too many."""
    _number_of: dict[bytes, int] = field(default_factory=dict)

    @staticmethod
    @abstractmethod
    def lines_of(baskets: FromClause, *, with_amounts: bool = False) -> FromClause:
        """Repeat each basket for each of its `items`, as `item`, and perhaps with its `amount`."""

    @abstractmethod
    def add_mapping(self, number: int, ids: NDArray[np.integer]) -> None:
        """Store the id of each code in `_mappings`."""

    @abstractmethod
    def with_ids(self, query: Query, number: int) -> Query:
        """Add the column `items` to a query of the table, by a stored mapping."""

    def some(self, spans: Iterable[range], ids: NDArray[np.integer] | None = None) -> FromClause:
        """Select what `Home.staged` gives. It is no table, so a run leaves none behind."""
        own = self.table.c
        query = select(own.basket, *(own[name] for name in DETAILS if name in own)).where(
            or_(*(own.basket.between(span[0], span[-1]) for span in _merged(spans)))
        )
        if ids is None or is_identity(ids):
            return query.add_columns(own["items"]).subquery("staged")
        if (digest := hashlib.sha256(ids.tobytes()).digest()) not in self._number_of:
            self.add_mapping(number := len(self._number_of), ids)
            self._number_of[digest] = number
        return self.with_ids(query, self._number_of[digest]).subquery("staged")

    def code_counts(self, spans: Iterable[range], n_codes: int) -> NDArray[np.int64]:
        item, counts = self.lines_of(self.some(spans)).c.item, np.zeros(n_codes, np.int64)
        codes, found = self.tables.fetch(select(item, func.count().label("n")).group_by(item))
        counts[codes] = found
        return counts


def arrays_of(baskets: FromClause, with_amounts: bool) -> dict[str, Expression]:
    """Give the arrays that `lines_of` unpacks, by the name of an element."""
    return {"item": baskets.c["items"]} | ({"amount": baskets.c.amounts} if with_amounts else {})


def is_identity(numbers: NDArray[np.integer]) -> bool:
    return np.array_equal(numbers, np.arange(len(numbers)))


def _merged(spans: Iterable[range]) -> list[range]:
    merged: list[range] = []
    for span in sorted(spans, key=lambda span: span.start):
        is_next = merged and merged[-1].stop == span.start
        merged.append(range(merged.pop().start, span.stop) if is_next else span)
    return merged
