"""SQLite's work tables for the row form, and the hash tally that it lacks."""

import sqlite3

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Part
from apriori_db.datasets.json_text import json_arrays
from apriori_db.mining.levels import Counts


def load_lines(
    database: sqlite3.Connection, part: Part, used: NDArray[np.bool_], *, by_basket_too: bool
) -> None:
    _load_postings(database, part, used.take(part.items))
    database.execute(
        "CREATE TABLE lines (item INTEGER, basket INTEGER, PRIMARY KEY (item, basket)) "
        "WITHOUT ROWID"
    )
    database.execute("INSERT INTO lines SELECT item, value FROM postings, json_each(baskets)")
    if by_basket_too:
        database.execute("CREATE INDEX lines_by_basket ON lines (basket, item)")


def tally_pairs(
    database: sqlite3.Connection, part: Part, n_items: int, n_firsts: int, sql: str
) -> list[Counts]:
    """Run the packed pair query for the first `n_firsts` items. Give (first, second, count)."""
    # Items are spelt in base 255 with no zero byte, at which group_concat may stop.
    width = 2 if n_items <= 255**2 else 4
    places = np.arange(width)
    digits = np.arange(n_items)[:, None] // 255**places % 255 + 1
    spellings = (digits << 8 * places).sum(axis=1).astype(f"<u{width}")

    def tally_later_items(item: int, partners: bytes) -> bytes:
        """Give the spelling and count of each item after this one, packed in an int64."""
        spelt, own = np.frombuffer(partners, spellings.dtype), int(spellings[item])
        if len(spelt) * 20 < n_items or width > 2:
            later, counts = np.unique(spelt[spelt > own], return_counts=True)
        else:
            counts = np.bincount(spelt)[own + 1 :]
            later = (counts > 0).nonzero()[0]
            later, counts = later + (own + 1), counts[later]
        return (later.astype(np.int64) << 31 | counts).tobytes()

    ends = np.cumsum(part.sizes)
    spans = (ends - part.sizes) * (longest := int(part.sizes.max()) + 1) + part.sizes
    database.execute("CREATE TABLE baskets (basket INTEGER PRIMARY KEY, items TEXT)")
    database.execute(
        "INSERT INTO baskets SELECT key, "
        f"CAST(substr(?, value / {longest} * {width} + 1, value % {longest} * {width}) AS TEXT) "
        "FROM json_each(?)",
        (spellings.take(part.items).tobytes(), *json_arrays(np.array([len(spans)]), spans)),
    )
    has_later_items = part.items < n_firsts
    has_later_items[ends - 1] = False
    _load_postings(database, part, has_later_items)
    database.create_function("tally_later_items", 2, tally_later_items)
    found = database.execute(sql).fetchall()
    tallies = [tally for _, tally in found]
    packed = np.frombuffer(b"".join(tallies), np.int64)
    first = np.array([item for item, _ in found], np.int64).repeat(
        [len(tally) // 8 for tally in tallies]
    )
    if width > 2:
        return [first, spellings.searchsorted(packed >> 31), packed & (1 << 31) - 1]
    item_of = spellings.searchsorted(np.arange(int(spellings[-1]) + 1))
    return [first, item_of.take(packed >> 31), packed & (1 << 31) - 1]


def _load_postings(database: sqlite3.Connection, part: Part, kept: NDArray[np.bool_]) -> None:
    """Store the lines by item, as JSON arrays of baskets, which SQLite unpacks fastest."""
    items = part.items.compress(kept)
    lines = items.astype(np.int64) << 32 | part.basket_of_line().compress(kept)
    lines.sort()
    sizes = np.bincount(items)
    present = np.flatnonzero(sizes)
    database.execute("CREATE TABLE postings (item INTEGER PRIMARY KEY, baskets TEXT)")
    rows = zip(present.tolist(), json_arrays(sizes[present], lines.astype(np.int32)), strict=True)
    database.executemany("INSERT INTO postings VALUES (?, ?)", rows)
