"""Estimating which form of the self-join is cheaper. No support depends on the choice."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from apriori_db.mining.levels import Counts

Form = Literal["rows", "bitmaps", "plain"]
PairPlan = dict[Form, range]
"""The form that counts each range of codes' pairs with the later codes."""

_MOST_PAIRED_BITMAPS = 10_000


@dataclass(frozen=True)
class Shape:
    """The size of what is left to count, once the baskets are narrowed."""

    n_baskets: int
    n_lines: int
    n_pairs: int


@dataclass(frozen=True, kw_only=True)
class Costs:
    """Rough nanoseconds for each unit of an engine's work, and the sizes that suit it."""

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
    stored_bitmap: float
    """Storing a bitmap, as a number of look-ups."""
    second_query: float
    """What it adds to use both forms at level 2, however little the second does."""
    span_baskets: int
    """The most baskets in one bitmap."""
    staged_bit: float = 0
    """Setting a line's bit by SQL, in a dataset that is staged in the server."""
    slice_lines: int = 1_000_000
    slice_baskets: int = 1 << 17
    """The most baskets in a slice of bitmaps."""
    slice_matches: float = 10_000_000
    """In a slice of totals, about how many times in all a basket may hold an itemset."""

    def of_lookup(self, span_baskets: float) -> float:
        return self.bitmap_lookup + span_baskets / 8 * self.bitmap_byte

    def plan_for_pairs(
        self, supports: Counts, shape: Shape, span_for: Callable[[Any], Any]
    ) -> PairPlan:
        """Share the pairs between the forms, given the items' supports in rising order.

        Rows cost by the line, and bitmaps by the pair. So bitmaps take the pairs among the
        commonest items, which have many lines and few pairs, and rows take the rest.
        """
        n, lines = len(supports), supports[::-1].astype(float)  # Commonest first.
        pairs = lines * (np.cumsum(lines) - lines)  # With commoner items, up to a scale.
        by_rows = lines * self.line + pairs * shape.n_pairs / max(pairs.sum(), 1) * self.pair
        lines = lines[:_MOST_PAIRED_BITMAPS]
        savings = np.cumsum(by_rows)[: len(lines)] - lines.cumsum() * self.bit
        spans = span_for(np.arange(len(lines)) + 1)
        for baskets in set(spans.tolist()):  # More bitmaps may have to be shorter ones.
            n_spans = max(1, shape.n_baskets / baskets)
            in_span = np.minimum(lines / n_spans, 1)
            joins = np.cumsum(2 * n_spans * in_span * np.cumsum(in_span))
            savings -= np.where(spans == baskets, joins * self.of_lookup(baskets), 0)
        savings[: n - 1] -= self.second_query
        split = n - 1 - int(savings.argmax()) if savings.max(initial=0) > 0 else n
        plan: PairPlan = {"rows": range(split), "bitmaps": range(split, n)}
        return {form: firsts for form, firsts in plan.items() if firsts} or {"rows": range(n)}

    def form_for_itemsets(
        self, supports: Counts, rarest: Counts, size: int, shape: Shape, span_baskets: int
    ) -> Form:
        """Choose by the supports of the candidates' items, and of each one's rarest item."""
        by_rows = supports.sum() * self.indexed_line + rarest.sum() * size * self.line_lookup
        n_spans = max(1, shape.n_baskets / span_baskets)
        lookups = np.minimum(rarest, n_spans).sum() * size
        lookups += np.minimum(supports, n_spans).sum() * self.stored_bitmap
        by_bitmaps = supports.sum() * self.bit + lookups * self.of_lookup(span_baskets)
        return "rows" if by_rows <= by_bitmaps else "bitmaps"

    def prefixes_pay(self, n_candidates: int, n_prefixes: int, size: int) -> bool:
        """A bitmap of its prefix saves a candidate all but two look-ups."""
        return n_candidates * (size - 2) > n_prefixes * (size - 1 + self.stored_bitmap)
