"""The `apriori-db` command. It only parses and prints; the work is the Python API's."""

import os
import signal
import sys
from typing import Any

import click

from apriori_db.cli import auditing, inspection, managing, mining, reading, rules, sharing
from apriori_db.version import __version__


class _WrongCall(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["urls"] = [each for each in args if "://" in each]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        from apriori_db.cli.messages import showing_notes, terminal_safe
        from apriori_db.errors import OUT_OF_MEMORY, AprioriError, UsageError, hide_passwords

        try:
            with showing_notes():
                return super().invoke(ctx)
        except click.UsageError as error:
            words = error.format_message()
            for url in ctx.meta["urls"]:  # Even a malformed one may hold a password.
                rest = url.partition("://")[2]
                for spelling in (rest, repr(rest)[1:-1]):
                    words = words.replace(f"://{spelling}", "://...")
            raise click.UsageError(terminal_safe(hide_passwords(words)), error.ctx) from None
        except BrokenPipeError:
            raise
        except (AprioriError, OSError, MemoryError, UnicodeError) as error:
            words = OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)
            kind = _WrongCall if isinstance(error, UsageError) else click.ClickException
            raise kind(terminal_safe(hide_passwords(words))) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[
        mining.demo,
        inspection.inspect_command,
        mining.mine,
        mining.import_command,
        reading.runs,
        reading.show,
        reading.itemsets,
        reading.candidates,
        rules.rules,
        rules.recommend,
        auditing.why,
        auditing.verify,
        auditing.diff,
        sharing.report,
        sharing.export,
        reading.sql,
        reading.datasets,
        mining.rerun,
        mining.resume,
        managing.delete,
        managing.upgrade,
    ],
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


def main() -> None:
    # NumPy's linear algebra is never used, and starting its threads takes time and address space.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # No command uses pandas, and where it is installed, pyarrow would take 0.3 s to import it.
    sys.modules.setdefault("pandas", None)  # type: ignore[arg-type]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    commands()
