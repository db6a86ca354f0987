"""Checking every stored item, candidate, itemset and rule of a run against a recount."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import chain, combinations

import numpy as np

from apriori_db.audit.recount import Ids, Recount, implied_candidates
from apriori_db.ledger import schema
from apriori_db.ledger.pair_rows import unpack_pairs
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import Settings
from apriori_db.mining.universe import Universe
from apriori_db.watch import Watch


class RowChecker:
    """Mines the run afresh, level by level, and words each difference from the stored rows."""

    def __init__(
        self, run: StoredRun, recount: Recount, universe: Universe, settings: Settings, watch: Watch
    ) -> None:
        self._run, self._recount, self._universe = run, recount, universe
        self._settings, self._watch = settings, watch
        self._category_of = {
            item: category
            for item, category in enumerate(universe.categories.tolist())
            if category >= 0
        }
        self._min_count = run.record.min_count
        self._frequent: dict[Ids, int] = {}
        self._n_candidates: list[int] = []

    def problems(self) -> Iterator[str]:
        return chain(self._levels(), self._frequent_rows(), self._top(), self._rules())

    def _top(self) -> Iterator[str]:
        if (top := self._settings.top) and self._run.record.status == "complete":
            counts = sorted(count for own, count in self._frequent.items() if len(own) > 1)
            if self._min_count != (counts[-top] if len(counts) >= top else 1):
                yield f"The run's min_count of {self._min_count} is not that of --top {top}."

    def _levels(self) -> Iterator[str]:
        is_whole = self._run.record.status == "complete"
        last = (self._settings.max_size or math.inf) if is_whole else len(self._run.levels)
        rejected = defaultdict(list)
        for row in self._run.rows(schema.rejected_itemsets):
            rejected[row.size].append((tuple(json.loads(row.item_ids)), row.support_count))
        yield from self._items()
        pair_rows = {row.place: row.entries for row in self._run.rows(schema.rejected_pairs)}
        if last >= 2:
            yield from self._pairs(pair_rows)
        for place in pair_rows:
            yield f"There is a row of pairs at place {place}, where no frequent item has any."
        while self._n_candidates[-1] and (size := len(self._n_candidates) + 1) <= last:
            self._watch.stage(f"Recounting level {size}")
            below = (itemset for itemset in self._frequent if len(itemset) == size - 1)
            candidates = implied_candidates(below, self._settings.prune, self._category_of)
            counts = {itemset: self._recount.count(itemset) for itemset in sorted(candidates)}
            self._n_candidates.append(len(counts))
            yield from self._compare(
                "rejected candidate", rejected.pop(size, []), self._sift(counts)
            )
        yield from self._compare("rejected candidate", chain(*rejected.values()), {})

        n_frequent = Counter(map(len, self._frequent))
        true = {size: (n, n_frequent[size]) for size, n in enumerate(self._n_candidates, 1) if n}
        true.setdefault(1, (0, 0))  # Level 1 is on record even if every item is excluded.
        stored = {level.level: level[1:3] for level in self._run.levels}
        for size in sorted(true.keys() | stored.keys()):
            if stored.get(size) != true.get(size):
                yield (
                    f"Level {size} records (candidates, frequent) as {stored.get(size)}, "
                    f"but they are {true.get(size)}."
                )

    def _items(self) -> Iterator[str]:
        universe, rows = self._universe, self._run.rows(schema.run_items)
        counts = self._recount.item_counts.tolist()
        included = np.flatnonzero(~universe.excluded).tolist()
        true: dict[Ids, int] = {(item,): counts[item] for item in included}
        stored = [
            ((row.item_id,), row.support_count) for row in rows if row.support_count is not None
        ]
        yield from self._compare("item", stored, true)
        recorded = {(row.item_id, row.item, row.label or row.item, row.category_id) for row in rows}
        described = {
            (item, text, universe.labels[item], self._category_of.get(item))
            for item, text in enumerate(universe.texts)
        }
        for item in sorted({item for item, *_ in recorded ^ described}):
            yield f"The text, label or category on record for {self._name((item,))} is wrong."
        self._n_candidates.append(len(true))
        self._sift(true)
        listed = [(row.place, row.item_id) for row in self._run.rows(schema.frequent_items)]
        for _, item in set(listed) ^ {(place, own[0]) for place, own in enumerate(self._frequent)}:
            yield f"The list of frequent items is wrong at {self._name((item,))}."

    def _pairs(self, rows: dict[int, str]) -> Iterator[str]:
        """Check the packed rows of level 2, and take from `rows` those that belong."""
        ids = np.array([item for (item,) in self._frequent], np.int64)
        n = len(ids)
        place_of = np.full(len(self._universe), -1)
        place_of[ids] = np.arange(n)
        n_ruled_out = sum(min(place_of[[*pair]]) >= 0 for pair in self._category_of.items())
        self._n_candidates.append(n * (n - 1) // 2 - int(n_ruled_out))
        self._watch.stage("Recounting level 2", n)
        for place, item in enumerate(ids[:-1].tolist() if self._n_candidates[-1] else ()):
            self._watch.advance()
            partners, counts = self._recount.partners(item)
            kept = (place_of[partners] >= 0) & self._universe.may_pair(ids[[place]], partners)
            partners, counts = partners[kept], counts[kept]
            for position in np.flatnonzero(counts >= self._min_count):
                self._frequent[item, int(partners[position])] = int(counts[position])
            counts = np.minimum(counts, self._min_count)  # As the packed rows have them.
            text = rows.pop(place, None)
            _, second, stored, gap = unpack_pairs([(place, text)] if text else [], n)
            if (
                np.array_equal(np.append(second - gap - 1, n - 1), np.append(place, second))
                and np.array_equal(ids[second[stored != 0]], partners)
                and np.array_equal(stored[stored != 0], counts)
            ):
                continue
            true = dict.fromkeys(ids[place + 1 :].tolist(), 0)
            true.update(zip(partners.tolist(), counts.tolist(), strict=True))
            shown = [
                ((item, int(ids[other])), int(count) if other == last else 0)
                for last, count, zeros in zip(second, stored, gap, strict=True)
                for other in range(max(0, last - zeros), last + 1)
            ]
            yield from self._compare("pair", shown, {(item, other): n for other, n in true.items()})

    def _frequent_rows(self) -> Iterator[str]:
        rows = [(tuple(json.loads(row.item_ids)), row) for row in self._run.rows(schema.itemsets)]
        stored = [(itemset, row.support_count) for itemset, row in rows]
        yield from self._compare("frequent itemset", stored, self._frequent)
        with_superset, with_equal_superset = set(), set()
        for itemset, count in self._frequent.items():
            for subset in combinations(itemset, len(itemset) - 1):
                with_superset.add(subset)
                if self._frequent.get(subset) == count:
                    with_equal_superset.add(subset)
        id_of = {itemset: number for number, itemset in enumerate(self._frequent, 1)}
        for itemset, row in (each for each in rows if each[0] in id_of):
            marks = itemset not in with_equal_superset, itemset not in with_superset
            if (row.itemset_id, row.size) != (id_of[itemset], len(itemset)):
                yield f"The itemset {self._name(itemset)} has the wrong id or size."
            elif self._run.record.status == "complete" and (row.is_closed, row.is_maximal) != (
                (None, None) if len(itemset) == self._settings.max_size else marks
            ):
                yield f"The itemset {self._name(itemset)} is wrongly marked closed or maximal."

    def _rules(self) -> Iterator[str]:
        by_id = defaultdict(lambda: (len(self._universe),), enumerate(self._frequent, 1))
        true: dict[Ids, int] = {}
        if self._run.record.min_confidence is not None:
            top, bottom = Fraction(self._run.record.min_confidence).as_integer_ratio()
            for whole, count in self._frequent.items():
                antecedents = {whole}
                while antecedents:  # A shorter antecedent never has more confidence.
                    shorter = {
                        s for own in antecedents for s in combinations(own, len(own) - 1) if s
                    }
                    antecedents = {s for s in shorter if count * bottom >= top * self._frequent[s]}
                    for own in antecedents:
                        true[*own, -1, *(item for item in whole if item not in own)] = count
        stored = (
            ((*by_id[row.antecedent_id], -1, *by_id[row.consequent_id]), row.support_count)
            for row in self._run.rows(schema.rules)
        )
        yield from self._compare("rule", stored, true)
        n_rules = None if self._run.record.min_confidence is None else len(true)
        if self._run.record.n_rules != n_rules:
            yield f"The run has n_rules {self._run.record.n_rules}, but it should be {n_rules}."

    def _sift(self, counts: Mapping[Ids, int]) -> dict[Ids, int]:
        """Note the frequent itemsets, and give the others."""
        self._frequent |= {own: count for own, count in counts.items() if count >= self._min_count}
        return {own: count for own, count in counts.items() if count < self._min_count}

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
                    f"but the recount gives {self._frequent.get(itemset, true[itemset])}."
                )
            seen.add(itemset)
        for itemset in (each for each in true if each not in seen):
            yield f"The {kind} {self._name(itemset)} is missing."

    def _name(self, itemset: Ids) -> str:
        """Spell an itemset, or a rule whose two sides are parted by -1."""
        texts, labels = self._universe.texts, self._universe.labels

        def name(item: int) -> str:
            if not 0 <= item < len(texts):
                return "->" if item == -1 else f"unknown item {item}"
            return texts[item] if texts[item] == labels[item] else f"{labels[item]} ({texts[item]})"

        return "{" + ", ".join(map(name, itemset)).replace(", ->, ", "} -> {") + "}"
