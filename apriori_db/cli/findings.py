"""The commands that answer what sells with what."""

from typing import Any

import click

import apriori_db
from apriori_db.cli import filters, options
from apriori_db.cli.messages import note, say
from apriori_db.cli.output import (
    TOTALS,
    Columns,
    Named,
    measure_columns,
    money,
    page_limit,
    percent,
    print_rows,
)
from apriori_db.results.wording import some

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
    if wanted["categories"]:
        columns["pair"] = _plain_categories
    found = run.pairs(limit=page_limit(form, limit), **wanted)
    print_rows(found, form, columns, "pairs", wanted)
    if not (found.total or wanted["substitutes"] or run.pairs(limit=0).total):
        note(closest_miss(run) or f"No pair of items is in {run.min_count:,} or more baskets.")


def _plain_categories(pair: "apriori_db.Pair") -> str:
    """No item is listed beside them, so they need no `column=` to tell them apart."""
    from apriori_db.mining.universe import category_value
    from apriori_db.results.labels import joined

    return joined(map(category_value, (pair.item_a, pair.item_b)))


def closest_miss(run: "apriori_db.Run") -> str | None:
    """Say what came closest, if the run counted pairs or items and found none frequent."""
    n_items, *n_larger = (level.n_frequent for level in run.levels())
    if any(n_larger) or not (misses := run.candidates(level=2 if n_items else 1, limit=1)):
        return None
    (miss,) = misses.to_arrow(flat=True).to_pylist()
    return (
        f"{'No pair' if n_items else 'Nothing'} is frequent. The highest support is "
        f"{miss['support_count']:,} of {some(run.n_baskets, 'basket')} "
        f"({percent(miss['support'])}), for {miss['labels']}."
    )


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
    return f"{some(mean.n_baskets, 'basket')}, on average of {mean.size:,.1f} items{worth}."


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
    found = run.rules(limit=page_limit(form, limit), **wanted)
    print_rows(found, form, columns, "rules", wanted)
    if miss := closest_miss(run):
        note(miss)
