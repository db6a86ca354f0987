"""What shares a basket with some items, however rare they are."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from apriori_db.datasets.dataset import BlockLoader
from apriori_db.errors import UsageError
from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.levels import Counts
from apriori_db.mining.measures import Table, expected_count, measure, p_value
from apriori_db.results.baskets import stored_dataset
from apriori_db.results.columns import MONEY_PLACES
from apriori_db.results.names import groups_named
from apriori_db.results.ranking import Marks, Ranked, Ranking, Tested, check_options, is_significant
from apriori_db.results.rows import Page, Rows, in_pages
from apriori_db.watch import WORKERS


class Partner(NamedTuple):
    """An item in the baskets that hold the named ones. The means are those of `Partners`."""

    item: str
    label: str
    support_count: int
    expected_count: float
    confidence: float
    lift: float
    g: float
    p_value: float
    item_count: int
    mean_size_with: float
    mean_size_without: float | None
    mean_value_with: Decimal | None
    mean_value_without: Decimal | None


class MeanBasket(NamedTuple):
    """The mean number of distinct items in some baskets, and their mean value."""

    n_baskets: int
    size: float | None
    value: Decimal | None


class Partners(Rows[Partner]):
    """The partners, and the mean of the baskets that hold the named items and of all others."""

    with_items: MeanBasket
    without_items: MeanBasket


class PartnerFilter(Ranked, Tested, total=False):
    """Which partners to list, and in what order. Each has the meaning of its command-line twin."""

    any_of: bool


_MEASURES: dict[str, Callable[[Table], NDArray[Any]]] = {
    "support_count": lambda t: t.xy,
    "expected_count": expected_count,
    **{name: partial(measure, name) for name in ("confidence", "lift", "g")},
    "p_value": p_value,
}


def select_partners(run: StoredRun, names: Sequence[str], wanted: PartnerFilter) -> Partners:
    check_options(wanted, PartnerFilter)
    ranking = Ranking.of(wanted, _MEASURES, "g")
    if not names:
        raise UsageError("Name at least one item.")
    groups = groups_named(
        run, {"containing_any": names} if wanted.get("any_of") else {"containing": names}
    )
    universe = run.universe
    own_and_category = np.stack((np.arange(len(universe)), universe.categories))
    is_named = np.array([np.isin(own_and_category, group).any(axis=0) for group in groups])
    shared, holding, lacking = _count(run, is_named)
    may_partner = ~(is_named.any(axis=0) | universe.excluded | universe.is_category)
    ids = np.flatnonzero(may_partner & (shared > 0))

    def values(items: NDArray[np.intp], name: str) -> NDArray[Any]:
        ours, theirs = np.full(len(items), holding.n_baskets), run.items.support_counts[items]
        return _MEASURES[name](Table(run.record.n_baskets, ours, theirs, shared[items]))

    ids = ids[ranking.passing(partial(values, ids), len(ids))]
    if wanted.get("significant"):
        ids = ids[is_significant(values(ids, "p_value"), int(may_partner.sum()), wanted)]

    def pages(n_rows: int) -> Iterator[Page]:
        for own in in_pages(ids[ranking.order(partial(values, ids), shared[ids], n_rows)], n_rows):
            means = holding.size, lacking.size, holding.value, lacking.value
            yield (
                *([texts[item] for item in own] for texts in (universe.texts, universe.labels)),
                *(values(own, name) for name in _MEASURES),
                run.items.support_counts[own],
                *([mean] * len(own) for mean in means),
            )

    partners = Partners(Partner, len(ids), wanted.get("limit"), pages, [run])
    partners.with_items, partners.without_items = holding, lacking
    return partners


def _count(run: StoredRun, is_named: Marks) -> tuple[Counts, MeanBasket, MeanBasket]:
    """Count each item in the baskets that hold one of each row's items, and average both kinds."""
    own_ids = np.flatnonzero(~run.universe.is_category)
    shared, sums = np.zeros(len(run.universe), np.int64), np.zeros((2, 3), object)
    has_money = bool(run.options.get("amount"))
    with stored_dataset(run) as dataset, ThreadPoolExecutor(WORKERS) as pool:
        id_of = own_ids[dataset.ids]
        survey = partial(_survey, is_named=is_named[:, id_of], has_money=has_money)
        for codes, own in pool.map(survey, dataset.blocks):
            np.add.at(shared, id_of[codes], 1)
            sums += own.astype(object)
    return shared, _mean(*sums[0], has_money=has_money), _mean(*sums[1], has_money=has_money)


def _survey(
    load: BlockLoader, is_named: Marks, has_money: bool
) -> tuple[NDArray[np.int32], Counts]:
    """Give the codes in the named baskets; and for those and the rest, baskets, lines and money."""
    block = load()
    codes, offsets = block["items"].values.to_numpy(), block["items"].offsets.to_numpy()
    held = np.logical_or.reduceat(is_named.take(codes, axis=1), offsets[:-1], axis=1)
    holds = np.asarray(held.all(axis=0))
    in_named = holds.repeat(np.diff(offsets))
    amounts = block["amounts"].values.to_numpy() if has_money else np.zeros(len(codes), np.int64)
    named = np.array([holds.sum(), in_named.sum(), amounts[in_named].sum()])
    whole = np.array([len(holds), len(codes), amounts.sum()])
    return codes[in_named], np.array([named, whole - named])


def _mean(n_baskets: int, n_lines: int, money: int, *, has_money: bool) -> MeanBasket:
    if not n_baskets:
        return MeanBasket(0, None, None)
    value = Decimal(round(Fraction(money, n_baskets))).scaleb(-MONEY_PLACES)
    return MeanBasket(n_baskets, n_lines / n_baskets, value if has_money else None)
