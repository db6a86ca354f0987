"""Checking a run's stored offers."""

import json
from collections.abc import Iterator
from itertools import zip_longest

from apriori_db.audit.recount.offers import best_offers
from apriori_db.audit.verify.audit import Audit
from apriori_db.ledger import schema
from apriori_db.ledger.offers import codes_by_id


def offer_problems(audit: Audit) -> Iterator[str]:
    recount, universe, settings = audit.recount, audit.universe, audit.settings
    rows = {row.code: row for row in audit.run.rows(schema.offer_lists)}
    # A run that has stopped has all its offers or none.
    if settings.offers and (rows or audit.is_complete):
        audit.watch.stage("Checking offers")
        codes, sold = codes_by_id(audit.run, universe).tolist(), recount.item_counts.tolist()
        for item, offers in best_offers(recount, universe, settings.offers, settings.ranking):
            audit.watch.check()
            text = universe.texts[item]
            if (row := rows.pop(codes[item], None)) is None:
                yield f"The offers for {{{text}}} are missing."
            elif (row.item, row.support_count) != (text, sold[item]):
                yield (
                    f"The offers for {{{text}}}, in {sold[item]} baskets, are on record as those "
                    f"for {{{row.item}}}, in {row.support_count}."
                )
            else:
                true = [[codes[offer], both, sold[offer], why] for offer, both, why in offers]
                names = [universe.texts[offer] for offer, _, _ in offers]
                yield from _entry_problems(text, json.loads(row.entries), true, names)
    for row in rows.values():
        yield f"The offers for {{{row.item}}} should not be there."


def _entry_problems(
    item: str, stored: list[object], true: list[list[int]], names: list[str]
) -> Iterator[str]:
    for rank, (found, entry, name) in enumerate(zip_longest(stored, true, names), 1):
        if entry is None:
            yield f"Offer {rank} for {{{item}}} should not be there."
        elif found != entry:
            yield f"Offer {rank} for {{{item}}} is {found}, but should be {{{name}}}, as {entry}."
