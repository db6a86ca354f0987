"""Filtering and ordering rows by their measures, the same way for every kind of row."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from decimal import Decimal
from fractions import Fraction
from operator import ge, gt, le
from typing import Any, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import UsageError, suggest
from apriori_db.mining.levels import Counted, Counts, Positions
from apriori_db.mining.rules import RuleSet
from apriori_db.mining.settings import Share, check_count
from apriori_db.results.columns import MONEY_PLACES
from apriori_db.results.rows import in_pages

Marks = NDArray[np.bool_]
Found = TypeVar("Found", Counted, RuleSet)
Values = Callable[[Found, str], NDArray[Any]]
"""Gives a measure's value for each of some rows. Money is in ten-thousandths."""

_MONEY = ("revenue", "basket_revenue")
_LOWER_IS_STRONGER = ("fisher_p", "p_value", "imbalance_ratio")
_SHARES = ("support", "confidence", "confidence_ab", "confidence_ba")
_NO_SHARES = (*_MONEY, "n_customers", "support_count", "expected_count", "g")


class Ranked(TypedDict, total=False):
    at_least: Mapping[str, Share]
    at_most: Mapping[str, Share]
    sort: str
    ascending: bool | None
    limit: int | None


class Tested(TypedDict, total=False):
    significant: bool
    alpha: Share


class Totalled(Ranked, total=False):
    min_customers: int | None


class Ranking:
    """The bounds that rows must keep, and their order: by `sort`, unless another is wanted."""

    def __init__(self, wanted: Mapping[str, Any], measures: Collection[str], sort: str = "g"):
        at_least, at_most = wanted.get("at_least") or {}, wanted.get("at_most") or {}
        self.sort: str = wanted.get("sort") or sort
        for name in (self.sort, *at_least, *at_most):
            if name not in measures:
                raise UsageError(f"There is no measure {name!r}. {suggest(name, measures)}")
        ascending = wanted.get("ascending")
        self.ascending = self.sort in _LOWER_IS_STRONGER if ascending is None else ascending
        self.bounds = [(name, ge, _bound(name, each, math.ceil)) for name, each in at_least.items()]
        self.bounds += [
            (name, le, _bound(name, each, math.floor)) for name, each in at_most.items()
        ]
        if (least := wanted.get("min_customers")) is not None:
            check_count(least, "--min-customers")
            self.bounds.append(("n_customers", ge, least))
        if wanted.get("non_redundant"):
            self.bounds.append(("improvement", gt, 0))
        self.measures = {self.sort, *(name for name, _, _ in self.bounds)}
        self._wanted = wanted

    def passing(self, rows: Found, values: Values[Found], n_tested: int) -> Found:
        """Keep the rows within all bounds, which an undefined value never is."""
        for name, compare, bound in self.bounds:
            rows = rows.where(compare(values(rows, name), bound))
        if self._wanted.get("significant"):
            rows = rows.where(is_significant(values(rows, "p_value"), n_tested, self._wanted))
        return rows

    def order(self, rows: Found, values: Values[Found], n_first: int | None = None) -> Positions:
        """Order the rows, or just the first few. Ties go by count, and then stay as they stand."""
        keys = values(rows, self.sort) if self.ascending else -values(rows, self.sort)
        places = np.arange(len(keys))
        if n_first is not None and n_first < len(keys):
            places = np.flatnonzero(~(keys > np.partition(keys, n_first)[n_first]))
        places = places[by_falling_count(values(rows, "support_count")[places])]
        return places[np.argsort(keys[places], kind="stable")][:n_first]

    def pages(self, rows: Found, values: Values[Found], n_first: int) -> Iterator[Found]:
        return map(rows.where, in_pages(self.order(rows, values, n_first), n_first))


def by_falling_count(counts: Counts) -> Positions:
    """Order by count, greatest first, and leave ties as they stand."""
    most = counts.max(initial=0)
    return np.argsort((most - counts).astype(np.min_scalar_type(most)), kind="stable")


def check_options(wanted: Mapping[str, object], kind: Any) -> None:
    """Refuse the options that a TypedDict does not declare."""
    for name in wanted.keys() - (known := kind.__annotations__).keys():
        raise UsageError(f"There is no option {name!r}. {suggest(name, known)}")


def is_significant(chances: NDArray[np.float64], n_tested: int, wanted: Mapping[str, Any]) -> Marks:
    """Test each chance at `alpha` shared among all the tests (Bonferroni's correction)."""
    if not 0 < (alpha := _number(given := wanted.get("alpha", 0.05), "--alpha")) <= 1:
        raise UsageError(f"--alpha takes a chance above 0 and at most 1, not {given}.")
    return chances * n_tested <= float(alpha)


def _bound(name: str, given: Share, rounded: Callable[[Decimal], int]) -> float:
    """Read a bound in its measure's units. Money is whole, and is `rounded` inwards."""
    if name in _NO_SHARES and "%" in str(given):
        raise UsageError(f"{name} is no share, so its bound is a plain number, not {given}.")
    number = _number(given, f"A bound of {name}")
    if name in _SHARES and number > 1 and "%" not in str(given):
        raise UsageError(f"{name} is a share, at most 1. For a percentage write {given}%.")
    if name in _MONEY and abs(number) < 2**63 // 10**MONEY_PLACES:
        return rounded(number.scaleb(MONEY_PLACES))
    return float(number)


def _number(given: Share, what: str) -> Decimal:
    typed = str(float(given) if isinstance(given, Fraction) else given).strip()
    try:
        number = Decimal(typed.removesuffix("%")) / (100 if typed.endswith("%") else 1)
    except ArithmeticError:
        number = Decimal("NaN")
    if number.is_nan():
        raise UsageError(f"{what} takes a number such as 0.6 or 60%, not {typed!r}.")
    return number
