"""Counting on top of an earlier run: its counts, plus the days that came, less those that went.

The earlier run kept its rejected candidates, which are the negative border of Thomas, Bodagala,
Alsabti and Ranka (1997). So only the candidates that it never counted need the days that stayed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.counting.counter import SqlCounter
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.datasets.dataset import positions_in
from apriori_db.mining.levels import Counted, Itemsets
from apriori_db.mining.lookup import counts_in
from apriori_db.mining.loop import Supports
from apriori_db.mining.universe import Universe


@dataclass(frozen=True)
class Earlier:
    """An earlier run's counts, by its own item ids."""

    run_id: int
    universe: Universe
    levels: Sequence[tuple[Counted, Counted]]
    """The frequent and the rejected candidates of each level, less the pairs that never occur."""


@dataclass(frozen=True)
class IncrementalCounter:
    universe: Universe
    whole: SqlCounter
    earlier: Earlier
    came: SqlCounter | None
    went: SqlCounter | None
    """This one counts by the earlier run's item ids."""

    def items(self) -> Supports:
        return self.whole.items()

    def pairs_within_baskets(self, items: Counted) -> int:
        return self.whole.pairs_within_baskets(items)

    def pairs(self, items: Counted) -> Supports:
        ids, (frequent, _) = items.itemsets[:, 0], self.earlier.levels[0]
        is_known = np.isin(self._earlier_ids[ids], frequent.itemsets)
        if is_known.sum() < 2 or len(self.earlier.levels) < 2:
            return self.whole.pairs(items)
        known, totals = items.where(is_known), PairTotals(ids)
        before = replace(known, itemsets=self._earlier_ids[known.itemsets])
        codes = np.full(len(self.universe), -1)
        codes[ids] = np.arange(len(ids))
        earlier_codes = np.full(len(self.earlier.universe), -1)
        earlier_codes[before.itemsets] = codes[known.itemsets]

        def add(pairs: Counted, code_of: NDArray[np.int64], sign: int = 1) -> None:
            first, second = (code_of.take(column) for column in pairs.itemsets.T)
            kept = (first | second) >= 0
            totals.add(first[kept], second[kept], sign * pairs.counts[kept])

        steps = {}
        for stored in self.earlier.levels[1]:
            add(stored, earlier_codes)
        if self.came:
            steps[_CAME] = self.came.pairs(known)
            add(steps[_CAME].counted, codes)
        if self.went:
            steps[_WENT] = self.went.pairs(before)
            add(steps[_WENT].counted, earlier_codes, -1)
        if not is_known.all():
            steps[_NEW] = self.whole.pairs_with(items, ~is_known)
            add(steps[_NEW].counted, codes)
        return self._summary(totals.counted(), steps)

    def itemsets(self, items: Counted, candidates: Itemsets) -> Supports:
        size, before = candidates.shape[1], self._earlier_ids[candidates]
        if size > len(self.earlier.levels):
            return self.whole.itemsets(items, candidates)
        counts = np.maximum(
            *(counts_in(stored, before) for stored in self.earlier.levels[size - 1])
        )
        if not (is_known := counts >= 0).any():
            return self.whole.itemsets(items, candidates)
        steps = {}
        if self.came:
            steps[_CAME] = self.came.itemsets(items, candidates[is_known])
            counts[is_known] += steps[_CAME].counted.counts
        if self.went:
            steps[_WENT] = self.went.itemsets(self.earlier.levels[0][0], before[is_known])
            counts[is_known] -= steps[_WENT].counted.counts
        if not is_known.all():
            steps[_NEW] = self.whole.itemsets(items, candidates[~is_known])
            counts[~is_known] = steps[_NEW].counted.counts
        return self._summary(Counted(candidates, counts), steps)

    @cached_property
    def _earlier_ids(self) -> NDArray[np.int32]:
        """Give each item's id in the earlier run; -1 unless it meant the same there.

        Both runs number their items in code-point order, so itemsets stay sorted.
        """
        ours, theirs = self.universe, self.earlier.universe
        ids = positions_in(*(pa.array(each.texts, pa.string()) for each in (theirs, ours))).copy()
        ids[(ids >= 0) & (ours.is_category != theirs.is_category[ids])] = -1
        # A category that has gained or lost an item is another one.
        now, then = ours.categories, theirs.categories[ids]
        moved = (ids >= 0) & ((np.append(ids, [-1])[now] != then) | ((now >= 0) != (then >= 0)))
        is_changed = np.isin(np.arange(len(ours)), now[moved]) | np.isin(ids, then[moved])
        return np.where(is_changed, -1, ids)

    def _summary(self, counted: Counted, steps: dict[tuple[str, str], Supports]) -> Supports:
        terms = [f"{term} ({own.method})" for (term, _), own in steps.items()]
        sql = [f"-- {heading}\n{own.sql}" for (_, heading), own in steps.items() if own.sql]
        method = " ".join([f"run {self.earlier.run_id}", *terms])
        return Supports(counted, method, ";\n\n".join(sql) or None)


_CAME = "+ added days", "Added: the counts in the days that came or changed."
_WENT = "- removed days", "Subtracted: the counts in the days that went or changed."
_NEW = "+ new candidates", "The candidates that the earlier run lacks, in all days."
