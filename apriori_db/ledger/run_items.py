"""A run's items: level 1's candidates, and those that were excluded."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, select

from apriori_db.ledger import schema
from apriori_db.mining.levels import Counts
from apriori_db.mining.universe import Universe


@dataclass(frozen=True)
class RunItems:
    universe: Universe
    support_counts: Counts
    """By item id; -1 for an excluded item."""
    spellings: dict[int, list[str]]
    """How the source writes an item, for those that it does not write just as their text."""


def load_run_items(connection: Connection, record: Any) -> RunItems:
    items = schema.run_items
    own = select(items).where(items.c.run_id == record.run_id).order_by(items.c.item_id)
    rows = connection.execute(own).all()
    counts = np.array([-1 if row[6] is None else row[6] for row in rows], np.int64)
    universe = Universe(
        [row[2] for row in rows],
        [row[3] or row[2] for row in rows],
        np.array([-1 if row[5] is None else row[5] for row in rows], np.int32),
        counts < 0,
    )
    return RunItems(universe, counts, {row[1]: json.loads(row[4]) for row in rows if row[4]})
