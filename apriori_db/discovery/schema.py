"""A store's tables and the keys between them, declared or implied by names."""

import logging
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

from sqlalchemy import Connection, FromClause, cast, func, inspect, select, types
from sqlalchemy.exc import DBAPIError, SAWarning

from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import backend_of, cause_of, was_interrupted
from apriori_db.databases.statements import Expression, Query, run
from apriori_db.discovery.names import LABEL, MOMENT, words_of
from apriori_db.errors import SourceError
from apriori_db.sources.stores.names import Names
from apriori_db.sources.stores.source import reader_type
from apriori_db.watch import current_watch

log = logging.getLogger(__name__)
_VALUE_LENGTH = 120
_KEY_ROWS = 2_000
_OPAQUE = (types.LargeBinary, types.BINARY, types.VARBINARY, types.JSON, types.ARRAY)


@dataclass(frozen=True)
class Link:
    """Where a column points."""

    table: "Table"
    column: str
    is_declared: bool

    def as_join(self, start: "Table", column: str) -> str | None:
        """Give the `--join` that reading needs to go this way, if it needs one."""
        return (
            None if self.is_declared else f"{start.name}.{column}={self.table.name}.{self.column}"
        )


@dataclass(eq=False)
class Table:
    """A table, view or query."""

    name: str
    """As `--table` takes it: with its schema, unless that is the default one."""
    rows: FromClause
    primary_key: tuple[str, ...] = ()
    opaque_columns: frozenset[str] = frozenset()
    """Those that hold bytes or documents, and so are not sampled."""
    is_view: bool = False
    qualified_name: str = ""
    links: dict[str, Link] = field(default_factory=dict, repr=False)
    composite_links: list[tuple[str, ...]] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(self.rows.c.keys())


def read_tables(names: Names, joins: Sequence[str] = ()) -> list[Table]:
    """Describe every table that the role can read, except our own."""
    with warnings.catch_warnings(action="ignore", category=SAWarning):  # Of unknown types.
        tables = {found.rows: found for found in _readable(names)}
    for child in tables.values():
        for link in names.links(child.rows):
            if len(link.columns) > 1:
                child.composite_links.append(link.columns)
            elif parent := tables.get(link.table):
                child.links[link.columns[0]] = Link(parent, link.keys[0], is_declared=True)
    _imply_links(names.connection, list(tables.values()))
    for child in tables.values():
        _restate_links(child, joins)
    return sorted(tables.values(), key=lambda found: found.name)


def as_text(table: Table, name: str) -> Expression:
    """Drivers fail on some values of their own types, such as year 0."""
    return func.substr(cast(table.rows.c[name], types.Text), 1, _VALUE_LENGTH)


def first_rows(connection: Connection, query: Query) -> Sequence[Any]:
    """Fetch a few rows. Bad bytes, or a table that fails, are no reason to stop the search."""
    driver = driver_of(connection)
    with ExitStack() as stack:
        if hasattr(driver, "text_factory"):  # SQLite's text need not be UTF-8.
            stack.callback(setattr, driver, "text_factory", driver.text_factory)
            driver.text_factory = lambda raw: raw.decode(errors="replace")
        try:
            with backend_of(connection).attempt(connection):
                return connection.execute(query).all()
        except DBAPIError as error:
            current_watch().check()
            if error.connection_invalidated or was_interrupted(error.orig or error):
                raise
            log.warning(
                "Cannot read %s: %s", query.get_final_froms()[0].description, cause_of(error)
            )
            return []


def _readable(names: Names) -> Iterator[Table]:
    inspector, reader = inspect(names.connection), reader_type(names.connection)
    default = inspector.default_schema_name or "main"
    others = {*inspector.get_schema_names()} if reader.has_schemas else set()
    parts = {*run(names.connection, reader.partitions_sql)} if reader.partitions_sql else set()
    for schema in None, *sorted(others - {default, "information_schema", "pg_catalog"}):
        views = names.views(schema)
        for name in names.tables(schema):
            if name.startswith("apriori_") or (schema or default, name) in parts:
                continue
            try:
                rows = names.load(name, schema)
            except SourceError:  # It is forbidden, or it has outlived what it is made of.
                continue
            columns = inspector.get_columns(name, schema)
            yield Table(
                rows.fullname,
                rows,
                names.primary_key(name, schema),
                frozenset(c["name"] for c in columns if isinstance(c["type"], _OPAQUE)),
                is_view=name in views,
                qualified_name=f"{schema or default}.{name}",
            )


def _imply_links(connection: Connection, tables: list[Table]) -> None:
    """Link `order_id` to the one table `orders` or `shop_order` with the key `id` or `order_id`."""
    owners: dict[str, list[Link]] = defaultdict(list)
    uses = Counter(words_of(name) for found in tables for name in found.columns)
    for parent in tables:
        if len(parent.primary_key) > 1 or parent.is_view or not parent.columns:
            continue
        key = (parent.primary_key or parent.columns)[0]
        noun = words_of(parent.name).rpartition(" ")[2]
        nouns = {noun, noun.removesuffix("s"), noun.removesuffix("es"), noun.removesuffix("en")}
        key_words = words_of(key)
        names = {f"{one} {end}".strip() for one in nouns for end in (key_words, "id", "")}
        if key_words != "id" and uses[key_words] > 1 and _is_key(connection, parent, key):
            names.add(key_words)
        for name in names:
            owners[name].append(Link(parent, key, is_declared=False))
    for child in tables:
        for name in child.columns:
            links = [link for link in owners.get(words_of(name), ()) if link.table is not child]
            fits = [_fit(link.table, child, name) for link in links]
            if links and fits.count(max(fits)) == 1:
                child.links.setdefault(name, links[fits.index(max(fits))])


def _restate_links(child: Table, joins: Sequence[str]) -> None:
    """Where --join says which column a link leads to, that holds."""
    for join in joins:
        for ours, theirs in permutations(map(str.strip, join.casefold().split("=", 1)), 2):
            for name, link in child.links.items():
                keys = {f"{link.table.name}.{key}".casefold(): key for key in link.table.columns}
                if ours in (name.casefold(), f"{child.name}.{name}".casefold()) and theirs in keys:
                    child.links[name] = Link(link.table, keys[theirs], is_declared=True)


def _is_key(connection: Connection, parent: Table, name: str) -> bool:
    """Where no key is declared, take a first column whose first values all differ."""
    if parent.primary_key or name in LABEL or name in MOMENT:
        return bool(parent.primary_key)
    first = first_rows(connection, select(as_text(parent, name)).limit(_KEY_ROWS))
    return len(first) == len({value for (value,) in first} - {None}) > 1


def _fit(parent: Table, child: Table, key: str) -> tuple[bool, int]:
    """For `order_id`, prefer `orders` to `order_totals`, and then the table with a like name."""
    noun = words_of(parent.name).rpartition(" ")[2]
    is_namesake = any(noun.startswith(word[:4]) for word in words_of(key).split())
    return is_namesake, len(set(parent.name.split("_")) & set(child.name.split("_")))
