"""Reading a SQLite store: ranges of rowids on every core, each column as one string."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from sqlalchemy import (
    Connection,
    NullPool,
    Text,
    case,
    cast,
    func,
    literal,
    literal_column,
    select,
    text,
)
from sqlalchemy.exc import OperationalError

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import cancellable
from apriori_db.databases.sqlite import BACKEND, begin_beside
from apriori_db.databases.statements import Expression, Query, run
from apriori_db.databases.urls import file_of
from apriori_db.sources.lines import BATCH_LINES, BLANKS, Sink
from apriori_db.sources.stores.reader import SEPARATORS, StoreReader
from apriori_db.watch import WORKERS, Watch

_ROWID: Expression = literal_column("_rowid_")
_SURELY_FEW_RANGES = 100


class Reader(StoreReader):
    def check(self, connection: Connection) -> None:
        self._integers: set[Expression] = set()
        self._typed: set[Expression] = set()
        for table in self.lines.tables():
            if self._is_table(connection, table.name):
                name = connection.dialect.identifier_preparer.quote_identifier(table.name)
                for _, column, declared, *_ in run(connection, f"PRAGMA table_xinfo({name})"):
                    if column in table.c and re.search("(?i)INT|CHAR|TEXT", declared):
                        self._typed.add(table.c[column])
                        if "INT" in declared.upper():
                            self._integers.add(table.c[column])
        # SQLite does not enforce types, so these are trusted until a blob or a real turns up.
        alone = [parts[0] for parts in self.lines.columns.values() if len(parts) == 1]
        self._trusted = {value for value in alone if value in self._typed}

    def spelling(self, value: Expression) -> Expression:
        if value not in self._trusted:
            # A plain cast would round a real to 15 digits, and take a blob's bytes for text.
            by_type = {"real": func.quote(value), "blob": func.lower(func.hex(value))}
            value = case(by_type, value=func.typeof(value), else_=value)
        return cast(value, Text).collate("BINARY")

    def is_filled(self, spelling: Expression) -> Expression:
        return func.trim(spelling, func.char(*map(ord, BLANKS))) != ""

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        # No pragma tells a column's collation, but a compound select takes it from its first part.
        nothing = select(value.label("x")).where(text("0"))
        probe = nothing.union_all(select(literal("a"))).subquery()
        loose = select((probe.c.x == "A") | (probe.c.x == "a "))
        if run(connection, self.sql(loose)).scalar():
            return False
        # Only a column with no affinity keeps both 1 and 1.0.
        reals = select(text("1")).where(func.typeof(value) == "real").limit(1)
        return value in self._typed or run(connection, self.sql(reals)).first() is None

    def joined(self, parts: Sequence[Expression], separator: str) -> Expression:
        if len(parts) == 1 and (column := parts[0]) in self._trusted:
            # A blob, which sorts last, spoils the count of separators and so leads to `read_rows`.
            is_no_blob = column < literal_column("x''")
            value: Expression = case((is_no_blob, column), (column.is_(None), ""), else_=SEPARATORS)
        else:
            value = self.text(parts)
        # The default separator is a tenth quicker.
        return func.group_concat(value) if separator == "," else func.group_concat(value, separator)

    def is_spelt_right(self, parts: Sequence[Expression], joined: bytes) -> bool:
        """Find a real among integers by its point, which is quicker than asking for each type."""
        return not (len(parts) == 1 and parts[0] in self._integers and b"." in joined)

    def read_rows(self, connection: Connection, sink: Sink, *within: Expression) -> None:
        self._trusted = set()
        super().read_rows(connection, sink, *within)

    def fetch_joined(self, connection: Connection, sql: str) -> Sequence[Any]:
        driver = driver_of(connection)
        factory, driver.text_factory = driver.text_factory, bytes
        try:
            return [value or b"" for value in driver.execute(sql).fetchone()]
        finally:
            driver.text_factory = factory

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        spans = None if self.lines.has_subquery else self._rowid_spans(connection)
        if spans is None:
            super().read(connection, sink, watch)
            return
        with ExitStack() as stack:
            twins = self._twins(connection, stack, watch) if len(spans) > 1 else []
            ranges = (_ROWID.between(first, last) for first, last in spans)
            self.read_ranges([connection, *twins], ranges, sink, watch)

    def _is_table(self, connection: Connection, name: str) -> bool:
        sql = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ? AND rootpage > 0"
        return connection.exec_driver_sql(sql, (name,)).first() is not None

    def _rowid_spans(self, connection: Connection) -> list[tuple[int, int]] | None:
        """Cut the table into ranges of at most a batch of rows, if it is one that has rowids."""
        table = self.lines.table
        if table is None or not self._is_table(connection, table.name):
            return None
        if "_rowid_" in map(str.lower, table.c.keys()):  # A column of that name hides the real one.
            return None

        def value(query: Query) -> Any:
            return run(connection, self.sql(query.select_from(table))).scalar()

        try:
            first, last = value(select(func.min(_ROWID))), value(select(func.max(_ROWID)))
        except OperationalError:  # WITHOUT ROWID
            return None
        if first is None:
            return []
        if last - first < _SURELY_FEW_RANGES * BATCH_LINES:
            starts = list(range(first, last + 1, BATCH_LINES))
        else:  # The ids may be far apart, so the rows themselves are counted off.
            starts, following = [], select(_ROWID).order_by(_ROWID).limit(1).offset(BATCH_LINES)
            while first is not None:
                starts.append(first)
                first = value(following.where(first <= _ROWID))
        return list(zip(starts, [*(start - 1 for start in starts[1:]), last], strict=True))

    def _twins(self, connection: Connection, stack: ExitStack, watch: Watch) -> list[Connection]:
        """Open more connections, if they can be shown to see the snapshot that this one does."""
        path = file_of(connection.engine.url)
        if path is None or not isinstance(connection.engine.pool, NullPool):
            return []  # A caller's own engine may have functions that a twin would lack.
        twins = []
        for _ in range(WORKERS - 1):
            twin = stack.enter_context(cancellable(connection.engine, watch))
            if not begin_beside(driver_of(twin), driver_of(connection)):
                return []
            stack.enter_context(BACKEND.snapshot(twin))
            twins.append(twin)
        return twins
