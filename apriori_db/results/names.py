"""From the names that people type to a run's items. No question guesses among several."""

from collections.abc import Sequence

from apriori_db.errors import LedgerError, UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import as_names

_MOST_CHOICES = 20


def find_item(run: StoredRun, name: str) -> int | None:
    """Find the one item that a name stands for, if there is any."""
    found, counts = run.universe.named(name), run.items.support_counts
    if len(found) < 2:
        return found[0] if found else None
    choices = [
        f"{run.universe.texts[item]!r} "
        + ("(excluded)" if counts[item] < 0 else f"(in {counts[item]:,})")
        for item in sorted(found, key=lambda item: -counts[item])
    ]
    if rest := choices[_MOST_CHOICES:]:
        choices[_MOST_CHOICES:] = [f"and {len(rest):,} more"]
    raise UsageError(
        f"{name!r} names several items of the {run.record.n_baskets:,} baskets: "
        f"{', '.join(choices)}. Give one of those."
    )


def items_named(run: StoredRun, names: Sequence[str]) -> list[int]:
    """Give the items in order, each once. An unknown name is refused."""
    items = set()
    for name in as_names(names):
        if (item := find_item(run, name)) is None:
            raise LedgerError(run.universe.unknown(name))
        items.add(item)
    return sorted(items)
