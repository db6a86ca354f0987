"""Checking a run's offers, by choosing each item's again from its own baskets."""

import json
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, zip_longest

import numpy as np

from apriori_db.audit.recount import Recount
from apriori_db.ledger import schema
from apriori_db.ledger.offers import codes_by_id
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.measures import Table
from apriori_db.mining.settings import Settings
from apriori_db.mining.universe import Universe
from apriori_db.offers.lists import BEST_SELLER, CATEGORY, TOGETHER
from apriori_db.offers.ranking import LEAST_TOGETHER, strength
from apriori_db.watch import Watch


def offer_problems(
    run: StoredRun, recount: Recount, universe: Universe, settings: Settings, watch: Watch
) -> Iterator[str]:
    rows = {row.code: row for row in run.rows(schema.offer_lists)}
    # A run that has stopped has all its offers or none.
    if settings.offers and (rows or run.record.status == "complete"):
        watch.stage("Checking offers")
        codes, sold = codes_by_id(run, universe).tolist(), recount.item_counts.tolist()
        for item, offers in _true_offers(recount, universe, settings.offers, settings.ranking):
            watch.check()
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


def _true_offers(
    recount: Recount, universe: Universe, n_offers: int, ranking: str
) -> Iterator[tuple[int, list[tuple[int, int, int]]]]:
    """Yield each item with its offers, each as the item, the baskets with both and the reason."""
    sold, n_baskets = recount.item_counts, recount.n_baskets
    is_product = ~universe.is_category & ~universe.excluded
    products = np.flatnonzero(is_product).tolist()
    best_sellers, of_category = sorted(products, key=lambda item: -sold[item]), defaultdict(list)
    for item in best_sellers:
        if (category := universe.categories[item]) >= 0:
            of_category[category].append(item)
    for item in products:
        others, counts = recount.partners(item, above=-1)
        is_worthy = (counts >= LEAST_TOGETHER) & (n_baskets * counts > sold[item] * sold[others])
        is_worthy &= is_product[others] & (others != item)
        partners, both = others[is_worthy], counts[is_worthy]
        if len(partners) > 1:
            values = strength(ranking, Table(n_baskets, sold[[item]], sold[partners], both))
            partners = partners[np.lexsort((partners, -both, -values))]
        reasons: dict[int, int] = {}
        for offer, reason in chain(
            ((each, TOGETHER) for each in partners[:n_offers].tolist()),
            ((each, CATEGORY) for each in of_category[universe.categories[item]]),
            ((each, BEST_SELLER) for each in best_sellers),
        ):
            if offer != item:
                reasons.setdefault(offer, reason)
            if len(reasons) == n_offers:
                break
        places = others.searchsorted(list(reasons)).clip(max=len(others) - 1)
        together = np.where(others[places] == list(reasons), counts[places], 0).tolist()
        yield item, list(zip(reasons, together, reasons.values(), strict=True))
