"""The query with which anyone can recount an itemset in their own SQL client."""

import json
from functools import partial

import numpy as np

from apriori_db.ledger.reading import StoredRun
from apriori_db.sources.clock import reads_clock


def standalone_query(run: StoredRun, ids: list[int]) -> tuple[str | None, str | None]:
    """Give the query and the database that it is for: the store, else the ledger, else neither."""
    record = run.record
    # A filter that reads the clock would select other lines by now.
    lines_sql = None if reads_clock(run.options) else record.lines_sql
    literal = partial(text_literal, record.source if lines_sql else run.database.description)

    def spellings(item: int) -> list[str]:
        text = [run.universe.texts[item]]
        return run.items.spellings.get(item, text) if lines_sql else text

    conditions = []
    if lines_sql:
        lines, place = f"({lines_sql}) AS order_lines", record.source
        if record.by_value is not None:
            conditions.append(f"by_value = {literal(record.by_value)}")
    elif dataset := run.info.dataset:
        lines, place = view_name(run, "transactions"), run.database.description
        conditions.append(f"dataset = {literal(dataset)}")
    else:
        return None, None
    lists = [
        ", ".join(literal(text) for member in members_of(run, item) for text in spellings(member))
        for item in ids
    ]
    conditions.append(f"item IN ({', '.join(lists)})")
    having = "\n    AND ".join(
        f"count(CASE WHEN item IN ({each}) THEN 1 END) > 0" for each in lists
    )
    return (
        "SELECT count(*) AS support_count FROM (\n"
        f"  SELECT basket FROM {lines}\n"
        f"  WHERE {' AND '.join(conditions)}\n"
        f"  GROUP BY basket\n  HAVING {having}\n) AS baskets;"
    ), place


def members_of(run: StoredRun, item: int) -> list[int]:
    """Give the dataset's items that an item of the run stands for: a category has several."""
    return np.flatnonzero(run.universe.categories == item).tolist() or [item]


def view_name(run: StoredRun, view: str) -> str:
    schema = run.database.schema_name
    return ('"' + schema.replace('"', '""') + '".' if schema else "") + f"apriori_{view}"


def text_literal(database: str, text: str) -> str:
    """Quote text in printable characters alone, so that the query can be copied from a screen."""
    if database.startswith(("mysql", "mariadb")) and ("\\" in text or not text.isprintable()):
        return f"_utf8mb4 x'{text.encode().hex()}'"
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    cast = "::json" if database.startswith("postgres") else ""
    return f"({text_literal(database, json.dumps([text]))}{cast} ->> 0)"
