"""A run's rules with their measures: finding, filtering and ordering them."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.errors import UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Lattice, Positions
from apriori_db.mining.measures import MEASURES, Floats, Table, measure, p_value
from apriori_db.mining.rules import RuleSet, derive_rules, improvement
from apriori_db.mining.settings import Share, check_count, exact_share
from apriori_db.results.columns import as_lists, named
from apriori_db.results.names import Sized, groups_named, holding
from apriori_db.results.ranking import (
    Ranking,
    Tested,
    check_measure,
    check_options,
    is_ascending,
    is_significant,
)
from apriori_db.results.rows import Page, Rows, in_pages
from apriori_db.results.totals import TOTALS, Totalled, check_totals, total_columns, total_of


class Rule(NamedTuple):
    """A rule and its measures. One that is undefined (0/0) is NaN."""

    antecedent: tuple[str, ...]
    consequent: tuple[str, ...]
    antecedent_labels: tuple[str, ...]
    consequent_labels: tuple[str, ...]
    support_count: int
    antecedent_count: int
    consequent_count: int
    antecedent_support: float
    consequent_support: float
    support: float
    confidence: float
    lift: float
    leverage: float
    conviction: float
    zhang: float
    jaccard: float
    kulczynski: float
    cosine: float
    certainty: float
    all_confidence: float
    imbalance_ratio: float
    odds_ratio: float
    phi: float
    fisher_p: float
    improvement: float
    g: float
    revenue: Decimal | None
    basket_revenue: Decimal | None
    n_customers: int | None


class RuleFilter(Sized, Totalled, Tested, total=False):
    """Which rules to list, and in what order. Each has the meaning of its command-line twin."""

    antecedent: Sequence[str]
    antecedent_any: Sequence[str]
    consequent: Sequence[str]
    consequent_any: Sequence[str]
    non_redundant: bool


SORTABLE = (*MEASURES, "improvement", "support_count")
_MEASURE_COLUMNS = [name for name in Rule._fields if name in (*MEASURES, "improvement")]


def rules_at(
    run: StoredRun, min_confidence: Share | None, max_rules: int | None
) -> tuple[RuleSet, Fraction]:
    """Derive the rules that reach a confidence; by default, that of the stored rules."""
    check_count(max_rules, "--max-rules")
    limit = max_rules or run.options["max_rules"]
    if min_confidence is None:
        if run.record.min_confidence is None:
            raise UsageError(f"Run {run.run_id} has no stored rules. Give --min-confidence.")
        min_confidence, limit = run.record.min_confidence, max(limit, run.record.n_rules)
    threshold = exact_share(min_confidence, "--min-confidence")
    levels = (run.frequent(level.level) for level in run.levels)
    return derive_rules(Lattice(len(run.universe)), threshold, limit, levels), threshold


def values_of(name: str, rules: RuleSet, n_baskets: int) -> Floats:
    check_measure(name, SORTABLE)
    if name == "improvement":
        return improvement(rules, n_baskets)
    if name == "support_count":
        return rules.counts[2].astype(float)
    return measure(name, Table(n_baskets, *rules.counts))


def strongest_first(rules: RuleSet, n_baskets: int, sort: str, ascending: bool | None) -> Positions:
    """Order by a measure, undefined values last; ties go by count and then by items."""
    ranking = Ranking([], [], sort, is_ascending(sort, ascending))
    by_items = _by_items(rules)
    rules = rules.where(by_items)
    return by_items[ranking.order(lambda name: values_of(name, rules, n_baskets), rules.counts[2])]


def _by_items(rules: RuleSet) -> Positions:
    return np.argsort(rules.antecedents.astype(np.int64) << 32 | rules.consequents)


def select_rules(run: StoredRun, rules: RuleSet, wanted: RuleFilter) -> Rows[Rule]:
    check_options(wanted, RuleFilter)
    check_totals(run, ranking := Ranking.of(wanted, [*SORTABLE, *TOTALS], "g"))
    n_baskets, n_tested = run.record.n_baskets, len(rules)
    lattice, sizes = rules.lattice, rules.lattice.sizes_by_id

    def values(some: RuleSet, name: str) -> NDArray[Any]:
        if name in TOTALS:
            return total_of(run, name, some.itemsets)
        return values_of(name, some, n_baskets)

    whole, left, right = (
        holding(lattice.items_by_id, groups_named(run, wanted, option))
        for option in ("containing", "antecedent", "consequent")
    )
    whole &= (sizes >= (wanted.get("min_size") or 0)) & (
        sizes <= (wanted.get("max_size") or np.inf)
    )
    rules = rules.where(whole[rules.itemsets] & left[rules.antecedents] & right[rules.consequents])
    rules = rules.where(ranking.passing(partial(values, rules), len(rules)))
    if wanted.get("non_redundant"):
        rules = rules.where(improvement(rules, n_baskets) > 0)
    if wanted.get("significant"):
        chances = p_value(Table(n_baskets, *rules.counts))
        rules = rules.where(is_significant(chances, n_tested, wanted))

    def pages(n_rows: int) -> Iterator[Page]:
        listed = rules.where(_by_items(rules))
        order = ranking.order(partial(values, listed), listed.counts[2], n_rows)
        for some in map(listed.where, in_pages(order, n_rows)):
            x, y, xy = some.counts
            measures = [values(some, name) for name in _MEASURE_COLUMNS]
            totals = total_columns(run, some.itemsets)
            yield *sides(run, some), xy, x, y, x / n_baskets, y / n_baskets, *measures, *totals

    return Rows(Rule, len(rules), wanted.get("limit"), pages, [run])


def sides(run: StoredRun, rules: RuleSet) -> list[pa.ListArray]:
    """Give the antecedents and consequents as items, and then as labels."""
    ids, places = np.unique([rules.antecedents, rules.consequents], return_inverse=True)
    distinct = as_lists(rules.lattice.items_by_id[ids])
    names = named(distinct, run.universe.texts, run.universe.labels)
    return [own.take(side) for own in names for side in places]
