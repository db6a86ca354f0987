"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

import apriori_db

Command = Callable[..., Any]


def _all_of(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


ledger_location = _all_of(
    click.option(
        "--db",
        metavar="PATH|URL",
        help="The ledger: a SQLite file or a Postgres URL.  [default: $APRIORI_DB or ./apriori.db]",
    ),
    click.option("--schema", metavar="NAME", help="The Postgres schema that holds the ledger."),
)
output_format = click.option(
    "--format", "form", type=click.Choice(["table", "csv", "json"]), default="table"
)
paged_output = _all_of(
    output_format,
    click.option(
        "--limit",
        type=click.IntRange(0),
        metavar="N",
        help="Print at most N rows.  [default: 20 in a table, otherwise all]",
    ),
)
sizes = _all_of(
    click.option("--containing", multiple=True, metavar="ITEM", help="Only those with this item."),
    click.option("--min-size", type=click.IntRange(1), metavar="N", help="At least N items."),
    click.option("--max-size", type=click.IntRange(1), metavar="N", help="At most N items."),
)
selection = _all_of(
    click.option("--table", metavar="NAME", help="The table, view or sheet of order lines."),
    click.option("--query", metavar="SQL", help="A SELECT that gives the order lines."),
    click.option(
        "--basket",
        multiple=True,
        metavar="COLUMN",
        help="The basket key; repeat it for a composite.",
    ),
    click.option("--item", metavar="COLUMN", help="The item."),
    click.option("--label", metavar="[TABLE.]COLUMN", help="The item's name for display."),
    click.option("--where", metavar="SQL", help="Keep only the lines that meet this condition."),
    click.option(
        "--layout",
        type=click.Choice(["lines", "baskets", "onehot", "fimi"]),
        help="A file's shape, where the file does not settle it.",
    ),
    click.option("--encoding", metavar="NAME", help="A text file's encoding.  [default: UTF-8]"),
    click.option(
        "--ignore-case", is_flag=True, default=None, help="Merge items that differ only in case."
    ),
)
category = click.option(
    "--category", metavar="[TABLE.]COLUMN", help="Also mine each item's category."
)
max_size = click.option("--max-size", type=int, metavar="N", help="Stop at itemsets of N items.")
max_rules = click.option(
    "--max-rules", type=int, metavar="N", help="Refuse to derive more.  [default: 20 million]"
)
settings = _all_of(
    click.option("--min-support", metavar="SHARE", help="The threshold, such as 0.5% or 0.005."),
    click.option("--min-count", type=int, metavar="N", help="The threshold, in baskets."),
    click.option("--top", type=int, metavar="N", help="Find the N best of two or more items."),
    max_size,
    click.option("--prune/--no-prune", default=None, help="Skip those with an infrequent subset."),
    click.option("--exclude", multiple=True, metavar="ITEM", help="Leave an item out; repeatable."),
    click.option("--min-confidence", metavar="SHARE", help="Also store the rules that reach this."),
    max_rules,
    click.option("--name", help="A name for the run."),
    click.option(
        "--snapshot/--no-snapshot",
        default=None,
        help="Keep the baskets, or their fingerprint alone.",
    ),
)
execution = _all_of(
    click.option(
        "--engine",
        metavar="NAME",
        help="sqlite, duckdb or trino://user@host/catalog/schema.  [default: the ledger's]",
    ),
    click.option(
        "--counting",
        type=click.Choice(["auto", "rows", "bitmaps", "plain"]),
        help="The form of the self-join.  [default: auto]",
    ),
    click.option(
        "--max-candidates",
        type=int,
        metavar="N",
        help="Stop before a larger level.  [default: 100 million pairs, then 10 million]",
    ),
    click.option("--timeout", type=float, metavar="SECONDS", help="Interrupt the run after this."),
)
source_again = click.option(
    "--source", metavar="PATH|URL", help="The store or file, with its password if it needs one."
)


def run_id(default: str) -> Callable[[Command], Command]:
    return click.option("--run", "run_id", type=int, metavar="ID", help=f"The run.  [{default}]")


def with_ledger(command: Command) -> Command:
    """Add --db and --schema, and pass the open ledger as the first argument."""

    @wraps(command)
    def opening(db: str | None, schema: str | None, **arguments: Any) -> Any:
        return command(apriori_db.open_ledger(db, schema=schema), **arguments)

    return ledger_location(opening)


def with_run(command: Command) -> Command:
    """Add --db, --schema and --run, and pass the open run as the first argument."""

    @wraps(command)
    def opening(ledger: "apriori_db.Ledger", run_id: int | None, **arguments: Any) -> Any:
        return command(ledger.run(run_id), **arguments)

    return with_ledger(run_id("default: the latest complete one")(opening))
