"""The figures that help to choose a threshold, before any mining."""

from dataclasses import dataclass
from decimal import ROUND_DOWN, Context

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Dataset, Part
from apriori_db.watch import Watch

_TOP_ITEMS = 10
_PAIRED_ITEMS = 100
_WANTED_PAIRS = 20
_BASKETS_AT_ONCE = 16_384


@dataclass(frozen=True)
class BasketSizes:
    """Numbers of distinct items in a basket."""

    median: int
    mean: float
    largest: int
    n_single: int
    """How many baskets hold just one item."""


@dataclass(frozen=True)
class TopItem:
    item: str
    label: str
    support_count: int
    support: float


def top_items(dataset: Dataset) -> tuple[TopItem, ...]:
    items = dataset.items
    return tuple(
        TopItem(items.texts[n], items.labels[n] or items.texts[n], count, count / dataset.n_baskets)
        for n in _commonest(dataset, _TOP_ITEMS)
        for count in [int(items.support_counts[n])]
    )


def sizes_and_threshold(dataset: Dataset, watch: Watch) -> tuple[BasketSizes, str]:
    """Measure the baskets, and find a support that some pairs of the commonest items reach."""
    paired = _commonest(dataset, _PAIRED_ITEMS)
    places = np.full(len(dataset.items.texts), -1)
    places[paired] = np.arange(len(paired))
    together = np.zeros((len(paired), len(paired)), np.int64)
    of_size = np.zeros(len(places) + 1, np.int64)
    watch.stage("Measuring baskets", len(dataset.parts))
    for load in dataset.parts:
        part = load()
        of_size += np.bincount(part.sizes, minlength=len(of_size))
        _add_pairs(together, part, places)
        watch.advance()
    sizes = BasketSizes(
        median=int(np.searchsorted(np.cumsum(of_size), dataset.n_baskets / 2)),
        mean=dataset.n_lines / dataset.n_baskets,
        largest=int(np.flatnonzero(of_size)[-1]),
        n_single=int(of_size[1]),
    )
    best = sorted(together[np.triu_indices(len(paired), 1)].tolist(), reverse=True)[:_WANTED_PAIRS]
    count = min((count for count in best if count > 1), default=1)  # Once is no pattern.
    percent = Context(prec=2, rounding=ROUND_DOWN).divide(100 * count, dataset.n_baskets)
    return sizes, f"{percent.normalize():f}%"


def _commonest(dataset: Dataset, most: int) -> list[int]:
    ids: list[int] = np.argsort(-dataset.items.support_counts, kind="stable")[:most].tolist()
    return ids


def _add_pairs(together: NDArray[np.int64], part: Part, places: NDArray[np.int64]) -> None:
    columns = places[part.items]
    holds = np.zeros((len(part.sizes), len(together)), np.bool_)
    holds[part.basket_of_line()[columns >= 0], columns[columns >= 0]] = True
    for start in range(0, len(holds), _BASKETS_AT_ONCE):
        some = holds[start : start + _BASKETS_AT_ONCE].astype(np.float32)
        together += (some.T @ some).astype(np.int64)
