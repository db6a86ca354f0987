"""Counting on SQLite.

SQLite runs a query on one core and groups by sorting. So each part of the baskets gets a private
in-memory database and a thread, and two NumPy functions stand in for a bit count and a hash tally.
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import LargeBinary, cast, func, select, true
from sqlalchemy.dialects import sqlite

from apriori_db.counting.engine import CountingEngine
from apriori_db.counting.pair_totals import PairTotals
from apriori_db.counting.part_workspace import PartWorkspace
from apriori_db.counting.queries import work_table
from apriori_db.counting.sqlite_tables import SQLiteTables
from apriori_db.counting.workspace import Costs, Form, Workspace
from apriori_db.databases.sqlite import open_scratch
from apriori_db.databases.statements import Expression, Query, render
from apriori_db.datasets.dataset import Dataset, PartLoader
from apriori_db.mining.levels import Counts


class SQLiteEngine(CountingEngine):
    description = "sqlite"

    def workspace(self, dataset: Dataset) -> Workspace:
        return _Workspace(dataset, self.watch)


class _Workspace(PartWorkspace[SQLiteTables]):
    dialect = sqlite.dialect()
    costs = Costs(
        line=250,
        pair=6,
        indexed_line=250,
        line_lookup=150,
        bit=15,
        bitmap_lookup=1500,
        bitmap_byte=0.15,
        second_query=3e6,
    )

    @contextmanager
    def tables(self) -> Iterator[SQLiteTables]:
        with (
            closing(open_scratch(spills=False)) as database,
            self.watch.cancelling(database.interrupt),
        ):
            yield SQLiteTables(database)

    def common_bits(self, bits: list[Expression]) -> Expression:
        return func.common_bits(*bits)

    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        if form != "rows":
            return super().pairs(form, firsts, totals)
        sql = render(_pairs_by_packed_rows(), self.dialect)

        def count(load: PartLoader) -> list[Counts]:
            with self.tables() as tables:
                return tables.tally_pairs(load(), self.shape.n_items, firsts.stop, sql)

        for columns in self.watch.map(count, self.parts):
            totals.add(*columns)
        return sql


def _pairs_by_packed_rows() -> Query:
    """Join each line to its own basket, packed in one row, and tally those per first item."""
    a = work_table("postings", "item", "baskets").alias("a")
    line = func.json_each(a.c.baskets).table_valued("value").alias("line")
    b = work_table("baskets", "basket", "items").alias("b")
    partners = cast(func.group_concat(b.c["items"], ""), LargeBinary)
    return (
        select(a.c.item, func.tally_later_items(a.c.item, partners).label("support_counts"))
        .select_from(a.join(line, true()).join(b, b.c.basket == line.c.value))
        .group_by(a.c.item)
    )
