"""What the rest of the package asks of a database, with the answers that suit most."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine


class Backend:
    """How to reach one kind of database. A subclass holds only what differs."""

    def create_engine(self, url: URL, *, writable: bool) -> Engine:
        return create_engine(url, poolclass=NullPool)

    @contextmanager
    def snapshot(self, connection: Connection) -> Iterator[None]:
        """Hold one read-only transaction. Without a way to forbid writes, they are rolled back."""
        try:
            yield
        finally:
            connection.rollback()

    def attempt(self, connection: Connection) -> AbstractContextManager[object]:
        """Let a statement fail within a snapshot, and leave the connection usable."""
        return nullcontext()

    def cancel(self, connection: Connection) -> None:
        """From another thread, stop the statement that a connection is running."""

    def strict_names(self, sql: str) -> str:
        """Respell a user's SQL so that a misspelt quoted name is an error."""
        return sql


def driver_of(connection: Connection) -> Any:
    """Give the driver's own connection, for what SQLAlchemy has no call for."""
    return connection.connection.driver_connection
