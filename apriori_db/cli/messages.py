"""Notes and progress on standard error, and making users' text harmless in a terminal."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from apriori_db.watch import ProgressCallback

# Control characters but the line feed, lone surrogates, and those that reorder or break a line.
_UNSAFE = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def terminal_safe(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def say(text: str = "") -> None:
    click.echo(terminal_safe(text))


def note(text: str = "") -> None:
    # Not err=True: a progress display stands in for sys.stderr, to print above itself.
    click.echo(terminal_safe(text), file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def showing_notes() -> Iterator[None]:
    log, handler = logging.getLogger("apriori_db"), _Notes()
    level = log.level
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    # Drivers log a traceback when Ctrl-C or a lost server cuts their own tidying short.
    last_resort, logging.lastResort = logging.lastResort, logging.NullHandler()
    try:
        yield
    finally:
        logging.lastResort = last_resort
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress_display() -> Iterator["ProgressCallback | None"]:
    """Show the current stage, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        task = display.add_task("Opening", total=None)

        def show(stage: str, done: int, total: int | None) -> None:
            so_far = f": {done:,}" + (f" of {total:,}" if total else "") if done else ""
            display.update(task, description=stage + so_far)

        yield show
