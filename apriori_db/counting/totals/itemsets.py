"""The frequent itemsets under the codes that the work tables of totals use."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from apriori_db.counting.recoding import Recoding
from apriori_db.mining.levels import Itemsets, Lattice
from apriori_db.mining.universe import Universe


class Step(NamedTuple):
    """Rows of (prefix, item). A prefix is a place in the last step's `prefixes`, or an item."""

    itemsets: Itemsets
    prefixes: Itemsets
    """Those of this size that larger itemsets start with."""


@dataclass(frozen=True)
class CodedItemsets:
    """The items of the largest itemsets have the lowest codes, so each size needs only a range."""

    recoding: Recoding
    levels: list[Itemsets]
    """The itemsets of each size that has any, in the lattice's order, the rarest item first."""

    @classmethod
    def of(cls, lattice: Lattice, universe: Universe) -> Self:
        ids, levels = lattice[1].itemsets[:, 0], [level for level in lattice.levels if len(level)]
        largest, supports, code_of = np.zeros((3, len(universe)), np.int64)
        for level in levels:
            largest[level.itemsets] = level.size
        supports[ids] = lattice[1].counts
        ids = ids[np.argsort(-largest[ids], kind="stable")]
        code_of[ids] = np.arange(len(ids))
        coded = [
            code_of[np.take_along_axis(own, supports[own].argsort(), axis=1)].astype(np.int32)
            for own in (level.itemsets for level in levels)
        ]
        return cls(Recoding.of(universe, ids, 1, len(ids)), coded)

    @cached_property
    def steps(self) -> list[Step]:
        """Give the itemsets of each size from 2, so that each needs one join of its own."""
        steps, prefixes = [], self.levels[-1][:0]
        for level in reversed(self.levels[1:]):
            rows = np.vstack((level, prefixes))
            if level.shape[1] > 2:
                prefixes, places = np.unique(rows[:, :-1], axis=0, return_inverse=True)
                rows = np.column_stack((places, rows[:, -1]))
            steps.append(Step(*np.split(rows, [len(level)])))
        return steps[::-1]

    def n_codes(self, size: int) -> int:
        """Say how many codes the itemsets of a size use."""
        return int(self.levels[size - 1].max()) + 1 if size <= len(self.levels) else 0
