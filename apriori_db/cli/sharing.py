"""The commands that write a run to a file for others."""

from collections import ChainMap
from copy import copy
from typing import Any

import click
from click.core import ParameterSource

import apriori_db
from apriori_db.cli import findings, offers, options, reading
from apriori_db.cli.messages import note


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
    run.report(file, **wanted)
    note(f"Wrote the report of run {run.id} to {file}.")


_MIRRORED = {
    str(command.name): {param.name: param for param in command.params}
    for command in (
        reading.itemsets,
        reading.candidates,
        findings.rules,
        findings.pairs,
        findings.partners,
        offers.offers,
    )
}


def _with_mirrored_options(command: click.Command) -> click.Command:
    """Add the options of every mirrored command, and leave it to their own help to list them."""
    taken = {"form", "save", *(param.name for param in command.params)}
    for name, param in ChainMap(*_MIRRORED.values()).items():
        if name not in taken and isinstance(param, click.Option):
            command.params.append(hidden := copy(param))
            hidden.hidden = True
    return command


@_with_mirrored_options
@click.command()
@click.argument("file")
@click.argument("items", nargs=-1)
@click.option("--what", type=click.Choice(_MIRRORED), default="itemsets", show_default=True)
@options.with_run
def export(run: "apriori_db.Run", file: str, what: str, **wanted: Any) -> None:
    """Write a run's results to a .csv, .json, .parquet or .xlsx FILE.

    --what names a command, and export takes that command's ITEMS, filters and order.

    \b
    Examples:
      apriori-db export itemsets.parquet
      apriori-db export rules.xlsx --what rules --min-confidence 60%
      apriori-db export pairs.xlsx --what pairs --across --limit 500
    """
    source_of = click.get_current_context().get_parameter_source
    given = {
        name: wanted[name] for name in wanted if source_of(name) is ParameterSource.COMMANDLINE
    }
    for name in sorted(given.keys() - _MIRRORED[what].keys()):
        fitting = {other: params[name] for other, params in _MIRRORED.items() if name in params}
        flag = "ITEMS" if name == "items" else next(iter(fitting.values())).opts[0]
        raise click.UsageError(f"Give {flag} only with --what {' or '.join(fitting)}.")
    if what == "partners":
        given["items"] = wanted["items"]
    n_rows = run.export(file, what, **given)
    note(f"Wrote {n_rows:,} {what[:-1] if n_rows == 1 else what} of run {run.id} to {file}.")
