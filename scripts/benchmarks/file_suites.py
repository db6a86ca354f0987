"""Suites that time the reading of files."""

import sys

from .bench import COLUMN_OPTIONS, administer
from .goals import Goal
from .in_process import printed_count
from .inputs import WRITERS
from .timing import Job

CREATE = "CREATE TABLE lines (basket INTEGER, item TEXT)"


def readers(bench):
    """Reading a file's lines, against pyarrow's own reader. Both are timed in process."""
    workload = bench.choose("store-10M", "store-100k")

    def job(kind, reader):
        def prepare():
            return bench.in_process(f"read_by_{reader}", bench.source(workload, kind))

        return Job(workload, f"{kind}-{reader}", prepare, printed_count, "rows", times_itself=True)

    for kind in ("csv", "jsonl", "parquet"):
        ours, theirs = job(kind, "us"), job(kind, "pyarrow")
        yield [ours, theirs], [Goal(ours, "time", [theirs], 1.5)]


def split(bench):
    """`mine --max-size 1 --split` of a file with an order a row, at two sizes ten times apart."""
    sizes = bench.choose(["store-1M", "store-10M"], ["store-10k", "store-100k"])

    def mine(size, kind, *options):
        return bench.ours(size, kind, kind, "--max-size", "1", *options, question="items")

    small, large = (mine(size, "cells.csv", "--split", ";") for size in sizes)
    yield [mine(sizes[0], "lines.csv"), small, large], [Goal(large, "time", [small], 10)]


def imports(bench):
    """`import` of a CSV file against `pandas.read_csv` plus the database's own bulk load."""
    workload = bench.choose("store-10M", "store-100k")
    for database in bench.stores.kinds:
        yield compare_import(bench, workload, database)


def compare_import(bench, workload, database):
    def path():
        return bench.source(workload, "csv")

    def ours():
        options = [*COLUMN_OPTIONS, "--name", "lines", "--db", bench.empty_ledger(database)]
        return [*bench.program, "import", path(), *options]

    def pandas():
        return [sys.executable, "-c", "import pandas, sys; pandas.read_csv(sys.argv[1])", path()]

    def bulk_load():
        target = bench.empty(database)
        if database == "sqlite":
            return ["sqlite3", target, CREATE, f".import --csv --skip 1 '{path()}' lines"]
        administer(target, CREATE)
        return ["psql", "-X", target, "-c", f"\\copy lines FROM '{path()}' CSV HEADER"]

    jobs = [
        Job(
            workload,
            f"{database}-{prepare.__name__.replace('_', '-')}",
            prepare,
            is_ours=prepare is ours,
        )
        for prepare in (ours, pandas, bulk_load)
    ]
    return jobs, [Goal(jobs[0], "time", jobs[1:], 2, is_sum=True)]


def formats(bench):
    """`mine --max-size 1` from each format, and `inspect`, at two sizes ten times apart."""
    sizes = bench.choose(["store-1M", "store-10M"], ["store-10k", "store-100k"])

    def grow(jobs):
        return jobs, [Goal(jobs[1], "time", jobs[:1], 10)]

    def mine(size, kind):
        # These two rename the items, so their answers are like no other's.
        question = None if kind in ("baskets.dat", "one-hot.csv") else "items"
        source = "sqlite" if kind == "lines.sqlite" else kind
        return bench.ours(size, kind, source, "--max-size", "1", question=question)

    def inspect(size, kind):
        return Job(
            size, f"inspect-{kind}", lambda: [*bench.program, "inspect", bench.source(size, kind)]
        )

    for kind in bench.choose(WRITERS, ["lines.csv", "baskets.jsonl"]):
        # A sheet holds at most 1,048,576 rows, and a JSON document has a limit too.
        fitting = ["store-100k", "store-1M"] if kind.endswith((".xlsx", ".json")) else sizes
        yield grow([mine(size, kind) for size in fitting])
    for kind in bench.choose(["sqlite", "csv", "parquet"], ["sqlite"]):
        yield grow([inspect(size, kind) for size in sizes])
