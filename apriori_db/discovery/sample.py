"""Some values of a column, and what they say of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, pairwise
from statistics import median

from apriori_db.discovery import hints

_COMPARISONS = 1000
CURRENCIES = "$€£"
MINUSES = "\N{MINUS SIGN}("
"""What may stand for a hyphen before a negative number. One may also follow the number."""
_NUMBER = re.compile(
    rf"""
    [-+{MINUSES}]? (?: {hints.CURRENCY} (?: \s | (?<!\w) | (?=\d+[.,]\d) ) )? -?
    (?P<whole> 0 | [1-9]\d* | [1-9]\d{{0,2}} (?:[.,\s]\d{{3}})+ (?=[.,]\d\d?(?!\d|[.,])) )
    (?: [.,] (?P<fraction>\d+) )?
    (?P<exponent> [eE] (?(fraction)[-+]?|[-+]) \d\d? )?  # 12E4 is likelier a code.
    (?: \s?{hints.CURRENCY} )? [-)]?
    """,
    re.VERBOSE,
)
_DAY = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})(?=[ T]|$)")
_TIME = re.compile(r"\d\d?:\d\d")
_WORDS = re.compile(r"(^|\s)[^\W\d_]{2,}[,.']?(\s|$)")


class Sample:
    """The values are text, with the empty text for NULL."""

    def __init__(self, name: str, values: Sequence[str]) -> None:
        self.name, self.values = name, values
        self.counts = Counter(filter(None, values))
        self.n_filled = self.counts.total()
        self.filled = self.n_filled / max(len(values), 1)

    def sounds_like(self, *kinds: hints.Hint) -> bool:
        return any(self.name in kind for kind in kinds)

    def mostly(self, test: Callable[[str], object], share: float = 0.9) -> bool:
        """Whether the test holds for that share of the values."""
        values = self._spread
        return bool(values) and sum(bool(test(value)) for value in values) >= share * len(values)

    @cached_property
    def _spread(self) -> list[str]:
        return [value for value in self.values if value][:: self.n_filled // 300 + 1]

    @cached_property
    def numbers(self) -> list[float]:
        """Some of the values, if they are numbers. `007` is not one."""
        if not self.mostly(_NUMBER.fullmatch, 0.98):
            return []
        return [_number(found) for found in map(_NUMBER.fullmatch, self._spread) if found]

    @cached_property
    def is_moment(self) -> bool:
        if self.numbers:
            return self.name in hints.MOMENT and median(self.numbers) > 1e7
        return self.mostly(_DAY.match) or self.mostly(_TIME.match)

    @cached_property
    def days(self) -> list[str]:
        return [day[0] if (day := _DAY.match(value)) else "" for value in self.values]

    @cached_property
    def is_wordy(self) -> bool:
        """Whether it reads as names, not as codes."""
        is_code = self.name in hints.KEY and self.mostly(lambda v: v.isupper() and " " not in v)
        return not (is_code or self.is_moment) and self.mostly(_WORDS.search, 0.7)

    @property
    def is_unique(self) -> bool:
        return len(self.counts) == self.n_filled

    @cached_property
    def repeats(self) -> list[tuple[int, int]]:
        """Some rows whose value was seen before, each with the row where it first was."""
        first: dict[str, int] = {}
        pairs = [(row, first.setdefault(v, row)) for row, v in enumerate(self.values) if v]
        pairs = [(row, earlier) for row, earlier in pairs if row != earlier]
        return pairs[:: len(pairs) // _COMPARISONS + 1]

    @cached_property
    def places(self) -> list[int]:
        """For each row, its number among the rows with the same value."""
        counters: dict[str, Iterator[int]] = defaultdict(lambda: count(1))
        return [next(counters[value]) for value in self.values]

    @cached_property
    def togetherness(self) -> float:
        """The share of repeated values that directly follow their like."""
        adjacent = sum(a == b for a, b in pairwise(filter(None, self.values)))
        return adjacent / max(self.n_filled - len(self.counts), 1)

    @cached_property
    def chance(self) -> float:
        """How often two rows taken at random agree."""
        agreeing = sum(n * (n - 1) for n in self.counts.values())
        return agreeing / max(self.n_filled * (self.n_filled - 1), 1)

    def agreement(self, values: Sequence[str]) -> float | None:
        """How often rows that agree here agree in `values` too; None if no two can be compared."""
        same = [values[a] == values[b] for a, b in self.repeats if values[a] and values[b]]
        return sum(same) / len(same) if same else None

    def determines(self, other: "Sample", share: float = 0.9) -> bool:
        return other is not self and (self.agreement(other.values) or 0) >= share


def _number(found: re.Match[str]) -> float:
    whole = re.sub(r"\D", "", found["whole"])
    size = float(f"{whole}.{found['fraction'] or 0}{found['exponent'] or ''}")
    signs = found[0][: found.start("whole")] + found[0][-1]
    return size if set(signs).isdisjoint(f"-{MINUSES}") else -size
