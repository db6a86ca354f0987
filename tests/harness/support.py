"""Driving the product as a user does, and the independent answers to hold it against."""

import hashlib
import json
import random
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from itertools import combinations
from pathlib import Path

import psycopg
from click.testing import CliRunner

from apriori_db.cli import commands

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, "-m", "apriori_db"]
LINES = {"table": "lines", "basket": "basket", "item": "item"}
LINES_FLAGS = ["--table", "lines", "--basket", "basket", "--item", "item"]


def cli(*arguments, input=None):
    return CliRunner().invoke(commands, list(map(str, arguments)), input, catch_exceptions=False)


def cli_json(*arguments):
    result = cli(*arguments, "--format", "json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout, parse_constant=_refuse)


def _refuse(constant):
    raise ValueError(f"{constant} is not valid JSON")


def counts(run):
    return {itemset.items: itemset.support_count for itemset in run.itemsets()}


def candidate_counts(run):
    rows = list(run.candidates())
    found = {row.items: row.support_count for row in rows}
    assert len(found) == len(rows)
    return found


def digest(run):
    lines = sorted("\t".join([*items, str(count)]) + "\n" for items, count in counts(run).items())
    return hashlib.sha256("".join(lines).encode()).hexdigest()[:16]


def is_postgres(location):
    return str(location).startswith("postgresql")


def connect(location):
    """Connect with the bare driver, so that none of our code is involved."""
    if is_postgres(location):
        return psycopg.connect(location, autocommit=True)
    return closing(sqlite3.connect(location, isolation_level=None, timeout=30))


def query(location, sql):
    with connect(location) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


def execute(location, script):
    with connect(location) as connection:
        (connection.execute if is_postgres(location) else connection.executescript)(script)


def load_rows(location, rows, columns="basket INTEGER, item TEXT", table="lines"):
    with connect(location) as connection:
        connection.execute(f"CREATE TABLE {table} ({columns})")
        if is_postgres(location):
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            width = len(connection.execute(f"SELECT * FROM {table}").description)
            connection.execute("BEGIN")
            connection.executemany(f"INSERT INTO {table} VALUES ({','.join('?' * width)})", rows)
            connection.execute("COMMIT")
    return location


def load_baskets(location, baskets):
    return load_rows(
        location, ((n, item) for n, basket in enumerate(baskets, 1) for item in basket)
    )


def baskets_of(text):
    """Read `ab*2 c` as the baskets {a, b}, {a, b} and {c}."""
    words = (word.partition("*") for word in text.split())
    return [list(items) for items, _, times in words for _ in range(int(times or 1))]


def random_baskets(seed, n_baskets=60, n_items=9, largest=6):
    chance = random.Random(seed)
    items = [f"i{n}" for n in range(n_items)]
    weights = [1 / (rank + 2) for rank in range(n_items)]
    return [chance.choices(items, weights, k=chance.randint(1, largest)) for _ in range(n_baskets)]


def brute_force(baskets, min_count, prune=True, allowed=lambda itemset: True):
    """Count every subset of every basket. Give the frequent itemsets, and the true candidates."""
    baskets = [sorted(set(basket)) for basket in baskets]
    support = Counter(
        subset
        for basket in baskets
        for size in range(1, len(basket) + 1)
        for subset in combinations(basket, size)
    )
    frequent = {items: n for items, n in support.items() if n >= min_count and allowed(items)}
    candidates = {items: n for items, n in support.items() if len(items) == 1 and allowed(items)}
    for items in frequent:
        for (extra,) in (
            single for single in frequent if len(single) == 1 and single[0] not in items
        ):
            union = tuple(sorted((*items, extra)))
            n_frequent = sum(subset in frequent for subset in combinations(union, len(items)))
            if n_frequent >= (len(union) if prune else 2) and allowed(union):
                candidates[union] = support[union]
    return frequent, candidates
