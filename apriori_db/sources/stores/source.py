"""A table, view or query of an existing database, as a source."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from sqlalchemy import URL, Connection, Engine

from apriori_db.databases.connect import explained, open_engine, reading
from apriori_db.errors import SourceError
from apriori_db.sources.lines import Catalog, Guide, Sink, Source
from apriori_db.sources.selection import Selection
from apriori_db.sources.stores.lines import StoreLines
from apriori_db.sources.stores.reader import StoreReader
from apriori_db.watch import Watch

_READER_MODULES = {
    "sqlite": "sqlite",
    "postgresql": "postgres",
    "mysql": "mysql",
    "mariadb": "mysql",
    "duckdb": "duckdb",
    "trino": "trino",
}


class StoreSource(Source):
    """Names are checked on opening; the lines are read later, from one snapshot."""

    def __init__(
        self, engine: Engine, selection: Selection, description: str, watch: Watch, guide: Guide
    ) -> None:
        self.engine, self.description = engine, description
        with self.snapshot(watch) as connection:
            is_named = selection.basket and selection.item and (selection.table or selection.query)
            if guide.always or not is_named:
                selection = guide.choose(connection, selection, description)
            self.lines = StoreLines(connection, selection, description)
            self.reader = _reader_type(engine)(self.lines)
            self.reader.check(connection)
        self.selection = self.lines.selection

    @contextmanager
    def snapshot(self, watch: Watch) -> Iterator[Connection]:
        with store_snapshot(self.engine, self.description, watch) as connection:
            yield connection

    def read(self, sink: Sink, watch: Watch) -> Catalog:
        with self.snapshot(watch) as connection:
            self.reader.read(connection, sink, watch)
            return self.reader.catalog(connection)

    def lines_sql(self) -> str | None:
        if self.tidies:  # Values are tidied after they are read, which this SQL would not do.
            return None
        assert self.reader.last_catalog, "Only reading tells whether equal keys are spelt apart."
        return self.reader.lines_sql(self.reader.last_catalog)


@contextmanager
def store_snapshot(engine: Engine, description: str, watch: Watch) -> Iterator[Connection]:
    with explained(SourceError, f"Cannot read {description}"), reading(engine, watch) as connection:
        yield connection


@contextmanager
def open_parquet(path: Path, selection: Selection, watch: Watch, guide: Guide) -> Iterator[Source]:
    """Read a Parquet file or folder in place, as the table `lines`."""
    if selection.query is None:
        selection = replace(selection, table="lines")
    source = StoreSource(_parquet_engine(path), selection, str(path.resolve()), watch, guide)
    source.tidies = source.reader.tidies = True
    source.selection = replace(source.selection, table=None)
    yield source


@contextmanager
def parquet_connection(path: Path, watch: Watch) -> Iterator[Connection]:
    with store_snapshot(_parquet_engine(path), str(path), watch) as connection:
        yield connection


def _parquet_engine(path: Path) -> Engine:
    from apriori_db.sources.stores.duckdb import show_parquet

    return show_parquet(open_engine(URL.create("duckdb")), path)


def _reader_type(engine: Engine) -> type[StoreReader]:
    if engine.dialect.name not in _READER_MODULES:
        return StoreReader
    module = importlib.import_module(f"{__package__}.{_READER_MODULES[engine.dialect.name]}")
    reader: type[StoreReader] = module.Reader
    return reader
