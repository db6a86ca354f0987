"""Wording how what is stored differs from what is true."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from sqlalchemy import Table, tuple_

from apriori_db.audit.recount.supports import Ids
from apriori_db.audit.verify.audit import ROWS_AT_ONCE, Audit

Row = tuple[Any, ...]
"""The first columns of a table's row, less its run's id."""
Reader = Callable[[Row], tuple[Ids, int]]
"""Gives the itemset or rule that a row stands for, and its count."""


def _read_itemset(row: Row) -> tuple[Ids, int]:
    return tuple(json.loads(row[2])), row[3]


def table_differences(
    audit: Audit, kind: str, table: Table, true: Iterator[Row], read: Reader = _read_itemset
) -> Iterator[str]:
    """Hold a table against its true rows, which come in key order, a stretch of keys at a time."""
    _, *columns = table.primary_key
    key, after = tuple_(*columns), list[Any]()
    while page := list(islice(true, ROWS_AT_ONCE)):
        last = tuple_(*page[-1][: len(columns)])
        rows = audit.run.rows(table, *after, key <= last, limit=2 * ROWS_AT_ONCE)
        if (stored := [row[1 : 1 + len(page[0])] for row in rows]) != page:
            yield from _row_differences(audit, kind, stored, page, read)
        after = [key > last]
    surplus = audit.run.rows(table, *after, limit=ROWS_AT_ONCE)
    yield from count_differences(audit, kind, (read(row[1:]) for row in surplus), {})


def _row_differences(
    audit: Audit, kind: str, stored: list[Row], true: list[Row], read: Reader
) -> Iterator[str]:
    right = set(stored).intersection(true)
    wrong = [(read(row), row) for row in stored if row not in right]
    missing = {read(row): row for row in true if row not in right}
    yield from count_differences(audit, kind, (each for each, _ in wrong), dict(list(missing)))
    # What is left has the right items and count.
    for (itemset, count), row in (each for each in wrong if each[0] in missing):
        if row[:4] == missing[itemset, count][:4]:
            yield f"The itemset {audit.name(itemset)} is wrongly marked closed or maximal."
        else:
            yield f"The {kind} {audit.name(itemset)} has the wrong id or size."


def count_differences(
    audit: Audit, kind: str, stored: Iterable[tuple[Ids, int]], true: Mapping[Ids, int]
) -> Iterator[str]:
    unseen = dict(true)
    for itemset, count in stored:
        if (recount := unseen.pop(itemset, None)) is None:
            yield f"The {kind} {audit.name(itemset)} is stored, but should not be."
        elif count != recount:
            yield (
                f"The {kind} {audit.name(itemset)} is stored with a count of {count}, "
                f"but the recount gives {recount}."
            )
    for itemset in unseen:
        yield f"The {kind} {audit.name(itemset)} is missing."


def field_differences(owner: str, record: object, **true: object) -> Iterator[str]:
    for name, value in true.items():
        if (stored := getattr(record, name)) != value:
            yield f"The {owner} has {name} {stored}, but it should be {value}."
