"""The commands that answer what sells with what."""

from typing import Any

import click

import apriori_db
from apriori_db.cli import filters, options
from apriori_db.cli.output import (
    TOTAL_COLUMNS,
    Columns,
    Named,
    decimal,
    measure_columns,
    money,
    page_limit,
    percent,
    print_rows,
    spare_columns,
)

_AGAINST_CHANCE: Columns = {
    "baskets": lambda row: row.support_count,
    "expected": lambda row: decimal(row.expected_count, 1),
    "lift": lambda row: decimal(row.lift),
    "g": lambda row: decimal(row.g, 1),
}
BRIEF_PAIR_COLUMNS: Columns = {
    "pair": lambda row: Named([row.item_a, row.item_b], [row.label_a, row.label_b]),
    **_AGAINST_CHANCE,
}


@click.command()
@filters.containing
@click.option("--across", is_flag=True, help="Only items of different categories.")
@click.option("--within", is_flag=True, help="Only items of the same category.")
@click.option("--categories", is_flag=True, help="Pairs of categories, not of items.")
@click.option("--substitutes", is_flag=True, help="Those below chance, frequent or not.")
@filters.min_customers
@filters.significance
@filters.ranking("g")
@options.paged_output
@options.with_run
def pairs(run: "apriori_db.Run", form: str, limit: int | None, **wanted: Any) -> None:
    """List the pairs of items that sell together most beyond chance.

    The measures are g, lift, support_count, support, expected_count, confidence_ab, confidence_ba,
    confidence (the greater of the two), p_value, revenue, basket_revenue and n_customers.

    \b
    Examples:
      apriori-db pairs --across --min-customers 5
      apriori-db pairs --substitutes --within --significant
    """
    columns: Columns = {
        **BRIEF_PAIR_COLUMNS,
        "a->b": lambda row: percent(row.confidence_ab),
        "b->a": lambda row: percent(row.confidence_ba),
        **TOTAL_COLUMNS,
        **measure_columns(["p_value"], wanted),
    }
    found = run.pairs(limit=page_limit(form, limit), **wanted)
    print_rows(found, form, columns, "pairs", spare_columns(wanted))


@click.command()
@click.argument("items", nargs=-1, required=True)
@click.option("--any-of", is_flag=True, help="Take the baskets with any of ITEMS, not all.")
@filters.significance
@filters.ranking("g")
@options.paged_output
@options.with_run
def partners(
    run: "apriori_db.Run", items: tuple[str, ...], form: str, limit: int | None, **wanted: Any
) -> None:
    """List what shares a basket with ITEMS, however rare they are.

    The measures are g, lift, support_count, expected_count, confidence and p_value.

    \b
    Example:
      apriori-db partners beer --at-least support_count 3
    """
    from apriori_db.cli.messages import say

    found = run.partners(items, limit=page_limit(form, limit), **wanted)
    if form == "table":
        say(f"With:    {_mean_basket(found.with_items)}")
        say(f"Without: {_mean_basket(found.without_items)}\n")
    columns: Columns = {
        "partner": lambda row: Named([row.item], [row.label]),
        **_AGAINST_CHANCE,
        "confidence": lambda row: percent(row.confidence),
        **measure_columns(["p_value"], wanted),
    }
    print_rows(found, form, columns, "partners")


def _mean_basket(mean: "apriori_db.MeanBasket") -> str:
    if mean.size is None:
        return "no baskets."
    worth = "" if mean.value is None else f" worth {money(mean.value)}"
    plural = "s" * (mean.n_baskets > 1)
    return f"{mean.n_baskets:,} basket{plural}, on average of {mean.size:,.1f} items{worth}."
