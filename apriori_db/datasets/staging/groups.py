"""The groups and items of staged lines, settled from the distinct kinds of line."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import Double, FromClause, Integer, String, case, cast, func, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression
from apriori_db.databases.work_tables.base import ServerTables
from apriori_db.datasets.dataset import Items
from apriori_db.datasets.items import ATTRIBUTES, ItemBook, Tally, dense_ids
from apriori_db.datasets.reading import check_groups, check_total, no_baskets
from apriori_db.datasets.spellings import respeller
from apriori_db.sources.lines import Catalog, Source


@dataclass
class Group:
    name: str | None
    kinds: NDArray[np.intp]
    """The places of its kinds of line that have an item and a basket."""
    ranks: NDArray[np.int32]
    """The rank of each of its items, by id."""
    ids: NDArray[np.intp]
    """The item's id for each of the `kinds`."""
    n_rows_dropped: int
    dropped_by_day: Counter[date] = field(default_factory=Counter)


class Groups:
    def __init__(
        self,
        tables: ServerTables,
        rows: FromClause,
        has_key: Expression,
        source: Source,
        catalog: Catalog,
    ) -> None:
        self._tables = tables
        alike = [rows.c[role] for role in ("group", "item", *ATTRIBUTES) if role in rows.c]
        counted = select(
            cast(func.row_number().over(), Integer).label("kind"),
            *alike,
            func.coalesce(cast(rows.c.item, String), "").label("spelling"),
            func.count(case((has_key, 1))).label("n_keyed"),
            func.count().label("n_rows"),
        )
        if "amount" in rows.c:
            size = case((has_key, func.abs(cast(rows.c.amount, Double))))
            counted = counted.add_columns(func.coalesce(func.sum(size), 0).label("money"))
        self._table = tables.create_as("kinds", counted.group_by(*alike))
        if not (found := tables.rows(select(self._table))):
            raise no_baskets(source, 0)
        self._kinds = kinds = dict(zip(self._table.c.keys(), zip(*found, strict=True), strict=True))
        spellings = pa.array(kinds["spelling"], pa.string()).dictionary_encode()
        self.book = ItemBook(spellings.dictionary, source, catalog)
        self._ranks = self.book.ranks[spellings.indices.to_numpy()]
        self._n_lines = np.where(self._ranks >= 0, kinds["n_keyed"], 0)
        self.n_lines = int(self._n_lines.sum())
        """How many have an item and a basket."""
        if not self.n_lines:
            raise no_baskets(source, sum(kinds["n_rows"]))
        self.by_value = self._by_value(kinds.get("group", [None] * len(found)))
        """The group that each way of writing a `--by` value stands for."""
        filled = {group.name: group for group in self.by_value.values() if len(group.kinds)}
        self.filled = [filled[name] for name in sorted(filled, key=str)]
        """Those that have a basket. A group's place here is its `group_id`."""
        if "money" in kinds:
            money = np.array(kinds["money"])
            check_total(max(money[group.kinds].sum() for group in self.filled))

    def store_ids(self) -> TableClause:
        """Store the `group_id` and the item's `id` for each way that lines write the two."""
        tables, kinds, numbers = self._tables, self._table, np.array(self._kinds["kind"])
        rows = [
            np.broadcast_arrays(numbers[group.kinds], group_id, group.ids)
            for group_id, group in enumerate(self.filled)
        ]
        ids = tables.upload("ids", ["kind", "group_id", "id"], np.hstack(rows).T)
        written = [kinds.c[role] for role in ("group", "item") if role in kinds.c]
        query = select(*written, ids.c.group_id, ids.c.id).distinct()
        return tables.create_as("items", query.join_from(kinds, ids, kinds.c.kind == ids.c.kind))

    def lines_by_item(self, group: Group) -> NDArray[np.int64]:
        return np.bincount(group.ids, self._n_lines[group.kinds]).astype(np.int64)

    def items(self, group: Group, support_counts: NDArray[np.int64]) -> Items:
        own, book = group.kinds, self.book
        tallies = {
            role: Tally(
                self._ranks[own],
                pa.array([self._kinds[role][place] for place in own.tolist()]),
                self._n_lines[own],
            )
            for role in ATTRIBUTES
            if role in self._kinds
        }
        present = np.bincount(group.ranks, minlength=len(book.texts)) > 0
        return book.describe(dense_ids(present), support_counts, tallies)

    def _by_value(self, values: Sequence[str | None]) -> dict[str | None, Group]:
        """Give each group its share of the kinds, given the `--by` value of each."""
        respell, places = respeller(False, ()), defaultdict(list)
        name_of = {value: value and respell(value) for value in set(values)}
        check_groups(len(set(name_of.values())))
        for place, value in enumerate(values):
            places[name_of[value]].append(place)
        n_dropped, groups = np.array(self._kinds["n_rows"]) - self._n_lines, {}
        for name, listed in places.items():
            own = np.array(listed)
            usable = own[self._n_lines[own] > 0]
            ranks, ids = np.unique(self._ranks[usable], return_inverse=True)
            groups[name] = Group(name, usable, ranks, ids, int(n_dropped[own].sum()))
        return {value: groups[name] for value, name in name_of.items()}
