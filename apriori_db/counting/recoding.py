"""Narrowing baskets to the items that are being counted, under dense codes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Part
from apriori_db.mining.levels import ragged_ranges
from apriori_db.mining.universe import Universe

Marks = NDArray[np.bool_]


@dataclass(frozen=True)
class Recoding:
    ids: NDArray[np.integer]
    """The run's item that each code stands for."""
    codes: NDArray[np.int32]
    """For each item of the dataset its own code, and in a second row its category's, or -1."""
    least_size: int
    """Baskets with fewer codes may be left out."""
    n_firsts: int
    """And so may those with no code below this."""

    @classmethod
    def of(
        cls, universe: Universe, ids: NDArray[np.integer], least_size: int, n_firsts: int
    ) -> Self:
        code_of = np.full(len(universe) + 1, -1, np.int32)  # The extra one answers for id -1.
        code_of[ids] = np.arange(len(ids))
        own = np.flatnonzero(~universe.is_category)
        codes = code_of[np.stack((own, universe.categories[own]))]
        return cls(ids, codes if codes[1].max(initial=-1) >= 0 else codes[:1], least_size, n_firsts)

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def has_categories(self) -> bool:
        return len(self.codes) > 1

    def is_just(self, ids: NDArray[np.integer], least_size: int, n_firsts: int) -> bool:
        same_baskets = (self.least_size, self.n_firsts) == (least_size, n_firsts)
        return same_baskets and np.array_equal(self.ids, ids)

    def serves(self, ids: NDArray[np.integer], size: int) -> bool:
        """Say whether it keeps every basket that holds so many of these items."""
        is_whole = self.least_size <= size and self.n_firsts == len(self)
        return is_whole and bool(np.isin(ids, self.ids).all())

    def rows(self, used: Marks) -> NDArray[np.integer]:
        """List the used codes as (item, code)."""
        kinds, items = np.nonzero(np.append(used, False)[self.codes])
        return np.column_stack((items, self.codes[kinds, items]))

    def apply(self, part: Part) -> Part:
        if self.n_firsts < len(self):
            part = _holding(part, np.isin(self.codes, range(self.n_firsts)).max(axis=0))
        baskets = np.repeat(np.arange(len(part.sizes)) << 32, part.sizes)
        coded = (codes.take(part.items) for codes in self.codes)
        lines = np.concatenate([(baskets | own).compress(own >= 0) for own in coded])
        lines.sort()
        if self.has_categories:
            lines = lines.compress(np.diff(lines, prepend=-1) != 0)
        sizes = np.bincount(lines >> 32)
        kept = sizes >= self.least_size
        return Part(sizes[kept], lines.astype(np.int32).compress(kept.repeat(sizes)))


def _holding(part: Part, wanted: Marks) -> Part:
    """Keep the baskets that hold a marked item."""
    ends = np.cumsum(part.sizes)
    kept = np.unique(ends.searchsorted(np.flatnonzero(wanted.take(part.items)), "right"))
    sizes = part.sizes[kept]
    return Part(sizes, part.items.take(ragged_ranges(ends[kept] - sizes, sizes)))
