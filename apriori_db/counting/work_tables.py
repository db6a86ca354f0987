"""A job's work tables in an engine's database."""

import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, inspect, literal_column, select
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting.queries import work_table
from apriori_db.databases.statements import Query, Result, render, run
from apriori_db.mining.levels import Counts

_PREFIX = "apriori_work_"
_WORK_NAME = re.compile(_PREFIX + r"(?P<lease>[0-9a-f]{20})_")


class WorkTables(ABC):
    """Makes, reads and drops the work tables of one job. Their names carry the job's lease."""

    table_kind = "TABLE"

    def __init__(self, connection: Connection, lease: str, schema: str | None = None) -> None:
        self.connection, self.schema = connection, schema
        self._prefix = f"{_PREFIX}{lease}_"
        self._made: list[TableClause] = []

    def run(self, sql: str) -> Result:
        return run(self.connection, sql)

    def sql(self, query: Query) -> str:
        return render(query, self.connection.dialect)

    def quoted(self, table: TableClause) -> str:
        return self.sql(select(literal_column("1")).select_from(table)).partition("FROM ")[2]

    def named(self, role: str, columns: Sequence[str]) -> TableClause:
        name = f"{self._prefix}{role}"
        if any(table.name == name for table in self._made):
            name += f"_{secrets.token_hex(3)}"
        self._made.append(work_table(name, *columns, schema=self.schema))
        return self._made[-1]

    def create(self, role: str, **types: str) -> TableClause:
        table = self.named(role, list(types))
        columns = ", ".join(f"{name} {kind}" for name, kind in types.items())
        self.run(f"CREATE {self.table_kind} {self.quoted(table)} ({columns})")
        return table

    def create_as(self, role: str, query: Query) -> TableClause:
        table = self.named(role, query.selected_columns.keys())
        self.run(f"CREATE {self.table_kind} {self.quoted(table)} AS {self.sql(query)}")
        self.filled(table)
        return table

    def upload(self, role: str, columns: Sequence[str], rows: NDArray[np.integer]) -> TableClause:
        table = self.create(role, **dict.fromkeys(columns, "INTEGER"))
        self.append(table, rows)
        self.filled(table)
        return table

    @abstractmethod
    def append(self, table: TableClause, rows: NDArray[np.integer]) -> None:
        """Add rows of integers."""

    def filled(self, table: TableClause) -> None:  # noqa: B027
        """Called once a table has all its rows."""

    def fetch(self, query: Query) -> list[Counts]:
        """Run a query of integers and give its columns."""
        result, width = self.run(self.sql(query)), len(query.selected_columns)
        pages = [np.array(list(map(tuple, page))) for page in result.partitions(100_000)]
        return list(np.concatenate([np.empty((0, width), np.int64), *pages]).T)

    def drop(self, *tables: TableClause | None) -> None:
        for table in tables:
            if table is not None:
                self.run(f"DROP TABLE IF EXISTS {self.quoted(table)}")
                self._made.remove(table)

    def sweep(self, is_abandoned: Callable[[str], bool]) -> None:
        """Drop the work tables of jobs that were killed."""
        for name in inspect(self.connection).get_table_names(self.schema):
            if (ours := _WORK_NAME.match(name)) and is_abandoned(ours["lease"]):
                with suppress(SQLAlchemyError):  # Another role may own it.
                    self.run(f"DROP TABLE {self.quoted(work_table(name, schema=self.schema))}")

    def close(self) -> None:
        """Drop what is left. If the server is gone, the next run sweeps it up."""
        with suppress(SQLAlchemyError):
            self.connection.rollback()
            self.drop(*self._made)
            self.connection.commit()
