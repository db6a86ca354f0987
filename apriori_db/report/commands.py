"""The commands that the page names for what it leaves out. Each can be pasted into a shell."""

import shlex
from fractions import Fraction

from apriori_db.ledger.reading import StoredRun
from apriori_db.mining.settings import exact_share
from apriori_db.report.text import visible


def shell_word(text: str) -> str:
    if visible(text) == text:
        return shlex.quote(text)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode()) + "'"


def typed_share(share: Fraction) -> str:
    """Give a percentage where that is exact, and otherwise the fraction."""
    percentage = f"{float(100 * share):g}%"
    return percentage if exact_share(percentage, "") == share else str(share)


def ledger_flags(run: StoredRun) -> str:
    database = run.database
    schema = f" --schema {shell_word(database.schema_name)}" if database.schema_name else ""
    return f"--db {shell_word(database.description)}{schema}"
