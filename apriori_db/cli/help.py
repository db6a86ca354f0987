"""The layout of `--help`: commands and options under the heading of what they are for."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

OPTION_HEADINGS = {
    "What to repeat": "run without",
    "Where the order lines are": "table query basket item label join where dataset source",
    "What else to read": (
        "date amount customer category ignore-case time-zone date-format decimal-mark"
    ),
    "Which days and groups": "from to last per by min-baskets",
    "What to find": (
        "min-support min-count top max-size exclude min-confidence offers offers-by prune"
    ),
    "Nightly jobs": "name keep lookback",
    "How a file is written": (
        "layout encoding separator quotes skip header split item-columns fill-down null no-null "
        "as-is"
    ),
    "Counting and limits": "dry-run timeout max-candidates max-rules engine counting snapshot",
    "The ledger and the output": "db schema format help",
}


class CommandWithHeadings(click.Command):
    """A command with too many options for one list."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = {
            max(each.opts, key=len).removeprefix("--"): row
            for each in self.get_params(ctx)
            if isinstance(each, click.Option) and (row := each.get_help_record(ctx))
        }
        required = [each.name for each in self.params if each.required]
        _section(formatter, "Required", [options.pop(n) for n in required if n in options])
        for title, names in OPTION_HEADINGS.items():
            _section(formatter, title, [options.pop(n) for n in names.split() if n in options])
        _section(formatter, "Other options", list(options.values()))


class GroupWithHeadings(click.Group):
    def __init__(self, name: str, headings: Mapping[str, list[click.Command]], **rest: Any):
        commands = [command for each in headings.values() for command in each]
        super().__init__(name, commands, **rest)
        self.headings = headings

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in self.headings.items():
            rows = [(f"{c.name:{width}}", c.get_short_help_str(sys.maxsize)) for c in commands]
            _section(formatter, title, rows)


def _section(formatter: click.HelpFormatter, title: str, rows: Sequence[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows, col_max=24)
