"""Writes docs/commands.md from the commands' help: `python scripts/command_reference.py`."""

from pathlib import Path

import click

from apriori_db.cli import commands

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"
OPENING = """\
# Commands

Each section is what `apriori-db COMMAND --help` prints.

- Data goes to standard output, and notes and progress to standard error. A table shows 20 rows and
  the total; CSV and JSON are whole unless `--limit` is given.
- The exit status is 0 on success, 2 for a wrong call and 1 for any other failure. Under
  `--format json` a failure [prints JSON too](sharing.md#json-for-scripts).
- Two different values for an option that takes one are refused.
"""


def reference() -> str:
    program = click.Context(commands, None, "apriori-db", terminal_width=100, help_option_names=[])
    parts = [OPENING]
    for heading, group in commands.headings.items():
        parts.append(f"## {heading}\n")
        for command in group:
            text = command.get_help(click.Context(command, program, command.name))
            parts.append(f"### {command.name}\n\n```help\n{text}\n```\n")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
