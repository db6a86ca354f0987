"""Staging on any server.

Only distinct values, counts and the digests of the blocks reach this process. The result,
fingerprint included, is the one that packing gives for the same lines. All the groups of a `--by`
and all their days share the same few tables and statements.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import (
    BigInteger,
    FromClause,
    String,
    and_,
    case,
    cast,
    func,
    literal,
    literal_column,
    null,
    select,
    tuple_,
)

from apriori_db.databases.statements import Expression
from apriori_db.databases.work_tables.base import ServerTables
from apriori_db.datasets.blocks import BLOCK_BASKETS
from apriori_db.datasets.dataset import (
    BlockLoader,
    Dataset,
    Home,
    Segment,
    dated_fingerprint,
    day_digest,
    fingerprint,
)
from apriori_db.datasets.reading import note_missing_amounts, several_customers
from apriori_db.datasets.staging.baskets import BasketTable
from apriori_db.datasets.staging.groups import Groups
from apriori_db.datasets.staging.measures import Conversion, Measured, coarse_date
from apriori_db.datasets.survey import as_day
from apriori_db.sources.lines import Catalog
from apriori_db.sources.stores.source import StoreSource
from apriori_db.sources.values.days import NO_DAY, Days
from apriori_db.watch import Watch

Spans = dict[date | None, range]
"""The numbers of a group's baskets on each of its days, in order."""
Roles = dict[str, list[Expression]]
"""The labelled columns that stand for each role, starting with the parts of the basket's key."""


@dataclass(eq=False)
class _Staged(Home):
    texts: pa.Array
    staging: "Staging"
    baskets: BasketTable
    spans: Spans

    def __post_init__(self) -> None:
        self.reaches_ledger = self.staging.reaches_ledger

    @property
    def is_staged(self) -> bool:
        return True

    def blocks(self, segments: Sequence[Segment]) -> list[BlockLoader]:
        raise NotImplementedError("Staged baskets never leave the server.")

    def written(self, segments: Sequence[Segment], codes: NDArray[np.integer]) -> FromClause | None:
        return self.staging.written(self.baskets, self._spans(segments), codes)

    def staged(self, segments: Sequence[Segment], ids: NDArray[np.int32] | None) -> FromClause:
        return self.baskets.some(self._spans(segments), ids)

    def code_counts(self, segments: Sequence[Segment]) -> NDArray[np.int64]:
        return self.baskets.code_counts(self._spans(segments), len(self.texts))

    def _spans(self, segments: Sequence[Segment]) -> list[range]:
        return [self.spans[segment.day] for segment in segments]


class Staging(ABC):
    reaches_ledger: ClassVar[bool] = False
    amounts_type: ClassVar[str]

    def __init__(self, source: StoreSource, tables: ServerTables, watch: Watch) -> None:
        self.source, self.reader, self.tables, self.watch = source, source.reader, tables, watch
        self.is_dated = "date" in source.lines.columns

    def datasets(self) -> list[Dataset]:
        self.watch.stage("Grouping lines into baskets")
        n_before = len(self.tables.made)
        with self.snapshot(self._roles()) as (rows, catalog):
            measures = self._measures(rows)
            paid = measures["amount"].applied(rows) if "amount" in measures else rows
            groups = Groups(self.tables, paid, self.has_key(_key_of(paid)), self.source, catalog)
            if "date" in measures:
                self._note_dropped(measures["date"].applied(rows), groups)
            lines = self._usable(self.slice_of(rows), groups.store_ids(), measures, catalog)
            baskets = self.numbered(self._grouped(lines), groups.n_lines)
        self.tables.drop(*(own for own in self.tables.made[n_before:] if own is not baskets.table))
        return self._described(baskets, groups)

    @abstractmethod
    def snapshot(self, roles: Roles) -> AbstractContextManager[tuple[FromClause, Catalog]]:
        """Give these columns of the lines, so that every reading of them sees the same rows."""

    @abstractmethod
    def matches(self, text: Expression, pattern: str) -> Expression: ...

    @abstractmethod
    def amount(self, value: Expression, text: Expression) -> Measured:
        """Convert a column by SQL, as far as its type allows."""

    @abstractmethod
    def numbered(self, grouped: FromClause, n_lines: int) -> BasketTable:
        """Store baskets with `basket`: their place by `group_id`, `day` and the order of `key`."""

    @abstractmethod
    def hash_blocks(
        self, baskets: BasketTable, spans: Sequence[Spans], groups: Groups
    ) -> dict[int, bytes]:
        """Give the SHA-256 of each block, by its first basket. Dated ones have items as text."""

    def written(
        self, baskets: BasketTable, spans: Sequence[range], codes: NDArray[np.integer]
    ) -> FromClause | None:
        """Give what `Home.written` does, where baskets reach the ledger."""
        return None

    def slice_of(self, rows: FromClause) -> FromClause:
        """Give the lines of some whole baskets, if `numbered` is to take them a slice at a time."""
        return rows

    def item_list(self, item: Expression) -> Expression:
        """Give the aggregate that lists a basket's distinct items in order."""
        return _listed(item.distinct(), item)

    def day(self, value: Expression, text: Expression) -> Measured:
        return coarse_date(text, self.matches)

    def is_integer(self, value: Expression) -> bool:
        """Say whether a column can stand for its text, and need not be cast for each line."""
        return False

    def has_key(self, parts: list[Expression]) -> Expression:
        if all(map(self.is_integer, parts)):
            return and_(*(part.is_not(None) for part in parts))
        return self.reader.is_filled(self.reader.key(parts))

    def _roles(self) -> Roles:
        columns: Roles = {}
        for role, (value, *others) in self.source.lines.columns.items():
            text = self.reader.text([value, *others])
            if role == "basket":
                columns[role] = [part.label(f"key_{n}") for n, part in enumerate([value, *others])]
            elif role == "date":
                is_given = self.source.selection.date_format
                day = Measured.of_text(text) if is_given else self.day(value, text)
                columns[role] = day.columns(role)
            elif role == "amount":
                columns[role] = self.amount(value, text).columns(role)
            elif role in ("item", "customer") and self.is_integer(value):
                columns[role] = [value.label(role)]
            elif role == "customer":
                columns[role] = [case((self.reader.is_filled(text), text)).label(role)]
            else:
                columns[role] = [text.label(role)]
        return columns

    def _measures(self, rows: FromClause) -> dict[str, Conversion]:
        chosen, measures = self.source.selection, {}
        if "amount" in rows.c:
            from apriori_db.sources.values.amounts import Amounts

            amounts = Amounts(written_by_people=False, decimal_mark=chosen.decimal_mark)
            measures["amount"] = found = Conversion(self.tables, rows, "amount", amounts)
            note_missing_amounts(int(found.n_lines[amounts.missing(found.texts)].sum()))
        if "date" in rows.c:
            days = Days(chosen.date_format, chosen.time_zone)
            measures["date"] = Conversion(self.tables, rows, "date", days)
        return measures

    def _note_dropped(self, rows: FromClause, groups: Groups) -> None:
        if not any(group.n_rows_dropped for group in groups.filled):
            return
        has_item = self.reader.is_filled(cast(rows.c.item, String))
        is_usable = func.coalesce(and_(self.has_key(_key_of(rows)), has_item), False)
        dropped = select(rows.c.date.label("day"), rows.c.get("group", null()).label("by_value"))
        own = dropped.where(~is_usable).subquery("dropped")
        counted = select(own, func.count()).where(own.c.day != NO_DAY).group_by(*own.c)
        for number, value, n_rows in self.tables.rows(counted):
            if day := as_day(number):
                groups.by_value[value].dropped_by_day[day] += n_rows

    def _usable(
        self,
        rows: FromClause,
        items: FromClause,
        measures: Mapping[str, Conversion],
        catalog: Catalog,
    ) -> FromClause:
        for measure in measures.values():
            rows = measure.applied(rows)
        parts = _key_of(rows)
        written = [rows.c[role] == items.c[role] for role in ("group", "item") if role in rows.c]
        joined: FromClause = rows.join(items, and_(*written))
        columns = [*parts, items.c.group_id, items.c.id, *(rows.c[role] for role in measures)]
        if catalog.equals.get("basket"):
            # The least spelling stands for all, even a dropped line's.
            values = [part.label(f"value_{place}") for place, part in enumerate(parts)]
            least = func.min(self.reader.key(parts)).label("spelling")
            keys = select(least, *values).group_by(*parts).subquery("spellings")
            joined = joined.join(keys, tuple_(*parts) == tuple_(*list(keys.c)[1:]))
            columns.append(keys.c.spelling)
        if "customer" in rows.c:
            columns += [rows.c.customer, rows.c.customer.label("rival")]
        return select(*columns).select_from(joined).where(self.has_key(parts)).subquery("usable")

    def _grouped(self, lines: FromClause) -> FromClause:
        """A basket has its earliest day. `rival` is its other customer, if it has several."""
        lines = _summed(lines) if "amount" in lines.c else lines
        own, parts = lines.c, _key_of(lines)
        key = func.min(own.spelling) if "spelling" in own else self.reader.key(parts)
        day = func.coalesce(func.min(own.date), NO_DAY) if self.is_dated else literal(NO_DAY)
        columns = [
            func.min(own.group_id).label("group_id"),
            day.label("day"),
            key.label("key"),
            self.item_list(own.id).label("items"),
        ]
        if "amount" in own or "customer" in own:
            amounts, customer, rival = self._details(lines)
            columns += [amounts.label("amounts"), customer.label("customer"), rival.label("rival")]
        by_group = [own.group_id] if "group" in self.source.lines.columns else []
        return select(*columns).group_by(*parts, *by_group).subquery("grouped")

    def _details(self, lines: FromClause) -> tuple[Expression, Expression, Expression]:
        own = lines.c
        amounts: Expression = literal_column(f"CAST(NULL AS {self.amounts_type})")
        if "amount" in own:
            amounts = _listed(own.amount, own.id)
        if "customer" not in own:
            return amounts, cast(null(), String), cast(null(), String)
        least, greatest = func.min(own.customer), func.max(own.rival)
        return amounts, cast(least, String), cast(func.nullif(greatest, least), String)

    def _described(self, baskets: BasketTable, groups: Groups) -> list[Dataset]:
        """This waits until the snapshot has ended, so that other connections can share the work."""
        spans, n_lines = self._segments(baskets, len(groups.filled))
        supports = self._supports(baskets, groups, sum(n_lines.values()))
        digests = self.hash_blocks(baskets, spans, groups)
        datasets = []
        for group, counts, own_spans in zip(groups.filled, supports, spans, strict=True):
            items, segments = groups.items(group, counts), []
            home = _Staged(groups.book.texts.take(group.ranks), self, baskets, own_spans)
            for day, span in own_spans.items():
                own = [digests[first] for first in span[::BLOCK_BASKETS]]
                digest = day_digest(day, own) if self.is_dated else fingerprint(items, own)
                sizes = {"n_baskets": len(span), "n_lines": n_lines[span]}
                segments.append(Segment(day=day, digest=digest, home=home, **sizes))
            datasets.append(
                Dataset(
                    items=items,
                    segments=segments,
                    fingerprint=dated_fingerprint(items, segments) if self.is_dated else digest,
                    is_dated=self.is_dated,
                    n_rows_dropped=group.n_rows_dropped,
                    dropped_by_day=group.dropped_by_day,
                    lookups=groups.book.lookups,
                    group=group.name,
                )
            )
        return datasets

    def _segments(
        self, baskets: BasketTable, n_groups: int
    ) -> tuple[list[Spans], dict[range, int]]:
        """Give each group's spans, and the lines in each span."""
        own = baskets.table.c
        if "rival" in own:
            for (key,) in self.tables.rows(select(own.key).where(own.rival.is_not(None)).limit(1)):
                raise several_customers(key)
        sizes = func.min(own.basket), func.count(), func.sum(func.cardinality(own["items"]))
        found = select(own.group_id, own.day, *sizes).group_by(own.group_id, own.day)
        spans: list[Spans] = [{} for _ in range(n_groups)]
        n_lines = {}
        for group_id, day, first, n_baskets, own_lines in sorted(self.tables.rows(found)):
            spans[group_id][as_day(day)] = span = range(first, first + n_baskets)
            n_lines[span] = int(own_lines)
        return spans, n_lines

    def _supports(
        self, baskets: BasketTable, groups: Groups, n_lines: int
    ) -> list[NDArray[np.int64]]:
        supports = list(map(groups.lines_by_item, groups.filled))
        if n_lines < groups.n_lines:
            # Some baskets repeat an item, so lines are not supports.
            lines = baskets.lines_of(baskets.table)
            item = lines.c.group_id, lines.c.item
            counted = select(*item, func.count()).group_by(*item)
            for group_id, item_id, count in self.tables.rows(counted):
                supports[group_id][item_id] = count
        return supports


def _summed(lines: FromClause) -> FromClause:
    """Make one line of those of an item in a basket."""
    own, alike = lines.c, [*_key_of(lines), lines.c.group_id, lines.c.id]
    merges = dict.fromkeys(("spelling", "date", "customer"), func.min) | {"rival": func.max}
    columns = [merge(own[name]).label(name) for name, merge in merges.items() if name in own]
    amount = cast(func.sum(own.amount), BigInteger).label("amount")
    return select(*alike, amount, *columns).group_by(*alike).subquery("summed")


def _listed(value: Expression, order: Expression) -> Expression:
    return func.array_agg(value.op("ORDER BY")(order))


def _key_of(rows: FromClause) -> list[Expression]:
    return [part for part in rows.c if part.name.startswith("key_")]
