"""A run under audit, beside its baskets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Table, tuple_

from apriori_db.audit.recount.supports import Ids, Recount
from apriori_db.datasets.dataset import Dataset
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Lattice
from apriori_db.mining.settings import Settings
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch

ROWS_AT_ONCE = 20_000
ARROW = -1
"""Stands between a rule's two sides, so that a rule is compared and named as an itemset is."""


class Audit:
    """What every check works from. Only `run` is in doubt: the rest is made from the baskets."""

    def __init__(
        self, run: StoredRun, dataset: Dataset, universe: Universe, settings: Settings, watch: Watch
    ) -> None:
        self.run, self.dataset, self.universe = run, dataset, universe
        self.settings, self.watch = settings, watch
        self.is_complete: bool = run.record.status == "complete"
        own_ids = np.array([universe.ids[text] for text in dataset.items.texts], np.int32)
        self.stands_for = np.column_stack((own_ids, universe.categories[own_ids]))
        self.recount = Recount(dataset.parts, self.stands_for, len(universe))
        self.frequent = Lattice(len(universe))
        """The true frequent itemsets, of the levels that have been recounted so far."""

    def itemset(self, itemset_id: int) -> Ids:
        """Give a true frequent itemset, or an unknown item if none has that id."""
        for level in self.frequent.levels:
            if 0 < itemset_id <= len(level):
                return tuple(level.itemsets[itemset_id - 1].tolist())
            itemset_id -= len(level)
        return (len(self.universe),)

    def rule(self, antecedent_id: int, consequent_id: int) -> Ids:
        return (*self.itemset(antecedent_id), ARROW, *self.itemset(consequent_id))

    def name(self, itemset: Ids) -> str:
        texts, labels = self.universe.texts, self.universe.labels

        def one(item: int) -> str:
            if not 0 <= item < len(texts):
                return "->" if item == ARROW else f"unknown item {item}"
            return texts[item] if texts[item] == labels[item] else f"{labels[item]} ({texts[item]})"

        return "{" + ", ".join(map(one, itemset)).replace(", ->, ", "} -> {") + "}"

    def stored_pages(self, table: Table, *wanted: ColumnElement[bool]) -> Iterator[Sequence[Any]]:
        key = list(table.primary_key)
        after: list[ColumnElement[bool]] = []
        while rows := self.run.rows(table, *wanted, *after, limit=ROWS_AT_ONCE):
            self.watch.check()
            yield rows
            after = [tuple_(*key) > tuple_(*rows[-1][: len(key)])]

    def pieces(self, array: NDArray[Any]) -> Iterator[NDArray[Any]]:
        """Cut an array, so that only so many of its rows are Python objects at once."""
        for start in range(0, len(array), ROWS_AT_ONCE):
            self.watch.check()
            yield array[start : start + ROWS_AT_ONCE]

    def values(self, array: NDArray[Any]) -> Iterator[Any]:
        for piece in self.pieces(array):
            yield from piece.tolist()
