"""The commands that turn a run into decisions."""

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
    page_limit,
    percent,
    print_rows,
    spare_columns,
)

STRENGTH_COLUMNS: Columns = {
    "baskets": lambda row: row.support_count,
    "confidence": lambda row: percent(row.confidence),
    "lift": lambda row: decimal(row.lift),
}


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
    found = run.rules(limit=page_limit(form, limit), **wanted)
    columns: Columns = {
        "if": lambda row: Named(row.antecedent, row.antecedent_labels),
        "then": lambda row: Named(row.consequent, row.consequent_labels),
        **STRENGTH_COLUMNS,
        "g": lambda row: decimal(row.g, 1),
        **TOTAL_COLUMNS,
    }
    others = found.types.keys() - {*columns, "support_count", "basket_revenue", "n_customers"}
    columns = {**columns, **measure_columns(sorted(others), wanted)}
    print_rows(found, form, columns, "rules", spare_columns(wanted))
