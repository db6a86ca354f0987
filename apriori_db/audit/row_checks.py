"""Checking every stored item, candidate, itemset and rule of a run against a recount."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import islice, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Table, tuple_

from apriori_db.audit.recount import (
    Ids,
    Recount,
    closed_and_maximal,
    implied_candidates,
    implied_rules,
)
from apriori_db.datasets.json_arrays import json_rows
from apriori_db.ledger import schema
from apriori_db.ledger.pair_rows import unpack_pairs
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted
from apriori_db.mining.settings import Settings, exact_share
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch

_ROWS_AT_ONCE = 20_000
Row = tuple[Any, ...]
"""A table's row, less its run's id."""


class RowChecker:
    """Mines the run afresh, level by level, and words each difference from the stored rows."""

    def __init__(
        self, run: StoredRun, recount: Recount, universe: Universe, settings: Settings, watch: Watch
    ) -> None:
        self._run, self._recount, self._universe = run, recount, universe
        self._settings, self._watch = settings, watch
        self._min_count, self._is_whole = run.record.min_count, run.record.status == "complete"
        self._last = (settings.max_size or math.inf) if self._is_whole else len(run.levels)
        self._frequent: list[Counted] = []
        self._n_candidates: list[int] = []

    def problems(self) -> Iterator[str]:
        yield from self._items()
        yield from self._pairs()
        yield from self._table(
            "rejected candidate", schema.rejected_itemsets, self._rejected_rows(), _listed
        )
        yield from self._levels()
        yield from self._table("frequent itemset", schema.itemsets, self._frequent_rows(), _listed)
        yield from self._top()
        yield from self._rules()

    def _items(self) -> Iterator[str]:
        universe, stored = self._universe, self._run.items
        ids = np.flatnonzero(~universe.excluded).astype(np.int32)
        true = Counted(ids[:, None], self._recount.item_counts[ids])
        counts = enumerate(stored.support_counts.tolist())
        yield from self._compare(
            "item",
            (((item,), count) for item, count in counts if count >= 0),
            {(item,): n for item, n in zip(ids.tolist(), true.counts.tolist(), strict=True)},
        )
        recorded, described = (
            set(enumerate(zip(each.texts, each.labels, each.categories.tolist(), strict=True)))
            for each in (stored.universe, universe)
        )
        for item in sorted({item for item, _ in recorded ^ described}):
            yield f"The text, label or category on record for {self._name((item,))} is wrong."
        self._note_level(true, len(true))
        listed = [(row.place, row.item_id) for row in self._run.rows(schema.frequent_items)]
        for _, item in set(listed) ^ set(enumerate(self._frequent[0].itemsets[:, 0].tolist())):
            yield f"The list of frequent items is wrong at {self._name((item,))}."

    def _pairs(self) -> Iterator[str]:
        rows = {row.place: row.entries for row in self._run.rows(schema.rejected_pairs)}
        ids = self._frequent[0].itemsets[:, 0].astype(np.int64)
        n, is_frequent = len(ids), np.isin(np.arange(len(self._universe)), ids)
        n_pairs = n * (n - 1) // 2 - int(np.isin(self._universe.categories[ids], ids).sum())
        found = [np.empty((0, 3), np.int64)]
        self._watch.stage("Recounting level 2", n)
        for place, item in enumerate(ids[:-1].tolist() if n_pairs and self._last >= 2 else ()):
            self._watch.advance()
            partners, counts = self._recount.partners(item)
            kept = is_frequent[partners] & self._universe.may_pair(ids[[place]], partners)
            partners, counts = partners[kept], counts[kept]
            triples = np.column_stack((np.full(len(counts), item), partners, counts))
            found.append(triples[counts >= self._min_count])
            text = rows.pop(place, None)
            _, second, stored, gap = unpack_pairs([(place, text)] if text else [], n)
            if (
                np.array_equal(np.append(second - gap - 1, n - 1), np.append(place, second))
                and np.array_equal(ids[second[stored != 0]], partners)
                and np.array_equal(stored[stored != 0], counts.clip(max=self._min_count))
            ):
                continue
            true = dict.fromkeys(ids[place + 1 :].tolist(), 0)
            true.update(zip(partners.tolist(), counts.tolist(), strict=True))
            packed = {(item, other): min(n, self._min_count) for other, n in true.items()}
            shown = [
                ((item, int(ids[other])), int(count) if other == last else 0)
                for last, count, zeros in zip(second, stored, gap, strict=True)
                for other in range(max(0, last - zeros), last + 1)
            ]
            shown = [(pair, true[pair[1]] if packed.get(pair) == n else n) for pair, n in shown]
            wrong = self._compare("pair", shown, {pair: true[pair[1]] for pair in packed})
            yield from list(wrong) or [f"The pairs of {self._name((item,))} are wrongly packed."]
        for place in rows:
            yield f"There is a row of pairs at place {place}, where no frequent item has any."
        if n_pairs and self._last >= 2:
            triples = np.concatenate(found)
            self._note_level(Counted(triples[:, :2].astype(np.int32), triples[:, 2]), n_pairs)

    def _rejected_rows(self) -> Iterator[Row]:
        """Count the levels from 3 on."""
        while 2 < (size := len(self._frequent) + 1) <= self._last:
            self._watch.stage(f"Recounting level {size}")
            below = self._frequent[-1].itemsets
            if not len(itemsets := implied_candidates(below, self._settings.prune, self._universe)):
                return
            counts = (self._recount.count(tuple(own)) for (own,) in self._rows_of(itemsets))
            self._note_level(level := Counted(itemsets, np.fromiter(counts, np.int64)), len(level))
            rejected = level.where(level.counts < self._min_count)
            places, texts = np.arange(len(rejected)), _item_ids(rejected)
            for (place, count), text in zip(
                self._rows_of(places, rejected.counts), texts, strict=True
            ):
                yield size, place, text, count

    def _levels(self) -> Iterator[str]:
        true = dict(enumerate(zip(self._n_candidates, map(len, self._frequent), strict=True), 1))
        stored = {level.level: level[1:3] for level in self._run.levels}
        for size in sorted(true.keys() | stored.keys()):
            if stored.get(size) != true.get(size):
                yield (
                    f"Level {size} records (candidates, frequent) as {stored.get(size)}, "
                    f"but they are {true.get(size)}."
                )

    def _frequent_rows(self) -> Iterator[Row]:
        first_id = 1
        for level, above in zip(self._frequent, [*self._frequent[1:], None], strict=True):
            self._watch.stage(f"Checking the itemsets of level {level.size}")
            marks: Iterable[Row] = repeat(())  # They are set when a run completes.
            if self._is_whole and level.size == self._settings.max_size:
                marks = repeat((None, None))
            elif self._is_whole:
                marks = self._rows_of(*closed_and_maximal(level, above))
            rows = zip(_item_ids(level), level.counts.tolist(), marks, strict=False)
            for itemset_id, (text, count, own_marks) in enumerate(rows, first_id):
                yield itemset_id, level.size, text, count, *own_marks
            first_id += len(level)

    def _top(self) -> Iterator[str]:
        if (top := self._settings.top) and self._is_whole:
            counts = np.sort(np.concatenate([[], *(level.counts for level in self._frequent[1:])]))
            if self._min_count != (counts[-top] if len(counts) >= top else 1):
                yield f"The run's min_count of {self._min_count} is not that of --top {top}."

    def _rules(self) -> Iterator[str]:
        self._watch.stage("Checking the rules")
        record, asked = self._run.record, self._settings.min_confidence
        if record.min_confidence is None and asked is not None and self._is_whole:
            # A run of 0.1.0 completed without its rules if they were too many.
            most = self._settings.max_rules
            if len(self._true_rules(exact_share(asked, "--min-confidence"), most)) <= most:
                yield f"The rules that --min-confidence {asked} stored have been erased."
        true, n_rules = np.empty((0, 3), np.int32), None
        if record.min_confidence is not None:
            most = self._run.count(schema.rules) + _ROWS_AT_ONCE
            true = self._true_rules(Fraction(record.min_confidence), most)
            if (n_rules := len(true)) > most:
                yield f"Many rules that reach a confidence of {record.min_confidence} are missing."
                return
        order = np.lexsort((true[:, 1], true[:, 0]))
        rows = self._rows_of(*true[order].T)
        yield from self._table("rule", schema.rules, rows, self._read_rule)
        if record.n_rules != n_rules:
            yield f"The run has n_rules {record.n_rules}, but it should be {n_rules}."

    def _true_rules(self, confidence: Fraction, most: int) -> NDArray[np.int32]:
        """Give the rules, but stop once they are more than `most`."""
        found, n_found = [np.empty((0, 3), np.int32)], 0
        for some in implied_rules(self._frequent, confidence):
            found.append(some.astype(np.int32))
            if (n_found := n_found + len(some)) > most:
                break
        return np.concatenate(found)

    def _read_rule(self, row: Row) -> tuple[Ids, int]:
        def items(itemset_id: int) -> list[int]:
            for level in self._frequent:
                if 0 < itemset_id <= len(level):
                    return list(map(int, level.itemsets[itemset_id - 1]))
                itemset_id -= len(level)
            return [len(self._universe)]

        return (*items(row[0]), -1, *items(row[1])), row[2]

    def _note_level(self, counted: Counted, n_candidates: int) -> None:
        self._frequent.append(counted.where(counted.counts >= self._min_count))
        self._n_candidates.append(n_candidates)

    def _rows_of(self, *columns: NDArray[Any]) -> Iterator[Row]:
        for start in range(0, len(columns[0]), _ROWS_AT_ONCE):
            self._watch.check()
            yield from zip(*(own[start:][:_ROWS_AT_ONCE].tolist() for own in columns), strict=True)

    def _table(
        self, kind: str, table: Table, true: Iterator[Row], read: Callable[[Row], tuple[Ids, int]]
    ) -> Iterator[str]:
        """Hold a table against its true rows, a stretch of keys at a time."""
        key = tuple_(*(columns := list(table.primary_key)[1:]))
        after: list[Any] = []
        while True:
            page = list(islice(true, _ROWS_AT_ONCE))
            last = [tuple_(*row[: len(columns)]) for row in page[-1:]]
            within = *after, *(key <= each for each in last)
            rows = self._run.rows(table, *within, limit=2 * _ROWS_AT_ONCE)
            stored = [row[1 : 1 + len(page[0]) if page else None] for row in rows]
            if stored != page:
                yield from self._differences(kind, stored, page, read)
            if not page:
                return
            after = [key > last[0]]

    def _differences(
        self, kind: str, stored: list[Row], true: list[Row], read: Callable[[Row], tuple[Ids, int]]
    ) -> Iterator[str]:
        right = set(stored).intersection(true)
        wrong = [(read(row), row) for row in stored if row not in right]
        missing = {read(row): row for row in true if row not in right}
        yield from self._compare(kind, (each for each, _ in wrong), dict(missing.keys()))
        for (itemset, _), row in (each for each in wrong if each[0] in missing):
            if row[:4] == missing[itemset, _][:4]:
                yield f"The itemset {self._name(itemset)} is wrongly marked closed or maximal."
            else:
                yield f"The {kind} {self._name(itemset)} has the wrong id or size."

    def _compare(
        self, kind: str, stored: Iterable[tuple[Ids, int]], true: Mapping[Ids, int]
    ) -> Iterator[str]:
        seen = set()
        for itemset, count in stored:
            if itemset in seen or itemset not in true:
                yield f"The {kind} {self._name(itemset)} is stored, but should not be."
            elif count != true[itemset]:
                yield (
                    f"The {kind} {self._name(itemset)} is stored with a count of {count}, "
                    f"but the recount gives {true[itemset]}."
                )
            seen.add(itemset)
        for itemset in (each for each in true if each not in seen):
            yield f"The {kind} {self._name(itemset)} is missing."

    def _name(self, itemset: Ids) -> str:
        """Render an itemset, or a rule whose two sides are parted by -1."""
        texts, labels = self._universe.texts, self._universe.labels

        def name(item: int) -> str:
            if not 0 <= item < len(texts):
                return "->" if item == -1 else f"unknown item {item}"
            return texts[item] if texts[item] == labels[item] else f"{labels[item]} ({texts[item]})"

        return "{" + ", ".join(map(name, itemset)).replace(", ->, ", "} -> {") + "}"


def _item_ids(counted: Counted) -> Iterator[str]:
    for start in range(0, len(counted), _ROWS_AT_ONCE):
        yield from json_rows(counted.itemsets[start:][:_ROWS_AT_ONCE])


def _listed(row: Row) -> tuple[Ids, int]:
    return tuple(json.loads(row[2])), row[3]
