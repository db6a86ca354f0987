"""What an auditor looks for on the page: the near misses, and the run's settings."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from apriori_db.errors import hide_passwords
from apriori_db.ledger.reading import RunInfo
from apriori_db.mining.levels import Counted
from apriori_db.options import flag_of
from apriori_db.results.ranking import by_falling_count

MAX_NEAR_MISSES = 12


class NearMisses(NamedTuple):
    shown: list[tuple[list[int], int]]
    """Each one's items and count."""
    n_tied: int
    """How many more have the count of the last."""


def near_misses(rejected: Iterable[Counted]) -> NearMisses:
    """Give the rejected candidates with the greatest counts, the shorter first among equals."""
    shown, all_counts = [], []
    for level in rejected:
        best = level.where(by_falling_count(level.counts)[:MAX_NEAR_MISSES])
        best = best.where(best.counts > 0)
        shown += list(zip(best.itemsets.tolist(), best.counts.tolist(), strict=True))
        all_counts.append(level.counts)
    shown = sorted(shown, key=lambda miss: -miss[1])[:MAX_NEAR_MISSES]
    n_as_near = sum(np.count_nonzero(own >= shown[-1][1]) for own in all_counts) if shown else 0
    return NearMisses(shown, int(n_as_near) - len(shown))


def settings(info: RunInfo) -> dict[str, str]:
    facts: dict[str, Any] = {
        "source": info.source,
        **{flag_of(name): value for name, value in info.options.items()},
        "engine": info.engine,
        "rows dropped": info.n_rows_dropped,
        "group": info.by_value,
        "built on run": info.parent_run_id,
        "fingerprint": info.fingerprint,
        "started": info.started_at,
        "finished": info.finished_at,
        "apriori-db": info.version,
    }
    return {
        name: hide_passwords(_worded(value))
        for name, value in facts.items()
        if value not in (None, [])
    }


def _worded(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(value) if isinstance(value, list) else str(value)
