"""Telling that a user's SQL reads the clock, so that it selects other lines on another day."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

from apriori_db.databases.user_sql import tokens_of
from apriori_db.sources.selection import SQL_OPTIONS

_WORDS = {
    *("current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"),
    *("utc_date", "utc_time", "utc_timestamp", "sysdate", "systimestamp"),
    *("'now'", "'today'", "'yesterday'", "'tomorrow'"),
}
_FUNCTIONS = {
    *("now", "today", "curdate", "curtime", "getdate", "getutcdate", "sysdatetime", "timeofday"),
    *("clock_timestamp", "statement_timestamp", "transaction_timestamp", "get_current_timestamp"),
}
# These read it when they are given no time to work on.
_LEAST_ARGUMENTS = dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch"), 1) | {
    "unix_timestamp": 1,
    "strftime": 2,
    "age": 2,
}


def reads_clock(options: Mapping[str, Any]) -> bool:
    return any(_has_clock(options.get(name) or "") for name in SQL_OPTIONS)


def _has_clock(sql: str) -> bool:
    tokens = [token[0].lower() for token in tokens_of(sql)]
    calls = ((name, at + 2) for at, (name, after) in enumerate(pairwise(tokens)) if after == "(")
    return not _WORDS.isdisjoint(tokens) or any(
        name in _FUNCTIONS or _n_arguments(tokens[start:]) < _LEAST_ARGUMENTS[name]
        for name, start in calls
        if name in _FUNCTIONS or name in _LEAST_ARGUMENTS
    )


def _n_arguments(after_bracket: list[str]) -> int:
    depth, n_commas = 1, 0
    for token in after_bracket:
        if not (depth := depth + (token == "(") - (token == ")")):
            break
        n_commas += token == "," and depth == 1
    return n_commas + (after_bracket[:1] != [")"])
