"""Cutting a scan of a SQLite store into ranges, of which each costs only as much as its rows."""

import re
import sqlite3
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import count, pairwise
from typing import Any

from sqlalchemy import Connection, Integer, NullPool, column, func, select, table
from sqlalchemy.exc import OperationalError, SQLAlchemyError
from sqlalchemy.sql.expression import TableClause, UnaryExpression, literal_column
from sqlalchemy.sql.operators import custom_op

from apriori_db.databases.backend import driver_of
from apriori_db.databases.sqlite import allow_reading
from apriori_db.databases.statements import Expression, Query, render, run
from apriori_db.sources.lines import BATCH_LINES
from apriori_db.sources.stores.lines import Scan
from apriori_db.sources.stores.names import has_column
from apriori_db.sources.stores.ranges import is_true
from apriori_db.sources.stores.reader import StoreReader

_copies = count()
_ROWID = column("_rowid_", Integer)
_SURELY_FEW_RANGES = 100
_ROWS_PER_COPIED = 3
"""So many rows can be read in ranges in the time that one takes through a copy."""
_STEP_PER_ROW = re.compile(r"SEARCH (?!.*AUTOMATIC)|CORRELATED |USE TEMP B-TREE")
"""The steps of a plan whose cost follows the rows of a range. Others are paid again for each."""
_RANGE_OF_INDEX = re.compile(r"SEARCH (\w+) USING (?:COVERING )?INDEX (\w+) \((\w+)>\? AND \3<\?\)")


@dataclass
class Cutter:
    """Each way to cut gives None where it does not suit."""

    reader: StoreReader
    connection: Connection

    def by_rowid(self, scan: Scan) -> list[Scan] | None:
        if (own := self._with_rowids(scan)) is None:
            return None

        def value(query: Query) -> Any:
            return self._run(query.select_from(own)).scalar()

        first, last = scan.rowids or (value(select(end(_ROWID))) for end in (func.min, func.max))
        following, ranges = select(_ROWID).order_by(_ROWID).limit(1).offset(BATCH_LINES), []
        is_dense = first is None or last - first < _SURELY_FEW_RANGES * BATCH_LINES
        while first is not None and first <= last:
            # Where the ids may be far apart, the rows themselves are counted off.
            after = first + BATCH_LINES if is_dense else value(following.where(first <= _ROWID))
            end = last if after is None else min(after - 1, last)
            ranges.append(self._between(scan, first, end))
            first = after
        return ranges

    def by_basket(self, scan: Scan) -> list[Scan] | None:
        """Cut a view or a query by its basket key, if an index of its lines can serve that.

        The ranges and the rest hold each line once, whatever the bounds and the plans are.
        """
        if "basket" not in scan.columns:
            return None
        key = scan.columns["basket"][0]

        def between(first: int, after: int) -> Scan:
            return scan.where(key >= first, key < after)

        steps = self._steps(between(0, 1))
        found = _RANGE_OF_INDEX.fullmatch(steps[0])
        # A scan that has an index of its own for its filter reads fewer rows than these would.
        if not (found and _are_per_row(steps) and self._steps(scan)[0] == f"SCAN {found[1]}"):
            return None
        if len(bounds := self._bounds_in_order(index=found[2], name=found[3])) < 2:
            return None
        rest = scan.where(self.reader.not_within(key, [(bounds[0], bounds[-1])]))
        return [*(between(*pair) for pair in pairwise(bounds)), rest]

    def through_copy(self, scan: Scan, stack: ExitStack) -> list[Scan] | None:
        """Run a query once, into a private temporary table, which has rowids to read it by."""
        names = {part: f"value_{n}" for n, part in enumerate(scan.values)}
        query = scan.select(*(bare(part).label(name) for part, name in names.items()))
        copy = table(f"apriori_lines_{next(_copies)}", *map(column, names.values()), schema="temp")
        try:
            self._run_on_temp(f"CREATE TABLE {copy.fullname} AS {self.reader.sql(query)}")
        except OperationalError as error:
            if "readonly" in str(error.orig):  # A caller's connection may be `query_only`.
                return None
            raise

        # Closing the connection frees the table more cheaply, but a caller's stays open.
        if not isinstance(self.connection.engine.pool, NullPool):
            stack.callback(self._drop, copy)
        columns = {r: [copy.c[names[part]] for part in own] for r, own in scan.columns.items()}
        n_rows = self._run(select(func.max(_ROWID)).select_from(copy)).scalar() or 0
        copied, firsts = Scan(copy, columns, table=copy), range(1, n_rows + 1, BATCH_LINES)
        return [self._between(copied, first, first + BATCH_LINES - 1) for first in firsts]

    def narrowed(self, scan: Scan, condition: Expression) -> Scan:
        # Lines of the same days mostly lie together, and are then read without a copy.
        if (own := self._with_rowids(scan)) is not None:
            found = select(func.min(_ROWID), func.max(_ROWID), func.count()).select_from(own)
            first, last, n_rows = self._run(found.where(condition)).one()
            if n_rows and last - first < _ROWS_PER_COPIED * n_rows:
                return replace(scan, rowids=(first, last))
        return replace(scan.where(condition), table=None)

    def _with_rowids(self, scan: Scan) -> TableClause | None:
        own = scan.table
        # A column may hide the real rowid.
        if own is None or not is_stored(self.connection, own) or has_column(own, "_rowid_"):
            return None
        steps = self._steps(self._between(scan, 0, BATCH_LINES))
        return own if "rowid>? AND rowid<?" in steps[0] and _are_per_row(steps) else None

    def _between(self, scan: Scan, first: int, last: int) -> Scan:
        assert scan.table is not None
        name = self.connection.dialect.identifier_preparer.format_table(scan.table)
        within = literal_column(f"{name}._rowid_").between(first, last)
        # An index that served a filter would be searched again for every range.
        return replace(scan, conditions=[within, *map(is_true, scan.conditions)])

    def _bounds_in_order(self, index: str, name: str) -> list[int]:
        """Count batches off an index of integers. Give none if it would jump about its table."""
        sql = "SELECT tbl_name FROM sqlite_master WHERE name = ?"
        own, key = self.connection.exec_driver_sql(sql, (index,)).scalar(), column(name, Integer)
        rows = select(key, _ROWID).select_from(table(str(own))).order_by(key).limit(1)
        found: list[Any] = []
        with suppress(OperationalError):  # WITHOUT ROWID, or in an attached database.
            following = rows.where(key.is_not(None))
            while row := self._run(following).first():
                if not isinstance(row[0], int) or (found and row[1] < found[-1][1]):
                    return []
                found.append(row)
                following = rows.where(key > row[0]).offset(BATCH_LINES)
        return [bound for bound, _ in found]

    def _steps(self, scan: Scan) -> list[str]:
        try:
            return plan_of(self.connection, scan.select(*map(bare, scan.values)))
        except OperationalError as error:  # There is no rowid, or no collation to compare keys by.
            return [str(error.orig)]

    def _run(self, query: Query) -> Any:
        return run(self.connection, self.reader.sql(query))

    def _run_on_temp(self, sql: str) -> None:
        """Run a statement that may write to the connection's temporary database, and no other."""
        driver = driver_of(self.connection)
        driver.set_authorizer(
            lambda *asked: sqlite3.SQLITE_OK if asked[3] == "temp" else allow_reading(*asked)
        )
        try:
            run(self.connection, sql)
        finally:
            with suppress(sqlite3.ProgrammingError):
                driver.set_authorizer(allow_reading)

    def _drop(self, copy: TableClause) -> None:
        with suppress(SQLAlchemyError):  # Ctrl-C closes the connection.
            self._run_on_temp(f"DROP TABLE {copy.fullname}")


def plan_of(connection: Connection, query: Query) -> list[str]:
    sql = f"EXPLAIN QUERY PLAN {render(query, connection.dialect)}"
    return [step for *_, step in run(connection, sql)]


def _are_per_row(steps: list[str]) -> bool:
    return all(map(_STEP_PER_ROW.match, steps))


def bare(value: Expression) -> Expression:
    """Strip a column of its affinity and collation, which would change or compare its values."""
    return UnaryExpression(value.self_group(), operator=custom_op("+")).collate("BINARY")


def is_stored(connection: Connection, own: TableClause) -> bool:
    sql = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ? AND rootpage > 0"
    return own.schema in (None, "main") and bool(connection.exec_driver_sql(sql, (own.name,)).all())
