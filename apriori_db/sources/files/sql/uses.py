"""What a user's SQL takes each column of a file for: a number, a date or text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from apriori_db.databases.user_sql import tokens_of
from apriori_db.errors import UsageError

NUMBER = re.compile(r"([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)?")
PLAIN_NUMBER = re.compile(r"(-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?)?")
"""A number that is no code: `007` and a 20-digit key would not survive as numbers."""
ISO_DAY = re.compile(r"\d{4}-\d\d(-\d\d|$)")
YEAR_LAST = re.compile(
    r"(\d\d?[-/. ]+(\d\d?|[^\W\d]{3,})|[^\W\d]{3,}\.? \d\d?)[-/., ]+(\d\d){1,2}\b"
)
"""A date whose text is not in the order of time."""
OTHER_DAY = re.compile(rf"{YEAR_LAST.pattern}|\d{{4}}[/.]\d\d?[/.]")

_BREAKS = {"and", "or", "select", "from", "where", "when", "then", "else", "end", "having", "on"}
_BREAKS |= {"group", "order", "limit", "union", "join", "over", "partition"}
_DATE_FUNCTIONS = {"date", "time", "datetime", "strftime", "julianday", "unixepoch"}
_TEXT_FUNCTIONS = {"length", "substr", "substring", "instr", "upper", "lower", "replace", "like"}
_TEXT_FUNCTIONS |= {"glob", "strptime", *_DATE_FUNCTIONS}
_TEXT_FUNCTIONS |= {"cast", "count", "ltrim", "rtrim", "unicode", "typeof", "printf", "format"}
_ARITHMETIC = {"+", "-", "*", "/", "%", "sum", "total", "avg", "abs", "round"}
_ORDERING = {"<", ">", "between"}


@dataclass
class Uses:
    """What some SQL does with each name, in folded case."""

    named: set[str] = field(default_factory=set)
    as_number: set[str] = field(default_factory=set)
    ordered: set[str] = field(default_factory=set)
    """Compared by size with something that may or may not be a number."""
    texts: dict[str, set[str]] = field(default_factory=dict)
    """For those matched as text, the literals that they are matched with."""
    in_order: set[str] = field(default_factory=set)
    """Compared by size with anything, text included."""
    as_date: set[str] = field(default_factory=set)
    """Compared with an ISO date, or given to a function of dates."""


def uses_in(statements: Sequence[str]) -> Uses:
    uses = Uses()
    for sql in statements:
        tokens = [token[0] for token in tokens_of(sql)]
        uses.named.update(map(_name, tokens))
        uses.in_order.update(_arguments(tokens, {"min", "max"}))
        if "'unixepoch'" not in tokens:
            uses.as_date.update(_arguments(tokens, _DATE_FUNCTIONS))
        if cast := re.search(r"(?i) as (date|time\w*|datetime) \)", " ".join(tokens)):
            raise UsageError(
                f"SQLite's CAST AS {cast[1]} gives a number. Use date() or datetime()."
            )
        for test in _tests(tokens):
            words = {token.lower() for token in test}
            literals = {token[1:-1] for token in test if token.startswith("'")}
            names = {_name(token) for token in test if not token.startswith("'")}
            if words & _ORDERING:
                uses.in_order |= names
                for odd in filter(YEAR_LAST.match, literals):
                    raise UsageError(f"{odd!r} would be compared as text. Write it as 2021-12-25.")
            if any(map(ISO_DAY.match, literals)) and not words & {"like", "glob", "|"}:
                uses.as_date |= names
            if words & {"like", "glob", "|"} or (literals and not words & _ORDERING):
                for name in names:
                    uses.texts.setdefault(name, set()).update(literals)
            elif words & _ARITHMETIC or any(word[0].isdigit() for word in words):
                uses.as_number |= names
            elif words & _ORDERING:
                uses.ordered |= names
    return uses


def _arguments(tokens: list[str], functions: set[str]) -> Iterator[str]:
    """Give the names that stand alone as an argument of one of these functions."""
    calls = [""]
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if token in ("(", ")"):
            calls = [*calls, before.lower()] if token == "(" else calls[:-1]
        elif calls[-1] in functions and before in "(,." and after in ",)":
            yield _name(token)


def _tests(tokens: list[str]) -> Iterator[list[str]]:
    """Cut SQL into its comparisons and other terms, less what functions of text are given."""
    test: list[str] = []
    calls: list[str] = []
    in_between = False
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        word = token.lower()
        if token == "(":
            calls.append(before.lower())
        elif token == ")":
            del calls[-1:]
        elif word == "and" and in_between:
            in_between = False
        elif word in _BREAKS or (token == "," and (not calls or calls[-1] in ("from", "iif"))):
            yield test
            test = []
        elif _TEXT_FUNCTIONS.isdisjoint(calls) and before.lower() != "as":
            in_between |= word == "between"
            if token + after == "<>" or before + token == "<>":
                continue
            if token != "*" or before.lower() not in ("select", ".", ","):
                test.append(token)
    yield test


def _name(token: str) -> str:
    if token[0].isdigit():  # The number 1 is not the column "1" of a file without a header.
        return ""
    if token[0] in '"`[':
        token = token[1:-1].replace(token[0] * 2, token[0])
    return token.casefold()
