"""Checking the record of a run and of its dataset: status, days, sizes, threshold and spellings."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np
from sqlalchemy import select

from apriori_db.audit.verify.audit import Audit
from apriori_db.audit.verify.differences import field_differences
from apriori_db.datasets.blocks import as_strings, write_block
from apriori_db.datasets.dataset import day_digest
from apriori_db.ledger import schema
from apriori_db.sources.lines import tidy


def status_problems(audit: Audit) -> Iterator[str]:
    record = audit.run.record
    if record.status not in ("complete", "failed", "interrupted"):
        yield f"The run has the status {record.status!r}, which no run can have."
    elif audit.is_complete and (record.error is not None or not record.finished_at):
        yield "The run is marked complete, but has an error or no time of finishing."
    elif not audit.is_complete and record.error is None:
        yield f"The run is marked {record.status}, but has no error that says why."


def day_problems(audit: Audit) -> Iterator[str]:
    """Hold each day's baskets against the digest that the fingerprint rests on, and the window."""
    dataset, record = audit.dataset, audit.run.record
    if dataset.is_dated:
        item_texts = as_strings(dataset.home.texts.fill_null(""))
        for segment in dataset.segments:
            blocks = (write_block(load(), item_texts) for load in dataset.home.blocks([segment]))
            digests = (hashlib.sha256(block).digest() for block in blocks)
            if day_digest(segment.day, digests) != segment.digest:
                yield f"The stored baskets of {segment.day or 'no date'} have been changed."
    first, last = record.first_day, record.last_day
    if days := [segment.day for segment in dataset.segments if segment.day]:
        fits = first and last and first <= days[0] and days[-1] <= last
    else:
        fits = not (first or last)
    if not fits:
        yield f"The run's days are on record as {first} to {last}, unlike its baskets'."


def size_problems(audit: Audit) -> Iterator[str]:
    """Check what the fingerprint leaves out. Later runs of the dataset rely on it too."""
    run, dataset, support = audit.run, audit.dataset, audit.settings.support
    counts = audit.recount.item_counts[audit.stands_for[:, 0]].tolist()
    sizes = {"n_baskets": audit.recount.n_baskets, "n_items": len(counts)}
    yield from field_differences("run", run.record, **sizes, min_support=support and float(support))
    if run.record.dataset_id is None:
        return
    own = select(schema.datasets).where(schema.datasets.c.dataset_id == run.record.dataset_id)
    with run.database.reading() as connection:
        record = connection.execute(own).first()
    if record is None:
        yield "The run's dataset is missing."
        return
    totals = {"n_baskets": sizes["n_baskets"], "n_lines": sum(counts)}
    yield from field_differences(
        "dataset", record, **sizes | totals, fingerprint=dataset.fingerprint
    )
    yield from field_differences("dataset's list of segments", dataset, **totals)
    items = dataset.items
    for text, stored, count in zip(items.texts, items.support_counts, counts, strict=True):
        if stored != count:
            yield f"The dataset's item {{{text}}} has support_count {stored}, not {count}."


def top_problems(audit: Audit) -> Iterator[str]:
    """Under --top, the threshold is the count of the last of the commonest itemsets."""
    if (top := audit.settings.top) and audit.is_complete:
        counts = np.sort(audit.frequent.counts_by_id[audit.frequent.first_id(2) :])
        if (stored := audit.run.record.min_count) != (counts[-top] if len(counts) >= top else 1):
            yield f"The run's min_count of {stored} is not that of --top {top}."


def spelling_problems(audit: Audit) -> Iterator[str]:
    """An item is named after one of its spellings, and no spelling stands for two items."""
    texts, spellings = audit.run.universe.texts, audit.run.items.spellings
    uses = Counter(each for item, text in enumerate(texts) for each in spellings.get(item, [text]))
    for item, own in spellings.items():
        is_named = any(texts[item] in (each, tidy(each)) for each in own)
        if not is_named or any(uses[each] > 1 for each in own):
            yield f"The spellings on record for {{{texts[item]}}} do not stand for it: {own}."
