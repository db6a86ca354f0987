"""The commands that say what to offer."""

from typing import Any

import click

import apriori_db
from apriori_db.cli import options
from apriori_db.cli.output import Columns, Named, decimal, page_limit, percent, print_rows

_STRENGTH: Columns = {
    "baskets": lambda row: row.support_count,
    "confidence": lambda row: percent(row.confidence),
    "lift": lambda row: decimal(row.lift),
}


@click.command()
@click.argument("items", nargs=-1, required=True)
@click.option("--min-confidence", default="0", metavar="SHARE", help="Leave out weaker offers.")
@click.option("--sort", default="confidence", show_default=True, metavar="MEASURE")
@options.paged_output
@options.with_run
def recommend(
    run: "apriori_db.Run", items: tuple[str, ...], form: str, limit: int | None, **wanted: Any
) -> None:
    """Rank what to offer with a basket of ITEMS, and show the rule behind each offer.

    \b
    Example:
      apriori-db recommend milk beer --sort lift
    """
    columns: Columns = {
        "offer": lambda row: Named([row.item], [row.label]),
        "because of": lambda row: Named(row.antecedent, row.antecedent_labels),
        **_STRENGTH,
    }
    print_rows(
        run.recommend(items, limit=page_limit(form, limit), **wanted), form, columns, "offers"
    )
