"""Checking every stored item, candidate, itemset and rule of a run against a recount."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apriori_db.audit.differences import ROWS_AT_ONCE, Differences, Row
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
from apriori_db.mining.levels import Counted, Counts
from apriori_db.mining.settings import Settings, exact_share
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch


class RowChecker:
    """Mines the run afresh, level by level, and words each difference from the stored rows."""

    def __init__(
        self, run: StoredRun, recount: Recount, universe: Universe, settings: Settings, watch: Watch
    ) -> None:
        self._run, self._recount, self._universe = run, recount, universe
        self._settings, self._watch = settings, watch
        self._differences = Differences(run, universe)
        self._name = self._differences.name
        self._min_count, self._is_whole = run.record.min_count, run.record.status == "complete"
        self._last = (settings.max_size or math.inf) if self._is_whole else len(run.levels)
        self._frequent: list[Counted] = []
        self._n_candidates: list[int] = []

    def problems(self) -> Iterator[str]:
        yield from self._items()
        yield from self._pairs()
        yield from self._differences.in_table(
            "rejected candidate", schema.rejected_itemsets, self._rejected_rows(), _listed
        )
        yield from self._levels()
        yield from self._differences.in_table(
            "frequent itemset", schema.itemsets, self._frequent_rows(), _listed
        )
        yield from self._top()
        yield from self._rules()

    def _items(self) -> Iterator[str]:
        universe, stored = self._universe, self._run.items
        ids = np.flatnonzero(~universe.excluded).astype(np.int32)
        true = Counted(ids[:, None], self._recount.item_counts[ids])
        counts = enumerate(stored.support_counts.tolist())
        yield from self._differences.in_counts(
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
        frequent = self._frequent[0].itemsets[:, 0].tolist()
        listed = [(row.place, row.item_id) for row in self._run.rows(schema.frequent_items)]
        for _, item in set(listed) ^ set(enumerate(frequent)):
            yield f"The list of frequent items is wrong at {self._name((item,))}."
        # The views name an item by the row that has its id.
        shown = {(row.item_id, row.item) for row in self._run.rows(schema.run_items)}
        for item in (each for each in frequent if (each, universe.texts[each]) not in shown):
            yield f"The frequent item {self._name((item,))} has no row under its id."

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
            yield from self._packed_row(place, rows.pop(place, ""), partners, counts)
        for place in rows:
            yield f"There is a row of pairs at place {place}, where no frequent item has any."
        if n_pairs and self._last >= 2:
            triples = np.concatenate(found)
            self._note_level(Counted(triples[:, :2].astype(np.int32), triples[:, 2]), n_pairs)

    def _packed_row(self, place: int, text: str, partners: Counts, counts: Counts) -> list[str]:
        """Check the pairs of one first item. A frequent one is packed with the threshold."""
        ids = self._frequent[0].itemsets[:, 0]
        _, second, stored, gap = unpack_pairs([(place, text)] if text else [], len(ids))
        if (
            re.fullmatch(r"\[[0-9,]+\]", text)
            and np.array_equal(
                np.append(second - gap - 1, [len(ids) - 1]), np.append([place], second)
            )
            and np.array_equal(ids[second[stored != 0]], partners)
            and np.array_equal(stored[stored != 0], counts.clip(max=self._min_count))
        ):
            return []
        item, true = int(ids[place]), np.zeros(len(self._universe), np.int64)
        true[partners] = counts
        is_right = stored == true[ids[second]].clip(max=self._min_count)
        stored = np.where(is_right, true[ids[second]], stored)
        shown = (
            ((item, ids[other]), count if other == last else 0)
            for last, count, zeros in zip(second, stored, gap, strict=True)
            for other in range(max(0, last - zeros), last + 1)
        )
        pairs: dict[Ids, int] = {(item, other): true[other] for other in ids[place + 1 :]}
        wrong = list(self._differences.in_counts("pair", shown, pairs))
        return wrong or [f"The pairs of {self._name((item,))} are wrongly packed."]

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
            rows = zip(_item_ids(rejected), rejected.counts.tolist(), strict=True)
            yield from ((size, place, *row) for place, row in enumerate(rows))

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
            most = self._run.count(schema.rules) + ROWS_AT_ONCE
            true = self._true_rules(Fraction(record.min_confidence), most)
            if (n_rules := len(true)) > most:
                yield f"Many rules that reach a confidence of {record.min_confidence} are missing."
                return
        order = np.lexsort((true[:, 1], true[:, 0]))
        rows = self._rows_of(*true[order].T)
        yield from self._differences.in_table("rule", schema.rules, rows, self._read_rule)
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
        for start in range(0, len(columns[0]), ROWS_AT_ONCE):
            self._watch.check()
            yield from zip(*(own[start:][:ROWS_AT_ONCE].tolist() for own in columns), strict=True)


def _item_ids(counted: Counted) -> Iterator[str]:
    for start in range(0, len(counted), ROWS_AT_ONCE):
        yield from json_rows(counted.itemsets[start:][:ROWS_AT_ONCE])


def _listed(row: Row) -> tuple[Ids, int]:
    return tuple(json.loads(row[2])), row[3]
