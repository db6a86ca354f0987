"""What the baskets of frequent itemsets come to: their money and their customers."""

from typing import NamedTuple

from apriori_db.mining.levels import Counts


class Totals(NamedTuple):
    """One value an itemset, with money in ten-thousandths. A figure not asked for is None."""

    revenue: Counts | None = None
    """The sum of the itemset's own lines, in the baskets that hold all of it."""
    basket_revenue: Counts | None = None
    """The sum of all the lines of those baskets."""
    n_customers: Counts | None = None


class CountedTotals(NamedTuple):
    """The totals of all a run's itemsets, in order of id, and the statements that gave them."""

    totals: Totals
    sql: str | None


def figures_for(amount: str | None, customer: str | None) -> tuple[str, ...]:
    """Name the figures that a run with these options has."""
    return ("revenue", "basket_revenue") * bool(amount) + ("n_customers",) * bool(customer)
