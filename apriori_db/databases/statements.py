"""Statements as whole text: what is shown and stored is exactly what is run."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, CursorResult, Dialect, Select, literal_column
from sqlalchemy.sql import ClauseElement

Expression = ColumnElement[Any]
Query = Select[*tuple[Any, ...]]
Result = CursorResult[*tuple[Any, ...]]
Values = Sequence[Any] | int
"""A column to load: a value for each row, or one number for all."""


def render(statement: ClauseElement, dialect: Dialect) -> str:
    """Render a statement with its values in place, as any client of that database takes it."""
    sql = str(statement.compile(dialect=dialect, compile_kwargs={"literal_binds": True}))
    return sql.replace("%%", "%") if dialect.paramstyle in ("format", "pyformat") else sql


def within_bounds(number: Expression) -> list[Expression]:
    """Keep to the half-open range that is bound to a statement's first two values."""
    return [number >= literal_column("$1"), number < literal_column("$2")]


def run(connection: Connection, sql: str, *, stream: bool = False) -> Result:
    """Run text untouched. Streaming also makes a Postgres server refuse a second statement."""
    options = {"no_parameters": True, "stream_results": stream}
    return connection.exec_driver_sql(sql, execution_options=options)
