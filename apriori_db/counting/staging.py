"""Making a dataset inside the engine, when the source is there too.

Only the distinct items and the digests of the blocks reach this process. The result, fingerprint
included, is the one that `datasets.packing` gives for the same lines.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
from sqlalchemy import FromClause, Integer, case, cast, func, select
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.work_tables import WorkTables
from apriori_db.databases.statements import Expression, Query
from apriori_db.datasets.dataset import Dataset, fingerprint
from apriori_db.datasets.items import ATTRIBUTES, ItemBook, dense_ids
from apriori_db.datasets.packing import check_groups, no_baskets
from apriori_db.datasets.spellings import respeller
from apriori_db.sources.lines import Catalog
from apriori_db.sources.stores.source import StoreSource
from apriori_db.watch import Watch


class Staging(ABC):
    def __init__(self, source: StoreSource, tables: WorkTables, watch: Watch) -> None:
        self.source, self.reader, self.tables, self.watch = source, source.reader, tables, watch

    def datasets(self, most_groups: int | None) -> list[Dataset]:
        self.watch.stage("Grouping lines into baskets")
        columns, reader = self.source.lines.columns, self.reader
        keys = [part.label(f"key_{place}") for place, part in enumerate(columns["basket"])]
        texts = [text.label(role) for role, text in reader.texts().items() if role != "basket"]
        with self.snapshot(self.source.lines.select(*keys, *texts)) as (rows, catalog):
            groups: dict[str | None, list[str]] = {None: []}
            if "group" in rows.c:
                groups = defaultdict(list)
                for (value,) in self._rows(select(rows.c.group).distinct()):
                    groups[respeller(False, ())(value)].append(value)
                check_groups(len(groups), most_groups)
            found = [
                self._dataset(
                    select(rows).where(rows.c.group.in_(groups[name])).subquery("own")
                    if groups[name]
                    else rows,
                    catalog,
                    name,
                )
                for name in sorted(groups, key=str)
            ]
        if not any(dataset for dataset, _ in found):
            raise no_baskets(self.source, sum(n_rows for _, n_rows in found))
        return [self._with_fingerprint(dataset) for dataset, _ in found if dataset]

    @abstractmethod
    def snapshot(self, lines: Query) -> AbstractContextManager[tuple[FromClause, Catalog]]:
        """Give the selected lines so that every reading of them sees the same rows."""

    @abstractmethod
    def item_list(self, item: Expression) -> Expression:
        """Spell the aggregate that lists a basket's distinct items in order."""

    @abstractmethod
    def numbered(self, grouped: FromClause) -> TableClause:
        """Store (key, items) after `basket`: its place in the order of `datasets.blocks`."""

    @abstractmethod
    def lines_of(self, baskets: FromClause) -> FromClause:
        """Unpack (basket, key, items) into (basket, item)."""

    @abstractmethod
    def hash_blocks(self, baskets: TableClause) -> tuple[list[bytes], TableClause | None]:
        """Give the SHA-256 of each block in order, and the blocks if the ledger can take them."""

    def has_key(self, parts: list[Expression]) -> Expression:
        return self.reader.is_filled(self.reader.key(parts))

    def _dataset(
        self, rows: FromClause, catalog: Catalog, group: str | None
    ) -> tuple[Dataset | None, int]:
        """Stage some lines. Give their dataset, if they make any basket, and their number."""
        tables = self.tables
        parts: list[Expression] = [part for part in rows.c if part.name.startswith("key_")]
        described = [rows.c[role] for role in ("item", *ATTRIBUTES) if role in rows.c]
        n_keyed = func.count(case((self.has_key(parts), 1)))
        tally = select(*described, n_keyed.label("n_keyed"), func.count().label("n_rows"))
        tallied = tables.create_as("tally", tally.group_by(*described))
        distinct = select(tallied.c.item).distinct().subquery("spelt")
        code = cast(func.row_number().over() - 1, Integer).label("code")
        spellings = tables.create_as("spellings", select(code, distinct.c.item))
        spelt = [
            text for (text,) in self._rows(select(spellings.c.item).order_by(spellings.c.code))
        ]
        book = ItemBook(spelt, self.source, catalog)
        rank_of = dict(zip(spelt, book.ranks.tolist(), strict=True))

        counted = self._rows(select(tallied))
        n_rows = sum(row.n_rows for row in counted)
        usable = [row for row in counted if row.n_keyed and rank_of[row.item] >= 0]
        if not usable:
            return None, n_rows
        present = np.zeros(len(book.texts), bool)
        present[ranks := [rank_of[row.item] for row in usable]] = True
        ids = dense_ids(present)
        by_code = np.column_stack((np.arange(len(spelt)), np.append(ids, -1)[book.ranks]))
        id_table = tables.upload("ids", ["code", "id"], by_code[by_code[:, 1] >= 0])
        named = select(spellings.c.item, id_table.c.id).join_from(
            spellings, id_table, spellings.c.code == id_table.c.code
        )
        items = tables.create_as("items", named)

        baskets = self.numbered(self._grouped(rows, parts, items, catalog))
        tables.drop(tallied, spellings, id_table, items)
        sizes = select(func.count(), func.sum(func.cardinality(baskets.c["items"])))
        ((n_baskets, n_lines),) = self._rows(sizes)
        counts = np.zeros(int(present.sum()), np.int64)
        np.add.at(counts, ids[ranks], [row.n_keyed for row in usable])
        n_usable = int(counts.sum())
        if n_lines < n_usable:  # Some baskets repeat an item, so lines are not supports.
            lines = self.lines_of(baskets)
            supports = select(lines.c.item, func.count().label("baskets")).group_by(lines.c.item)
            item_ids, n_holding = tables.fetch(supports)
            counts[item_ids] = n_holding
        tallies = {
            role: [(rank_of[row.item], getattr(row, role), row.n_keyed) for row in usable]
            for role in ATTRIBUTES
            if role in rows.c
        }
        found = book.describe(ids, counts, tallies)
        return Dataset(
            items=found,
            n_baskets=n_baskets,
            n_rows_dropped=n_rows - n_usable,
            fingerprint="",
            group=group,
            staged=baskets,
        ), n_rows

    def _with_fingerprint(self, dataset: Dataset) -> Dataset:
        """This waits until the snapshot has ended, so that other connections can share the work."""
        digests, blocks = self.hash_blocks(dataset.staged)
        found = fingerprint(dataset.items, digests)
        return replace(dataset, fingerprint=found, staged_blocks=blocks)

    def _grouped(
        self, rows: FromClause, parts: list[Expression], items: FromClause, catalog: Catalog
    ) -> FromClause:
        key = self.reader.key(parts)
        key = func.min(key) if catalog.equals.get("basket") else key
        return (
            select(key.label("key"), self.item_list(items.c.id).label("items"))
            .join_from(rows, items, rows.c.item == items.c.item)
            .where(self.has_key(parts))
            .group_by(*parts)
            .subquery("grouped")
        )

    def _rows(self, query: Query) -> list[Any]:
        return list(self.tables.run(self.tables.sql(query)))
