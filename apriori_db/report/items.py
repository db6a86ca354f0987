"""The items that can be chosen on the page, and their offers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Positions
from apriori_db.mining.universe import Universe, category_value
from apriori_db.report.columns import Columns, item_ids, listed
from apriori_db.report.commands import shell_word
from apriori_db.report.text import visible
from apriori_db.results.labels import readable_names
from apriori_db.results.offers import select_offers
from apriori_db.results.ranking import by_falling_count

MAX_NAMED = 100_000
MAX_DETAILED = 5_000
MAX_OFFERS = 10


def item_names(universe: Universe) -> list[str]:
    names = list(zip(universe.texts, universe.labels, strict=True))
    return list(map(visible, map(readable_names(names).__getitem__, names)))


def best_sellers(run: StoredRun, n_items: int) -> Positions:
    return by_falling_count(run.items.support_counts + 1)[:n_items]


def item_table(
    run: StoredRun, names: list[str], needed: list[int], **more: NDArray[Any]
) -> Columns:
    """List the best-sellers, and all that other tables refer to. `more` columns go by item id."""
    universe = run.universe
    categories = np.flatnonzero(universe.is_category)
    referred = np.concatenate((run.frequent_items, categories, np.array(needed, np.int64)))
    ids = np.union1d(best_sellers(run, MAX_NAMED), referred)
    texts = [universe.texts[item] for item in ids.tolist()]
    shown, keys = [names[item] for item in ids.tolist()], list(map(visible, texts))
    for place in ids.searchsorted(categories).tolist():
        shown[place] = category_value(shown[place])
    return {
        "id": ids.tolist(),
        "name": shown,
        "key": _unless_same(keys, shown),
        "word": _unless_same(list(map(shell_word, texts)), keys),
        "count": run.items.support_counts[ids].tolist(),
        "category": universe.categories[ids].tolist(),
        "is_category": universe.is_category[ids].astype(int).tolist(),
        **{name: values[ids].astype(int).tolist() for name, values in more.items()},
    }


def _unless_same(texts: list[str], others: list[str]) -> list[str | None]:
    return [None if text == other else text for text, other in zip(texts, others, strict=True)]


def offer_table(run: StoredRun, items: Positions) -> Columns:
    universe = run.universe
    items = items[~(universe.is_category | universe.excluded)[items]]
    offers = select_offers(run, [universe.texts[item] for item in items.tolist()]).to_arrow()
    offers = offers.filter(offers["rank"].to_numpy() <= MAX_OFFERS)
    return {
        "item": item_ids(universe, offers["item"]).tolist(),
        "other": item_ids(universe, offers["offer"]).tolist(),
        **listed(offers, ["support_count", "confidence", "lift", "reason"]),
    }
