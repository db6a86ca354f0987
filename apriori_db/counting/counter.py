"""Serving the level loop from a workspace: item codes, and the cheaper form for each level."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.workspace import LOOKUPS_A_BITMAP, Form, Recoding, Shape, Workspace
from apriori_db.errors import UsageError
from apriori_db.mining.levels import Counted, Counts, Itemsets
from apriori_db.mining.loop import Answer
from apriori_db.mining.universe import Universe

_FORCED: dict[str, Form | None] = {
    "auto": None,
    "rows": "rows",
    "bitmaps": "bitmaps",
    "plain": "plain",
}

_MOST_PAIRED_BITMAPS = 10_000


def forced_form(counting: str) -> Form | None:
    if counting not in _FORCED:
        raise UsageError(f"--counting takes one of {', '.join(_FORCED)}, not {counting!r}.")
    return _FORCED[counting]


class SqlCounter:
    def __init__(self, workspace: Workspace, universe: Universe, counting: str) -> None:
        self._workspace, self._universe = workspace, universe
        self._forced = forced_form(counting)
        self._own_ids = np.flatnonzero(~universe.is_category)
        self._narrowed_to: Counted | None = None

    def items(self) -> Answer:
        ids = np.flatnonzero(~self._universe.excluded).astype(np.int32)
        return Answer(Counted(ids[:, None], self.support_counts[ids]), "tally", None)

    @cached_property
    def support_counts(self) -> Counts:
        """Give every item's count. Those of the dataset's own were taken as it was packed."""
        counts = np.zeros(len(self._universe), np.int64)
        counts[self._own_ids] = self._workspace.dataset.items.support_counts
        if len(categories := np.flatnonzero(self._universe.is_category)):
            counts[categories] = self._workspace.count_codes(self._recoding(categories))
        return counts

    def pairs_within_baskets(self, items: Counted) -> int:
        return self.shape_with(items).n_pairs

    def pairs(self, items: Counted) -> Answer:
        self.shape_with(items)
        plan, totals = self.plan_for_pairs(items), PairTotals(_by_code(items))
        sql = [self._workspace.pairs(form, firsts, totals) for form, firsts in plan.items()]
        counted = totals.counted()
        pairs = items.itemsets[:, 0].take(counted.itemsets)
        return Answer(Counted(pairs, counted.counts), "+".join(plan), ";\n\n".join(sql))

    def itemsets(self, items: Counted, candidates: Itemsets) -> Answer:
        shape, costs = self.shape_with(items), self._workspace.costs
        ranked = items.where(_by_code(items))
        codes = self._codes(ranked.itemsets[:, 0])[candidates]
        rarest, size = ranked.counts[codes.min(axis=1)], codes.shape[1]
        used = np.bincount(codes.ravel(), minlength=len(items)) > 0
        n_blocks, lookup = self._bitmap_plan(self._workspace.block_baskets(int(used.sum())))
        by_rows = shape.n_lines * costs.indexed_line + rarest.sum() * size * costs.line_lookup
        n_bitmaps = np.minimum(ranked.counts[used], n_blocks).sum()
        lookups = np.minimum(rarest, n_blocks).sum() * size + n_bitmaps * LOOKUPS_A_BITMAP
        by_bitmaps = ranked.counts[used].sum() * costs.bit + lookups * lookup
        form = self._forced or ("rows" if by_rows <= by_bitmaps else "bitmaps")
        counts, sql = self._workspace.itemsets(form, codes)
        return Answer(Counted(candidates, counts), form, sql)

    def shape_with(self, items: Counted) -> Shape:
        """Narrow the workspace to these items, unless that is done already."""
        if self._narrowed_to is not items:
            self._workspace.narrow(self._recoding(items.itemsets[_by_code(items), 0]))
            self._narrowed_to = items
        return self._workspace.shape

    def plan_for_pairs(self, items: Counted) -> dict[Form, range]:
        """Share the pairs between the forms, by their rarer item.

        Rows cost by the line, and bitmaps by the pair. So bitmaps take the pairs among the
        commonest items, which have many lines and few pairs, and rows take the rest.
        """
        shape, costs, n = self.shape_with(items), self._workspace.costs, len(items)
        if self._forced:
            return {self._forced: range(n)}
        lines = np.sort(items.counts)[::-1].astype(float)  # Commonest first.
        pairs = lines * (np.cumsum(lines) - lines)  # With commoner items, up to a scale.
        by_rows = lines * costs.line + pairs * shape.n_pairs / max(pairs.sum(), 1) * costs.pair
        lines = lines[:_MOST_PAIRED_BITMAPS]
        blocks = np.array([self._workspace.block_baskets(k + 1) for k in range(len(lines))])
        savings = np.cumsum(by_rows)[: len(lines)] - lines.cumsum() * costs.bit
        for baskets in set(blocks.tolist()):  # More bitmaps may have to be shorter ones.
            n_blocks, lookup = self._bitmap_plan(baskets)
            in_block = np.minimum(lines / n_blocks, 1)
            joins = np.cumsum(2 * n_blocks * in_block * np.cumsum(in_block))
            savings -= np.where(blocks == baskets, joins * lookup, 0)
        savings[: n - 1] -= costs.second_query
        split = n - 1 - int(savings.argmax()) if savings.max(initial=0) > 0 else n
        plan: dict[Form, range] = {"rows": range(split), "bitmaps": range(split, n)}
        return {form: firsts for form, firsts in plan.items() if firsts} or {"rows": range(n)}

    def _bitmap_plan(self, baskets: int) -> tuple[int, float]:
        """Give the number of blocks of so many baskets, and the cost of using one bitmap."""
        costs = self._workspace.costs
        n_blocks = max(1, math.ceil(self._workspace.shape.n_baskets / baskets))
        return n_blocks, costs.bitmap_lookup + baskets / 8 * costs.bitmap_byte

    def _codes(self, ids: NDArray[np.integer]) -> NDArray[np.int32]:
        codes = np.full(len(self._universe) + 1, -1, np.int32)  # The extra one answers for id -1.
        codes[ids] = np.arange(len(ids))
        return codes

    def _recoding(self, ids: NDArray[np.integer]) -> Recoding:
        codes = self._codes(ids)
        categories = self._universe.categories[self._own_ids]
        return Recoding(codes[self._own_ids], codes[categories], len(ids))


def _by_code(items: Counted) -> NDArray[np.intp]:
    return np.argsort(items.counts, kind="stable")
