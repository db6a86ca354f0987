"""Reading a SQLite store: ranges of rowids on every core, each column as one string."""

import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import date
from functools import reduce
from itertools import count
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import (
    Connection,
    Integer,
    NullPool,
    Text,
    and_,
    case,
    cast,
    column,
    func,
    literal,
    or_,
    select,
    table,
)
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.sql.compiler import IdentifierPreparer
from sqlalchemy.sql.expression import TableClause, UnaryExpression, false, literal_column
from sqlalchemy.sql.operators import custom_op

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import cancellable
from apriori_db.databases.sqlite import BACKEND, allow_reading, begin_beside
from apriori_db.databases.statements import Expression, Query, run
from apriori_db.databases.urls import file_of
from apriori_db.sources.lines import BATCH_LINES, BLANKS, KEY_JOINER, Batch, Sink
from apriori_db.sources.stores.forms import INTEGERS, MONEY, MONEY_SCALE, MOST_MONEY, TEXTS
from apriori_db.sources.stores.lines import Scan
from apriori_db.sources.stores.names import Link, has_column
from apriori_db.sources.stores.ranges import RangeReader, is_true
from apriori_db.sources.stores.reader import StoreReader, gaps_between
from apriori_db.watch import WORKERS, Watch

_copies = count()
_ROWID = column("_rowid_", Integer)
_SURELY_FEW_RANGES = 100
_ROWS_PER_COPIED = 3
"""So many rows can be read in ranges in the time that one takes through a copy."""
_YEARS_SKIPPED = 20
_STEP_PER_ROW = re.compile(r"SEARCH (?!.*AUTOMATIC)|CORRELATED |USE TEMP B-TREE")
"""The steps of a plan whose cost follows the rows of a range. Others are paid again for each."""


class Reader(RangeReader):
    text_as_number = "CAST({} AS REAL)"

    @staticmethod
    def as_typed(name: str, preparer: IdentifierPreparer) -> str:
        quoted = StoreReader.as_typed(name, preparer)
        # Unlike double quotes, brackets need no escape in a shell.
        return quoted if quoted == name or set(name) & set("[]'\"") else f"[{name}]"

    def check(self, connection: Connection) -> None:
        self._without_reals: set[Expression] = set()
        for own in self.lines.tables():
            if _is_stored(connection, own):
                name = connection.dialect.identifier_preparer.quote_identifier(own.name)
                for _, each, declared, *_ in run(connection, f"PRAGMA table_xinfo({name})"):
                    if each in own.c and re.search("(?i)INT|CHAR|TEXT", declared):
                        self.types[own.c[each]] = int if "INT" in declared.upper() else str

    def spelling(self, value: Expression) -> Expression:
        # A plain cast would round a real to 15 digits, and take a blob's bytes for text.
        by_type = {"real": func.quote(value), "blob": func.lower(func.hex(value))}
        return cast(case(by_type, value=func.typeof(value), else_=value), Text).collate("BINARY")

    def is_filled(self, spelling: Expression) -> Expression:
        return func.trim(spelling, func.char(*map(ord, BLANKS))) != ""

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        # No pragma tells a column's collation, but a compound select takes it from its first part.
        probe = select(value.label("x")).where(false()).union_all(select(literal("a"))).subquery()
        try:
            if run(connection, self.sql(select(probe.c.x.in_(["A", "a "])))).scalar():
                return False
        except OperationalError as error:
            if "no such collation" in str(error.orig):  # Only its application can compare these.
                return True
            raise
        # Only a column with no affinity keeps both 1 and 1.0.
        if self.type_of(value) or value in self._without_reals:
            return True
        return not self.has_any(connection, select(1).where(func.typeof(value) == "real"))

    def mixes_types(self, connection: Connection, value: Expression) -> bool:
        is_number, is_text = value < "", value >= ""
        kinds = (self.has_any(connection, select(1).where(each)) for each in (is_number, is_text))
        return not self.type_of(value) and all(kinds)

    def starts_with_day(self, spelling: Expression) -> Expression:
        pattern = "9999-99-99*".replace("9", "[0-9]")
        return spelling.op("GLOB", is_comparison=True)(pattern)

    def not_within(self, value: Expression, ranges: Sequence[tuple[Any, Any]]) -> Expression:
        # IS NULL would be folded away on a NOT NULL column, and then no index serves the OR.
        gaps: list[list[Expression]] = [
            [value.is_(func.nullif(0, 0))],
            *gaps_between(value, ranges),
        ]
        rare: Expression = literal_column("0.0001")
        return or_(*(and_(*(func.likelihood(each, rare) for each in gap)) for gap in gaps))

    def unindexed(self, condition: Expression) -> Expression:
        return is_true(condition)

    def index_hints(
        self, connection: Connection, value: Expression, first: date, after: date
    ) -> list[Expression]:
        # Any format may stand beside ISO's, so every gap between the other days is searched too.
        if "SEARCH" not in self._plan(connection, select(value).where(value.between("a", "b")))[0]:
            return []
        return [self.not_within(value, _texts_of_other_days(first, after))]

    def joins_by_text(self, connection: Connection, link: Link) -> bool:
        key, own = link.table.c[link.keys[0]], link.start.c[link.columns[0]]
        is_alike = self.type_of(key) is self.type_of(own) is not None
        return is_alike and self.is_exact(connection, key)

    def forms(self, role: str, parts: Sequence[Expression]) -> Sequence[str]:
        if len(parts) > 1 or self.type_of(parts[0]) is str:
            return TEXTS
        return (MONEY if role == "amount" else INTEGERS, *TEXTS)

    def concatenated(self, parts: Sequence[Expression], form: str) -> Expression:
        # Types are not enforced, but numbers sort before text, and text before blobs.
        value, bare = self.text(parts), _bare(parts[0])
        if form not in TEXTS:
            scaled = cast(bare * literal_column(f"{MONEY_SCALE}.0"), Integer)
            number = (bare <= MOST_MONEY, scaled) if form == MONEY else (bare <= 2**63 - 1, bare)
            value = case(number, (bare.is_(None), ""), else_="text")
        elif len(parts) == 1:
            value = case(((bare >= "") & (bare < literal_column("x''")), bare), else_=value)
        else:  # Integers need no escapes.
            plain = reduce(lambda left, right: left.concat(KEY_JOINER).concat(right), parts)
            value = case((and_(*(func.typeof(p) == "integer" for p in parts)), plain), else_=value)
        # The default separator is a tenth quicker.
        return func.group_concat(value, *([form] if form == TEXTS[-1] else []))

    def fetch_row(self, connection: Connection, sql: str) -> Sequence[Any]:
        driver = driver_of(connection)
        factory, driver.text_factory = driver.text_factory, bytes
        try:
            return [value or b"" for value in driver.execute(sql).fetchone()]
        finally:
            driver.text_factory = factory

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        keys = {role: self.lines.columns[role] for role in ("basket", "item")}

        def noting_reals(batch: Batch) -> None:
            """A real has a point. Seeing none saves running a view or a query again to ask."""
            for role, parts in keys.items():
                is_open = batch[role].type == pa.string() and not self.type_of(parts[0])
                if is_open and pc.any(pc.match_substring(batch[role], ".")).as_py():
                    self._without_reals.difference_update(parts)
            sink(batch)

        self._without_reals = {parts[0] for parts in keys.values() if len(parts) == 1}
        super().read(connection, noting_reals, watch)

    def read_scan(self, connection: Connection, scan: Scan, sink: Sink, watch: Watch) -> None:
        with ExitStack() as stack:
            if self._suits_ranges(connection, scan):
                ranges = list(self._ranges(connection, scan))
                twins = self.spares(connection, stack, watch) if len(ranges) > 1 else []
            elif copy := self._copied(connection, scan, stack):
                ranges, twins = list(self._ranges(connection, copy)), []
            else:
                return super().read_scan(connection, scan, sink, watch)
            return self.read_ranges([connection, *twins], ranges, sink, watch)

    def spares(self, connection: Connection, stack: ExitStack, watch: Watch) -> list[Connection]:
        engine, twins = connection.engine, []
        if file_of(engine.url) is None or not isinstance(engine.pool, NullPool):
            return []  # A caller's own engine may have functions that a twin would lack.
        for _ in range(WORKERS - 1):
            twin = stack.enter_context(cancellable(engine, watch))
            if not begin_beside(driver_of(twin), driver_of(connection)):
                return []
            stack.enter_context(BACKEND.snapshot(twin))
            twins.append(twin)
        return twins

    def narrowed(self, connection: Connection, scan: Scan, condition: Expression) -> Scan:
        # Lines of the same days mostly lie together, and are then read without a copy.
        if scan.table is not None and self._suits_ranges(connection, scan):
            found = select(func.min(_ROWID), func.max(_ROWID), func.count()).select_from(scan.table)
            first, last, n_rows = run(connection, self.sql(found.where(condition))).one()
            if n_rows and last - first < _ROWS_PER_COPIED * n_rows:
                return replace(scan, rowids=(first, last))
        return replace(scan.where(condition), table=None)

    def _plan(self, connection: Connection, query: Query) -> list[str]:
        return [step for *_, step in run(connection, f"EXPLAIN QUERY PLAN {self.sql(query)}")]

    def _suits_ranges(self, connection: Connection, scan: Scan) -> bool:
        own = scan.table
        # A column may hide the real rowid.
        if own is None or not _is_stored(connection, own) or has_column(own, "_rowid_"):
            return False
        query = self._range(scan, own, 0, BATCH_LINES).select(*map(_bare, scan.values))
        with suppress(OperationalError):  # WITHOUT ROWID
            steps = self._plan(connection, query)
            return "rowid>? AND rowid<?" in steps[0] and all(map(_STEP_PER_ROW.match, steps))
        return False

    def _copied(self, connection: Connection, scan: Scan, stack: ExitStack) -> Scan | None:
        """Run a query once, into a private temporary table, which has rowids to read it by."""
        names = {part: f"value_{n}" for n, part in enumerate(scan.values)}
        query = scan.select(*(_bare(part).label(name) for part, name in names.items()))
        copy = table(f"apriori_lines_{next(_copies)}", *map(column, names.values()), schema="temp")
        try:
            _run_on_temp(connection, f"CREATE TABLE {copy.fullname} AS {self.sql(query)}")
        except OperationalError as error:
            if "readonly" in str(error.orig):  # A caller's connection may be `query_only`.
                return None
            raise

        # Closing the connection frees the table more cheaply, but a caller's stays open.
        if not isinstance(connection.engine.pool, NullPool):
            stack.callback(_drop, connection, copy)
        columns = {
            role: [copy.c[names[part]] for part in own] for role, own in scan.columns.items()
        }
        return Scan(copy, columns, table=copy)

    def _ranges(self, connection: Connection, scan: Scan) -> Iterator[Scan]:
        own, rowid = scan.table, _ROWID
        assert own is not None

        def value(query: Query) -> Any:
            return run(connection, self.sql(query.select_from(own))).scalar()

        first, last = scan.rowids or (value(select(end(rowid))) for end in (func.min, func.max))
        following = select(rowid).order_by(rowid).limit(1).offset(BATCH_LINES)
        is_dense = first is None or last - first < _SURELY_FEW_RANGES * BATCH_LINES
        while first is not None and first <= last:
            # Where the ids may be far apart, the rows themselves are counted off.
            after = first + BATCH_LINES if is_dense else value(following.where(first <= rowid))
            yield self._range(scan, own, first, last if after is None else min(after - 1, last))
            first = after

    def _range(self, scan: Scan, own: TableClause, first: int, last: int) -> Scan:
        name = self.lines.dialect.identifier_preparer.format_table(own)
        within = literal_column(f"{name}._rowid_").between(first, last)
        # An index that served a filter would be searched again for every range.
        return replace(scan, conditions=[within, *map(is_true, scan.conditions)])


def _texts_of_other_days(first: date, after: date) -> list[tuple[str, str]]:
    """Give ascending ranges of text, each of values that begin with a year or month outside."""
    years = range(first.year - _YEARS_SKIPPED, after.year + _YEARS_SKIPPED)
    before = [f"{year}" for year in years if year < first.year]
    before += [f"{first.year}-{month:02}" for month in range(1, first.month)]
    later = [f"{after.year}-{month:02}" for month in range(after.month + 1, 13)]
    later += [f"{year}" for year in years if year > after.year]
    ranges = [(f"{start}-", f"{start}-~") for start in before + later]
    return sorted([*ranges, (f"{first:%Y-%m}-", str(first))])


def _bare(value: Expression) -> Expression:
    """Strip a column of its affinity and collation, which would change or compare its values."""
    return UnaryExpression(value.self_group(), operator=custom_op("+")).collate("BINARY")


def _run_on_temp(connection: Connection, sql: str) -> None:
    """Run a statement that may write to the connection's temporary database, and to no other."""
    driver = driver_of(connection)
    driver.set_authorizer(
        lambda *asked: sqlite3.SQLITE_OK if asked[3] == "temp" else allow_reading(*asked)
    )
    try:
        run(connection, sql)
    finally:
        with suppress(sqlite3.ProgrammingError):
            driver.set_authorizer(allow_reading)


def _drop(connection: Connection, copy: TableClause) -> None:
    with suppress(SQLAlchemyError):  # Ctrl-C closes the connection.
        _run_on_temp(connection, f"DROP TABLE {copy.fullname}")


def _is_stored(connection: Connection, own: TableClause) -> bool:
    sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ? AND rootpage > 0"
    return own.schema in (None, "main") and bool(connection.exec_driver_sql(sql, (own.name,)).all())
