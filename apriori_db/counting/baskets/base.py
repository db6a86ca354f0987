"""A narrowed dataset, cut into slices whose counts add up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sqlalchemy import FromClause

from apriori_db.counting.costs import Costs, Shape
from apriori_db.counting.primitives import Found, Primitives
from apriori_db.counting.recoding import Marks, Recoding
from apriori_db.databases.work_tables.base import Columns, WorkTables
from apriori_db.mining.levels import Counts, Itemsets
from apriori_db.watch import WORKERS

Bounds = tuple[int, ...]
"""A slice's first basket and the one after its last. It may be empty for the only slice."""

_BITS_AT_ONCE = 8 * (32 << 20)
_PAIRS_AT_ONCE = 10_000_000
_SHARED_FROM = 0.15  # Of a full slice. Less work is not worth a second worker.


class Baskets(ABC):
    shape: Shape
    costs: Costs

    def __init__(self, engine: Primitives[Any], recoding: Recoding, statements: list[str]) -> None:
        self.engine, self.recoding, self._statements = engine, recoding, statements
        self.with_bitmaps = np.zeros(len(recoding), bool)
        """The codes whose bitmaps are kept, since later levels use fewer items."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def cut(self, n_slices: int) -> list[Bounds]: ...

    @abstractmethod
    def code_counts(self) -> Counts: ...

    @abstractmethod
    def count_pairs_within(self) -> int:
        """Say exactly how many pairs the baskets hold, repeats included."""

    @abstractmethod
    def lines(self, tables: WorkTables, bounds: Bounds, used: Marks) -> FromClause: ...

    @abstractmethod
    def pairs(self, tables: WorkTables, bounds: Bounds, n_firsts: int) -> Columns:
        """Count a slice's pairs by the engine's quickest join of rows."""

    @abstractmethod
    def bitmap_slices(self, used: Marks) -> list[Bounds]:
        """Get ready to give these items' bitmaps, and say in which slices."""

    @abstractmethod
    def bitmaps(self, tables: WorkTables, bounds: Bounds, used: Marks) -> FromClause: ...

    def has_bitmaps(self, used: Marks | Itemsets) -> bool:
        return bool(self.with_bitmaps[used].all())

    def row_slices(self) -> list[Bounds]:
        full = max(self.shape.n_lines / self.costs.slice_lines, self.shape.n_pairs / _PAIRS_AT_ONCE)
        return self.cut(WORKERS * math.ceil(full / WORKERS) if full > _SHARED_FROM else 1)

    def n_bitmap_slices(self, n_items: Any) -> Any:
        """Say into how many slices the baskets must be cut for so many bitmaps to fit."""
        most = np.clip(_BITS_AT_ONCE // n_items, 64, self.costs.slice_baskets)
        return -(-max(1, self.shape.n_baskets) // most)

    def span_for(self, n_items: Any) -> Any:
        """Say how many baskets a bitmap would cover."""
        in_slice = self.shape.n_baskets // self.n_bitmap_slices(n_items) + 1
        return np.minimum(in_slice, self.costs.span_baskets)

    def each_slice(
        self, work: Callable[[WorkTables, Any], Found], slices: Sequence[Any]
    ) -> Iterator[Found]:
        return self.engine.each_recorded(work, slices, self._statements)
