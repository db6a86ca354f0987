"""Reading ranges of a table's rows, with each column of a range concatenated by the database."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection, func, literal_column, select

from apriori_db.databases.statements import Expression, run
from apriori_db.sources.lines import Batch, Sink
from apriori_db.sources.stores.lines import Scan
from apriori_db.sources.stores.names import Link
from apriori_db.sources.stores.orders import filtered
from apriori_db.sources.stores.reader import StoreReader
from apriori_db.watch import Watch

INTEGERS = "integers"
_FORMS = (INTEGERS, ",", "\x1f")
"""How a column may be sent, quickest first: as integers, or as texts with a separator between."""


class RangeReader(StoreReader, ABC):
    @abstractmethod
    def may_be_integer(self, parts: Sequence[Expression]) -> bool: ...

    @abstractmethod
    def concatenated(self, parts: Sequence[Expression], form: str) -> Expression:
        """Give the aggregate that sends a role's values as UTF-8."""

    @abstractmethod
    def fetch_row(self, connection: Connection, sql: str) -> Sequence[Any]:
        """Fetch a count and some concatenated columns, as bytes."""

    @abstractmethod
    def joins_by_text(self, connection: Connection, link: Link) -> bool:
        """Say whether a link's two columns are equal just when their texts are."""

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        split = self.lines.order_filter(connection)
        if split is None or not self.joins_by_text(connection, split.link):
            return super().read(connection, sink, watch)
        # Only the orders that fare otherwise than a missing one need be listed.
        passes = split.condition.self_group().op("IS")(literal_column("TRUE"))
        missing = select(func.count()).select_from(split.missing_order).where(passes)
        keeps_listed = not run(connection, self.sql(missing)).scalar()
        conditions = [*split.orders.conditions, passes if keeps_listed else ~passes]
        listed = self.fetch(connection, replace(split.orders, conditions=conditions))
        sink = filtered(sink, listed, keeps_listed=keeps_listed)
        return self.read_scan(connection, split.lines, sink, watch)

    def read_ranges(
        self, connections: list[Connection], ranges: Iterable[Scan], sink: Sink, watch: Watch
    ) -> None:
        """Read on several connections that share one snapshot."""
        unfit: set[tuple[str, str]] = set()

        def read_range(connection: Connection, scan: Scan) -> None:
            for batch in self._batches(connection, scan, unfit):
                sink(batch)

        if connections[1:]:
            list(watch.map_with(connections, read_range, ranges))
        else:  # It may be a caller's, and bound to this thread. The others take its batches.
            batches = (b for scan in ranges for b in self._batches(connections[0], scan, unfit))
            list(watch.map(sink, batches))

    def _batches(self, on: Connection, scan: Scan, unfit: set[tuple[str, str]]) -> list[Batch]:
        """Read a range in each role's quickest form that no range has yet found `unfit`."""
        unfit |= {(r, INTEGERS) for r, own in scan.columns.items() if not self.may_be_integer(own)}
        forms = {r: next(form for form in _FORMS if (r, form) not in unfit) for r in scan.columns}
        sent = (self.concatenated(scan.columns[role], form) for role, form in forms.items())
        size, *texts = self.fetch_row(on, self.sql(scan.select(func.count(), *sent)))
        if not size:
            return []
        columns = {r: _split(text, forms[r], size) for r, text in zip(forms, texts, strict=True)}
        failed = {(role, forms[role]) for role, own in columns.items() if own is None}
        if not failed:
            return [pa.record_batch(columns)]
        if any(form == _FORMS[-1] for _, form in failed):
            return list(self.batches_of_rows(on, scan))
        unfit |= failed
        return self._batches(on, scan, unfit)


def _split(sent: bytes, form: str, size: int) -> pa.Array | None:
    """Give a column's values, unless they turn out not to suit the form."""
    whole = pa.array([sent], pa.binary())
    values = pc.split_pattern(whole, "," if form == INTEGERS else form).values.view(pa.string())
    if len(values) != size or b"\0" in sent:
        return None
    if form != INTEGERS:
        return values
    if not pc.min(pc.binary_length(values)).as_py():
        values = pc.if_else(pc.equal(values, ""), None, values)
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
