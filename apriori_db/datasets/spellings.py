"""Deciding which source values are one item or one basket."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count, repeat

import numpy as np
from numpy.typing import NDArray

from apriori_db.sources.lines import BLANKS, tidy

log = logging.getLogger(__name__)
Respell = Callable[[str], str]


def respeller(tidies: bool, equals: Iterable[tuple[str, str]]) -> Respell:
    """Make the function from a value to the spelling that stands for it; "" for a blank."""
    smaller: dict[str, str] = {}

    def smallest(text: str) -> str:
        while text in smaller:
            text = smaller[text]
        return text

    for pair in equals:
        low, high = sorted(map(smallest, pair))
        if low != high:
            smaller[high] = low
    return tidy if tidies else lambda text: smallest(text) if text.strip(BLANKS) else ""


def ranks_in(ordered: list[str], texts: list[str]) -> NDArray[np.int32]:
    rank_of = dict(zip(ordered, count()))
    return np.fromiter(map(rank_of.get, texts, repeat(-1)), np.int32)


def settle_case(texts: list[str], *, merge: bool) -> list[str]:
    """Merge the items that differ only in letter case, or else report them."""
    distinct = set(texts)
    if len({text.casefold() for text in distinct}) == len(distinct):
        return texts
    by_folded = defaultdict(list)
    for text in sorted(distinct):
        by_folded[text.casefold()].append(text)
    if merge:
        return [by_folded[text.casefold()][0] for text in texts]
    alike = [spellings for spellings in by_folded.values() if len(spellings) > 1]
    log.warning(
        "%d set(s) of items differ only in letter case, such as %s. They are kept apart; "
        "--ignore-case merges them.",
        len(alike),
        " and ".join(map(repr, alike[0][:2])),
    )
    return texts
