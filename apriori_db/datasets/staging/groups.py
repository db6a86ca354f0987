"""The groups and items of staged lines, settled from the distinct kinds of line."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import FromClause, Integer, String, case, cast, func, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression
from apriori_db.databases.work_tables.base import ServerTables
from apriori_db.datasets.dataset import Items
from apriori_db.datasets.items import ATTRIBUTES, ItemBook, Tally, dense_ids
from apriori_db.datasets.reading import check_groups, no_baskets
from apriori_db.datasets.spellings import respeller
from apriori_db.sources.lines import Catalog, Source


@dataclass
class Group:
    name: str | None
    n_rows_dropped: int = 0
    dropped_by_day: Counter[date] = field(default_factory=Counter)
    usable: list[dict[str, Any]] = field(default_factory=list)
    """Each kind of its lines that has an item and a basket, with the item's `rank`."""

    def column(self, name: str) -> list[Any]:
        return [kind[name] for kind in self.usable]

    @cached_property
    def ranks(self) -> NDArray[np.intp]:
        """The rank of each of its items, by id."""
        return np.unique(self.column("rank"))

    def item_ids(self) -> NDArray[np.intp]:
        return self.ranks.searchsorted(np.array(self.column("rank")))

    def lines_by_item(self) -> NDArray[np.int64]:
        return np.bincount(self.item_ids(), self.column("n_keyed")).astype(np.int64)

    def items(self, book: ItemBook, support_counts: NDArray[np.int64]) -> Items:
        ranks, n_keyed = np.array(self.column("rank")), np.array(self.column("n_keyed"))
        tallies = {
            role: Tally(ranks, pa.array(self.column(role)), n_keyed)
            for role in ATTRIBUTES
            if role in self.usable[0]
        }
        present = np.bincount(ranks, minlength=len(book.texts)) > 0
        return book.describe(dense_ids(present), support_counts, tallies)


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
        self._kinds = kinds = tables.create_as("kinds", counted.group_by(*alike))
        self.by_value = self._by_value()
        """The group that each way of writing a `--by` value stands for."""
        names = kinds.c.keys()
        found = [dict(zip(names, row, strict=True)) for row in tables.rows(select(kinds))]
        spellings = list({kind["spelling"] for kind in found})
        self.book = ItemBook(pa.array(spellings, pa.string()), source, catalog)
        rank_of = dict(zip(spellings, self.book.ranks.tolist(), strict=True))
        for kind in found:
            group, kind["rank"] = self.by_value[kind.get("group")], rank_of[kind["spelling"]]
            n_usable = kind["n_keyed"] if kind["rank"] >= 0 else 0
            group.n_rows_dropped += kind["n_rows"] - n_usable
            if n_usable:
                group.usable.append(kind)
        filled = {group.name: group for group in self.by_value.values() if group.usable}
        if not filled:
            raise no_baskets(source, sum(kind["n_rows"] for kind in found))
        self.filled = [filled[name] for name in sorted(filled, key=str)]
        """Those that have a basket. A group's place here is its `group_id`."""

    def store_ids(self) -> TableClause:
        """Store the `group_id` and the item's `id` for each way that lines write the two."""
        tables, kinds = self._tables, self._kinds
        numbers = [
            np.broadcast_arrays(group.column("kind"), group_id, group.item_ids())
            for group_id, group in enumerate(self.filled)
        ]
        ids = tables.upload("ids", ["kind", "group_id", "id"], np.hstack(numbers).T)
        written = [kinds.c[role] for role in ("group", "item") if role in kinds.c]
        query = select(*written, ids.c.group_id, ids.c.id).distinct()
        items = tables.create_as("items", query.join_from(kinds, ids, kinds.c.kind == ids.c.kind))
        tables.drop(ids, kinds)
        return items

    def _by_value(self) -> dict[str | None, Group]:
        if "group" not in self._kinds.c:
            return {None: Group(None)}
        values = self._tables.rows(select(self._kinds.c.group).distinct())
        name_of = {value: respeller(False, ())(value) for (value,) in values}
        groups = {name: Group(name) for name in name_of.values()}
        check_groups(len(groups))
        return {value: groups[name] for value, name in name_of.items()}
