"""Mining a run again, level by level, and checking each stored item, candidate and itemset."""

import math
import re
from collections.abc import Iterable, Iterator
from itertools import chain, repeat, zip_longest

import numpy as np

from apriori_db.audit.recount.implied import closed_and_maximal, implied_candidates
from apriori_db.audit.recount.supports import Ids
from apriori_db.audit.verify.audit import Audit
from apriori_db.audit.verify.differences import Row, count_differences, table_differences
from apriori_db.datasets.json_arrays import json_rows
from apriori_db.ledger import schema
from apriori_db.ledger.pair_rows import unpack_pairs
from apriori_db.mining.levels import Counted, Counts


class LevelChecker:
    """Fills the audit's `frequent` as it goes. A level's rejected candidates are not kept."""

    def __init__(self, audit: Audit) -> None:
        self._audit, self._run, self._universe = audit, audit.run, audit.universe
        self._min_count = audit.run.record.min_count
        max_size = audit.settings.max_size or math.inf
        self._last_size = max_size if audit.is_complete else len(audit.run.levels)
        self._totals: dict[int, tuple[int, int]] = {}
        """Each level's numbers of candidates and of frequent itemsets."""

    def problems(self) -> Iterator[str]:
        audit = self._audit
        yield from self._items()
        yield from self._pairs()
        rejected = self._rejected_rows()
        yield from table_differences(
            audit, "rejected candidate", schema.rejected_itemsets, rejected
        )
        stored = {each.level: (each.n_candidates, each.n_frequent) for each in self._run.levels}
        for size in sorted(self._totals.keys() | stored.keys()):
            if stored.get(size) != self._totals.get(size):
                yield (
                    f"Level {size} records (candidates, frequent) as {stored.get(size)}, "
                    f"but they are {self._totals.get(size)}."
                )
        frequent = self._frequent_rows()
        yield from table_differences(audit, "frequent itemset", schema.itemsets, frequent)

    def _items(self) -> Iterator[str]:
        audit, universe, stored = self._audit, self._universe, self._run.items
        ids = np.flatnonzero(~universe.excluded).astype(np.int32)
        true = Counted(ids[:, None], audit.recount.item_counts[ids])
        yield from count_differences(
            audit,
            "item",
            (((item,), n) for item, n in enumerate(stored.support_counts.tolist()) if n >= 0),
            {(item,): n for item, n in zip(ids.tolist(), true.counts.tolist(), strict=True)},
        )
        recorded, described = (
            set(enumerate(zip(each.texts, each.labels, each.categories.tolist(), strict=True)))
            for each in (stored.universe, universe)
        )
        for item in sorted({item for item, _ in recorded ^ described}):
            yield f"The text, label or category on record for {audit.name((item,))} is wrong."
        frequent = self._add_level(true, len(true)).itemsets[:, 0].tolist()
        listed = {(row.place, row.item_id) for row in self._run.rows(schema.frequent_items)}
        for _, item in listed ^ set(enumerate(frequent)):
            yield f"The list of frequent items is wrong at {audit.name((item,))}."
        # The views name an item by the row that has its id.
        shown = {(row.item_id, row.item) for row in self._run.rows(schema.run_items)}
        for item in frequent:
            if (item, universe.texts[item]) not in shown:
                yield f"The frequent item {audit.name((item,))} has no row under its id."

    def _pairs(self) -> Iterator[str]:
        """Count level 2 one first item at a time, as it is stored."""
        audit, universe = self._audit, self._universe
        rows = {row.place: row.entries for row in self._run.rows(schema.rejected_pairs)}
        ids = audit.frequent[1].itemsets[:, 0]
        n_pairs = math.comb(len(ids), 2) - int(np.isin(universe.categories[ids], ids).sum())
        if n_pairs and self._last_size >= 2:
            audit.watch.stage("Recounting level 2", len(ids))
            is_frequent, found = np.isin(np.arange(len(universe)), ids), []
            for place, item in enumerate(ids[:-1].tolist()):
                audit.watch.advance()
                partners, counts = audit.recount.partners(item, after=item)
                kept = is_frequent[partners] & universe.may_pair(ids[[place]], partners)
                partners, counts = partners[kept], counts[kept]
                yield from self._row_of_pairs(place, rows.pop(place, ""), partners, counts)
                triples = np.column_stack((np.full(len(counts), item), partners, counts))
                found.append(triples[counts >= self._min_count])
            triples = np.concatenate(found)
            self._add_level(Counted(triples[:, :2].astype(np.int32), triples[:, 2]), n_pairs)
        for place in rows:
            yield f"There is a row of pairs at place {place}, where no frequent item has any."

    def _row_of_pairs(self, place: int, text: str, partners: Counts, counts: Counts) -> list[str]:
        """Check one first item's packed pairs. A frequent pair has the threshold for its count."""
        ids = self._audit.frequent[1].itemsets[:, 0]
        _, seconds, stored, gaps = unpack_pairs([(place, text)] if text else [], len(ids))
        # Each entry must start just after the one before it, and the last must end the items.
        starts, expected = np.append(seconds - gaps, len(ids)), np.append(place, seconds) + 1
        if (
            re.fullmatch(r"\[[0-9,]+\]", text)
            and np.array_equal(starts, expected)
            and np.array_equal(ids[seconds[stored != 0]], partners)
            and np.array_equal(stored[stored != 0], counts.clip(max=self._min_count))
        ):
            return []
        # Only a wrong row is written out in full, to name the pairs at fault.
        item, true = int(ids[place]), np.zeros(len(self._universe), np.int64)
        true[partners] = counts
        is_right = stored == true[ids[seconds]].clip(max=self._min_count)
        stored = np.where(is_right, true[ids[seconds]], stored)
        shown = (
            ((item, ids[other]), count if other == second else 0)
            for second, count, gap in zip(seconds, stored, gaps, strict=True)
            for other in range(max(0, second - gap), second + 1)
        )
        pairs: dict[Ids, int] = {(item, other): true[other] for other in ids[place + 1 :]}
        wrong = list(count_differences(self._audit, "pair", shown, pairs))
        return wrong or [f"The pairs of {self._audit.name((item,))} are wrongly packed."]

    def _rejected_rows(self) -> Iterator[Row]:
        """Count the levels from 3 on."""
        audit, levels = self._audit, self._audit.frequent.levels
        while 2 < (size := len(levels) + 1) <= self._last_size:
            audit.watch.stage(f"Recounting level {size}")
            itemsets = implied_candidates(levels[-1].itemsets, audit.settings.prune, self._universe)
            if not len(itemsets):
                return
            counts = map(audit.recount.count, map(tuple, audit.values(itemsets)))
            level = Counted(itemsets, np.fromiter(counts, np.int64))
            self._add_level(level, len(level))
            for place, row in enumerate(self._as_rows(level.where(level.counts < self._min_count))):
                yield size, place, *row

    def _frequent_rows(self) -> Iterator[Row]:
        audit, levels = self._audit, self._audit.frequent.levels
        for level, above in zip_longest(levels, levels[1:]):
            audit.watch.stage(f"Checking the itemsets of level {level.size}")
            marks: Iterable[Row] = repeat(())  # They are set when a run completes.
            if audit.is_complete and level.size == audit.settings.max_size:
                marks = repeat((None, None))
            elif audit.is_complete:
                marks = audit.values(closed_and_maximal(level, above).T)
            rows = zip(self._as_rows(level), marks, strict=False)
            for itemset_id, (row, own) in enumerate(rows, audit.frequent.first_id(level.size)):
                yield itemset_id, level.size, *row, *own

    def _add_level(self, counted: Counted, n_candidates: int) -> Counted:
        frequent = counted.where(counted.counts >= self._min_count)
        self._audit.frequent.add(frequent)
        self._totals[frequent.size] = n_candidates, len(frequent)
        return frequent

    def _as_rows(self, counted: Counted) -> Iterator[tuple[str, int]]:
        texts = chain.from_iterable(map(json_rows, self._audit.pieces(counted.itemsets)))
        return zip(texts, self._audit.values(counted.counts), strict=True)
