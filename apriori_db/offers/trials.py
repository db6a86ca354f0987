"""Trying offers on baskets that they were not made from."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Part, PartLoader
from apriori_db.mining.universe import Universe
from apriori_db.offers.sales import Sales

N_UNPROMPTED = 20
"""Customers buy so many best-sellers whether they are offered or not."""


def trials_in(parts: Iterable[PartLoader], universe: Universe) -> Iterator[Part]:
    """Give the baskets of two or more items that are not excluded, by the run's item ids."""
    ids = np.flatnonzero(~universe.is_category).astype(np.int32)
    for load in parts:
        baskets, items = load().lines_of(~universe.excluded[ids])
        sizes = np.bincount(baskets)
        yield Part(sizes[sizes > 1], ids[items[sizes[baskets] > 1]])


def score(offers: NDArray[np.int32], sales: Sales, trials: Iterable[Part]) -> tuple[int, int, int]:
    """Count the trials, the hits, and the hits by an offer beyond the best-sellers.

    A trial is one item of a basket. It hits if one of the item's offers is in that basket.
    """
    is_beyond = ~np.isin(np.arange(len(offers)), sales.best_sellers[:N_UNPROMPTED])
    n_trials = n_hits = n_beyond = 0
    for part in trials:
        baskets = part.basket_of_line().astype(np.int64) << 32
        lines, (hits, beyond) = baskets | part.items, np.zeros((2, len(baskets)), bool)
        for column in offers.T:
            wanted = baskets | (offered := column[part.items])
            is_there = lines.take(lines.searchsorted(wanted), mode="clip") == wanted
            hits |= is_there
            beyond |= is_there & is_beyond[offered]
        n_trials += len(lines)
        n_hits += int(hits.sum())
        n_beyond += int(beyond.sum())
    return n_trials, n_hits, n_beyond
