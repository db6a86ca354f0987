"""Staging on any server.

Only the distinct items and the digests of the blocks reach this process. The result, fingerprint
included, is the one that packing gives for the same lines. All the groups of a `--by` share the
same few tables and statements, and are told apart by `group_id`.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import FromClause, Integer, and_, case, cast, func, literal, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.databases.statements import Expression, Query
from apriori_db.databases.work_tables.base import ServerTables
from apriori_db.datasets.dataset import BlockLoader, Dataset, Home, Segment, fingerprint
from apriori_db.datasets.items import ATTRIBUTES, ItemBook, Tally, dense_ids
from apriori_db.datasets.reading import check_groups, no_baskets
from apriori_db.datasets.spellings import respeller
from apriori_db.sources.lines import Catalog
from apriori_db.sources.stores.source import StoreSource
from apriori_db.watch import Watch


@dataclass
class _Group:
    name: str | None
    n_rows: int
    usable: list[dict[str, Any]]
    """Each kind of its lines that has an item and a basket, with the item's `rank`."""

    def column(self, name: str) -> list[Any]:
        return [kind[name] for kind in self.usable]

    def item_ids(self) -> NDArray[np.intp]:
        return np.unique(self.column("rank"), return_inverse=True)[1]


class _Staged(Home):
    def __init__(
        self, texts: pa.Array, group_id: int, baskets: TableClause, hashed: TableClause | None
    ) -> None:
        self.texts, self.reaches_ledger = texts, hashed is not None
        self._group_id, self._baskets, self._hashed = group_id, baskets, hashed

    def blocks(self, segments: Sequence[Segment]) -> list[BlockLoader]:
        return []  # They never leave the server.

    def written(self, segments: Sequence[Segment], codes: NDArray[np.integer]) -> FromClause | None:
        if self._hashed is None:
            return None
        own = _of_group(self._hashed, self._group_id, "block", "baskets")
        return select(literal(0).label("place"), own).subquery("written")

    def staged(self, segments: Sequence[Segment], ids: NDArray[np.int32] | None) -> FromClause:
        return _of_group(self._baskets, self._group_id, "basket", "items")


class Staging(ABC):
    def __init__(self, source: StoreSource, tables: ServerTables, watch: Watch) -> None:
        self.source, self.reader, self.tables, self.watch = source, source.reader, tables, watch

    def datasets(self) -> list[Dataset]:
        self.watch.stage("Grouping lines into baskets")
        key = self.source.lines.columns["basket"]
        keys = [part.label(f"key_{place}") for place, part in enumerate(key)]
        texts = [text.label(role) for role, text in self.reader.texts().items() if role != "basket"]
        with self.snapshot(self.source.lines.select(*keys, *texts)) as (rows, catalog):
            kinds = self.tables.create_as("kinds", self._kinds_of_line(rows))
            book, groups = self._groups(kinds, catalog)
            items = self._item_ids(kinds, groups)
            baskets = self.numbered(self._grouped(rows, items, catalog))
            self.tables.drop(kinds, items)
        return self._described(baskets, book, groups)

    @abstractmethod
    def snapshot(self, lines: Query) -> AbstractContextManager[tuple[FromClause, Catalog]]:
        """Give the selected lines so that every reading of them sees the same rows."""

    @abstractmethod
    def item_list(self, item: Expression) -> Expression:
        """Give the aggregate that lists a basket's distinct items in order."""

    @abstractmethod
    def numbered(self, grouped: FromClause) -> TableClause:
        """Store (group_id, key, items) with `basket`: its place in its group's stored order."""

    @staticmethod
    @abstractmethod
    def lines_of(baskets: FromClause) -> FromClause:
        """Repeat each basket for each of its `items`, as `item`."""

    @abstractmethod
    def hash_blocks(self, baskets: TableClause) -> tuple[list[Any], TableClause | None]:
        """Give each (group_id, block, SHA-256), and the blocks if the ledger can take them."""

    def has_key(self, parts: list[Expression]) -> Expression:
        return self.reader.is_filled(self.reader.key(parts))

    def _kinds_of_line(self, rows: FromClause) -> Query:
        """Count the lines that are alike in all but their basket."""
        alike = [rows.c[role] for role in ("group", "item", *ATTRIBUTES) if role in rows.c]
        return select(
            cast(func.row_number().over(), Integer).label("kind"),
            *alike,
            func.count(case((self.has_key(_key_of(rows)), 1))).label("n_keyed"),
            func.count().label("n_rows"),
        ).group_by(*alike)

    def _groups(self, kinds: TableClause, catalog: Catalog) -> tuple[ItemBook, list[_Group]]:
        """Settle the items, and give the groups that have a basket, in order."""
        name_of: dict[str | None, str | None] = {None: None}
        if "group" in kinds.c:
            values = self.tables.rows(select(kinds.c.group).distinct())
            name_of = {value: respeller(False, ())(value) for (value,) in values}
            check_groups(len(set(name_of.values())))
        names = kinds.c.keys()
        found = [dict(zip(names, row, strict=True)) for row in self.tables.rows(select(kinds))]
        spellings = list({kind["item"] for kind in found})
        book = ItemBook(pa.array(spellings, pa.string()), self.source, catalog)
        rank_of = dict(zip(spellings, book.ranks.tolist(), strict=True))
        groups = {name: _Group(name, 0, []) for name in sorted(name_of.values(), key=str)}
        for kind in found:
            group, kind["rank"] = groups[name_of[kind.get("group")]], rank_of[kind["item"]]
            group.n_rows += kind["n_rows"]
            if kind["n_keyed"] and kind["rank"] >= 0:
                group.usable.append(kind)
        if not (filled := [group for group in groups.values() if group.usable]):
            raise no_baskets(self.source, sum(group.n_rows for group in groups.values()))
        return book, filled

    def _item_ids(self, kinds: TableClause, groups: list[_Group]) -> TableClause:
        """Store the `group_id` and the item's `id` for each way that lines write the two."""
        numbers = [
            np.broadcast_arrays(group.column("kind"), group_id, group.item_ids())
            for group_id, group in enumerate(groups)
        ]
        ids = self.tables.upload("ids", ["kind", "group_id", "id"], np.hstack(numbers).T)
        written = [kinds.c[role] for role in ("group", "item") if role in kinds.c]
        query = select(*written, ids.c.group_id, ids.c.id).distinct()
        items = self.tables.create_as(
            "items", query.join_from(kinds, ids, kinds.c.kind == ids.c.kind)
        )
        self.tables.drop(ids)
        return items

    def _grouped(self, rows: FromClause, items: FromClause, catalog: Catalog) -> FromClause:
        parts = _key_of(rows)
        key = self.reader.key(parts)
        key = func.min(key) if catalog.equals.get("basket") else key
        written = [rows.c[role] == items.c[role] for role in ("group", "item") if role in rows.c]
        return (
            select(
                func.min(items.c.group_id).label("group_id"),
                key.label("key"),
                self.item_list(items.c.id).label("items"),
            )
            .join_from(rows, items, and_(*written))
            .where(self.has_key(parts))
            .group_by(*parts, *([items.c.group_id] if "group" in rows.c else []))
            .subquery("grouped")
        )

    def _described(
        self, baskets: TableClause, book: ItemBook, groups: list[_Group]
    ) -> list[Dataset]:
        """This waits until the snapshot has ended, so that other connections can share the work."""
        totals = select(
            baskets.c.group_id, func.count(), func.sum(func.cardinality(baskets.c["items"]))
        )
        sizes = sorted(self.tables.rows(totals.group_by(baskets.c.group_id)))
        supports = [
            np.bincount(group.item_ids(), group.column("n_keyed")).astype(np.int64)
            for group in groups
        ]
        if sum(n_lines for *_, n_lines in sizes) < sum(own.sum() for own in supports):
            # Some baskets repeat an item, so lines are not supports.
            lines = self.lines_of(baskets)
            item = lines.c.group_id, lines.c.item
            for group_id, item_id, count in self.tables.rows(
                select(*item, func.count()).group_by(*item)
            ):
                supports[group_id][item_id] = count
        hashed, blocks = self.hash_blocks(baskets)
        digests = defaultdict(list)
        for group_id, _, digest in sorted(hashed):
            digests[group_id].append(digest)
        datasets = []
        for group, counts, (group_id, n_baskets, n_lines) in zip(
            groups, supports, sizes, strict=True
        ):
            present = np.bincount(group.column("rank"), minlength=len(book.texts)) > 0
            ranks, n_keyed = np.array(group.column("rank")), np.array(group.column("n_keyed"))
            tallies = {
                role: Tally(ranks, pa.array(group.column(role)), n_keyed)
                for role in ATTRIBUTES
                if role in group.usable[0]
            }
            items = book.describe(dense_ids(present), counts, tallies)
            home = _Staged(book.texts.filter(present), group_id, baskets, blocks)
            found = fingerprint(items, digests[group_id])
            whole = Segment(
                day=None, digest=found, n_baskets=n_baskets, n_lines=int(n_lines), home=home
            )
            datasets.append(
                Dataset(
                    items=items,
                    segments=[whole],
                    fingerprint=found,
                    n_rows_dropped=group.n_rows - int(n_keyed.sum()),
                    group=group.name,
                )
            )
        return datasets


def _key_of(rows: FromClause) -> list[Expression]:
    return [part for part in rows.c if part.name.startswith("key_")]


def _of_group(table: TableClause, group_id: int, *columns: str) -> FromClause:
    return select(*table.c[columns]).where(table.c.group_id == group_id).subquery("staged")
