"""Reading a store's lines as text. This is the portable way; a subclass holds what differs."""

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import (
    Connection,
    FromClause,
    String,
    and_,
    case,
    cast,
    false,
    func,
    select,
    type_coerce,
)

from apriori_db.databases.statements import Expression, Query, render, run
from apriori_db.sources.lines import (
    BATCH_LINES,
    BLANKS,
    KEY_ESCAPES,
    KEY_JOINER,
    Catalog,
    Sink,
    batch_of,
)
from apriori_db.sources.stores.lines import Lookup, StoreLines
from apriori_db.watch import Watch

SEPARATORS = ",\x1f"
"""What a column is joined with, quickest first. A range that holds both is read row by row."""


class StoreReader:
    tidies = False

    def __init__(self, lines: StoreLines) -> None:
        self.lines = lines
        self.last_catalog: Catalog | None = None
        """What `catalog` found, whether the lines were read here or staged in the store."""
        self.types: dict[Expression, Any] = {}
        """Each spelt column's type, where `check` has asked for them."""
        self._separators = SEPARATORS

    def check(self, connection: Connection) -> None:
        """Learn what `spelling` and `is_exact` need to know of the columns."""

    def described(self, connection: Connection) -> dict[Expression, Any]:
        """Give the driver's type code for each column that is spelt, in the lines or a lookup."""
        own = [part for parts in self.lines.columns.values() for part in parts]
        read: list[tuple[FromClause, list[Expression]]] = [(self.lines.rows, own)]
        for lookup in self.lines.lookups.values():
            first, last = lookup.path[0], lookup.path[-1]
            read.append((first.table, [first.table.c[first.key]]))
            read.append((last.table, [last.table.c[lookup.column]]))
        codes: dict[Expression, Any] = {}
        for rows, columns in read:
            nothing = select(*(each.label(None) for each in columns)).select_from(rows)
            with run(connection, self.sql(nothing.where(false()))) as result:
                found = [code for _, code, *_ in result.cursor.description]
            codes.update(zip(columns, found, strict=True))
        return codes

    def type_of(self, value: Expression) -> Any:
        """Give the type of a described column, which may be seen through an alias of its table."""
        return next((self.types[each] for each in value.proxy_set if each in self.types), None)

    def note_copy(self, copy: FromClause) -> None:
        """Learn that a table's first columns are copies of the basket's key."""
        for part, copied in zip(self.lines.columns["basket"], copy.c, strict=False):
            self.types[copied] = self.types[part]

    def spelling(self, value: Expression) -> Expression:
        """Spell a value as text that is equal only to the very same text."""
        return cast(value, String)

    def is_exact(self, connection: Connection, value: Expression) -> bool:
        """Say whether equal values of a column are sure to have the same text."""
        return False

    def is_filled(self, spelling: Expression) -> Expression:
        bare = reduce(lambda text, blank: func.replace(text, blank, ""), BLANKS, spelling)
        return func.length(bare) > 0

    def read(self, connection: Connection, sink: Sink, watch: Watch) -> None:
        self.read_rows(connection, sink)

    def read_rows(self, connection: Connection, sink: Sink, *within: Expression) -> None:
        roles = list(self.lines.columns)
        query = self.lines.select(*self.texts().values()).where(*within)
        with run(connection, self.sql(query), stream=True) as result:
            for rows in result.partitions(BATCH_LINES // 4):
                sink(batch_of(**dict(zip(roles, zip(*rows, strict=True), strict=True))))

    def read_ranges(
        self, connections: list[Connection], ranges: Iterable[Expression], sink: Sink, watch: Watch
    ) -> None:
        """Read ranges of a table on several connections that share one snapshot."""
        list(watch.map_with(connections, partial(self._read_joined, sink), ranges))

    def _read_joined(self, sink: Sink, connection: Connection, within: Expression) -> None:
        """Read a range of rows with each column joined into one value by the database."""
        columns = self.lines.columns
        for separator in self._separators:
            texts = [self.joined(parts, separator) for parts in columns.values()]
            query = self.lines.select(func.count(), *texts).where(within)
            size, *joined = self.fetch_joined(connection, self.sql(query))
            if not size:
                return
            if not all(map(self.is_spelt_right, columns.values(), joined)):
                break
            if all(_holds_just(size, text, separator) for text in joined):
                whole = pa.array(joined, pa.binary()).view(pa.string())
                split = [own.values for own in pc.split_pattern(whole, separator)]
                sink(pa.record_batch(split, names=list(columns)))
                return
            self._separators = SEPARATORS[1:]
        self.read_rows(connection, sink, within)

    def joined(self, parts: Sequence[Expression], separator: str) -> Expression:
        """Spell the aggregate that joins a role's texts, as UTF-8 bytes."""
        raise NotImplementedError

    def is_spelt_right(self, parts: Sequence[Expression], joined: bytes) -> bool:
        """Say whether `joined` spelt every value as `text` does."""
        return True

    def fetch_joined(self, connection: Connection, sql: str) -> Sequence[Any]:
        return run(connection, sql).one()

    def key(self, parts: Sequence[Expression]) -> Expression:
        """Spell a key of one or more columns, as `composite_key` does."""
        spellings = [self.spelling(part) for part in parts]
        if len(spellings) == 1:
            return spellings[0]
        escaped: list[Expression] = [
            type_coerce(
                reduce(lambda text, pair: func.replace(text, *pair), KEY_ESCAPES, each), String
            )
            for each in spellings
        ]
        whole = reduce(lambda left, right: left.concat(KEY_JOINER).concat(right), escaped)
        return case((and_(*map(self.is_filled, spellings)), whole))

    def text(self, parts: Sequence[Expression]) -> Expression:
        """Spell a role's value, with NULL as the empty text."""
        return func.coalesce(self.key(parts), "")

    def texts(self) -> dict[str, Expression]:
        return {role: self.text(parts) for role, parts in self.lines.columns.items()}

    def sql(self, query: Query) -> str:
        return render(query, self.lines.dialect)

    def lines_sql(self, catalog: Catalog) -> str:
        """Select `basket`, `item` and `by_value` as text, for queries that recount a support."""
        columns = self.lines.columns
        basket = self.key(columns["basket"])
        merged = basket
        if catalog.equals.get("basket"):
            merged = func.min(basket).over(partition_by=columns["basket"])
        named = [merged.label("basket"), self.key(columns["item"]).label("item")]
        if "group" in columns:
            named.append(self.texts()["group"].label("by_value"))
        return self.sql(self.lines.select(*named).where(self.is_filled(basket)))

    def catalog(self, connection: Connection) -> Catalog:
        def pairs(query: Query) -> list[tuple[str, str]]:
            rows = run(connection, self.sql(query))
            return [(first, second) for first, second in rows if None not in (first, second)]

        inexact = [
            role
            for role in ("basket", "item")
            if not all(self.is_exact(connection, part) for part in self.lines.columns[role])
        ]
        equals = {role: pairs(self._equal_spellings(role)) for role in inexact}
        self.last_catalog = Catalog(
            lookups={
                role: pairs(self.looked_up(lookup, self.items_to_look_up(connection, lookup)))
                for role, lookup in self.lines.lookups.items()
            },
            equals=equals,
        )
        return self.last_catalog

    def items_to_look_up(self, connection: Connection, lookup: Lookup) -> FromClause | None:
        """Select the distinct items, unless their text alone finds them in the other table."""
        (item,), link = self.lines.columns["item"], lookup.path[0]
        if self.is_exact(connection, item) and self.is_exact(connection, link.table.c[link.key]):
            return None
        named = item.label("value"), self.spelling(item).label("spelling")
        return self.lines.select(*named).distinct().subquery("items")

    def looked_up(self, lookup: Lookup, items: FromClause | None) -> Query:
        """Select (item, value) for a label or category that another table holds."""
        tables = [link.table.alias(f"t{step}") for step, link in enumerate(lookup.path)]
        key = tables[0].c[lookup.path[0].key]
        joined: FromClause = tables[0]
        if items is not None:
            joined = items.join(tables[0], key == items.c.value)
        for before, after, link in zip(tables, tables[1:], lookup.path[1:], strict=False):
            joined = joined.join(after, after.c[link.key] == before.c[link.column])
        item = self.spelling(key) if items is None else items.c.spelling
        value = self.spelling(tables[-1].c[lookup.column])
        return select(item.label("item"), value.label("value")).select_from(joined)

    def _equal_spellings(self, role: str) -> Query:
        parts = self.lines.columns[role]
        values = [part.label(f"value_{place}") for place, part in enumerate(parts)]
        distinct = self.lines.select(self.key(parts).label("spelling"), *values).distinct()
        spelling, *keys = distinct.subquery("spellings").c
        least = func.min(spelling).over(partition_by=keys).label("least_spelling")
        classes = select(spelling, least).where(self.is_filled(spelling)).subquery("classes")
        return select(classes).where(classes.c.spelling != classes.c.least_spelling)


def _holds_just(n_values: int, joined: bytes, separator: str) -> bool:
    n_separators = np.count_nonzero(np.frombuffer(joined, np.uint8) == ord(separator))
    return n_separators == n_values - 1 and b"\0" not in joined
