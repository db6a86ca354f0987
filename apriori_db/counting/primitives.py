"""The steps of counting one slice of the baskets, in their portable form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from sqlalchemy import FromClause

from apriori_db.counting import queries
from apriori_db.counting.bitmaps import Bitmaps
from apriori_db.counting.costs import Costs
from apriori_db.databases.work_tables.base import Columns, Integers, ServerTables, WorkTables
from apriori_db.datasets.dataset import Part
from apriori_db.watch import Watch

Tables = TypeVar("Tables", bound=WorkTables)
Found = TypeVar("Found")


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

    def load_lines(self, tables: Tables, baskets: Integers, items: Integers) -> FromClause:
        return tables.upload("lines", ["basket", "item"], np.column_stack((baskets, items)))

    def load_bitmaps(self, tables: Tables, bitmaps: Bitmaps) -> FromClause:
        raise NotImplementedError

    def load_itemsets(
        self, tables: Tables, role: str, columns: list[str], rows: Integers
    ) -> FromClause:
        """Load candidates or prefixes, each after its `id`: its place among the rows."""
        return tables.upload(role, columns, np.column_stack((np.arange(len(rows)), rows)))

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

    # For datasets that are staged in a server

    def unpacked(self, baskets: FromClause) -> FromClause:
        """Give (basket, item) of (basket, items)."""
        raise NotImplementedError

    def pairs_of_staged(
        self, tables: Tables, lines: FromClause, bounds: Sequence[int], n_codes: int, n_firsts: int
    ) -> Columns:
        return self.pairs_of_lines(
            tables, tables.create_as("lines", lines.select(), *bounds), n_firsts
        )

    def lasting_tables(self) -> ServerTables | None:
        """Give room for tables that serve several levels, where that pays."""
        return None
