"""From the names that people type to a run's items. No question guesses among several."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import LedgerError, UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import as_names
from apriori_db.mining.universe import Universe

log = logging.getLogger(__name__)
_MOST_CHOICES = 20


class Containing(TypedDict, total=False):
    containing: Sequence[str]
    containing_any: Sequence[str]


class Sized(Containing, total=False):
    min_size: int | None
    max_size: int | None


def find_item(run: StoredRun, name: str) -> int | None:
    """Find the one item that a name stands for, if there is any."""
    if len(found := run.universe.named(name)) > 1:
        raise _too_many_in(run, name, found)
    return found[0] if found else None


def _too_many_in(run: StoredRun, name: str, items: list[int]) -> UsageError:
    counts = run.items.support_counts
    return too_many(name, {run.universe.texts[item]: counts[item] for item in items}, [run])


def too_many(name: str, counts: Mapping[str, int], runs: Sequence[StoredRun]) -> UsageError:
    """List the items that a name could mean, each with its baskets, or below 0 if excluded."""
    choices = [
        f"{text!r} " + ("(excluded)" if counts[text] < 0 else f"(in {counts[text]:,})")
        for text in sorted(counts, key=lambda text: -counts[text])
    ]
    if rest := choices[_MOST_CHOICES:]:
        choices[_MOST_CHOICES:] = [f"and {len(rest):,} more"]
    n_baskets = sum(run.record.n_baskets for run in runs)
    return UsageError(
        f"{name!r} names several items of the {n_baskets:,} baskets: {', '.join(choices)}. "
        "Give one of those."
    )


def items_named(run: StoredRun, names: Sequence[str]) -> list[int]:
    """Give the items in order, each once. An unknown name is refused."""
    return [item for (item,) in groups_named(run, {"containing": names})]


def items_withheld(run: StoredRun, names: Sequence[str]) -> list[int]:
    """Give all that the names of an `--exclude` stand for, a category's items included.

    A list of what is out of stock may well name a product that never sold, so that is only noted.
    """
    items = []
    for name in names:
        if not (named := run.universe.named(name)):
            log.warning("In --exclude: %s", run.universe.unknown(name))
        items += named
    return items and [*items, *np.flatnonzero(np.isin(run.universe.categories, items)).tolist()]


def groups_named(
    run: StoredRun,
    wanted: Mapping[str, Any],
    option: str = "containing",
    *,
    prefer_category: bool = False,
) -> list[list[int]]:
    """Read an option and its `_any` twin as groups of a run's items."""

    def in_full(name: str) -> str:
        found = run.universe.categories_named(name) if prefer_category else []
        return run.universe.texts[found[0]] if len(found) == 1 else name

    all_of, any_of = (
        [in_full(name) for name in as_names(wanted.get(own))] for own in (option, f"{option}_any")
    )
    return groups_in(run.universe, all_of, any_of, partial(_too_many_in, run))


def groups_in(
    universe: Universe,
    all_of: Sequence[str],
    any_of: Sequence[str],
    refusal: Callable[[str, list[int]], UsageError],
) -> list[list[int]]:
    """Give groups of items, of each of which one is required. An unknown name is refused.

    A shared label stands for all its items among `any_of`, and meets the `refusal` among `all_of`.
    """
    found = {name: universe.named(name) for name in (*all_of, *any_of)}
    for name, items in found.items():
        if not items:
            raise LedgerError(universe.unknown(name))
        if len(items) > 1 and name in all_of:
            raise refusal(name, items)
    groups = [[item] for item in sorted({found[name][0] for name in all_of})]
    if any_of:
        groups.append(sorted({item for name in any_of for item in found[name]}))
    return groups


def holding(itemsets: NDArray[np.integer], groups: list[list[int]]) -> NDArray[np.bool_]:
    """Mark the itemsets that hold an item of each group."""
    holds = np.ones(len(itemsets), bool)
    for group in groups:
        holds &= np.isin(itemsets, group).any(axis=1)
    return holds
