"""Reading a source once, into chunks of lines in which every value is a rank."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.datasets.columns import Column, Piece
from apriori_db.datasets.items import ATTRIBUTES, ItemBook
from apriori_db.datasets.spellings import ranked, ranked_keys, respelt
from apriori_db.datasets.spool import Spool
from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.lines import Batch, Source
from apriori_db.watch import Watch

MOST_GROUPS = 1000
Chunk = Mapping[str, Callable[[], NDArray[Any]]]
"""Some lines: for each role, the way to load their ranks. A blank value has rank -1."""


class Reading:
    def __init__(self, source: Source, spool: Spool, watch: Watch) -> None:
        self._spool, self._watch = spool, watch
        columns = {role: Column(spool) for role in ("basket", "item", "group", *ATTRIBUTES)}
        batches: list[dict[str, Piece]] = []

        def take(batch: Batch) -> None:
            if len(batch):
                batches.append(
                    {role: columns[role].add(batch[role]) for role in batch.schema.names}
                )
            watch.advance(len(batch))

        watch.stage("Reading lines")
        catalog = source.read(take, watch)
        if not batches:
            raise no_baskets(source, 0)
        watch.stage("Grouping lines into baskets")
        self.values: dict[str, pa.Array] = {}
        """For each role but the item, the value of each rank."""

        def settle(role: str) -> Callable[[Piece], NDArray[np.int32]]:
            values = columns[role].settle()
            if role == "item":
                self.book = ItemBook(values, source, catalog)
                return columns[role].through(self.book.ranks)
            if role == "basket":
                equals = catalog.equals.get(role, ())
                self.values[role], ranks = ranked_keys(values, role, source.tidies, equals)
            else:
                self.values[role], ranks = ranked(respelt(values, role, source.tidies))
            return columns[role].through(ranks)

        ranks_of = dict(zip(batches[0], watch.map(settle, batches[0]), strict=True))
        self.chunks: list[Chunk] = [
            {role: partial(ranks_of[role], piece) for role, piece in own.items()} for own in batches
        ]
        self.n_rows = sum(own["item"].lines.length for own in batches)

    def groups(self) -> dict[str | None, list[Chunk]]:
        """Part the lines by their `--by` value."""
        if "group" not in self.values:
            return {None: self.chunks}
        check_groups(len(self.values["group"]))
        names = ["", *self.values["group"].to_pylist()]
        groups: dict[str | None, list[Chunk]] = {name: [] for name in names}
        for chunk in self.chunks:
            columns = {role: load() for role, load in chunk.items()}
            of_line = columns.pop("group") + 1
            order = np.argsort(of_line.astype(np.int16), kind="stable")
            for rows in np.split(order, np.flatnonzero(np.diff(of_line[order])) + 1):
                own = {role: self._spool.put(column[rows]).load for role, column in columns.items()}
                groups[names[of_line[rows[0]]]].append(own)
            self._watch.check()
        return groups


def check_groups(n_groups: int) -> None:
    if n_groups > MOST_GROUPS:
        raise UsageError(f"There would be {n_groups:,} groups; the limit is {MOST_GROUPS:,}.")


def no_baskets(source: Source, n_rows: int) -> SourceError:
    if n_rows:
        reason = f"every row, of {n_rows:,}, has a NULL or blank basket or item"
    else:
        reason = "no row passes --where" if source.selection.where else "it has no rows"
    return SourceError(f"There are no baskets in {source.description}: {reason}.")
