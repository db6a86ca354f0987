"""What an engine must do for one dataset, and what its work costs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func

from apriori_db.counting.pair_totals import PairTotals
from apriori_db.databases.statements import Expression
from apriori_db.datasets.dataset import Dataset, Part, PartLoader, sorted_distinct
from apriori_db.datasets.spool import Spool
from apriori_db.mining.levels import Counts, Itemsets
from apriori_db.watch import Watch

Form = Literal["rows", "bitmaps", "plain"]
LOOKUPS_A_BITMAP = 4
"""What it costs to load a bitmap, beyond setting its bits."""


@dataclass(frozen=True, kw_only=True)
class Costs:
    """Rough nanoseconds for each unit of an engine's work, to choose a form by."""

    line: float
    """A line on the outer side of the pair join."""
    pair: float
    """A pair that the join yields."""
    indexed_line: float
    """Making a line ready for look-ups by item and basket."""
    line_lookup: float
    bit: float
    """Setting a line's bit."""
    bitmap_lookup: float
    bitmap_byte: float
    second_query: float
    """What it adds to use both forms at level 2, however little the second does."""


@dataclass(frozen=True)
class Recoding:
    """For each item of the dataset, its own code and its category's; -1 where it has none.

    Codes rise with support, so that the last few have most of the lines.
    """

    own: NDArray[np.int32]
    category: NDArray[np.int32]
    n_codes: int

    @property
    def has_categories(self) -> bool:
        return bool((self.category >= 0).any())

    def rows(self) -> NDArray[Any]:
        """List it as (item, code)."""
        items = np.tile(np.arange(len(self.own)), 2)
        codes = np.concatenate((self.own, self.category))
        return np.stack((items[codes >= 0], codes[codes >= 0]), axis=1)

    def apply(self, part: Part) -> Part:
        """Recode some baskets. Those left empty are dropped."""
        baskets = np.repeat(np.arange(len(part.sizes)) << 32, part.sizes)

        def lines(codes: NDArray[np.int32]) -> NDArray[np.int64]:
            own = codes.take(part.items)
            return (baskets | own).compress(own >= 0)

        found = lines(self.own)
        if self.has_categories:
            found = np.concatenate((found, lines(self.category)))
        return Part.of_lines(sorted_distinct(found))


@dataclass(frozen=True)
class Shape:
    """The size of what is left to count: baskets with two or more frequent items."""

    n_items: int
    n_baskets: int
    n_lines: int
    n_pairs: int


class Workspace(ABC):
    """One dataset inside an engine."""

    costs: Costs

    def __init__(self, dataset: Dataset, watch: Watch) -> None:
        self.dataset, self.watch = dataset, watch
        self.shape = Shape(0, 0, 0, 0)
        self.parts: list[PartLoader] = []
        self.first_baskets = [0]
        """The number of each narrowed part's first basket, and then the number of baskets."""
        self.spool = Spool()

    def close(self) -> None:
        self.spool.close()

    def count_codes(self, recoding: Recoding) -> Counts:
        """Count the baskets that hold each code."""
        counts = np.zeros(recoding.n_codes, np.int64)
        for part in self.watch.map(lambda load: recoding.apply(load()), self.dataset.parts):
            counts += np.bincount(part.items, minlength=recoding.n_codes)
        return counts

    def narrow(self, recoding: Recoding) -> None:
        """Keep only the coded items, and the baskets with two or more. This sets `shape`."""

        def narrowed(load: PartLoader) -> tuple[PartLoader, tuple[int, int, int]]:
            part = recoding.apply(load())
            sizes = part.sizes[part.sizes > 1]
            part = Part(sizes, part.items.compress(np.repeat(part.sizes > 1, part.sizes)))
            totals = len(sizes), len(part.items), int((sizes * (sizes - 1) // 2).sum())
            return self.spool.put_part(part), totals

        found = list(self.watch.map(narrowed, self.dataset.parts))
        self.parts = [load for load, totals in found if totals[0]]
        self.first_baskets = [0, *accumulate(totals[0] for _, totals in found if totals[0])]
        self.shape = Shape(recoding.n_codes, *map(sum, zip(*(t for _, t in found), strict=True)))

    def common_bits(self, bits: list[Expression]) -> Expression:
        """Spell the number of bits that some bitmaps all have set."""
        return func.bit_count(reduce(lambda ours, theirs: ours.op("&")(theirs), bits))

    @abstractmethod
    def block_baskets(self, n_items: int) -> int:
        """Say how many baskets one bitmap would cover."""

    @abstractmethod
    def pairs(self, form: Form, firsts: range, totals: PairTotals) -> str:
        """Count the pairs whose lesser code is among `firsts`, and give the SQL.

        For bitmaps, `firsts` runs up to the last code; for rows, it starts at 0.
        """

    @abstractmethod
    def itemsets(self, form: Form, candidates: Itemsets) -> tuple[Counts, str]:
        """Count each candidate, given as codes, and give the SQL too."""
