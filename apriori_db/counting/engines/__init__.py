"""Choosing an engine by name. Each is imported only when it is wanted."""

from sqlalchemy import Engine

from apriori_db.counting.engine import CountingEngine
from apriori_db.databases.urls import to_url
from apriori_db.errors import UsageError
from apriori_db.watch import Watch


def choose_engine(
    name: str | None, ledger: Engine, schema: str | None, watch: Watch
) -> CountingEngine:
    """Give the engine named by `--engine`; by default, the ledger's own database."""
    name = name or ledger.dialect.name
    if name == "sqlite":
        from apriori_db.counting.engines.sqlite import SQLiteEngine

        return SQLiteEngine(watch)
    if name == "duckdb":
        from apriori_db.counting.engines.duckdb import DuckDBEngine

        return DuckDBEngine(watch)
    if name == ledger.dialect.name:
        from apriori_db.counting.engines.postgres import PostgresEngine

        return PostgresEngine(watch, ledger, schema)
    if name.startswith("trino://"):
        from apriori_db.counting.engines.trino import TrinoEngine

        return TrinoEngine(watch, to_url(name))
    raise UsageError(
        "--engine takes sqlite, duckdb or trino://user@host/catalog/schema. "
        "To count on Postgres, keep the ledger there with --db."
    )
