"""Counting on Postgres, in unlogged tables, since temporary ones get no parallel plan."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import (
    ARRAY,
    JSON,
    Connection,
    Engine,
    FromClause,
    Integer,
    cast,
    func,
    literal_column,
    select,
    true,
)
from sqlalchemy.sql.expression import TableClause

from apriori_db.counting import queries
from apriori_db.counting.engine import CountingEngine, Lease
from apriori_db.counting.postgres_staging import PostgresStaging, unpacked
from apriori_db.counting.work_tables import Expression, TableWorkspace, WorkTables
from apriori_db.counting.workspace import Costs, Form, Recoding, Workspace
from apriori_db.databases.backend import driver_of
from apriori_db.databases.connect import cancellable
from apriori_db.databases.statements import Query
from apriori_db.datasets.dataset import Dataset
from apriori_db.datasets.json_text import as_words, number_words, spell_lists
from apriori_db.mining.levels import Counts
from apriori_db.sources.lines import Source
from apriori_db.sources.store import StoreSource
from apriori_db.watch import WORKERS, Answer, Watch

_SETTINGS = {
    "work_mem": "128MB",
    "jit": "off",
    "enable_mergejoin": "off",
    "enable_memoize": "off",
    "enable_nestloop": "off",
    "join_collapse_limit": "1",
    "parallel_setup_cost": "100",
    "parallel_tuple_cost": "0.001",
    "min_parallel_table_scan_size": "256kB",
    "synchronous_commit": "off",
}


class PostgresEngine(CountingEngine):
    description = "postgresql"
    is_ledger_server = True

    def __init__(self, watch: Watch, database: Engine, schema: str | None) -> None:
        super().__init__(watch)
        self._database, self._schema = database, schema

    @contextmanager
    def running(self, lease: Lease) -> Iterator[None]:
        with cancellable(self._database, self.watch) as connection:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            with closing(PostgresTables(connection, lease.token, self._schema)) as self._tables:
                self._tables.sweep(lease.is_abandoned)
                yield

    def holds(self, source: Source) -> bool:
        return isinstance(source, StoreSource) and source.engine.url == self._database.url

    def stage(self, source: Source) -> list[Dataset]:
        assert isinstance(source, StoreSource)
        return PostgresStaging(source, self._tables, self.watch).datasets()

    def unpack(self, blocks: Query) -> TableClause:
        stored = blocks.subquery()
        basket = func.json_each_text(cast(stored.c.baskets, JSON)).table_valued("value")
        items = cast(func.translate(basket.c.value, "[]", "{}"), ARRAY(Integer))
        number = cast(func.row_number().over(), Integer)
        query = select(number.label("basket"), items.label("items")).join_from(
            stored, basket, true()
        )
        return self._tables.create_as("dataset", query)

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch, self._tables)


class PostgresTables(WorkTables):
    table_kind = "UNLOGGED TABLE"

    def __init__(self, connection: Connection, lease: str, schema: str | None) -> None:
        super().__init__(connection, lease, schema)
        if schema == "pg_temp":
            self.table_kind = "TABLE"
        self.run("; ".join(f"SET {name} = '{value}'" for name, value in _SETTINGS.items()))

    def copy(self, table: TableClause, text: bytes) -> None:
        with (
            driver_of(self.connection).cursor().copy(f"COPY {self.quoted(table)} FROM STDIN") as to
        ):
            to.write(text)

    def append(self, table: TableClause, rows: NDArray[np.integer]) -> None:
        sizes = np.full(len(rows), rows.shape[1])
        text = spell_lists(sizes, number_words(rows.ravel()), as_words([b"\n"]))
        self.copy(table, text[1:].replace(b",", b"\t"))

    def filled(self, table: TableClause) -> None:
        # Statistics of arrays, bitmaps and most of a candidate's items are slow and of no use.
        names = [each.name for each in table.c if each.name not in ("items", "bits", "key")]
        self.run(f"ANALYZE {self.quoted(table)} ({', '.join(names[:2])})")

    def fetch(self, query: Query) -> list[Counts]:
        """Fetch in binary bundles, as a Python object per row would cost more than the count."""
        names = query.selected_columns.keys()
        row = " || ".join(f"int4send({name}::integer)" for name in names)
        bundled = (
            f"SELECT string_agg({row}, '') FROM ({self.sql(query)}) AS counted "
            f"GROUP BY {names[0]} / 64"
        )
        bundles = driver_of(self.connection).execute(bundled, binary=True).fetchall()
        values = np.frombuffer(b"".join(bundle for (bundle,) in bundles), ">i4")
        return list(values.reshape(-1, len(names)).T.astype(np.int64))

    def fetch_in_slices(self, query: Query, key: Expression, watch: Watch) -> list[list[Counts]]:
        return self._in_slices(query, key, watch, PostgresTables.fetch)

    def insert_in_slices(
        self, into: TableClause, query: Query, key: Expression, watch: Watch
    ) -> None:
        insert = f"INSERT INTO {self.quoted(into)} "
        self._in_slices(query, key, watch, lambda tables, part: tables.run(insert + self.sql(part)))

    def _in_slices(
        self,
        query: Query,
        key: Expression,
        watch: Watch,
        work: Callable[["PostgresTables", Query], Answer],
    ) -> list[Answer]:
        """Share a query's groups among connections.

        A parallel plan would build every group in every worker, and then merge them on one core.
        """
        if self.schema == "pg_temp":  # No other connection sees these tables.
            return [work(self, query)]

        def run_slice(number: int) -> Answer:
            with cancellable(self.connection.engine, watch) as connection:
                connection.execution_options(isolation_level="AUTOCOMMIT")
                tables = PostgresTables(connection, "", self.schema)
                tables.run("SET max_parallel_workers_per_gather = 0")
                return work(tables, query.where(key.self_group() % WORKERS == number))

        return list(watch.map(run_slice, range(WORKERS)))


class _Workspace(TableWorkspace):
    """Keeps `baskets(basket, items)`: an array a basket is far quicker to store and to pair."""

    tables: PostgresTables
    costs = Costs(
        line=100,
        pair=220,
        indexed_line=250,
        line_lookup=80,
        bit=150,
        bitmap_lookup=80,
        bitmap_byte=0.6,
        second_query=3e7,
    )

    def block_baskets(self, n_items: int) -> int:
        return 2048

    def load_lines(self) -> TableClause:
        return self.tables.create_as("lines", select(self.bitmap_lines()))

    def staged_lines(self) -> FromClause:
        return unpacked(self.dataset.staged)

    def narrow_staged(self, recoding: Recoding) -> Query:
        """Recode each basket on its own, through a constant array: no join and no large sort."""
        maps = [recoding.own, *([recoding.category] if recoding.has_categories else [])]
        codes = " UNION ".join(
            f"SELECT ('{{{','.join(map(str, own.tolist()))}}}'::integer[])[unnest(items) + 1]"
            for own in maps
        )
        recoded = f"ARRAY(SELECT code FROM ({codes}) AS coded (code) WHERE code >= 0 ORDER BY 1)"
        staged = self.dataset.staged
        table = self._built["baskets"] = self._new_baskets()
        query = select(staged.c.basket, literal_column(recoded))
        self.tables.insert_in_slices(table, query, staged.c.basket, self.watch)
        self.tables.filled(table)
        return select(func.cardinality(table.c["items"]).label("size"))

    def count_pairs(self, query: Query, form: Form) -> Iterable[list[Counts]]:
        return self.tables.fetch_in_slices(query, queries.first_of(query), self.watch)

    def fill_bitmaps(self, table: TableClause, query: Query) -> None:
        self.tables.insert_in_slices(table, query, query.selected_columns.block.element, self.watch)

    def _new_baskets(self) -> TableClause:
        return self.tables.create("baskets", basket="INTEGER", items="INTEGER[]")

    def pairs_by_rows(self) -> Query:
        """Join each line to the later items of its own basket."""
        basket = self._baskets().alias("basket")
        items = basket.c["items"]
        a = select(
            items,
            func.unnest(items).label("item"),
            func.generate_subscripts(items, 1).label("place"),
        ).subquery("a")
        later: Expression = literal_column("a.items[a.place + 1:]")
        pairs = select(a.c.item, func.unnest(later).label("partner")).subquery("pair")
        return queries.pair_counts(pairs.c.item, pairs.c.partner, func.count())

    def bitmap_lines(self) -> FromClause:
        return unpacked(self._baskets())

    def block_and_bits(self, basket: Expression) -> tuple[Expression, Expression]:
        none_set: Expression = literal_column(f"0::bit({self.block_baskets(0)})")
        place = cast(basket.op("&")(self.block_baskets(0) - 1), Integer)
        return basket.op("/", return_type=Integer)(self.block_baskets(0)), func.bit_or(
            func.set_bit(none_set, place, 1)
        )

    def _baskets(self) -> TableClause:
        if "baskets" not in self._built:
            table = self._new_baskets()
            item_words = number_words(np.arange(self.shape.n_items))
            for first, part in self.numbered_parts():
                numbers = number_words(np.arange(len(part.sizes)) + first)
                leads = as_words([b"}\n"]), numbers, as_words([b"\t{"])
                text = spell_lists(part.sizes, item_words.take(part.items, axis=0), *leads)
                self.tables.copy(table, text[2:] + b"}\n")
            self.tables.filled(table)
            self._built["baskets"] = table
        return self._built["baskets"]
