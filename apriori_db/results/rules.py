"""A run's rules with their measures: finding, filtering and ordering them."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.errors import UsageError, suggest
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Lattice, Positions
from apriori_db.mining.measures import MEASURES, Floats, Table, measure
from apriori_db.mining.rules import RuleSet, derive_rules, improvement
from apriori_db.mining.settings import Share, check_count, exact_share
from apriori_db.results.columns import as_lists, named
from apriori_db.results.names import items_named
from apriori_db.results.rows import Page, Rows, by_falling_count, in_pages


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


class RuleFilter(TypedDict, total=False):
    """Which rules to list, and in what order. Each has the meaning of its command-line twin."""

    containing: Sequence[str]
    antecedent: Sequence[str]
    consequent: Sequence[str]
    min_size: int | None
    max_size: int | None
    at_least: Mapping[str, float]
    at_most: Mapping[str, float]
    non_redundant: bool
    significant: bool
    alpha: float
    sort: str
    ascending: bool | None
    limit: int | None


SORTABLE = (*MEASURES, "improvement", "support_count")
_LOWER_IS_STRONGER = ("fisher_p", "imbalance_ratio")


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
    if name not in SORTABLE:
        raise UsageError(f"There is no measure {name!r}. {suggest(name, SORTABLE)}")
    if name == "improvement":
        return improvement(rules, n_baskets)
    if name == "support_count":
        return rules.counts[2].astype(float)
    return measure(name, Table(n_baskets, *rules.counts))


def strongest_first(rules: RuleSet, n_baskets: int, sort: str, ascending: bool | None) -> Positions:
    """Order by a measure, undefined values last; ties go by count and then by items."""
    values = values_of(sort, rules, n_baskets)
    ascending = sort in _LOWER_IS_STRONGER if ascending is None else ascending
    by_items = np.argsort(rules.antecedents.astype(np.int64) << 32 | rules.consequents)
    order = by_items[by_falling_count(rules.counts[2][by_items])]
    return order[np.argsort((values if ascending else -values)[order], kind="stable")]


def select_rules(run: StoredRun, rules: RuleSet, wanted: RuleFilter) -> Rows[Rule]:
    for name in wanted.keys() - (known := RuleFilter.__annotations__).keys():
        raise UsageError(f"There is no option {name!r}. {suggest(name, known)}")
    n_baskets, n_tested = run.record.n_baskets, len(rules)
    lattice, sizes = rules.lattice, rules.lattice.sizes_by_id

    def holding(names: Sequence[str]) -> NDArray[np.bool_]:
        """Mark, by id, the itemsets that hold all the named items."""
        holds = np.ones(len(sizes), bool)
        for item in items_named(run, names):
            holds &= (lattice.items_by_id == item).any(axis=1)
        return holds

    fitting = (sizes >= (wanted.get("min_size") or 0)) & (
        sizes <= (wanted.get("max_size") or np.inf)
    )
    rules = rules.where(
        (fitting & holding(wanted.get("containing", ())))[rules.itemsets]
        & holding(wanted.get("antecedent", ()))[rules.antecedents]
        & holding(wanted.get("consequent", ()))[rules.consequents]
    )
    for name, least in wanted.get("at_least", {}).items():
        rules = rules.where(values_of(name, rules, n_baskets) >= least)
    for name, most in wanted.get("at_most", {}).items():
        rules = rules.where(values_of(name, rules, n_baskets) <= most)
    if wanted.get("non_redundant"):
        rules = rules.where(improvement(rules, n_baskets) > 0)
    if wanted.get("significant"):
        if not 0 < (alpha := wanted.get("alpha", 0.05)) <= 1:
            raise UsageError(f"--alpha takes a chance above 0 and at most 1, not {alpha}.")
        rules = rules.where(values_of("fisher_p", rules, n_baskets) * n_tested <= alpha)
    sort = wanted.get("sort", "lift")
    values_of(sort, rules.where(slice(0)), n_baskets)  # A wrong name is refused now, not on use.

    def pages(n_rows: int) -> Iterator[Page]:
        order = strongest_first(rules, n_baskets, sort, wanted.get("ascending"))
        for own in in_pages(order, n_rows):
            some = rules.where(own)
            x, y, xy = some.counts
            measures = [values_of(name, some, n_baskets) for name in (*MEASURES, "improvement")]
            yield *sides(run, some), xy, x, y, x / n_baskets, y / n_baskets, *measures

    return Rows(Rule, len(rules), wanted.get("limit"), pages)


def sides(run: StoredRun, rules: RuleSet) -> list[pa.ListArray]:
    """Give the antecedents and consequents as items, and then as labels."""
    ids, places = np.unique([rules.antecedents, rules.consequents], return_inverse=True)
    distinct = as_lists(rules.lattice.items_by_id[ids])
    names = named(distinct, run.universe.texts, run.universe.labels)
    return [own.take(side) for own in names for side in places]
