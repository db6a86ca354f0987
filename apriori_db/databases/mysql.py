"""MySQL and MariaDB, as sources."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import URL, Connection, Engine
from sqlalchemy.exc import DBAPIError

from apriori_db.databases.backend import Backend, driver_of
from apriori_db.errors import require


class MySQL(Backend):
    def create_engine(self, url: URL, *, writable: bool) -> Engine:
        if url.get_driver_name() == "pymysql":
            require("pymysql", "mysql")
        return super().create_engine(url, writable=writable)

    @contextmanager
    def snapshot(self, connection: Connection) -> Iterator[None]:
        connection.execution_options(isolation_level="REPEATABLE READ")
        connection.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        thread = driver_of(connection).thread_id()
        with super().snapshot(connection):
            try:
                yield
            except KeyboardInterrupt:
                _kill_query(connection.engine, thread)  # The server would carry on without us.
                raise

    def cancel(self, connection: Connection) -> None:
        _kill_query(connection.engine, driver_of(connection).thread_id())


def _kill_query(engine: Engine, thread: int) -> None:
    with suppress(DBAPIError), engine.connect() as other:  # The thread may have ended.
        other.exec_driver_sql(f"KILL QUERY {thread:d}")


BACKEND = MySQL()
