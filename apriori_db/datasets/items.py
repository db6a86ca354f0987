"""From a source's spellings of items to a dataset's items, with their labels and categories."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Items, positions_in
from apriori_db.datasets.spellings import ranked, respelt, settle_case, settle_spaces
from apriori_db.sources.lines import Catalog, Source

ATTRIBUTES = ("label", "category")


class Tally(NamedTuple):
    """How many lines give the item of each rank each value. A pair may be listed several times."""

    ranks: NDArray[np.integer]
    values: pa.Array
    n_lines: NDArray[np.integer]


class ItemBook:
    """Every item that a reading met, ranked by code point. A dataset holds some or all of them."""

    def __init__(self, spellings: pa.Array, source: Source, catalog: Catalog) -> None:
        self._spellings, self._tidies = spellings.cast(pa.string()), source.tidies
        settled = respelt(spellings, "item", source.tidies, catalog.equals.get("item", ()))
        if source.tidies or source.selection.ignore_case:
            texts = settle_spaces(settled.to_pylist()) if source.tidies else settled.to_pylist()
            cased = settle_case(texts, merge=source.selection.ignore_case)
            settled = pa.array(cased, pa.string())
        self.texts, self.ranks = ranked(settled)
        """`ranks` has the rank of the item that each spelling stands for; -1 for a blank."""
        self._is_respelt = pc.not_equal(self._spellings, settled).to_numpy(zero_copy_only=False)
        self.lookups, self._looked_up = catalog.lookups, {}
        for role, table in catalog.lookups.items():
            raw, values = (table[name].combine_chunks() for name in ("item", "value"))
            ranks = np.append(self.ranks, [-1])[
                positions_in(self._spellings, raw.cast(pa.string()))
            ]
            self._looked_up[role] = Tally(ranks, values, np.ones(len(ranks), np.int64))

    def describe(
        self,
        ids: NDArray[np.int32],
        support_counts: NDArray[np.int64],
        tallies: Mapping[str, Tally],
    ) -> Items:
        """Describe a dataset's items, given each rank's id (or -1) and what its lines say."""
        texts, ids = self.texts.filter(ids >= 0).to_pylist(), np.append(ids, [-1])
        own_ids = ids[self.ranks]
        codes = np.flatnonzero(np.isin(own_ids, own_ids[self._is_respelt]) & (own_ids >= 0))
        spellings = defaultdict(list)
        for text, item in zip(self._spellings.take(codes).to_pylist(), own_ids[codes], strict=True):
            spellings[int(item)].append(text)

        chosen: dict[str, list[str | None]] = {role: [None] * len(texts) for role in ATTRIBUTES}
        mixed: dict[int, list[str]] = defaultdict(list)
        for role, tally in {**self._looked_up, **tallies}.items():
            rows = np.flatnonzero(ids[tally.ranks] >= 0)
            items = ids[tally.ranks[rows]]
            values = respelt(tally.values.take(rows), role, self._tidies)
            if np.bincount(items).max(initial=0) > 1:
                items, values = _commonest_first(items, values, tally.n_lines[rows])
            is_rival = np.bincount(items, minlength=len(texts))[items] > 1
            for row in np.flatnonzero(is_rival).tolist() if role == "category" else ():
                mixed[int(items[row])].append(values[row].as_py())
            filled = np.flatnonzero(pc.binary_length(values).to_numpy())[::-1]
            best = np.full(len(texts), -1)
            best[items[filled]] = filled  # The last to be written is each item's first.
            chosen[role] = values.take(pa.array(best, mask=best < 0)).to_pylist()
        in_order = {item: sorted(own) for item, own in spellings.items()}
        return Items(
            texts, chosen["label"], chosen["category"], support_counts, in_order, dict(mixed)
        )


def dense_ids(present: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the marked positions from 0, and give the others -1."""
    return np.where(present, np.cumsum(present) - 1, -1).astype(np.int32)


def _commonest_first(
    items: NDArray[np.int32], values: pa.Array, n_lines: NDArray[np.integer]
) -> tuple[NDArray[np.int32], pa.Array]:
    """List each item's values once, by falling lines; a tie goes to the least by code point."""
    distinct, ranks = ranked(values)
    pairs, places = np.unique(items.astype(np.int64) << 32 | ranks + 1, return_inverse=True)
    pairs = pairs[np.argsort(-np.bincount(places, n_lines), kind="stable")]
    with_blank = pa.concat_arrays([pa.array([""]), distinct])
    return (pairs >> 32).astype(np.int32), with_blank.take(pairs & 0xFFFFFFFF)
