"""What some frequent itemsets imply: the next candidates, the closed and maximal, the rules."""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from itertools import count

import numpy as np
from numpy.typing import NDArray

from apriori_db.mining.levels import Counted, Counts, Itemsets, Lattice, Positions
from apriori_db.mining.lookup import as_keys, distinct, positions_in
from apriori_db.mining.universe import Universe


def implied_candidates(frequent: Itemsets, prune: bool, universe: Universe) -> Itemsets:
    """Give the next level's candidates: the unions of two itemsets that differ in one item."""
    size, keys = frequent.shape[1], as_keys(frequent)
    # With every subset frequent, the two that differ in their last item are among them.
    places = [size - 1] if prune else range(size)
    shared = np.concatenate([np.delete(frequent, place, axis=1) for place in places])
    extras = np.concatenate([frequent[:, place] for place in places])
    order = np.argsort(groups := as_keys(shared), kind="stable")
    shared, extras, groups = shared[order], extras[order], np.append(groups[order], b"\xff")
    found, left = [np.empty((0, size + 1), np.int32)], np.arange(len(extras))
    # Rows that share all but their extra item are now neighbours: pair each with every later one.
    for distance in count(1):
        if not len(left := left[groups[left] == groups[left + distance]]):
            break
        ours, theirs = extras[left], extras[left + distance]
        unions = np.sort(np.column_stack((shared[left], ours, theirs)), axis=1)
        unions = unions[universe.may_pair(ours, theirs)]
        for place in range(size - 1) if prune else ():
            unions = unions[positions_in(keys, np.delete(unions, place, axis=1)) >= 0]
        found.append(unions)
    return distinct(np.concatenate(found))


def closed_and_maximal(level: Counted, above: Counted | None) -> NDArray[np.bool_]:
    """Mark a level's closed itemsets, and its maximal ones."""
    marks, keys = np.ones((2, len(level)), bool), as_keys(level.itemsets)
    if above is not None:
        for place in range(above.size):
            subsets = positions_in(keys, np.delete(above.itemsets, place, axis=1))
            marks[0, subsets[level.counts[subsets] == above.counts]] = marks[1, subsets] = False
    return marks


def implied_rules(lattice: Lattice, confidence: Fraction) -> Iterator[Counts]:
    """Yield, some at a time, rows of an antecedent's id, a consequent's id and their count."""
    top, bottom = confidence.as_integer_ratio()
    keys, counts = cache(lambda size: as_keys(lattice[size].itemsets)), lattice.counts_by_id
    needed = np.array([-(-n * top // bottom) for n in range(counts.max() + 1)])

    def ids_of(itemsets: Itemsets) -> Positions:
        size: int = itemsets.shape[1]
        return positions_in(keys(size), itemsets) + lattice.first_id(size)

    def moving(wholes: Counted, moved: list[int]) -> Iterator[Counts]:
        """Move one more item to the consequent. That never raises the confidence."""
        for place in range(max(moved, default=-1) + 1, wholes.size):
            places = [*moved, place]
            antecedents = ids_of(np.delete(wholes.itemsets, places, axis=1))
            is_confident = wholes.counts >= needed[counts[antecedents]]
            if len(confident := wholes.where(is_confident)):
                consequents = ids_of(confident.itemsets[:, places])
                yield np.column_stack((antecedents[is_confident], consequents, confident.counts))
                if len(places) < wholes.size - 1:
                    yield from moving(confident, places)

    for level in lattice.levels[1:]:
        yield from moving(level, [])
