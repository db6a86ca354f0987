"""Checking the stored g, money and customers of a run whose itemsets and rules are right."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
from sqlalchemy import Table, tuple_

from apriori_db.audit.differences import ROWS_AT_ONCE, Differences
from apriori_db.audit.recount import Ids
from apriori_db.audit.recount_totals import TotalsRecount, g_by_entropy
from apriori_db.datasets.dataset import Dataset
from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counts, Itemsets, Positions
from apriori_db.mining.totals import Totals, figures_for
from apriori_db.watch import Watch


class FindingChecker:
    def __init__(self, run: StoredRun, watch: Watch) -> None:
        self._run, self._watch, self._lattice = run, watch, run.lattice
        self._name = Differences(run, run.universe).name
        asked = figures_for(run.options.get("amount"), run.options.get("customer"))
        self._figures = asked if run.record.status == "complete" else ()

    def problems(self, dataset: Dataset, stands_for: Itemsets) -> Iterator[str]:
        yield from self._pairs()
        yield from self._rules()
        yield from self._totals(dataset, stands_for)

    def _pairs(self) -> Iterator[str]:
        lattice = self._lattice
        for rows in self._pages(schema.itemsets, schema.itemsets.c.size == 2):
            ids = np.array([row.itemset_id for row in rows])
            sides = lattice[1].itemsets[:, 0].searchsorted(lattice.items_by_id[ids, :2].T) + 1
            for place, words in self._wrong_g(rows, *sides):
                yield f"The pair {self._name(self._items(ids[place]))} {words}"

    def _rules(self) -> Iterator[str]:
        items = self._lattice.items_by_id
        for rows in self._pages(schema.rules):
            x, y, whole = np.array([(*row[1:3], row.totals_id or 0) for row in rows]).T
            wrong = list(self._wrong_g(rows, x, y))
            is_right = whole == 0
            if self._figures:
                together = np.sort(np.hstack((items[x], items[y])))[:, items.shape[1] :]
                linked = np.sort(items[np.where(whole < len(items), whole, 0).clip(0)])
                is_right = (linked == together).all(axis=1)
            mislinked = np.flatnonzero(~is_right).tolist()
            wrong += [(place, "shows totals that are not its own.") for place in mislinked]
            for place, words in wrong:
                rule = (*self._items(x[place]), -1, *self._items(y[place]))
                yield f"The rule {self._name(rule)} {words}"

    def _wrong_g(
        self, rows: Sequence[Any], x: Positions, y: Positions
    ) -> Iterator[tuple[int, str]]:
        """Hold rows against the g of the itemsets with these ids."""
        n, counts = self._run.record.n_baskets, self._lattice.counts_by_id
        together: Counts = np.array([row.support_count for row in rows])
        true = g_by_entropy(n, counts[x], counts[y], together)
        stored = np.array([row.g for row in rows], float)
        for place in np.flatnonzero(~np.isclose(stored, true, rtol=1e-11, atol=n * 1e-12)).tolist():
            yield place, f"is stored with g {rows[place].g}, but it should be {true[place]:.10g}."

    def _totals(self, dataset: Dataset, stands_for: Itemsets) -> Iterator[str]:
        n_itemsets = len(self._lattice.counts_by_id) - 1 if self._figures else 0
        if n_itemsets:
            self._watch.stage("Recounting money and customers")
            recount = TotalsRecount(dataset, stands_for, self._lattice[1].itemsets[:, 0])
        missing = set(range(1, n_itemsets + 1))
        for row in (row for rows in self._pages(schema.itemset_totals) for row in rows):
            self._watch.check()
            if row.itemset_id not in missing:
                yield f"There are totals for itemset {row.itemset_id}, which should have none."
                continue
            missing.remove(row.itemset_id)
            counted = recount.totals(itemset := self._items(row.itemset_id))
            for name in Totals._fields:
                stored, true = getattr(row, name), counted[name] if name in self._figures else None
                if stored != true:
                    yield (
                        f"The itemset {self._name(itemset)} is stored with {name} "
                        f"{_shown(name, stored)}, but the recount gives {_shown(name, true)}."
                    )
        for itemset_id in sorted(missing):
            yield f"The totals of {self._name(self._items(itemset_id))} are missing."

    def _items(self, itemset_id: int) -> Ids:
        return tuple(item for item in self._lattice.items_by_id[itemset_id].tolist() if item >= 0)

    def _pages(self, table: Table, *conditions: Any) -> Iterator[Sequence[Any]]:
        key = list(table.primary_key)
        after: list[Any] = []
        while rows := self._run.rows(table, *conditions, *after, limit=ROWS_AT_ONCE):
            self._watch.check()
            yield rows
            after = [tuple_(*key) > tuple_(*rows[-1][: len(key)])]


def _shown(name: str, figure: int | None) -> object:
    return figure if figure is None or name == "n_customers" else Decimal(figure).scaleb(-4)
