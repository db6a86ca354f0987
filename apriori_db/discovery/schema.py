"""A store's tables and the keys between them, declared or implied by names."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from sqlalchemy import (
    Connection,
    FromClause,
    cast,
    column,
    func,
    inspect,
    select,
    table,
    text,
    types,
)
from sqlalchemy.engine import Inspector
from sqlalchemy.engine.interfaces import ReflectedColumn
from sqlalchemy.exc import SAWarning, SQLAlchemyError

from apriori_db.discovery.names import LABEL, MOMENT, words_of

_KEY_ROWS = 2_000
_OPAQUE = (types.LargeBinary, types.BINARY, types.VARBINARY, types.JSON, types.ARRAY)
_POSTGRES_READABLE = text(
    "SELECT nspname, relname FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace "
    "WHERE has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(pg_class.oid, 'SELECT') "
    "AND NOT relispartition AND relispopulated"
)


@dataclass(frozen=True)
class Link:
    """Where a column points."""

    table: "Table"
    column: str
    is_declared: bool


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


def read_tables(connection: Connection) -> list[Table]:
    """Describe every table that the role can read, except our own."""
    with warnings.catch_warnings(action="ignore", category=SAWarning):  # Of unknown types.
        tables = _reflect(connection)
    _imply_links(connection, tables)
    return sorted(tables, key=lambda found: found.name)


def _reflect(connection: Connection) -> list[Table]:
    inspector = inspect(connection)
    readable = None
    if connection.dialect.name == "postgresql":
        readable = {tuple(row) for row in connection.execute(_POSTGRES_READABLE)}
    default = inspector.default_schema_name
    tables: dict[tuple[str | None, str], Table] = {}
    foreign_keys = {}
    for schema in _schemas(connection):
        primary_keys = inspector.get_multi_pk_constraint(schema)
        foreign_keys.update(inspector.get_multi_foreign_keys(schema))
        described = inspector.get_multi_columns(schema) | _view_columns(inspector, schema)
        for key, columns in described.items():
            name = key[1]
            if name.startswith("apriori_") or (
                readable is not None and (schema or default, name) not in readable
            ):
                continue
            tables[key] = Table(
                f"{schema}.{name}" if schema else name,
                table(name, *(column(c["name"]) for c in columns), schema=schema),
                tuple(primary_keys[key]["constrained_columns"]) if key in primary_keys else (),
                frozenset(c["name"] for c in columns if isinstance(c["type"], _OPAQUE)),
                is_view=key not in primary_keys,
                qualified_name=f"{schema or default or 'main'}.{name}",
            )
    # SQLite keeps a foreign key's names in whatever letter case they were typed.
    folded = {(schema, name.casefold()): found for (schema, name), found in tables.items()}
    for key, child in tables.items():
        for foreign in foreign_keys.get(key, ()):
            schema = None if foreign["referred_schema"] == default else foreign["referred_schema"]
            name, own = foreign["referred_table"], foreign["constrained_columns"]
            parent = tables.get((schema, name)) or folded.get((schema, name.casefold()))
            if len(own) > 1:
                child.composite_links.append(tuple(own))
            elif parent:
                wanted = [c.casefold() for c in foreign["referred_columns"] or parent.primary_key]
                for target in parent.columns:
                    if [target.casefold()] == wanted:
                        child.links[own[0]] = Link(parent, target, is_declared=True)
    return list(tables.values())


def _view_columns(
    inspector: Inspector, schema: str | None
) -> dict[tuple[str | None, str], list[ReflectedColumn]]:
    names = inspector.get_view_names(schema)
    with suppress(NotImplementedError):
        names += inspector.get_materialized_view_names(schema)
    described = {}
    for name in names:
        with suppress(SQLAlchemyError):  # A view can outlive its tables.
            described[schema, name] = inspector.get_columns(name, schema)
    return described


def _schemas(connection: Connection) -> Iterator[str | None]:
    yield None
    if connection.dialect.name in ("postgresql", "duckdb"):  # In MySQL they are other databases.
        inspector = inspect(connection)
        skipped = (inspector.default_schema_name or "main", "information_schema", "pg_catalog")
        yield from (name for name in inspector.get_schema_names() if name not in skipped)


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
        spelt = words_of(key)
        names = {f"{one} {end}".strip() for one in nouns for end in (spelt, "id", "")}
        if spelt != "id" and uses[spelt] > 1 and _is_key(connection, parent, key):
            names.add(spelt)
        for name in names:
            owners[name].append(Link(parent, key, is_declared=False))
    for child in tables:
        for name in child.columns:
            links = [link for link in owners.get(words_of(name), ()) if link.table is not child]
            fits = [_fit(link.table, child, name) for link in links]
            if links and fits.count(max(fits)) == 1:
                child.links.setdefault(name, links[fits.index(max(fits))])


def _is_key(connection: Connection, parent: Table, name: str) -> bool:
    """Where no key is declared, take a first column whose first values all differ."""
    if parent.primary_key or name in LABEL or name in MOMENT:
        return bool(parent.primary_key)
    first = select(cast(parent.rows.c[name], types.Text).label("value")).limit(_KEY_ROWS).subquery()
    counts = select(func.count(), func.count(first.c.value.distinct()))
    n_rows, n_values = connection.execute(counts).one()
    return bool(n_rows == n_values > 1)


def _fit(parent: Table, child: Table, key: str) -> tuple[bool, int]:
    """For `order_id`, prefer `orders` to `order_totals`, and then the table with a like name."""
    noun = words_of(parent.name).rpartition(" ")[2]
    is_namesake = any(noun.startswith(word[:4]) for word in words_of(key).split())
    return is_namesake, len(set(parent.name.split("_")) & set(child.name.split("_")))
