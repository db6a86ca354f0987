"""The `apriori-db` command. It only parses and prints; the work is the Python API's."""

import os
import signal
import sys
from typing import Any

import click

from apriori_db.cli import (
    auditing,
    findings,
    inspection,
    managing,
    mining,
    offers,
    options,
    reading,
    sharing,
)
from apriori_db.cli.failures import explaining_failures
from apriori_db.cli.help import GroupWithHeadings
from apriori_db.cli.messages import showing_notes
from apriori_db.ledger.lingering import leases_lingering
from apriori_db.version import __version__


class _Commands(GroupWithHeadings):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = list(args)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> tuple[Any, Any, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command:
            options.refuse_repeats(command, click.Context(command, ctx, name), rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        # With its lease held, a new run is safe from a later one's --keep until it is printed.
        with explaining_failures(ctx.meta["arguments"]), showing_notes(), leases_lingering():
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    headings={
        "Mine": [
            mining.demo,
            inspection.inspect_command,
            mining.mine,
            mining.rerun,
            mining.resume,
            mining.import_command,
        ],
        "Ask what sells together": [
            findings.pairs,
            findings.partners,
            offers.recommend,
            offers.offers,
            offers.evaluate,
            reading.itemsets,
            findings.rules,
            auditing.diff,
        ],
        "Share": [sharing.report, sharing.export, reading.sql],
        "Audit": [auditing.why, auditing.verify, reading.show, reading.candidates],
        "Keep the ledger": [reading.runs, reading.datasets, managing.delete, managing.upgrade],
    },
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="apriori-db")
def commands() -> None:
    """Find what sells together, and keep every candidate's count for audit.

    \b
    Examples:
      apriori-db demo
      apriori-db inspect shop.sqlite
      apriori-db mine shop.sqlite --table order_lines --basket order_id --item sku --min-support 1%
      apriori-db rules --min-confidence 60%
    """


class _NoPandas:
    """No command uses pandas, and where it is installed, pyarrow would take 0.3 s to import it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("The commands run without pandas.", name=name)


def main() -> None:
    # NumPy's linear algebra is never used, and starting its threads takes time and address space.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's own allocator keeps what it has freed, which NumPy and SQLite then cannot use.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    sys.meta_path.insert(0, _NoPandas())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    commands()
