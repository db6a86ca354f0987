"""The steps of counting one slice of the baskets, in their portable form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Generic, TypeVar

import numpy as np
from sqlalchemy import FromClause, func, select

from apriori_db.counting import queries
from apriori_db.counting.bitmaps import Bitmaps
from apriori_db.counting.costs import Costs
from apriori_db.counting.totals.itemsets import CodedItemsets
from apriori_db.counting.totals.queries import summed_lines, totals_by_rows
from apriori_db.counting.totals.sales import NOBODY, Sales
from apriori_db.databases.statements import Expression, Query
from apriori_db.databases.work_tables.base import Columns, Integers, ServerTables, WorkTables
from apriori_db.datasets.dataset import Part
from apriori_db.mining.levels import Counts, Itemsets
from apriori_db.watch import Watch

Tables = TypeVar("Tables", bound=WorkTables)
Found = TypeVar("Found")
TotalRows = list[Counts]
"""For each size, rows of an itemset's place in its level and its three totals."""


class Primitives(ABC, Generic[Tables]):
    """An engine overrides only the steps that it lacks or can do much faster."""

    costs: Costs
    bits = queries.Bits()
    is_sliced = True
    """Otherwise the engine shares out the work itself, and takes all the baskets at once."""

    def __init__(self, watch: Watch) -> None:
        self.watch = watch

    @abstractmethod
    def each_slice(
        self, work: Callable[[Tables, Any], Found], slices: Sequence[Any]
    ) -> Iterable[Found]:
        """Work on each slice in work tables of its own, which are gone afterwards."""

    def each_recorded(
        self, work: Callable[[Tables, Any], Found], slices: Sequence[Any], record: list[str]
    ) -> Iterator[Found]:
        """Work on the slices side by side. Statements that they share are recorded once."""
        scripts = set()
        done = self.each_slice(lambda own, each: (work(own, each), own.statements), slices)
        for found, statements in done:
            if (script := tuple(sql for sql, _ in groupby(statements))) not in scripts:
                scripts.add(script)
                record.extend(script)
            yield found

    def load_lines(self, tables: Tables, baskets: Integers, items: Integers) -> FromClause:
        return tables.upload("lines", ["basket", "item"], np.column_stack((baskets, items)))

    def load_bitmaps(self, tables: Tables, bitmaps: Bitmaps) -> FromClause:
        raise NotImplementedError

    def load_itemsets(
        self, tables: Tables, role: str, columns: list[str], rows: Integers
    ) -> FromClause:
        """Load candidates or prefixes, each after its `id`: its place among the rows."""
        return tables.upload(role, columns, np.column_stack((np.arange(len(rows)), rows)))

    def load_listed(self, tables: Tables, role: str, itemsets: Itemsets) -> FromClause:
        """Load itemsets as (id, item_1, ...)."""
        columns = ["id", *(f"item_{place + 1}" for place in range(itemsets.shape[1]))]
        return self.load_itemsets(tables, role, columns, itemsets)

    def derive_prefixes(
        self, tables: Tables, prefixes: FromClause, bitmaps: FromClause
    ) -> FromClause:
        return tables.create_as(
            "prefix_bitmaps", queries.prefix_bitmaps(prefixes, bitmaps, self.bits)
        )

    def pairs_of_lines(self, tables: Tables, lines: FromClause, n_firsts: int) -> Columns:
        """Give (first, second, count) by the textbook join."""
        return tables.fetch(queries.pairs_by_rows(lines, n_firsts))

    def pairs_of_part(self, tables: Tables, part: Part, n_codes: int, n_firsts: int) -> Columns:
        """Give the same by the engine's quickest join of rows."""
        lines = self.load_lines(tables, *part.lines_of(np.ones(n_codes, bool)))
        return self.pairs_of_lines(tables, lines, n_firsts)

    # For money and customers

    @abstractmethod
    def load_amounts(
        self, tables: Tables, role: str, keys: dict[str, Integers], amounts: Counts
    ) -> FromClause:
        """Load INTEGER columns, and after them a BIGINT `amount`."""

    def load_sales(self, tables: Tables, sales: Sales) -> tuple[FromClause, FromClause]:
        """Give the tables `lines` and `baskets`."""
        keys: dict[str, Integers] = {"item": sales.items, "basket": sales.baskets}
        lines = self.load_amounts(tables, "lines", keys, sales.amounts)
        keys = {"basket": np.arange(len(sales.customers)), "customer": sales.customers}
        own = self.load_amounts(tables, "baskets", keys, sales.basket_amounts).c
        customer = func.nullif(own.customer, NOBODY).label("customer")
        return lines, select(own.basket, customer, own.amount).subquery()

    def lines_below(self, tables: Tables, role: str, lines: FromClause, code: int) -> FromClause:
        """Narrow the lines, since a hash join reads them all once for each item."""
        return tables.create_as(role, select(lines).where(lines.c.item < code))

    def derive_lines(self, tables: Tables, role: str, query: Query) -> FromClause:
        """Store (id, basket, amount) for some prefixes."""
        return tables.create_as(role, query)

    def totals_of_lines(
        self, tables: Tables, lines: FromClause, baskets: FromClause, itemsets: CodedItemsets
    ) -> TotalRows:
        """Give the totals by joins of rows. An itemset joins its prefix to its last item."""
        items = self.load_listed(tables, "itemsets_1", itemsets.levels[0])
        found, earlier = [fetch_totals(tables, totals_by_rows(items, [lines], baskets))], None
        for size, step in enumerate(itemsets.steps, 2):
            if (n_codes := itemsets.n_codes(size)) < itemsets.n_codes(size - 1):
                lines = self.lines_below(tables, f"lines_{size}", lines, n_codes)
            joined = [lines if earlier is None else earlier, lines]
            listed = self.load_listed(tables, f"itemsets_{size}", step.itemsets)
            found.append(fetch_totals(tables, totals_by_rows(listed, joined, baskets)))
            if len(step.prefixes):
                listed = self.load_listed(tables, f"prefixes_{size}", step.prefixes)
                summed = summed_lines(listed, joined)
                earlier = self.derive_lines(tables, f"prefix_lines_{size}", summed)
        return found

    def totals_of_sales(self, tables: Tables, sales: Sales, itemsets: CodedItemsets) -> TotalRows:
        """Give the same by the engine's quickest join."""
        return self.totals_of_lines(tables, *self.load_sales(tables, sales), itemsets)

    # For datasets that are staged in a server

    def unpacked(self, baskets: FromClause, *, with_amounts: bool = False) -> FromClause:
        """Give (basket, item) of (basket, items), and perhaps each line's `amount`."""
        raise NotImplementedError

    def pairs_of_staged(
        self, tables: Tables, lines: FromClause, bounds: Sequence[int], n_codes: int, n_firsts: int
    ) -> Columns:
        return self.pairs_of_lines(
            tables, tables.create_as("lines", lines.select(), *bounds), n_firsts
        )

    def dealing_number(self, baskets: FromClause) -> Expression:
        """Give each basket a natural number, the same for all those of one customer."""
        raise NotImplementedError

    def lasting_tables(self) -> ServerTables | None:
        """Give room for tables that serve several levels, where that pays."""
        return None


def fetch_totals(tables: WorkTables, query: Query) -> Counts:
    rows = list(map(tuple, tables.rows(query)))
    return np.array(rows, np.int64).reshape(-1, len(query.selected_columns))
