"""Options that several commands share."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import Field, fields
from functools import wraps
from typing import Any, get_args

import click

import apriori_db
from apriori_db.mining.settings import Settings
from apriori_db.options import flag_of

Command = Callable[..., Any]


def all_of(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


ledger_location = all_of(
    click.option(
        "--db",
        metavar="PATH|URL",
        help="The ledger: a SQLite file or a Postgres URL.  [default: $APRIORI_DB or ./apriori.db]",
    ),
    click.option("--schema", metavar="NAME", help="The Postgres schema that holds the ledger."),
)
output_format = click.option(
    "--format",
    "form",
    type=click.Choice(["table", "csv", "json"]),
    default="table",
    help="How to print the result.  [default: table]",
)
paged_output = all_of(
    output_format,
    click.option(
        "--limit",
        type=click.IntRange(0),
        metavar="N",
        help="Print at most N rows.  [default: 20 in a table, otherwise all]",
    ),
)


def declared(kind: Any, *only: str, but: Collection[str] = ()) -> Callable[[Command], Command]:
    """Add the options that a dataclass declares. One that is not given arrives as None or ()."""
    wanted = (each for each in fields(kind) if each.name in (only or [each.name]))
    return all_of(*(_click_option(each) for each in wanted if each.name not in but))


def _click_option(field: Field[Any]) -> Callable[[Command], Command]:
    flag, about = flag_of(field.name), field.metadata
    if isinstance(field.default, bool):
        flags = f"{flag}/--no-{flag[2:]}" if field.default else flag
        return click.option(flags, is_flag=True, default=None, help=about["help"])
    kinds = set(get_args(field.type) or [field.type])
    kind: Any = str if str in kinds else int if int in kinds else float
    return click.option(
        flag,
        field.name,
        type=click.Choice(about["choices"]) if about["choices"] else kind,
        multiple=isinstance(field.default, tuple),
        metavar=about["metavar"],
        help=about["help"],
    )


max_rules = declared(Settings, "max_rules")
source_again = click.option(
    "--source", metavar="PATH|URL", help="The store or file, with its password if it needs one."
)


def run_id(default: str = "the latest complete one") -> Callable[[Command], Command]:
    meaning = f"A run, or a job.  [default: {default}]"
    return click.option("--run", "run_id", metavar="ID|NAME", help=meaning)


def refuse_repeats(command: click.Command, ctx: click.Context, args: list[str]) -> None:
    """Refuse two values for an option that takes one. Click would keep the last without a word."""
    params = [copy(param) for param in command.params]
    single = [each for each in params if isinstance(each, click.Option) and not each.multiple]
    for option in single:
        option.multiple = True
    given: Any = click.Command(command.name, params=params).make_parser(ctx).parse_args(args[:])[0]
    for option in single:
        if isinstance(values := given.get(option.name), list) and len(set(values)) > 1:
            flag, *opposite = option.opts[-1], *option.secondary_opts
            if opposite:
                ctx.fail(f"{flag} and {opposite[0]} contradict each other. Give one of them.")
            ctx.fail(f"{flag} takes one value, and was given {len(values)}. Give it once.")


def with_ledger(command: Command) -> Command:
    """Add --db and --schema, and pass the open ledger as the first argument."""

    @wraps(command)
    def opening(db: str | None, schema: str | None, **arguments: Any) -> Any:
        return command(apriori_db.open_ledger(db, schema=schema), **arguments)

    return ledger_location(opening)


def with_run(command: Command) -> Command:
    """Add --db, --schema and --run, and pass the open run as the first argument."""

    @wraps(command)
    def opening(ledger: "apriori_db.Ledger", run_id: str | None, **arguments: Any) -> Any:
        return command(ledger.run(run_id), **arguments)

    return with_ledger(run_id()(opening))
