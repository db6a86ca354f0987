"""The commands that write a run to a file for others."""

from typing import Any

import click

import apriori_db
from apriori_db.cli import options


@click.command()
@click.argument("file")
@click.option("--min-confidence", metavar="SHARE", help="[default: the stored rules, else 10%]")
@options.max_rules
@options.with_run
def report(run: "apriori_db.Run", file: str, **wanted: Any) -> None:
    """Write a run as one HTML page that works offline.

    \b
    Example:
      apriori-db report report.html --min-confidence 30%
    """
    from apriori_db.cli.messages import note

    run.report(file, **wanted)
    note(f"Wrote the report of run {run.id} to {file}.")


@click.command()
@click.argument("file")
@click.option(
    "--what",
    type=click.Choice(["itemsets", "candidates", "rules"]),
    default="itemsets",
    show_default=True,
)
@click.option("--min-confidence", metavar="SHARE", help="For rules.  [default: the stored rules]")
@options.max_rules
@options.with_run
def export(run: "apriori_db.Run", file: str, what: str, **wanted: Any) -> None:
    """Write a run's results to a .csv, .json, .parquet or .xlsx FILE.

    \b
    Examples:
      apriori-db export itemsets.parquet
      apriori-db export rules.xlsx --what rules --min-confidence 60%
    """
    from apriori_db.cli.messages import note

    note(f"Wrote {run.export(file, what, **wanted):,} {what} of run {run.id} to {file}.")
