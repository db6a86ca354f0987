"""Auditing a dated dataset day by day."""

import hashlib
from collections.abc import Iterator
from typing import Any

from apriori_db.datasets.blocks import as_strings, write_block
from apriori_db.datasets.dataset import Dataset, day_digest


def changed_days(stored: Dataset, now: Dataset | None) -> tuple[str, ...]:
    """Name the days whose baskets differ between a run's dataset and a new reading."""
    if not stored.is_dated:
        return ()
    differing = set(stored.segments) ^ set(now.segments if now else ())
    return tuple(sorted({str(segment.day or "no date") for segment in differing}))


def day_problems(dataset: Dataset, record: Any) -> Iterator[str]:
    """Hold each day's baskets against the digest that the fingerprint rests on, and the window."""
    item_texts = as_strings(dataset.home.texts.fill_null(""))
    for segment in dataset.segments if dataset.is_dated else ():
        blocks = (write_block(load(), item_texts) for load in dataset.home.blocks([segment]))
        digests = (hashlib.sha256(block).digest() for block in blocks)
        if day_digest(segment.day, digests) != segment.digest:
            yield f"The stored baskets of {segment.day or 'no date'} have been changed."
    days = [segment.day for segment in dataset.segments if segment.day]
    window = record.first_day, record.last_day
    if (None in window or window[0] > days[0] or window[1] < days[-1]) if days else any(window):
        yield f"The run's days are on record as {window[0]} to {window[1]}, unlike its baskets'."
