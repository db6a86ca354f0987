"""All that the page's script can show. It selects and formats, and works nothing out."""

from typing import Any

import numpy as np

from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counted, Positions
from apriori_db.report import items, neighbours, pairs
from apriori_db.report.commands import ledger_flags, shell_word, typed_share
from apriori_db.report.partners import partner_table
from apriori_db.report.rules import DerivedRules, rule_table, rules_by_item


def contents(
    run: StoredRun, names: list[str], derived: DerivedRules, rejected: list[Counted]
) -> dict[str, Any]:
    """`rejected` has each level's rejected candidates."""
    record, options, n_items = run.record, run.options, len(run.universe)
    detailed = items.best_sellers(run, items.MAX_DETAILED)
    offers = items.offer_table(run, detailed) if options.get("offers") else None
    partners = partner_table(run, rejected, detailed)
    return {
        "run": {
            "id": run.run_id,
            "ledger_flags": ledger_flags(run),
            "dataset": run.info.dataset and shell_word(run.info.dataset),
            "n_pairs": sum(level.n_frequent for level in run.levels[1:2]),
            "n_baskets": record.n_baskets,
            "n_items": n_items,
            "min_count": record.min_count,
            "max_size": options["max_size"],
            "has_categories": bool(run.universe.is_category.any()),
            "has_money": bool(options.get("amount")),
            "has_customers": bool(options.get("customer")),
            "has_more_offers": (options.get("offers") or 0) > items.MAX_OFFERS,
        },
        "items": items.item_table(
            run,
            names,
            partners["rows"]["other"] + (offers["other"] if offers else []),
            is_detailed=np.isin(np.arange(n_items), detailed),
            n_rules=rules_by_item(derived.rules, n_items),
        ),
        "partners": partners,
        "offers": offers,
        "pairs": _pairs(run, rejected[1], detailed) if len(rejected) > 1 else None,
        "rules": rule_table(run, derived.rules)
        | {
            "total": len(derived.rules),
            "min_confidence": typed_share(derived.min_confidence),
            "are_stored": derived.are_stored,
            "max_size": derived.max_size,
            "can_be_listed": derived.can_be_listed,
            "max_rules": len(derived.rules) if len(derived.rules) > options["max_rules"] else None,
        },
    }


def _pairs(run: StoredRun, rejected: Counted, detailed: Positions) -> dict[str, Any]:
    frequent, lists = run.frequent(2), pairs.pair_lists(run)
    return {
        "lists": lists,
        "matrix": pairs.matrix(run, lists, [frequent, rejected]),
        "substitutes": neighbours.substitutes(run, detailed),
        "counts": neighbours.pair_counts(frequent, rejected),
    }
