"""How a command fails: in words on standard error, and under --format json in JSON too."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import click

from apriori_db.advice import DoubtError
from apriori_db.cli.messages import terminal_safe
from apriori_db.errors import OUT_OF_MEMORY, AprioriError, UsageError, hide_passwords


class Reported(click.ClickException):
    """A failure that the command's own JSON has already told of."""


class _WrongCall(click.ClickException):
    exit_code = 2


@contextmanager
def explaining_failures(arguments: list[str]) -> Iterator[None]:
    def tell(words: str, kind: str) -> str:
        words = hide_passwords(words)
        if "--format=json" in arguments or ("--format", "json") in pairwise(arguments):
            click.echo(json.dumps({"ok": False, "error": words, "kind": kind}))
        return terminal_safe(words)

    try:
        yield
    except click.UsageError as error:
        words = error.format_message()
        for argument in arguments:  # Even a malformed URL may hold a password.
            if rest := argument.partition("://")[2]:
                words = words.replace(f"://{rest}", "://...")
                words = words.replace(f"://{repr(rest)[1:-1]}", "://...")
        raise click.UsageError(tell(words, "UsageError"), error.ctx) from None
    except BrokenPipeError:
        raise
    except (AprioriError, OSError, MemoryError, UnicodeError) as error:
        words = OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error)
        words = error.for_shell() if isinstance(error, DoubtError) else words
        kind = _WrongCall if isinstance(error, UsageError) else click.ClickException
        raise kind(tell(words, type(error).__name__)) from None
    except (Reported, click.exceptions.Exit):
        raise
    except (Exception, KeyboardInterrupt) as error:
        tell(str(error) or "Interrupted.", type(error).__name__)
        raise
