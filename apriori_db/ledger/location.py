"""Where a ledger is."""

import os

from sqlalchemy import Engine

from apriori_db.databases.urls import Location, to_url
from apriori_db.errors import UsageError
from apriori_db.ledger.database import LedgerDatabase

LedgerLocation = Location | Engine | None
DEFAULT_LEDGER = "apriori.db"


def locate(db: LedgerLocation, schema_name: str | None) -> LedgerDatabase:
    """Find where a ledger is, or would be. Nothing is opened yet."""
    db = db or os.environ.get("APRIORI_DB") or DEFAULT_LEDGER
    url = to_url(db.url if isinstance(db, Engine) else db)
    if url.get_backend_name() == "postgresql":
        from apriori_db.ledger.postgres import PostgresLedger

        return PostgresLedger(url.set(drivername="postgresql+psycopg"), schema_name)
    if url.get_backend_name() != "sqlite":
        raise UsageError(f"--db takes a SQLite path or a postgresql:// URL, not {url.drivername}.")
    if schema_name:
        raise UsageError("--schema is for a Postgres ledger; SQLite has no schemas.")
    from apriori_db.ledger.sqlite import SQLiteLedger

    return SQLiteLedger(url)
