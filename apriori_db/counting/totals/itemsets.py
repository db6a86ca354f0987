"""The frequent itemsets under the codes that the work tables of totals use."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from apriori_db.counting.recoding import Recoding
from apriori_db.mining.levels import Itemsets, Lattice
from apriori_db.mining.universe import Universe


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

    def n_codes(self, size: int) -> int:
        """Say how many codes the itemsets of a size use."""
        return int(self.levels[size - 1].max()) + 1 if size <= len(self.levels) else 0
