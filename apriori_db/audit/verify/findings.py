"""Checking the stored g, money and customers of a run whose itemsets and rules are right."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from apriori_db.audit.recount.totals import TotalsRecount
from apriori_db.audit.verify.audit import Audit
from apriori_db.ledger import schema
from apriori_db.mining.levels import Counts, Positions
from apriori_db.mining.totals import Totals, figures_for


def finding_problems(audit: Audit) -> Iterator[str]:
    asked = figures_for(audit.run.options.get("amount"), audit.run.options.get("customer"))
    figures = asked if audit.is_complete else ()
    yield from _pair_problems(audit)
    yield from _rule_problems(audit, has_totals=bool(figures))
    yield from _total_problems(audit, figures)


def _pair_problems(audit: Audit) -> Iterator[str]:
    lattice = audit.frequent
    for rows in audit.stored_pages(schema.itemsets, schema.itemsets.c.size == 2):
        pairs = lattice[2].itemsets[
            np.array([row.itemset_id for row in rows]) - lattice.first_id(2)
        ]
        x, y = lattice[1].itemsets[:, 0].searchsorted(pairs.T) + 1
        for place, words in _wrong_g(audit, rows, x, y):
            yield f"The pair {audit.name(tuple(pairs[place]))} {words}"


def _rule_problems(audit: Audit, *, has_totals: bool) -> Iterator[str]:
    for rows in audit.stored_pages(schema.rules):
        ids = [(row.antecedent_id, row.consequent_id, row.totals_id or 0) for row in rows]
        x, y, whole = np.array(ids).T
        is_right = _is_union(audit, whole, x, y) if has_totals else whole == 0
        mislinked = ((n, "shows totals that are not its own.") for n in np.flatnonzero(~is_right))
        for place, words in chain(_wrong_g(audit, rows, x, y), mislinked):
            yield f"The rule {audit.name(audit.rule(x[place], y[place]))} {words}"


def _is_union(audit: Audit, whole: Positions, x: Positions, y: Positions) -> NDArray[np.bool_]:
    """Mark the ids in `whole` whose itemset is those of `x` and `y` together."""
    items = audit.frequent.items_by_id  # Its padding of -1 sorts first.
    together = np.sort(np.hstack((items[x], items[y])))[:, items.shape[1] :]
    linked = np.sort(items[np.where(whole < len(items), whole, 0).clip(0)])
    return np.asarray((linked == together).all(axis=1))


def _wrong_g(
    audit: Audit, rows: Sequence[Any], x: Positions, y: Positions
) -> Iterator[tuple[int, str]]:
    """Hold rows against the g of the itemsets with these ids."""
    n, counts = audit.run.record.n_baskets, audit.frequent.counts_by_id
    true = _g_by_entropy(n, counts[x], counts[y], np.array([row.support_count for row in rows]))
    stored = np.array([row.g for row in rows], float)
    for place in np.flatnonzero(~np.isclose(stored, true, rtol=1e-11, atol=n * 1e-12)).tolist():
        yield place, f"is stored with g {rows[place].g}, but it should be {true[place]:.10g}."


def _g_by_entropy(n: int, x: Counts, y: Counts, xy: Counts) -> NDArray[np.float64]:
    """Give g as twice the baskets times the mutual information. It is good to about n / 10^13."""

    def weighed(*counts: Counts | int) -> NDArray[np.float64]:
        return np.asarray(sum(count * np.log(np.maximum(count, 1)) for count in counts))

    information = weighed(xy, x - xy, y - xy, n - x - y + xy, n) - weighed(x, n - x, y, n - y)
    return np.asarray(2 * np.sign(n * xy - x * y) * information)


def _total_problems(audit: Audit, figures: tuple[str, ...]) -> Iterator[str]:
    missing = set(range(1, len(audit.frequent.counts_by_id))) if figures else set()
    if missing:
        audit.watch.stage("Recounting money and customers")
        recount = TotalsRecount(audit.dataset, audit.stands_for, audit.frequent[1].itemsets[:, 0])
    for row in chain.from_iterable(audit.stored_pages(schema.itemset_totals)):
        audit.watch.check()
        if row.itemset_id not in missing:
            yield f"There are totals for itemset {row.itemset_id}, which should have none."
            continue
        missing.remove(row.itemset_id)
        counted = recount.totals(itemset := audit.itemset(row.itemset_id))
        for name in Totals._fields:
            stored, true = getattr(row, name), counted[name] if name in figures else None
            if stored != true:
                yield (
                    f"The itemset {audit.name(itemset)} is stored with {name} "
                    f"{_shown(name, stored)}, but the recount gives {_shown(name, true)}."
                )
    for itemset_id in sorted(missing):
        yield f"The totals of {audit.name(audit.itemset(itemset_id))} are missing."


def _shown(name: str, figure: int | None) -> object:
    return figure if figure is None or name == "n_customers" else Decimal(figure).scaleb(-4)
