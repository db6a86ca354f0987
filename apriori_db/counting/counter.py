"""Serving the level loop from a workspace: item codes, and the cheaper form for each level."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from apriori_db.counting.workspace import Form, Recoding, Shape, Workspace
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
        form = self.form_for_pairs(items)
        counted, sql = self._workspace.pairs(form)
        pairs = items.itemsets[:, 0].take(counted.itemsets)
        return Answer(Counted(pairs, counted.counts), form, sql)

    def itemsets(self, items: Counted, candidates: Itemsets) -> Answer:
        shape, costs = self.shape_with(items), self._workspace.costs
        codes = self._codes(items.itemsets[:, 0])[candidates]
        codes = np.take_along_axis(codes, np.argsort(items.counts[codes], axis=1), axis=1)
        rarest, size = items.counts[codes[:, 0]], codes.shape[1]
        used = np.bincount(codes.ravel(), minlength=len(items)) > 0
        n_blocks, lookup = self._bitmap_plan(int(used.sum()))
        form = self._cheaper(
            rows=shape.n_lines * costs.indexed_line + rarest.sum() * size * costs.line_lookup,
            bitmaps=items.counts[used].sum() * costs.bit
            + np.minimum(rarest, n_blocks).sum() * size * lookup,
        )
        counts, sql = self._workspace.itemsets(form, codes)
        return Answer(Counted(candidates, counts), form, sql)

    def shape_with(self, items: Counted) -> Shape:
        """Narrow the workspace to these items, unless that is done already."""
        if self._narrowed_to is not items:
            self._workspace.narrow(self._recoding(items.itemsets[:, 0]))
            self._narrowed_to = items
        return self._workspace.shape

    def form_for_pairs(self, items: Counted) -> Form:
        shape, costs = self.shape_with(items), self._workspace.costs
        n_blocks, lookup = self._bitmap_plan(len(items))
        items_a_block = np.minimum(items.counts / n_blocks, 1).sum()
        return self._cheaper(
            rows=shape.n_lines * costs.line + shape.n_pairs * costs.pair,
            bitmaps=shape.n_lines * costs.bit + n_blocks * items_a_block**2 * lookup,
        )

    def _bitmap_plan(self, n_items: int) -> tuple[int, float]:
        """Give the number of blocks, and the cost of using one bitmap."""
        costs, baskets = self._workspace.costs, self._workspace.block_baskets(n_items)
        n_blocks = max(1, math.ceil(self._workspace.shape.n_baskets / baskets))
        return n_blocks, costs.bitmap_lookup + baskets / 8 * costs.bitmap_byte

    def _cheaper(self, *, rows: float, bitmaps: float) -> Form:
        return self._forced or ("rows" if rows <= bitmaps else "bitmaps")

    def _codes(self, ids: NDArray[np.integer]) -> NDArray[np.int32]:
        codes = np.full(len(self._universe) + 1, -1, np.int32)  # The extra one answers for id -1.
        codes[ids] = np.arange(len(ids))
        return codes

    def _recoding(self, ids: NDArray[np.integer]) -> Recoding:
        codes = self._codes(ids)
        categories = self._universe.categories[self._own_ids]
        return Recoding(codes[self._own_ids], codes[categories], len(ids))
