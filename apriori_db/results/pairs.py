"""Pairs of items, one row each: those that sell together, and those that avoid each other."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.errors import UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counts, Positions
from apriori_db.mining.measures import Floats, Table, expected_count, measure, p_value
from apriori_db.mining.universe import category_value
from apriori_db.results.frequent_items import FrequentItems, load_frequent_items
from apriori_db.results.names import Containing, groups_named
from apriori_db.results.ranking import Marks, Ranking, Tested, check_options, is_significant
from apriori_db.results.rows import Page, Rows, in_pages
from apriori_db.results.totals import TOTALS, Totalled, check_totals, total_columns, total_of

log = logging.getLogger(__name__)
_CELLS_AT_ONCE = 250_000


class Pair(NamedTuple):
    """Two items in code-point order. Only a frequent pair has money and customers."""

    item_a: str
    item_b: str
    label_a: str
    label_b: str
    category_a: str | None
    category_b: str | None
    support_count: int
    expected_count: float
    lift: float
    confidence_ab: float
    confidence_ba: float
    g: float
    revenue: Decimal | None
    basket_revenue: Decimal | None
    n_customers: int | None
    count_a: int
    count_b: int
    p_value: float


class PairFilter(Containing, Totalled, Tested, total=False):
    """Which pairs to list, and in what order. Each has the meaning of its command-line twin."""

    across: bool
    within: bool
    categories: bool
    substitutes: bool


_MEASURES: dict[str, Callable[[Table], NDArray[Any]]] = {
    "support_count": lambda t: t.xy,
    "support": partial(measure, "support"),
    "expected_count": expected_count,
    "lift": partial(measure, "lift"),
    "confidence_ab": lambda t: t.xy / t.x,
    "confidence_ba": lambda t: t.xy / t.y,
    "confidence": lambda t: t.xy / np.minimum(t.x, t.y),
    "g": partial(measure, "g"),
    "p_value": p_value,
}


@dataclass(frozen=True)
class _Pairs:
    """Pairs in the order of their items."""

    run: StoredRun
    items: FrequentItems
    cells: Counts
    """Four rows: the first items, the second, their counts, and their itemset ids."""

    def __len__(self) -> int:
        return int(self.cells.shape[1])

    @property
    def sides(self) -> Counts:
        return self.cells[:2]

    @property
    def counts(self) -> Counts:
        return np.asarray(self.cells[2])

    @property
    def itemset_ids(self) -> Counts:
        """0 for a pair that is not frequent."""
        return np.asarray(self.cells[3])

    @property
    def table(self) -> Table:
        first, second = self.items.counts[self.sides]
        return Table(self.run.record.n_baskets, first, second, self.counts)

    def where(self, rows: Marks | Positions) -> "_Pairs":
        return _Pairs(self.run, self.items, self.cells[:, rows])

    def values(self, name: str) -> Floats | Counts:
        if name in TOTALS:
            return total_of(self.run, name, self.itemset_ids)
        return _MEASURES[name](self.table)


def select_pairs(run: StoredRun, wanted: PairFilter) -> Rows[Pair]:
    check_options(wanted, PairFilter)
    ranking, limit = _ranking(run, wanted), wanted.get("limit")
    items = load_frequent_items(run)
    is_wanted = _item_filter(run, items, wanted)
    frequent = _frequent_pairs(run, items)
    total, leaders = 0, [frequent.cells[:, :0]]
    for some in _below_chance(frequent) if wanted.get("substitutes") else [frequent]:
        some = some.where(is_wanted(some.sides))
        some = some.where(ranking.passing(some.values, len(some)))
        if wanted.get("significant"):
            n_tested = sum(level.n_candidates for level in run.levels[1:2])
            some = some.where(is_significant(p_value(some.table), n_tested, wanted))
        total += len(some)
        if limit is not None:  # Memory then follows the limit, and not the square of the items.
            some = some.where(np.sort(ranking.order(some.values, some.counts, max(0, limit))))
        leaders.append(some.cells)
    pairs = _Pairs(run, items, np.concatenate(leaders, axis=1))

    def pages(n_rows: int) -> Iterator[Page]:
        for own in in_pages(ranking.order(pairs.values, pairs.counts, n_rows), n_rows):
            yield _page(pairs.where(own))

    return Rows(Pair, total, limit, pages, [run])


def _ranking(run: StoredRun, wanted: PairFilter) -> Ranking:
    substitutes, is_signed = wanted.get("substitutes"), wanted.get("sort") in (None, "g", "lift")
    if substitutes and is_signed and wanted.get("ascending") is None:
        wanted = {**wanted, "ascending": True}
    ranking = Ranking.of(wanted, [*_MEASURES, *TOTALS], "g")
    if substitutes and ranking.measures & TOTALS.keys():
        raise UsageError(
            "Only frequent pairs have money and customers, so --substitutes cannot go by them."
        )
    check_totals(run, ranking)
    return ranking


def _item_filter(
    run: StoredRun, items: FrequentItems, wanted: PairFilter
) -> Callable[[Counts], Marks]:
    """Give the test of a pair's two items. An item never comes with a category."""
    modes = [name for name in ("across", "within", "categories") if wanted.get(name)]
    if len(modes) > 1:
        raise UsageError(f"--{modes[0]} and --{modes[1]} contradict each other. Give one of them.")
    if modes and not items.is_category.any():
        raise UsageError(
            f"--{modes[0]} needs categories, and run {run.run_id} has none. "
            "Mine with --category COLUMN; `apriori-db inspect` finds that column."
        )
    of_categories = modes == ["categories"]
    groups = groups_named(run, wanted, prefer_category=of_categories)
    for group in groups:
        _check_group(run, group, of_categories)

    def is_wanted(sides: Counts) -> Marks:
        categories = items.categories[sides]
        kept: Marks = (items.is_category[sides] == of_categories).all(axis=0)
        if modes in (["across"], ["within"]):
            kept &= (categories >= 0).all(axis=0)
            kept &= (categories[0] == categories[1]) == (modes == ["within"])
        for group in groups:
            kept &= (np.isin(sides, group) | np.isin(categories, group)).any(axis=0)
        return kept

    return is_wanted


def _check_group(run: StoredRun, group: list[int], of_categories: bool) -> None:
    label = run.universe.labels[group[0]]
    if of_categories and not run.universe.is_category[group].any():
        raise UsageError(f"{label!r} is an item, and --categories lists pairs of categories.")
    if run.items.support_counts[group].max() < run.record.min_count:
        log.info("%r is not frequent, so it is in no pair. `partners` answers for it.", label)


def _frequent_pairs(run: StoredRun, items: FrequentItems) -> _Pairs:
    if run.options["max_size"] == 1:
        raise UsageError(f"Run {run.run_id} stopped at --max-size 1, so it counted no pair.")
    pairs = run.frequent(2)
    ids = run.first_id(2) + np.arange(len(pairs))
    return _Pairs(run, items, np.vstack((pairs.itemsets.T, pairs.counts, ids)))


def _below_chance(frequent: _Pairs) -> Iterator[_Pairs]:
    """Yield, some at a time, every candidate pair that is in fewer baskets than chance gives."""
    run, items = frequent.run, frequent.items
    ids = run.frequent_items.astype(np.int64)
    step = max(1, _CELLS_AT_ONCE // max(1, len(ids)))
    for start in range(0, len(ids), step):
        firsts = ids[start : start + step]
        counts, itemset_ids = np.zeros((2, len(firsts), len(ids)), np.int64)
        rejected = run.rejected_pairs(range(start, start + step))
        rows, columns = ids.searchsorted(rejected.itemsets.T)
        counts[rows - start, columns] = rejected.counts
        own = frequent.where(np.isin(frequent.sides[0], firsts))
        rows, columns = ids.searchsorted(own.sides)
        counts[rows - start, columns] = own.counts
        itemset_ids[rows - start, columns] = own.itemset_ids
        by_chance = np.outer(items.counts[firsts], items.counts[ids])
        is_below = (counts * run.record.n_baskets < by_chance) & (firsts[:, None] < ids)
        rows, columns = np.nonzero(is_below)
        cells = firsts[rows], ids[columns], counts[is_below], itemset_ids[is_below]
        yield _Pairs(run, items, np.vstack(cells))


def _page(pairs: _Pairs) -> Page:
    items, table = pairs.items, pairs.table
    used, places = np.unique(pairs.sides, return_inverse=True)
    names = (
        [items.texts[item] for item in used.tolist()],
        [items.labels[item] for item in used.tolist()],
        [category_value(items.texts[c]) if c >= 0 else None for c in items.categories[used]],
    )
    shown = "support_count", "expected_count", "lift", "confidence_ab", "confidence_ba", "g"
    return (
        *(pa.array(own, pa.string()).take(side) for own in names for side in places),
        *(_MEASURES[name](table) for name in shown),
        *total_columns(pairs.run, pairs.itemset_ids),
        table.x,
        table.y,
        p_value(table),
    )
