"""What the suites share: inputs, ledgers, the Postgres server, and the jobs that mine."""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from . import inputs
from .goals import print_job
from .peers import connect
from .timing import HERE, Job, JobError, Timer
from .workloads import WORKLOADS

APRIORI = Path(sys.executable).with_name("apriori-db")
COLUMN_OPTIONS = ["--basket", "basket", "--item", "item"]
SCHEMA = "results"


def fetch(database, query):
    with closing(connect(str(database))) as connection:
        return connection.execute(query).fetchall()


def read_counts(database, query):
    rows = fetch(database, query)
    return {tuple(sorted(json.loads(items))): count for items, count in rows}


def administer(url, *statements):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


def untimed(*arguments):
    ended = subprocess.run([APRIORI, *arguments], capture_output=True, text=True)
    if ended.returncode:
        raise JobError(f"setting up: {ended.stderr[-150:]}")


class Bench:
    def __init__(self, options, scratch, exits):
        self.options, self.scratch, self.exits = options, scratch, exits
        self.timer = Timer(scratch, options.repeat, options.limit)
        self.server = None
        self.loaded = set()
        self.skipped = set()
        self.n_failed = 0

    def choose(self, full, quick):
        return quick if self.options.quick else full

    def wants(self, workload, contender):
        workloads, contenders = self.options.workload, self.options.contender
        if (workloads and workload not in workloads) or (
            contenders and contender not in contenders
        ):
            return False
        if workload in WORKLOADS and not WORKLOADS[workload].is_available:
            self.skipped.add(f"{workload} (no {WORKLOADS[workload].shared_file.name})")
            return False
        return True

    def compare(self, jobs, goals=()):
        jobs = [job for job in jobs if self.wants(job.workload, job.contender)]
        self.timer.alternate(jobs)
        for job in jobs:
            print_job(job, goals)
            self.n_failed += bool(job.failure)

    def databases(self):
        from tests.harness.servers import postgres_binaries

        if postgres_binaries():
            return ["sqlite", "postgres"]
        self.skipped.add("Postgres (not installed)")
        return ["sqlite"]

    def postgres(self):
        from tests.harness.servers import postgres_server

        self.server = self.server or self.exits.enter_context(postgres_server())
        return self.server

    def source(self, workload, kind):
        """The workload in "sqlite", in "postgres" or in a kind of file."""
        if kind != "postgres":
            kind = kind if "." in kind else f"lines.{kind}"
            return str(inputs.cached_file(self.options.data, WORKLOADS[workload], kind))
        if workload not in self.loaded:
            inputs.to_postgres(WORKLOADS[workload].chunks(), self.empty("postgres", workload))
            self.loaded.add(workload)
        return self.location("postgres", workload)

    def location(self, database, name="output"):
        if database == "postgres":
            return f"{self.postgres()}/{name}"
        return str(self.scratch / f"{name}.db")

    def empty(self, database, name="output"):
        if database == "postgres":
            drop, create = f'DROP DATABASE IF EXISTS "{name}" (FORCE)', f'CREATE DATABASE "{name}"'
            administer(f"{self.postgres()}/postgres", drop, create, "CHECKPOINT")
        else:
            for path in self.scratch.glob(f"{name}.db*"):
                path.unlink()
        return self.location(database, name)

    def mine_arguments(self, workload, kind, options=()):
        arguments = ["mine", self.source(workload, kind), *options]
        if kind in ("sqlite", "postgres") and "--query" not in options:
            arguments += ["--table", "lines"]
        if not kind.startswith(("baskets.", "one-hot.")):
            arguments += COLUMN_OPTIONS
        if "--top" not in options:
            arguments += ["--min-support", WORKLOADS[workload].support]
        return arguments

    def ours(self, workload, contender, kind, *options, ledger="sqlite", question="itemsets"):
        """Mine into a new ledger: in "sqlite", in "postgres", or in the "store" itself."""
        in_store = ledger == "store"

        def prepare():
            command = [APRIORI, *self.mine_arguments(workload, kind, options), "--db"]
            if not in_store:
                return [*command, self.empty(ledger)]
            store = self.source(workload, kind)
            administer(store, f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE", "CHECKPOINT")
            return [*command, store, "--schema", SCHEMA]

        def answer(_):
            views = f"{SCHEMA}.apriori" if in_store else "apriori"
            return read_counts(
                self.source(workload, kind) if in_store else self.location(ledger),
                f"SELECT CAST(items AS TEXT), support_count FROM {views}_itemsets"
                f" UNION ALL SELECT '[]', n_baskets FROM {views}_runs",
            )

        return Job(workload, contender, prepare, answer if question else None, question)

    def peer(self, workload, kind, peer, algorithm, loader):
        database = "postgres" if kind == "postgres" else "sqlite"

        def prepare():
            job = [self.source(workload, kind), self.empty(database), WORKLOADS[workload].support]
            return [sys.executable, "-P", HERE / "peers.py", peer, algorithm, loader, *job]

        def answer(_):
            return read_counts(self.location(database), "SELECT * FROM peer_itemsets")

        patience = 10 if WORKLOADS[workload].n_lines > 10**7 else 1
        return Job(workload, peer, prepare, answer, patience=patience)

    def ledger(self, workload, n_runs=1):
        """A SQLite ledger of that many runs of the workload, or the demo's; made once."""
        path = self.scratch / f"{workload}-{n_runs}.db"
        if not path.exists():
            self.empty("sqlite")
            arguments = ["demo"] if workload == "demo" else self.mine_arguments(workload, "sqlite")
            for _ in range(n_runs):
                untimed(*arguments, "--db", self.location("sqlite"))
            shutil.copy(self.location("sqlite"), path)
        return path

    def command(self, workload, contender, *arguments, n_runs=1):
        """Run a command that only reads a ledger."""
        return Job(
            workload,
            contender,
            lambda: [APRIORI, *arguments, "--db", self.ledger(workload, n_runs)],
        )
