"""A first pass over one group's lines: its baskets and items, and what is said of each."""

import threading
from collections import Counter, defaultdict
from datetime import date, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from apriori_db.datasets.blocks import Baskets
from apriori_db.datasets.items import ATTRIBUTES, Tally
from apriori_db.datasets.json_arrays import lists_of
from apriori_db.datasets.reading import Chunk, Reading, check_total, several_customers
from apriori_db.datasets.sorting import summed_by_key
from apriori_db.datasets.spool import Spool, Spooled
from apriori_db.sources.values.days import EPOCH, NO_DAY
from apriori_db.watch import Watch


class SortedLines(NamedTuple):
    """Usable lines in order of basket. Each is `basket << 32 | item`."""

    lines: Spooled
    amounts: Spooled | None

    def places_of(self, bounds: NDArray[np.int64]) -> NDArray[np.intp]:
        """Say where some baskets start. Of lines that came in order, most pieces hold none."""
        n_lines = self.lines.length
        (first,), (last,) = self.lines.load(0, 1), self.lines.load(n_lines - 1)
        if ((first >> 32 << 32 < bounds) & (bounds <= last)).any():
            return self.lines.load().searchsorted(bounds)
        return np.where(bounds > last, n_lines, 0)


class Survey:
    def __init__(self, reading: Reading, scratch: Spool) -> None:
        self._reading, self._scratch, self._lock = reading, scratch, threading.Lock()
        n_baskets, roles = len(reading.values["basket"]), reading.chunks[0]
        self._has_basket = np.zeros(n_baskets, bool)
        self.has_item = np.zeros(len(reading.book.texts), bool)
        self._days = np.full(n_baskets, NO_DAY, np.int32) if "date" in roles else None
        self._customers = np.full(n_baskets, -1, np.int32) if "customer" in roles else None
        self._numbers: NDArray[np.int64] | None = None
        self._tallies: dict[str, list[tuple[NDArray[np.int64], ...]]] = defaultdict(list)
        self.n_dropped, self._money = 0, 0.0
        self.dropped_by_day: Counter[date] = Counter()

    def sort(self, chunks: list[Chunk], watch: Watch) -> list[SortedLines]:
        """Set the lines aside. Baskets go by their rank, or if days reorder them, by place."""
        pieces = [piece for piece in watch.map(self._survey, chunks) if piece.lines.length]
        check_total(self._money)
        ranks, days = self.baskets_in_order
        if days is None or not (ranks[1:] < ranks[:-1]).any():
            return pieces
        self._numbers = numbers = np.zeros(len(self._has_basket), np.int64)
        numbers[ranks] = np.arange(len(ranks))

        def renumbered(piece: SortedLines) -> SortedLines:
            lines, amounts = piece.lines.load(), piece.amounts.load() if piece.amounts else None
            return self._set_aside(numbers.take(lines >> 32), lines & 0xFFFFFFFF, amounts)

        return list(watch.map(renumbered, pieces))

    @cached_property
    def baskets_in_order(self) -> tuple[NDArray[np.intp], NDArray[np.int32] | None]:
        """The baskets' ranks by day and then by key, and their days."""
        ranks = np.flatnonzero(self._has_basket)
        if self._days is None:
            return ranks, None
        ranks = ranks.take(np.argsort(self._days.take(ranks), kind="stable"))
        return ranks, self._days.take(ranks)

    def numbers_at(self, ranks: NDArray[np.intp], places: NDArray[np.intp]) -> NDArray[np.int64]:
        """Give the least line of the baskets at some places in order, and then one past all."""
        numbers = ranks[places] if self._numbers is None else places
        return np.append(numbers, [len(self._has_basket)]).astype(np.int64) << 32

    def baskets(
        self, ranks: NDArray[np.intp], items: pa.Array, amounts: NDArray[np.int64] | None
    ) -> Baskets:
        values = self._reading.values
        columns = {"key": values["basket"].take(ranks), "items": items}
        if amounts is not None or self._customers is not None:
            sizes = items.value_lengths().to_numpy() * (amounts is not None)
            columns["amounts"] = lists_of(
                sizes, np.empty(0, np.int64) if amounts is None else amounts
            )
            columns["customer"] = pa.repeat("", len(ranks))
        if self._customers is not None:
            own = self._customers.take(ranks)
            customers = values["customer"].take(pa.array(own, mask=own < 0))
            columns["customer"] = customers.cast(pa.string()).fill_null("")
        return pa.record_batch(columns)

    def tallies(self) -> dict[str, Tally]:
        tallies = {}
        for role, pieces in self._tallies.items():
            pairs, n_lines = map(np.concatenate, zip(*pieces, strict=True))
            pairs, n_lines = summed_by_key(pairs, n_lines, merges=True)
            values = pa.concat_arrays([pa.array([""]), self._reading.values[role]])
            tallies[role] = Tally(pairs >> 32, values.take(pairs & 0xFFFFFFFF), n_lines)
        return tallies

    def _survey(self, chunk: Chunk) -> SortedLines:
        lines = {role: load() for role, load in chunk.items()}
        if not (usable := (lines["basket"] | lines["item"]) >= 0).all():
            self._note_dropped(~usable, lines.get("date"))
            lines = {role: column[usable] for role, column in lines.items()}
        baskets, items = lines["basket"], lines["item"].astype(np.int64)
        self._has_basket[baskets] = self.has_item[items] = True
        for role in lines.keys() & ATTRIBUTES:
            self._tallies[role].append(np.unique(items << 32 | lines[role] + 1, return_counts=True))
        with self._lock:
            if self._days is not None:
                np.minimum.at(self._days, *_changes(baskets, lines["date"]))
            if self._customers is not None:
                self._note_customers(self._customers, *_changes(baskets, lines["customer"]))
            if "amount" in lines:
                self._money += np.abs(lines["amount"]).sum(dtype=float)
        return self._set_aside(baskets, items, lines.get("amount"))

    def _set_aside(
        self,
        baskets: NDArray[np.integer],
        items: NDArray[np.int64],
        amounts: NDArray[np.int64] | None,
    ) -> SortedLines:
        lines = baskets.astype(np.int64) << 32 | items
        if (baskets[1:] < baskets[:-1]).any():  # Most stores give their lines in this order.
            if amounts is None:
                lines.sort()
            else:
                lines, amounts = lines.take(order := np.argsort(lines)), amounts.take(order)
        put = self._scratch.put
        return SortedLines(put(lines), None if amounts is None else put(amounts))

    def _note_dropped(self, dropped: NDArray[np.bool_], days: NDArray[np.int32] | None) -> None:
        own = [] if days is None else days[dropped & (days != NO_DAY)]
        with self._lock:
            self.n_dropped += int(dropped.sum())
            for day, n_rows in zip(*np.unique(own, return_counts=True), strict=True):
                self.dropped_by_day[EPOCH + timedelta(int(day))] += int(n_rows)

    def _note_customers(
        self, known: NDArray[np.int32], baskets: NDArray[np.int32], customers: NDArray[np.int32]
    ) -> None:
        baskets, customers = baskets[customers >= 0], customers[customers >= 0]
        before = known[baskets]
        known[baskets] = customers
        if (
            differs := (known[baskets] != customers) | ((before >= 0) & (before != customers))
        ).any():
            raise several_customers(self._reading.values["basket"][baskets[differs][0]].as_py())


def as_day(number: Any) -> date | None:
    return None if number == NO_DAY else EPOCH + timedelta(int(number))


def _changes(baskets: NDArray[np.int32], values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Leave out the lines that only repeat the one before, as an order's columns do."""
    is_new = np.ones(len(baskets), bool)
    is_new[1:] = (baskets[1:] != baskets[:-1]) | (values[1:] != values[:-1])
    return baskets[is_new], values[is_new]
