"""Making dated datasets of others' segments: cutting windows and periods, and joining days."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from apriori_db.datasets.dataset import Dataset, Items, Segment, dated_fingerprint, positions_in
from apriori_db.datasets.spellings import respelt
from apriori_db.datasets.window import Span, period_of


def within(dataset: Dataset, span: Span, *, keeps_dateless: bool = False) -> Dataset | None:
    """Give the dataset of some days, unless they have no basket."""
    kept = [s for s in dataset.segments if span.holds(s.day) or (keeps_dateless and s.day is None)]
    if not kept:
        return None
    outside = sum(n for day, n in dataset.dropped_by_day.items() if not span.holds(day))
    dataset = replace(
        dataset,
        n_rows_dropped=dataset.n_rows_dropped - outside,
        dropped_by_day={day: n for day, n in dataset.dropped_by_day.items() if span.holds(day)},
    )
    if not (others := sorted(set(dataset.segments) - set(kept), key=Segment.order)):
        return dataset
    if sum(each.n_lines for each in others) < sum(each.n_lines for each in kept):
        counts = dataset.items.support_counts - dataset.counts_in(others)
    else:
        counts = dataset.counts_in(kept)
    n_dateless = sum(each.n_lines for each in others if each.day is None)
    items = dataset.items.recounted(counts)
    return replace(
        dataset,
        items=items,
        segments=kept,
        fingerprint=dated_fingerprint(items, kept),
        n_rows_dropped=dataset.n_rows_dropped + n_dateless,
    )


def by_period(dataset: Dataset, per: str) -> Iterator[Dataset]:
    days = (segment.day for segment in dataset.segments if segment.day)
    for (name, span), _ in groupby(days, lambda day: period_of(day, per)):
        if own := within(dataset, span):
            value = name if dataset.group is None else f"{dataset.group or '(blank)'}, {name}"
            yield replace(own, group=value)


def joined(
    closed: Sequence[Dataset], recent: Sequence[Dataset], lookups: Mapping[str, pa.Table]
) -> list[Dataset]:
    """Put each group's stored days before those that have just been read."""
    pieces = defaultdict(list)
    for dataset in (*closed, *recent):
        pieces[dataset.group].append(dataset)
    datasets = []
    for own in (pieces[group] for group in sorted(pieces, key=str)):
        segments = [segment for piece in own for segment in piece.segments]
        items = _relabelled(_summed([piece.items for piece in own]), lookups)
        datasets.append(
            replace(
                own[-1],
                items=items,
                segments=segments,
                fingerprint=dated_fingerprint(items, segments),
            )
        )
    return datasets


def _summed(pieces: Sequence[Items]) -> Items:
    """An item takes the label of its latest days. Where its categories differ, it is `mixed`."""
    own_texts = [pa.array(piece.texts, pa.string()) for piece in pieces]
    texts = pa.concat_arrays(own_texts).unique().sort()
    counts, is_known = np.zeros(len(texts), np.int64), np.zeros(len(texts), bool)
    labels, categories = np.full((2, len(texts)), None)
    mixed = {}
    for piece, ids in zip(pieces, (positions_in(texts, own) for own in own_texts), strict=True):
        theirs = np.array(piece.categories, object)
        for at in np.flatnonzero(is_known[ids] & (categories[ids] != theirs)):
            mixed[int(ids[at])] = [categories[ids[at]] or "", theirs[at] or ""]
        mixed |= {int(ids[item]): own for item, own in piece.mixed.items()}
        named = np.array(piece.labels, object)
        labels[ids] = np.where(named.astype(bool), named, labels[ids])
        counts[ids] += piece.support_counts
        categories[ids], is_known[ids] = theirs, True
    return Items(texts.to_pylist(), labels.tolist(), categories.tolist(), counts, mixed=mixed)


def _relabelled(items: Items, lookups: Mapping[str, pa.Table]) -> Items:
    """What the store's own table says of an item today holds for its earlier days too."""
    for role, table in lookups.items():
        name = "labels" if role == "label" else "categories"
        known, values = (table[column].combine_chunks() for column in ("item", "value"))
        rows = positions_in(known.cast(pa.string()), pa.array(items.texts, pa.string()))
        today = respelt(values.take(pa.array(rows, mask=rows < 0)), role, tidies=False)
        today = pc.if_else(pc.equal(today, ""), None, today)
        settled = pc.if_else(rows >= 0, today, pa.array(getattr(items, name), pa.string()))
        items = replace(items, **{name: settled.to_pylist()})
        if role == "category":
            items = replace(items, mixed={})
    return items
