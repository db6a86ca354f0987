"""The commands that turn a run into decisions."""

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


def _by_measure(_: object, __: object, bounds: tuple[tuple[str, float], ...]) -> dict[str, float]:
    found = dict(bounds)
    for name, value in set(bounds) - found.items():
        raise click.BadParameter(f"{name} is given both {value:g} and {found[name]:g}. Give one.")
    return found


_bound: dict[str, Any] = {"multiple": True, "type": (str, float), "metavar": "MEASURE VALUE"}


@click.command()
@click.option("--min-confidence", metavar="SHARE", help="Such as 60%.  [default: the stored rules]")
@click.option("--save", is_flag=True, help="Store all that reach it in apriori_rules, unfiltered.")
@click.option("--antecedent", multiple=True, metavar="ITEM", help="Only with this on the left.")
@click.option("--consequent", multiple=True, metavar="ITEM", help="Only with this on the right.")
@options.sizes
@click.option("--at-least", **_bound, callback=_by_measure, help="A measure's floor; repeatable.")
@click.option("--at-most", **_bound, callback=_by_measure, help="A measure's ceiling; repeatable.")
@click.option("--non-redundant", is_flag=True, help="Only those surer than every shorter rule.")
@click.option("--significant", is_flag=True, help="Only those that pass Fisher's exact test.")
@click.option("--alpha", default=0.05, show_default=True, help="The level of --significant.")
@click.option("--sort", default="lift", show_default=True, metavar="MEASURE")
@click.option("--ascending/--descending", default=None, help="[default: the strongest first]")
@options.max_rules
@options.paged_output
@options.with_run
def rules(run: "apriori_db.Run", form: str, limit: int | None, **wanted: Any) -> None:
    """List a run's association rules.

    The measures are support, support_count, confidence, lift, leverage, conviction, zhang,
    jaccard, kulczynski, cosine, certainty, all_confidence, imbalance_ratio, odds_ratio, phi,
    fisher_p and improvement.

    \b
    Examples:
      apriori-db rules --min-confidence 60% --save
      apriori-db rules --consequent beer --at-least lift 1.1 --non-redundant --sort confidence
    """
    found = run.rules(limit=page_limit(form, limit), **wanted)
    columns: Columns = {
        "if": lambda row: Named(row.antecedent, row.antecedent_labels),
        "then": lambda row: Named(row.consequent, row.consequent_labels),
        **_STRENGTH,
        **_measure_columns(wanted["sort"], *wanted["at_least"], *wanted["at_most"]),
    }
    print_rows(found, form, columns, "rules")


def _measure_columns(*names: str) -> Columns:
    def cell(name: str) -> Any:
        return lambda row: decimal(getattr(row, name))

    return {name: cell(name) for name in names if name not in (*_STRENGTH, "support_count")}
