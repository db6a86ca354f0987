"""From a source's spellings of items to a dataset's items, with their labels and categories."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from operator import ne

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import Items
from apriori_db.datasets.spellings import ranks_in, respeller, settle_case
from apriori_db.sources.lines import Catalog, Source

ATTRIBUTES = ("label", "category")
Tally = Iterable[tuple[int, str, int]]
"""(item, value, number of lines)."""


class ItemBook:
    """Every item that a reading met, ranked by code point. A dataset holds some or all of them."""

    def __init__(self, spellings: list[str], source: Source, catalog: Catalog) -> None:
        self._spellings, self._catalog = spellings, catalog
        self._respell_value = respeller(source.tidies, ())
        respell = respeller(source.tidies, catalog.equals.get("item", ()))
        settled = [respell(text) for text in spellings]
        if source.tidies or source.selection.ignore_case:
            settled = settle_case(settled, merge=source.selection.ignore_case)
        self._is_respelt = np.fromiter(map(ne, spellings, settled), bool)
        self.texts = sorted(set(settled) - {""})
        self.ranks = ranks_in(self.texts, settled)
        """The rank of the item that each spelling stands for; -1 for a blank."""

    def describe(
        self,
        ids: NDArray[np.int32],
        support_counts: NDArray[np.int64],
        tallies: Mapping[str, Tally],
    ) -> Items:
        """Describe a dataset's items, given each rank's id (or -1) and tallies by rank."""
        texts = list(compress(self.texts, (ids >= 0).tolist()))
        own_ids = np.append(ids, -1)[self.ranks]
        is_respelt = np.isin(own_ids, own_ids[self._is_respelt]) & (own_ids >= 0)
        spellings = defaultdict(list)
        for code in sorted(np.flatnonzero(is_respelt).tolist(), key=self._spellings.__getitem__):
            spellings[int(own_ids[code])].append(self._spellings[code])

        def values(role: str) -> Iterator[tuple[int, str, int]]:
            if role in self._catalog.lookups:
                id_of = dict(zip(self._spellings, own_ids.tolist(), strict=True))
                for raw, value in zip(
                    *self._catalog.lookups[role].to_pydict().values(), strict=True
                ):
                    if id_of.get(raw, -1) >= 0:
                        yield id_of[raw], self._respell_value(value), 1
            for rank, value, lines in tallies.get(role, ()):
                yield int(ids[rank]), self._respell_value(value), lines

        labels, categories = (_commonest(values(role), len(texts)) for role in ATTRIBUTES)
        return Items(texts, labels, categories, support_counts, dict(spellings))


def dense_ids(present: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Number the marked positions from 0, and give the others -1."""
    return np.where(present, np.cumsum(present) - 1, -1).astype(np.int32)


def _commonest(tally: Tally, n_items: int) -> list[str | None]:
    """Give each item the value that has most lines; a tie goes to the least by code point."""
    totals: dict[tuple[int, str], int] = defaultdict(int)
    for item, value, lines in tally:
        if value:
            totals[item, value] += lines
    chosen: list[str | None] = [None] * n_items
    most = [0] * n_items
    for (item, value), lines in totals.items():
        if lines > most[item] or (lines == most[item] and value < (chosen[item] or "")):
            chosen[item], most[item] = value, lines
    return chosen
