"""Filtering and ordering rows by their measures, the same way for every kind of row."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import UsageError, suggest
from apriori_db.mining.levels import Counts, Positions
from apriori_db.mining.settings import Share, check_count
from apriori_db.results.columns import MONEY_PLACES

Marks = NDArray[np.bool_]
Values = Callable[[str], NDArray[Any]]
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


@dataclass(frozen=True)
class Ranking:
    """The bounds that rows must keep, and their order."""

    floors: list[tuple[str, float]]
    ceilings: list[tuple[str, float]]
    sort: str
    ascending: bool

    @classmethod
    def of(cls, wanted: Mapping[str, Any], measures: Collection[str], sort: str) -> "Ranking":
        at_least, at_most = wanted.get("at_least", {}), wanted.get("at_most", {})
        sort, ascending = wanted.get("sort") or sort, wanted.get("ascending")
        for name in (sort, *at_least, *at_most):
            check_measure(name, measures)
        floors = [(name, _bound(name, each, math.ceil)) for name, each in at_least.items()]
        ceilings = [(name, _bound(name, each, math.floor)) for name, each in at_most.items()]
        if (least := wanted.get("min_customers")) is not None:
            check_count(least, "--min-customers")
            floors.append(("n_customers", least))
        return cls(floors, ceilings, sort, is_ascending(sort, ascending))

    @property
    def measures(self) -> set[str]:
        return {self.sort, *(name for name, _ in self.floors + self.ceilings)}

    def passing(self, values: Values, n_rows: int) -> Marks:
        """Mark the rows within all bounds. An undefined value never passes."""
        passes = np.ones(n_rows, bool)
        for name, least in self.floors:
            passes &= values(name) >= least
        for name, most in self.ceilings:
            passes &= values(name) <= most
        return passes

    def order(self, values: Values, counts: Counts, n_first: int | None = None) -> Positions:
        """Order the rows, or just the first few. Ties go by count, and then stay as they stand."""
        keys = values(self.sort) if self.ascending else -values(self.sort)
        rows = np.arange(len(keys))
        if n_first is not None and n_first < len(keys):
            rows = np.flatnonzero(~(keys > np.partition(keys, n_first)[n_first]))
        rows = rows[by_falling_count(counts[rows])]
        return rows[np.argsort(keys[rows], kind="stable")][:n_first]


def by_falling_count(counts: Counts) -> Positions:
    """Order by count, greatest first, and leave ties as they stand."""
    most = counts.max(initial=0)
    return np.argsort((most - counts).astype(np.min_scalar_type(most)), kind="stable")


def is_ascending(sort: str, ascending: bool | None) -> bool:
    return sort in _LOWER_IS_STRONGER if ascending is None else ascending


def check_measure(name: str, measures: Collection[str]) -> None:
    if name not in measures:
        raise UsageError(f"There is no measure {name!r}. {suggest(name, measures)}")


def check_options(wanted: Mapping[str, object], kind: Any) -> None:
    """Refuse the options that a TypedDict does not declare."""
    for name in wanted.keys() - (known := kind.__annotations__).keys():
        raise UsageError(f"There is no option {name!r}. {suggest(name, known)}")


def is_significant(chances: NDArray[np.float64], n_tested: int, wanted: Tested) -> Marks:
    """Test each chance at `alpha` shared among all the tests (Bonferroni's correction)."""
    if not 0 < (alpha := _number(given := wanted.get("alpha", 0.05), "--alpha")) <= 1:
        raise UsageError(f"--alpha takes a chance above 0 and at most 1, not {given}.")
    return chances * n_tested <= float(alpha)


def _bound(name: str, given: Share, rounded: Callable[[Decimal], int]) -> float:
    if name in _NO_SHARES and "%" in str(given):
        raise UsageError(f"{name} is no share, so its bound is a plain number, not {given}.")
    number = _number(given, f"A bound of {name}")
    if name in _SHARES and number > 1 and "%" not in str(given):
        raise UsageError(f"{name} is a share, at most 1. For a percentage write {given}%.")
    if name in _MONEY and abs(number) < 2**63:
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
