"""Deciding which columns of a file SQL sees as numbers, from their use and their values."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from apriori_db.databases.user_sql import tokens_of

NUMBER = re.compile(r"([-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?)?")
PLAIN_NUMBER = re.compile(r"(-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?)?")
"""A number that is no code: `007` and a 20-digit key would not survive as numbers."""

_BREAKS = {"and", "or", "select", "from", "where", "when", "then", "else", "end", "having", "on"}
_BREAKS |= {"group", "order", "limit", "union", "join", "over", "partition"}
_TEXT_FUNCTIONS = {"length", "substr", "substring", "instr", "upper", "lower", "replace", "like"}
_TEXT_FUNCTIONS |= {"date", "time", "datetime", "strftime", "julianday", "unixepoch", "glob"}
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


def uses_in(statements: Sequence[str]) -> Uses:
    uses = Uses()
    for sql in statements:
        tokens = [token[0] for token in tokens_of(sql)]
        uses.named.update(map(_name, tokens))
        for test in _tests(tokens):
            words = {token.lower() for token in test}
            literals = {token[1:-1] for token in test if token.startswith("'")}
            names = {_name(token) for token in test if not token.startswith("'")}
            if words & {"like", "glob", "|"} or (literals and not words & _ORDERING):
                for name in names:
                    uses.texts.setdefault(name, set()).update(literals)
            elif words & _ARITHMETIC or any(word[0].isdigit() for word in words):
                uses.as_number |= names
            elif words & _ORDERING:
                uses.ordered |= names
    return uses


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
    if token[0] in '"`[':
        token = token[1:-1].replace(token[0] * 2, token[0])
    return token.casefold()
