"""The command that looks at a source before it is mined."""

import csv
import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from apriori_db.api.inspection import Inspection


@click.command("inspect")
@click.argument("source")
@click.option("--table", help="The table, view or sheet that holds the order lines.")
@click.option("--query", help="A SELECT that gives the order lines.")
@click.option("--basket", multiple=True, help="The basket's column; repeat for a composite key.")
@click.option("--item", help="The item's column.")
@click.option("--label", help="The column, or TABLE.COLUMN, that names the item.")
@click.option("--where", help="An SQL condition on the lines.")
@click.option("--layout", help="The shape of a file, where the file does not settle it.")
@click.option("--encoding", help="The encoding of a file that is not UTF-8.")
@click.option("--ignore-case", is_flag=True, help="Merge items that differ only in letter case.")
@click.option("--format", "form", type=click.Choice(["table", "csv", "json"]), default="table")
@click.option("--db", expose_value=False, help="The ledger; inspect leaves it alone.")
def inspect_command(source: str, form: str, **selection: Any) -> None:
    """Find the order lines in a database or file, and print the mine command for them.

    Shows the baskets' sizes, the top items, a threshold that finds some pairs, and what would
    distort a result. Whatever you name is kept, and the rest is filled in. Nothing is stored.

    \b
    Examples:
      apriori-db inspect shop.sqlite
      apriori-db inspect postgresql://reader@localhost/shop --table order_lines
      apriori-db inspect orders.csv --format json
    """
    from apriori_db.api.inspection import inspect

    found = inspect(source, **selection)
    if form == "json":
        click.echo(json.dumps(asdict(found), indent=2))
    elif form == "csv":
        names = ("is_settled", "n_baskets", "n_items", "min_support", "command")
        csv.writer(sys.stdout).writerows([names, [getattr(found, name) for name in names]])
    else:
        for line in _report(found):
            click.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line))


def _report(found: "Inspection") -> Iterator[str]:
    chosen, sizes = found.selection, found.basket_sizes
    facts = {
        "Table": chosen.table,
        "Basket": ", ".join(chosen.basket),
        "Item": chosen.item,
        "Label": chosen.label,
        "Where": chosen.where,
        "Baskets": f"{found.n_baskets:,}, of which {sizes.n_single:,} hold one item",
        "Items": f"{found.n_items:,}",
        "Sizes": f"median {sizes.median:,}, mean {sizes.mean:.1f}, largest {sizes.largest:,}",
    }
    yield from (f"{name:<8} {value}" for name, value in facts.items() if value)
    yield "\nTop items:"
    for top in found.top_items:
        name = top.item if top.label == top.item else f"{top.label} ({top.item})"
        yield f"  {top.support_count:>9,} {top.support:>6.1%}  {' '.join(name.split())}"
    if found.distortions:
        yield "\nLeft out, as they would distort the result:"
        yield from (f"  {each.n_rows:>9,}  {each.description}" for each in found.distortions)
    if not found.is_settled:
        yield "\nThis reading is not certain, so mine will not choose it for you. Check it first."
    if found.other_commands:
        yield "\nOther choices:"
        yield from (f"  {command}" for command in found.other_commands)
    if sizes.largest == 1:
        yield "\nNo basket holds two items, so no threshold will find a pair."
    yield f"\nTo mine it:\n  {found.command}"
