"""Association rules, derived from the frequent itemsets' counts alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from apriori_db.errors import LimitError
from apriori_db.mining.levels import Counted, Counts, Lattice, Positions, ragged_ranges

Ids = NDArray[np.int32]
_RULES_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class RuleSet:
    """Rules as three itemset ids each: the whole, the antecedent and the consequent."""

    lattice: Lattice
    itemsets: Ids
    antecedents: Ids
    consequents: Ids

    def __len__(self) -> int:
        return len(self.itemsets)

    def where(self, rows: NDArray[np.bool_] | Positions | slice) -> Self:
        return type(self)(
            self.lattice, self.itemsets[rows], self.antecedents[rows], self.consequents[rows]
        )

    def order_by_items(self) -> Positions:
        """Order by antecedent, and then by consequent."""
        return np.argsort(self.antecedents.astype(np.int64) << 32 | self.consequents)

    @cached_property
    def counts(self) -> tuple[Counts, Counts, Counts]:
        """Give the baskets that hold the antecedent, the consequent, and both."""
        by_id = self.lattice.counts_by_id
        return by_id[self.antecedents], by_id[self.consequents], by_id[self.itemsets]


def derive_rules(
    lattice: Lattice, min_confidence: Fraction, max_rules: int, more: Iterable[Counted] = ()
) -> RuleSet:
    """Find every rule that reaches the confidence, with consequents of any size.

    `more` levels join the lattice only as they are reached, so that a refusal comes early.
    """
    found, n_found = [np.empty((3, 0), np.int32)], 0
    for piece in _rules(lattice, min_confidence, more):
        if (n_found := n_found + piece.shape[1]) > max_rules:
            raise LimitError(
                f"There are more than {max_rules:,} rules (--max-rules). The run's itemsets are "
                "kept. Try a higher --min-confidence, or mine with a higher threshold or "
                "--max-size."
            )
        found.append(piece)
    return RuleSet(lattice, *np.concatenate(found, axis=1))


def reaching(counts: Counts, min_confidence: Fraction) -> Counts:
    """Give, for antecedents' counts, the least count that reaches the confidence. It is exact."""
    distinct, inverse = np.unique(counts, return_inverse=True)
    top, bottom = min_confidence.as_integer_ratio()
    return np.array([-(-count * top // bottom) for count in distinct.tolist()], np.int64)[inverse]


def _rules(lattice: Lattice, min_confidence: Fraction, more: Iterable[Counted]) -> Iterator[Ids]:
    needed = np.zeros(1, np.int64)  # By itemset id.
    for size, level in enumerate(chain(list(lattice.levels), more), 1):
        if size > len(lattice.levels):
            lattice.add(level)
        needed = np.append(needed, reaching(level.counts, min_confidence))
        at_once = max(1, _RULES_AT_ONCE >> min(size, 12))
        for start in range(0, len(level), at_once):
            wholes = np.arange(start, min(start + at_once, len(level)))
            yield from _rules_of(lattice, size, wholes, needed)


def _rules_of(lattice: Lattice, size: int, wholes: Positions, needed: Counts) -> Iterator[Ids]:
    """Move items to the consequent one by one. That never raises confidence, so failures end."""
    level = lattice[size]
    antecedents, consequents, places = wholes, np.zeros_like(wholes), np.full_like(wholes, -1)
    for moved in range(1, size):
        choices = size - 1 - places
        places = ragged_ranges(places + 1, choices)
        parents = np.repeat(np.arange(len(wholes)), choices)
        wholes = wholes[parents]
        antecedents = lattice.subsets(size - moved + 1)[antecedents[parents], places - moved + 1]
        first_antecedent = lattice.first_id(size - moved)
        kept = np.flatnonzero(level.counts[wholes] >= needed[antecedents + first_antecedent])
        wholes, antecedents, places = wholes[kept], antecedents[kept], places[kept]
        items = level.itemsets[wholes, places]
        consequents = lattice.extend(moved, consequents[parents[kept]], items)
        firsts = [[lattice.first_id(size)], [first_antecedent], [lattice.first_id(moved)]]
        yield (np.stack((wholes, antecedents, consequents)) + firsts).astype(np.int32)


def improvement(rules: RuleSet, n_baskets: int) -> NDArray[np.float64]:
    """Give each rule's confidence less the best of a shorter antecedent, the empty one too."""
    lattice = rules.lattice
    by_id, smaller = lattice.counts_by_id, lattice.subset_ids
    items = lattice.items_by_id
    sizes = lattice.sizes_by_id[rules.antecedents]

    def shortened(keys: Counts, size: int) -> Iterator[Counts]:
        """Drop each item of the antecedent in turn from rules keyed `whole << 32 | antecedent`."""
        wholes, antecedents = keys >> 32, keys & 0xFFFFFFFF
        whole_items = items[wholes]
        for place in range(size):
            in_whole = (whole_items == items[antecedents, place, None]).argmax(axis=1)
            yield smaller[wholes, in_whole] << 32 | smaller[antecedents, place]

    keys = rules.itemsets.astype(np.int64) << 32 | rules.antecedents
    needed: dict[int, Counts] = {}
    below: list[Counts] = []
    for size in range(int(sizes.max(initial=0)), -1, -1):
        ordered = np.sort(np.concatenate([keys[sizes == size], *below]))
        needed[size] = ordered[np.diff(ordered, prepend=-1) != 0]
        below = list(shortened(needed[size], size))

    gains = np.empty(len(rules))
    best = by_id[needed[0] >> 32] / n_baskets
    for size in range(1, len(needed)):
        rival = np.zeros(len(needed[size]))
        for shorter in shortened(needed[size], size):
            np.maximum(rival, best[needed[size - 1].searchsorted(shorter)], out=rival)
        confidence = by_id[needed[size] >> 32] / by_id[needed[size] & 0xFFFFFFFF]
        gains[sizes == size] = (confidence - rival)[needed[size].searchsorted(keys[sizes == size])]
        best = np.maximum(confidence, rival)
    return gains.round(15)  # So that 0.3 - 0.2 reaches a bound of 0.1.
