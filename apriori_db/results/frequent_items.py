"""The items that a run's itemsets are made of, which are few beside all that a shop sells."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import func, select

from apriori_db.ledger import schema
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counts


class FrequentItems(NamedTuple):
    """Each goes by item id, and is right for the frequent items and the categories."""

    texts: Mapping[int, str]
    labels: Mapping[int, str]
    counts: Counts
    categories: NDArray[np.int32]
    is_category: NDArray[np.bool_]


def load_frequent_items(run: StoredRun) -> FrequentItems:
    own = schema.run_items.c
    label = func.coalesce(own.label, own.item).label("label")
    query = select(own.item_id, own.item, label, own.support_count)
    query = query.where(own.run_id == run.run_id, own.support_count.is_not(None))
    with run.reading() as connection:
        ids, texts, labels, found = run.database.fetch_columns(connection, query)
    counts = np.zeros(max(ids, default=0) + 1, np.int64)
    counts[ids] = found
    categories, is_category = np.full(len(counts), -1, np.int32), np.zeros(len(counts), bool)
    texts_by_id, labels_by_id = (dict(zip(ids, names, strict=True)) for names in (texts, labels))
    if run.options.get("category"):  # Only all the items tell which are categories.
        categories, is_category = run.universe.categories, run.universe.is_category
        for item in np.flatnonzero(is_category).tolist():  # An excluded one has no count.
            texts_by_id[item] = labels_by_id[item] = run.universe.texts[item]
    return FrequentItems(texts_by_id, labels_by_id, counts, categories, is_category)
