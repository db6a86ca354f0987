"""Reading ranges of a table's rows, with each column of a range concatenated by the database."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import pairwise, starmap
from typing import Any

import pyarrow as pa
from sqlalchemy import Connection, Integer, and_, cast, func, literal_column, select, true

from apriori_db.databases.statements import Expression, render, run
from apriori_db.sources.lines import Batch, Sink
from apriori_db.sources.stores.forms import INTEGERS, TEXTS, split_column
from apriori_db.sources.stores.lines import DayFilter, OrderSplit, Scan
from apriori_db.sources.stores.names import Link
from apriori_db.sources.stores.orders import PASSES, Orders, with_timestamps
from apriori_db.sources.stores.reader import StoreReader
from apriori_db.watch import Watch

_ORDERS_AT_ONCE, _MOST_ORDER_RANGES = 100_000, 64
_NARROW = 3
"""An index finds a window's lines sooner than a pass does if there are so many times more rows."""


class RangeReader(StoreReader, ABC):
    @abstractmethod
    def forms(self, role: str, parts: Sequence[Expression]) -> Sequence[str]:
        """List the forms in which a role may be sent, quickest first."""

    @abstractmethod
    def concatenated(self, parts: Sequence[Expression], form: str) -> Expression:
        """Give the aggregate that sends a role's values as UTF-8."""

    @abstractmethod
    def fetch_row(self, connection: Connection, sql: str) -> Sequence[Any]:
        """Fetch a count and some concatenated columns, as bytes."""

    @abstractmethod
    def joins_by_text(self, connection: Connection, link: Link) -> bool:
        """Say whether a link's two columns are equal just when their texts are."""

    @abstractmethod
    def spares(self, connection: Connection, stack: ExitStack, watch: Watch) -> list[Connection]:
        """Open more connections that see the same snapshot, if there can be any."""

    def unfit_forms(self, connection: Connection, scan: Scan) -> set[tuple[str, str]]:
        """Give the roles and forms that a glance shows are not worth trying."""
        return set()

    def narrowed(self, connection: Connection, scan: Scan, condition: Expression) -> Scan:
        """Give a scan of at least the few rows that meet a condition."""
        return scan.where(condition)

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        window, split = self.lines.window, self.lines.by_order(connection)
        if split and not self.joins_by_text(connection, split.link):
            split = None
        if window and not (split and window.is_by_order and "date" in split.roles):
            if self._is_narrow(connection, window):
                return super().read(connection, sink, watch)
            window = None
        if split is None:
            return self.read_scan(connection, self.lines.all_days, sink, watch)
        if window and not window.has_strays and self._is_narrow(connection, window):
            orders, lines = self._through_index(connection, split, window)
        else:
            orders, lines = self._all_orders(connection, split, window, watch), split.lines
        return self.read_scan(connection, lines, lambda batch: sink(orders.joined(batch)), watch)

    def _is_narrow(self, connection: Connection, window: DayFilter) -> bool:
        is_joined = bool(self.lines.path_of("date"))
        rows = self.lines.columns["date"][0].table if is_joined else self.lines.table
        if rows is None:
            return True  # Counting a query's rows would cost as much as reading them.
        within = select(func.count()).select_from(rows).where(window.of_date)
        n_rows = run(connection, self.sql(within)).scalar_one()
        return self.has_any(connection, select(1).select_from(rows).offset(_NARROW * n_rows))

    def _through_index(
        self, connection: Connection, split: OrderSplit, window: DayFilter
    ) -> tuple[Orders, Scan]:
        """Read a window's orders, and give the scan of their lines."""
        dated = split.orders.where(window.of_date)
        (basket,), (key,) = split.lines.columns["basket"], dated.columns["basket"]
        batches = self.fetch(connection, dated.where(*map(is_true, split.conditions)))
        lines = self.narrowed(connection, split.lines, basket.in_(dated.select(key)))
        return Orders(batches, split.roles, keeps_unlisted=False), lines

    def _all_orders(
        self, connection: Connection, split: OrderSplit, window: DayFilter | None, watch: Watch
    ) -> Orders:
        """Read the orders that fare otherwise than a missing one, or have something to give."""
        conditions = [*split.conditions, *([window.of_date] if window else [])]
        scan, passes = split.orders, is_true(and_(true(), *conditions))
        missing = select(1).select_from(split.missing_order).where(passes)
        keeps_unlisted = (not window or window.has_strays) and self.has_any(connection, missing)
        if keeps_unlisted and split.roles and conditions:
            scan = replace(scan, columns={**scan.columns, PASSES: [cast(passes, Integer)]})
        else:
            scan = scan.where(~passes if keeps_unlisted and not split.roles else passes)
        batches, as_written = list[Batch](), bool(self.lines.selection.date_format)

        def keep(batch: Batch) -> None:
            batches.append(batch if as_written else with_timestamps(batch))

        if ranges := self._ranges_of_key(connection, scan):
            with ExitStack() as stack:
                spares = self.spares(connection, stack, watch) if ranges[1:] else []
                self.read_ranges([connection, *spares], ranges, keep, watch)
        else:
            self.read_scan(connection, scan, keep, watch)
        return Orders(batches, split.roles, keeps_unlisted=keeps_unlisted)

    def _ranges_of_key(self, connection: Connection, orders: Scan) -> list[Scan]:
        """Cut the orders by their key, if that is an integer."""
        (key,) = orders.columns["basket"]
        if INTEGERS not in self.forms("basket", [key]):
            return []
        least, most = (
            run(connection, self.sql(select(end(key)))).scalar() for end in (func.min, func.max)
        )
        if not (isinstance(least, int) and isinstance(most, int)):
            return []
        step = max(_ORDERS_AT_ONCE, (most - least) // _MOST_ORDER_RANGES + 1)
        bounds = range(least, most + 1, step)
        ranges = [orders.where(key >= low, key < high) for low, high in pairwise(bounds)]
        return [*ranges, orders.where(key.between(bounds[-1], most))]

    def read_ranges(
        self, connections: list[Connection], ranges: list[Scan], sink: Sink, watch: Watch
    ) -> None:
        """Read ranges of one scan, on several connections that share one snapshot."""
        unfit = self.unfit_forms(connections[0], ranges[0]) if ranges[1:] else set()

        @cache  # To render it takes a twentieth as long as to read a range.
        def sent(role: str, form: str) -> Expression:
            aggregate = self.concatenated(ranges[0].columns[role], form)
            return literal_column(render(aggregate, self.lines.dialect))

        def batches(on: Connection, scan: Scan) -> list[Batch]:
            """Read a range in each role's quickest form that no range has yet found unfit."""
            forms = {
                role: next(form for form in self.forms(role, parts) if (role, form) not in unfit)
                for role, parts in scan.columns.items()
            }
            query = scan.select(func.count(), *starmap(sent, forms.items()))
            size, *texts = self.fetch_row(on, self.sql(query))
            if not size:
                return []
            columns = {
                r: split_column(text, forms[r], size) for r, text in zip(forms, texts, strict=True)
            }
            if not (failed := {(role, forms[role]) for role in forms if columns[role] is None}):
                return [pa.record_batch(columns)]
            if any(form == TEXTS[-1] for _, form in failed):
                return list(self.batches_of_rows(on, scan))
            unfit.update(failed)
            return batches(on, scan)

        def read_range(on: Connection, scan: Scan) -> None:
            for batch in batches(on, scan):
                sink(batch)

        if connections[1:]:
            list(watch.map_with(connections, read_range, ranges))
        else:  # It may be a caller's, and bound to this thread. The others take its batches.
            list(watch.map(sink, (b for scan in ranges for b in batches(connections[0], scan))))


def is_true(condition: Expression) -> Expression:
    """Give a condition that is never NULL, and that no index is searched for."""
    return condition.self_group().op("IS", is_comparison=True)(literal_column("TRUE"))
