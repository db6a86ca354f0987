"""Serving the level loop: narrow the baskets, choose a form, and report what was run."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import FromClause

from apriori_db.counting.baskets.base import Baskets
from apriori_db.counting.baskets.client import ClientBaskets
from apriori_db.counting.baskets.staged import StagedBaskets
from apriori_db.counting.costs import Form, PairPlan, Shape
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.primitives import Primitives
from apriori_db.counting.recoding import Marks, Recoding
from apriori_db.counting.workspace import count_itemsets, count_pairs
from apriori_db.datasets.dataset import Dataset
from apriori_db.mining.levels import Counted, Counts, Itemsets
from apriori_db.mining.loop import Supports
from apriori_db.mining.universe import Universe

Ids = NDArray[np.integer]
Staged = Callable[[Ids], FromClause]
"""Gives (basket, items) for at least the baskets that hold one of some of the dataset's items."""


class SqlCounter:
    """Counts one dataset on one engine. Codes rise with support, so the last have most lines."""

    def __init__(
        self,
        engine: Primitives[Any],
        dataset: Dataset,
        staged: Staged | None,
        universe: Universe,
        counting: str,
    ) -> None:
        self._engine, self._universe = engine, universe
        self._dataset, self._staged = dataset, staged
        self._forced = None if counting == "auto" else cast(Form, counting)
        self._baskets: Baskets | None = None
        self._statements: list[str] = []

    def close(self) -> None:
        if self._baskets:
            self._baskets.close()
            self._baskets = None

    def items(self) -> Supports:
        ids = np.flatnonzero(~self._universe.excluded).astype(np.int32)
        return self._supports(Counted(ids[:, None], self.support_counts[ids]), "tally")

    @cached_property
    def support_counts(self) -> Counts:
        """Give every item's count. Those of the dataset's own were taken as it was packed."""
        counts, is_category = np.zeros(len(self._universe), np.int64), self._universe.is_category
        counts[~is_category] = self._dataset.items.support_counts
        if len(ids := np.flatnonzero(is_category)):
            with closing(self._open(ids, 1, len(ids), int(counts.sum()))) as baskets:
                counts[ids] = baskets.code_counts()
        return counts

    def pairs_within_baskets(self, items: Counted) -> int:
        return self._narrowed(self._by_support(items.itemsets[:, 0])).count_pairs_within()

    def plan_for_pairs(self, items: Counted) -> PairPlan:
        baskets = self._narrowed(ids := self._by_support(items.itemsets[:, 0]))
        if self._forced:
            return {self._forced: range(len(ids))}
        return baskets.costs.plan_for_pairs(
            self.support_counts[ids], baskets.shape, baskets.span_for
        )

    def pairs(self, items: Counted) -> Supports:
        baskets = self._narrowed(self._by_support(items.itemsets[:, 0]))
        return self._pairs(baskets, self.plan_for_pairs(items))

    def pairs_with(self, items: Counted, new: Marks) -> Supports:
        """Count those pairs of the items that hold a marked one, on the baskets that hold one."""
        firsts, others = (self._by_support(items.itemsets[own, 0]) for own in (new, ~new))
        baskets = self._narrowed(np.append(firsts, others), n_firsts=len(firsts))
        return self._pairs(baskets, {self._forced or "rows": range(len(firsts))})

    def itemsets(self, items: Counted, candidates: Itemsets) -> Supports:
        """Count the candidates. Baskets not yet narrowed are narrowed to just their items."""
        ids, size = np.flatnonzero(np.bincount(candidates.ravel())), candidates.shape[1]
        if not len(ids):
            return self._supports(Counted(candidates, np.zeros(0, np.int64)), "rows")
        baskets = self._baskets
        if baskets is None or not baskets.recoding.serves(ids, size):
            rising = self._by_support(ids)
            is_first = self._needed(rising, candidates)
            in_order = np.append(rising[is_first], rising[~is_first])
            baskets = self._narrowed(in_order, least_size=size, n_firsts=int(is_first.sum()))
        code_of = np.zeros(len(self._universe), np.int32)
        code_of[baskets.recoding.ids] = np.arange(len(baskets.recoding))
        codes = code_of[candidates]
        rarest = self.support_counts[baskets.recoding.ids][codes.min(axis=1)]
        costs = replace(baskets.costs, bit=0) if baskets.has_bitmaps(codes) else baskets.costs
        form = self._forced or costs.form_for_itemsets(
            self.support_counts[ids], rarest, size, baskets.shape, baskets.span_for(len(ids))
        )
        return self._supports(Counted(candidates, count_itemsets(baskets, form, codes)), form)

    def _needed(self, ids: Ids, candidates: Itemsets) -> Marks:
        """Mark each candidate's rarest item, if a server need then read few baskets; else all."""
        rarest = self.support_counts[candidates].argmin(axis=1)
        is_rarest = np.isin(ids, candidates[np.arange(len(candidates)), rarest])
        is_few = self.support_counts[ids[is_rarest]].sum() < self._dataset.n_baskets / 4
        return is_rarest if self._staged and is_few else np.ones(len(ids), bool)

    def _pairs(self, baskets: Baskets, plan: PairPlan) -> Supports:
        totals = PairTotals(baskets.recoding.ids)
        for form, firsts in plan.items():
            if firsts:
                count_pairs(baskets, form, firsts, totals)
        return self._supports(totals.counted(), "+".join(plan))

    def _supports(self, counted: Counted, method: str) -> Supports:
        sql = ";\n\n".join(self._statements) or None
        self._statements.clear()
        return Supports(counted, method, sql)

    def _by_support(self, ids: Ids) -> Ids:
        return ids[np.argsort(self.support_counts[ids], kind="stable")]

    def _narrowed(self, ids: Ids, least_size: int = 2, n_firsts: int | None = None) -> Baskets:
        """Narrow the baskets to these items, coded in this order, unless that is done already."""
        n_firsts = len(ids) if n_firsts is None else n_firsts
        if self._baskets is None or not self._baskets.recoding.is_just(ids, least_size, n_firsts):
            self.close()
            n_lines = int(self.support_counts[ids].sum())
            self._baskets = self._open(ids, least_size, n_firsts, n_lines)
        return self._baskets

    def _open(self, ids: Ids, least_size: int, n_firsts: int, n_lines: int) -> Baskets:
        recoding = Recoding.of(self._universe, ids, least_size, n_firsts)
        if self._staged is None:
            return ClientBaskets(self._engine, recoding, self._statements, self._dataset.parts)
        # To measure would cost a pass. This many pairs come of sizes that vary as a shop's do.
        n_baskets = self._dataset.n_baskets
        if n_firsts < len(ids):  # The baskets that hold a given item are about twice as large.
            n_holding = int(self.support_counts[ids[:n_firsts]].sum())
            n_lines = min(n_lines, n_holding * (2 * n_lines // n_baskets + 1))
        shape = Shape(n_baskets, n_lines, n_lines**2 // max(1, n_baskets))
        staged = self._staged(recoding.rows(np.arange(len(ids)) < n_firsts)[:, 0])
        return StagedBaskets(self._engine, recoding, self._statements, staged, shape)
