"""Embedding SQL that a user wrote. The read-only transaction is the guard; this gives the words."""

import re

from sqlalchemy import TextClause, text

from apriori_db.errors import UsageError

TOKEN = re.compile(
    r"""
      \b[eE]'(?:[^'\\]|\\.|'')*'
    | '(?:[^']|'')*'
    | "(?:[^"]|"")*"
    | `[^`]*`
    | \[[^\]\['"]*\]
    | \$(\w*)\$.*?\$\1\$
    | --[^\n]*
    | /\*.*?\*/
    | \w+
    | \S
    """,
    re.VERBOSE | re.DOTALL,
)
_QUERY_OPENERS = ("select", "with", "values", "table", "from", "(")


def one_expression(sql: str, option: str) -> str:
    """Check that SQL stays inside the brackets it will be put in; cut a closing semicolon."""
    tokens = tokens_of(sql)
    while tokens and tokens[-1][0] == ";":
        tokens.pop()
    if not tokens:
        raise UsageError(f"{option} is empty.")
    depth = 0
    for token in tokens:
        if token[0] == ";":
            raise UsageError(f"{option} holds several statements. It takes one, and can only read.")
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth < 0:
            break
    if depth:
        raise UsageError(f"The brackets in {option} do not match.")
    return sql[: tokens[-1].end()]


def one_query(sql: str, option: str) -> str:
    """Check that SQL is a single query."""
    sql = one_expression(sql, option)
    opener = tokens_of(sql)[0][0]
    if opener.lower() not in _QUERY_OPENERS:
        raise UsageError(f"{option} can only read: it takes a SELECT, not {opener.upper()}.")
    return sql


def verbatim(sql: str) -> TextClause:
    """Wrap SQL so that SQLAlchemy sees no parameter in it, and a comment in it ends with it."""
    return text(sql.replace(":", r"\:") + "\n")


def tokens_of(sql: str) -> list[re.Match[str]]:
    """Cut SQL into its tokens, less comments."""
    return [token for token in TOKEN.finditer(sql) if not token[0].startswith(("--", "/*"))]
