"""Postgres, through psycopg 3."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event

from apriori_db.databases.backend import Backend, driver_of
from apriori_db.errors import require


class Postgres(Backend):
    def create_engine(self, url: URL, *, writable: bool) -> Engine:
        if url.get_driver_name() != "psycopg":
            return super().create_engine(url, writable=writable)
        psycopg = require("psycopg", "postgres")
        defaults = {"connect_timeout": "10", "application_name": "apriori-db"}
        engine = create_engine(
            url.set(query={**defaults, **url.query, "client_encoding": "utf8"}),
            poolclass=NullPool,
            use_native_hstore=False,
            # Prepared statements clash behind a transaction pooler.
            connect_args={"prepare_threshold": None},
        )

        @event.listens_for(engine, "connect")
        def end_statements_with_the_client(driver: Any, _: object) -> None:
            with suppress(psycopg.errors.InvalidParameterValue):  # Not on every server platform.
                driver.execute("SET client_connection_check_interval = 500")
            driver.commit()

        return engine

    @contextmanager
    def snapshot(self, connection: Connection) -> Iterator[None]:
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
        with super().snapshot(connection):
            yield

    def attempt(self, connection: Connection) -> AbstractContextManager[object]:
        return connection.begin_nested()

    def cancel(self, connection: Connection) -> None:
        driver_of(connection).cancel()


BACKEND = Postgres()
