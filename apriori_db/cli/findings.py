"""The commands that answer what sells with what."""

from typing import Any

import click

import apriori_db
from apriori_db.cli import filters, options
from apriori_db.cli.messages import say
from apriori_db.cli.output import (
    TOTALS,
    Columns,
    Named,
    measure_columns,
    money,
    page_limit,
    print_rows,
)

_AGAINST_CHANCE = measure_columns("support_count", "expected_count", "lift", "g")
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
    columns = {**BRIEF_PAIR_COLUMNS, **measure_columns("confidence_ab", "confidence_ba", *TOTALS)}
    print_rows(run.pairs(limit=page_limit(form, limit), **wanted), form, columns, "pairs", wanted)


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
    found = run.partners(items, limit=page_limit(form, limit), **wanted)
    if form == "table":
        say(f"With:    {_mean_basket(found.with_items)}")
        say(f"Without: {_mean_basket(found.without_items)}\n")
    columns: Columns = {
        "partner": lambda row: Named([row.item], [row.label]),
        **_AGAINST_CHANCE,
        **measure_columns("confidence"),
    }
    print_rows(found, form, columns, "partners", wanted)


def _mean_basket(mean: "apriori_db.MeanBasket") -> str:
    if mean.size is None:
        return "no baskets."
    worth = "" if mean.value is None else f" worth {money(mean.value)}"
    plural = "s" * (mean.n_baskets > 1)
    return f"{mean.n_baskets:,} basket{plural}, on average of {mean.size:,.1f} items{worth}."


@click.command()
@click.option("--min-confidence", metavar="SHARE", help="Such as 60%.  [default: the stored rules]")
@click.option("--save", is_flag=True, help="Store all that reach it in apriori_rules, unfiltered.")
@filters.holding("--antecedent", " on the left")
@filters.holding("--consequent", " on the right")
@filters.sizes
@filters.min_customers
@click.option("--non-redundant", is_flag=True, help="Only those surer than every shorter rule.")
@filters.significance
@filters.ranking("g")
@options.max_rules
@options.paged_output
@options.with_run
def rules(run: "apriori_db.Run", form: str, limit: int | None, **wanted: Any) -> None:
    """List a run's association rules.

    The measures are g, support, support_count, confidence, lift, leverage, conviction, zhang,
    jaccard, kulczynski, cosine, certainty, all_confidence, imbalance_ratio, odds_ratio, phi,
    fisher_p, improvement, revenue, basket_revenue and n_customers.

    \b
    Examples:
      apriori-db rules --min-confidence 60% --save
      apriori-db rules --consequent beer --at-least lift 1.1 --non-redundant --sort confidence
    """
    columns: Columns = {
        "if": lambda row: Named(row.antecedent, row.antecedent_labels),
        "then": lambda row: Named(row.consequent, row.consequent_labels),
        **measure_columns("support_count", "confidence", "lift", "g", *TOTALS),
    }
    print_rows(run.rules(limit=page_limit(form, limit), **wanted), form, columns, "rules", wanted)
