"""Reading a source once, into chunks of lines in which every value is a rank."""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.datasets.columns import Column, Measure, Piece
from apriori_db.datasets.items import ATTRIBUTES, ItemBook
from apriori_db.datasets.spellings import ranked, ranked_keys, respelt
from apriori_db.datasets.spool import Spool
from apriori_db.errors import SourceError, UsageError
from apriori_db.sources.lines import Batch, Source
from apriori_db.watch import Watch

log = logging.getLogger(__name__)
MOST_GROUPS = 1000
Chunk = Mapping[str, Callable[[], NDArray[Any]]]
"""Some lines: for each role, the way to load their ranks (-1 if blank), days or amounts."""


class NoBasketsError(SourceError):
    pass


class Reading:
    def __init__(self, source: Source, spool: Spool, watch: Watch) -> None:
        self._spool, self._watch = spool, watch
        columns = {
            role: Column(spool) for role in ("basket", "item", "group", "customer", *ATTRIBUTES)
        }
        measures = _measures(source, spool)
        batches: list[dict[str, Piece]] = []
        measured: list[Chunk] = []
        lock = threading.Lock()

        def take(batch: Batch) -> None:
            if len(batch):
                roles = batch.schema.names
                named = {role: columns[role].add(batch[role]) for role in roles if role in columns}
                numbers = {role: own.add(batch[role]) for role, own in measures.items()}
                with lock:
                    batches.append(named)
                    measured.append(numbers)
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
            if role in ("basket", "customer"):
                equals = catalog.equals.get(role, ())
                self.values[role], ranks = ranked_keys(values, role, source.tidies, equals)
            else:
                self.values[role], ranks = ranked(respelt(values, role, source.tidies))
            return columns[role].through(ranks)

        ranks_of = dict(zip(batches[0], watch.map(settle, batches[0]), strict=True))
        self.chunks: list[Chunk] = [
            {**numbers, **{role: partial(ranks_of[role], piece) for role, piece in named.items()}}
            for named, numbers in zip(batches, measured, strict=True)
        ]
        if "amount" in measures:
            note_missing_amounts(sum(measures["amount"].n_missing))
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


def _measures(source: Source, spool: Spool) -> dict[str, Measure]:
    chosen, measures = source.selection, {}
    if chosen.date:
        from apriori_db.sources.values.days import Days

        measures["date"] = Measure(spool, Days(chosen.date_format, chosen.time_zone))
    if chosen.amount:
        from apriori_db.sources.values.amounts import Amounts

        amounts = Amounts(written_by_people=source.tidies, decimal_mark=chosen.decimal_mark)
        measures["amount"] = Measure(spool, amounts, amounts.missing)
    return measures


def note_missing_amounts(n_lines: int) -> None:
    if n_lines:
        log.warning("%s line(s) have no amount, which counts as nothing.", f"{n_lines:,}")


def check_total(ten_thousandths: float) -> None:
    if ten_thousandths >= 9e18:
        raise SourceError(
            "The amounts add up to 9e14 or more, which is past what is summed exactly."
        )


def several_customers(key: object) -> SourceError:
    return SourceError(
        f"The lines of basket {str(key)!r} have several customers. Give --customer a column that "
        "the basket decides, or add that column to the key with another --basket."
    )


def check_groups(n_groups: int) -> None:
    if n_groups > MOST_GROUPS:
        raise UsageError(f"There would be {n_groups:,} groups; the limit is {MOST_GROUPS:,}.")


def no_baskets(source: Source, n_rows: int) -> NoBasketsError:
    if n_rows:
        reason = f"every row, of {n_rows:,}, has a NULL or blank basket or item"
    else:
        reason = "no row passes --where" if source.selection.where else "it has no rows"
    return NoBasketsError(f"There are no baskets in {source.description}: {reason}.")
