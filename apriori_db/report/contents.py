"""Choosing what of a run fits on a page."""

from collections import Counter
from typing import Any

import numpy as np

from apriori_db.exports.text import plain
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.measures import Table, measure
from apriori_db.mining.rules import RuleSet
from apriori_db.mining.universe import Universe
from apriori_db.results.itemsets import select_candidates
from apriori_db.results.rules import strongest_first, values_of

MAX_RULES = 100_000
MAX_NEAR_MISSES = 12
MAX_NODES = 30
MAX_LINKS = 60


def item_names(universe: Universe) -> list[str]:
    """Give each item's label, with the item too where several share a label."""
    uses = Counter(universe.labels)
    return [
        label if uses[label] == 1 else f"{label} ({text})"
        for text, label in zip(universe.texts, universe.labels, strict=True)
    ]


def rule_table(rules: RuleSet, n_baskets: int) -> dict[str, Any]:
    """Give the rules column by column, the greatest lift first, each side listed once."""
    if len(rules) > MAX_RULES:
        rules = _leaders(rules, n_baskets)
    rules = rules.where(strongest_first(rules, n_baskets, "lift", None))
    ids, places = np.unique([rules.antecedents, rules.consequents], return_inverse=True)
    antecedents, consequents = places.reshape(2, -1).tolist()
    padded = rules.lattice.items_by_id[ids].tolist()
    table = {
        "sides": [[item for item in items if item >= 0] for items in padded],
        "antecedent": antecedents,
        "consequent": consequents,
        "support_count": rules.counts[2].tolist(),
    }
    for name, decimals in {"confidence": 6, "lift": 5, "leverage": 8, "conviction": 5}.items():
        values = values_of(name, rules, n_baskets).round(decimals)
        table[name] = values.tolist() if np.isfinite(values).all() else plain(values.tolist())
    return table


def _leaders(rules: RuleSet, n_baskets: int) -> RuleSet:
    """Take rules in turn from the top of three rankings, so that each one's head is whole."""
    rankings = [
        np.argsort(-values_of(name, rules, n_baskets), kind="stable")[:MAX_RULES].copy()
        for name in ("lift", "confidence", "support_count")
    ]
    in_turn = np.column_stack(rankings).ravel()
    _, first_turns = np.unique(in_turn, return_index=True)
    return rules.where(in_turn[np.sort(first_turns)[:MAX_RULES]])


def near_misses(run: StoredRun, names: list[str]) -> list[tuple[list[str], int]]:
    """Give the rejected candidates with the greatest counts, the shorter first among equals."""
    rejected = [
        candidate
        for level in run.levels
        for candidate in select_candidates(
            run, level=level.level, frequent=False, limit=MAX_NEAR_MISSES
        )
        if candidate.support_count
    ]
    rejected.sort(key=lambda candidate: -candidate.support_count)
    return [
        ([names[run.universe.ids[item]] for item in candidate.items], candidate.support_count)
        for candidate in rejected[:MAX_NEAR_MISSES]
    ]


def network(run: StoredRun) -> dict[str, Any]:
    """Link the frequent pairs that most exceed chance, by leverage: lift would favour the rare."""
    if len(run.levels) < 2:
        return {"nodes": [], "links": [], "n_pairs": 0}
    singles, pairs = run.frequent(1), run.frequent(2)
    counts = np.zeros(len(run.universe), np.int64)
    counts[singles.itemsets[:, 0]] = singles.counts
    firsts, seconds = counts[pairs.itemsets.T]
    table = Table(run.record.n_baskets, firsts, seconds, pairs.counts)
    lifts, n_positive = measure("lift", table), int((table.excess > 0).sum())
    neighbours: dict[int, list[int]] = {}
    links = []
    for pair in np.argsort(-table.excess, kind="stable")[: min(n_positive, MAX_LINKS)]:
        first, second = pairs.itemsets[pair].tolist()
        if len(neighbours.keys() | {first, second}) <= MAX_NODES:
            neighbours.setdefault(first, []).append(second)
            neighbours.setdefault(second, []).append(first)
            links.append([first, second, int(pairs.counts[pair]), float(lifts[pair])])
    nodes = [[item, int(counts[item])] for item in _depth_first(neighbours)]
    return {"nodes": nodes, "links": links, "n_pairs": len(pairs)}


def _depth_first(neighbours: dict[int, list[int]]) -> list[int]:
    """Order the items so that linked ones tend to sit near each other."""
    order, waiting = [], list(reversed(neighbours))
    while waiting:
        if (item := waiting.pop()) not in order:
            order.append(item)
            waiting += reversed(neighbours[item])
    return order
