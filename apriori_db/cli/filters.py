"""The options by which the listing commands choose and order their rows."""

from collections.abc import Callable
from typing import Any

import click

from apriori_db.cli.options import Command, all_of


def holding(flag: str, where: str = "") -> Callable[[Command], Command]:
    """Add an option that requires all its items, and one that requires any of them."""
    item: dict[str, Any] = {"multiple": True, "metavar": "ITEM"}
    return all_of(
        click.option(flag, **item, help=f"Only with this item{where}; repeat it to require all."),
        click.option(f"{flag}-any", **item, help="The same, but repeat it to require any one."),
    )


def _by_measure(_: object, __: object, bounds: tuple[tuple[str, str], ...]) -> dict[str, str]:
    found = dict(bounds)
    for name, value in set(bounds) - found.items():
        raise click.BadParameter(f"{name} is given both {value} and {found[name]}. Give one.")
    return found


def ranking(sort: str) -> Callable[[Command], Command]:
    bound: dict[str, Any] = {
        "multiple": True,
        "type": (str, str),
        "metavar": "MEASURE VALUE",
        "callback": _by_measure,
    }
    return all_of(
        click.option("--at-least", **bound, help="A measure's floor, as 0.6 or 60%; repeatable."),
        click.option("--at-most", **bound, help="A measure's ceiling; repeatable."),
        click.option("--sort", metavar="MEASURE", help=f"[default: {sort}]"),
        click.option("--ascending/--descending", default=None, help="[default: strongest first]"),
    )


containing = holding("--containing")
sizes = all_of(
    containing,
    click.option("--min-size", type=click.IntRange(1), metavar="N", help="At least N items."),
    click.option("--max-size", type=click.IntRange(1), metavar="N", help="At most N items."),
)
min_customers = click.option(
    "--min-customers", type=click.IntRange(1), metavar="N", help="Bought by at least N customers."
)
significance = all_of(
    click.option("--significant", is_flag=True, help="Only those that pass Fisher's exact test."),
    click.option("--alpha", default="5%", show_default=True, metavar="SHARE", help="Its level."),
)
