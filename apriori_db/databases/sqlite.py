"""SQLite: read-only opening, real transactions, patient locking and Ctrl-C."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine

from apriori_db.databases.backend import Backend, driver_of
from apriori_db.databases.urls import file_of
from apriori_db.databases.user_sql import TOKEN

HEADER = b"SQLite format 3\0"
_LOCK_PATIENCE_SECONDS = 600
_READING_ACTIONS = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}
_SCHEMA_PRAGMAS = {
    "database_list",
    "foreign_key_list",
    "index_info",
    "index_list",
    "index_xinfo",
    "table_info",
    "table_xinfo",
}


class SQLite(Backend):
    def create_engine(self, url: URL, *, writable: bool) -> Engine:
        path = file_of(url)
        return create_engine(
            url, creator=lambda: open_file(path, writable=writable), poolclass=NullPool
        )

    @contextmanager
    def snapshot(self, connection: Connection) -> Iterator[None]:
        driver = driver_of(connection)
        began = not driver.in_transaction
        if began:
            begin_reading(driver)
        driver.set_authorizer(_allow_reading)
        try:
            yield
        finally:
            with suppress(sqlite3.ProgrammingError):  # Ctrl-C makes SQLAlchemy close it.
                driver.set_authorizer(None)
                if began:
                    driver.rollback()

    def cancel(self, connection: Connection) -> None:
        driver_of(connection).interrupt()

    def strict_names(self, sql: str) -> str:
        # SQLite takes an unknown "name" for a string, but never an unknown `name`.
        def backticked(token: str) -> str:
            if not token.startswith('"'):
                return token
            return "`" + token[1:-1].replace('""', '"').replace("`", "``") + "`"

        return TOKEN.sub(lambda match: backticked(match[0]), sql)


def open_file(path: Path | None, *, writable: bool) -> sqlite3.Connection:
    """Connect with no implicit transactions. Only a writable connection creates the file."""
    name = f"{path.as_uri()}?mode={'rwc' if writable else 'ro'}" if path else ":memory:"
    # The wait for a lock cannot be interrupted, so it is short, and `patiently` repeats it.
    driver = sqlite3.connect(
        name, uri=True, timeout=0.5, isolation_level=None, check_same_thread=False
    )
    # Python sees Ctrl-C only while Python code runs, so a long statement runs a little.
    driver.set_progress_handler(lambda: 0, 5_000_000)
    return driver


def patiently(driver: sqlite3.Connection, statement: str) -> None:
    """Run a statement that takes a lock, waiting for other processes to finish with it."""
    give_up = time.monotonic() + _LOCK_PATIENCE_SECONDS
    while True:
        try:
            driver.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)


def begin_reading(driver: sqlite3.Connection) -> None:
    """Fix the snapshot now: BEGIN alone leaves that to the first read."""
    driver.execute("BEGIN")
    patiently(driver, "SELECT count(*) FROM sqlite_master")


def _allow_reading(action: int, subject: str | None, *_: object) -> int:
    allowed = (
        action in _READING_ACTIONS
        or (action == sqlite3.SQLITE_PRAGMA and subject in _SCHEMA_PRAGMAS)
        # The first use of json_each asks for this, though it writes nothing.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


BACKEND = SQLite()
