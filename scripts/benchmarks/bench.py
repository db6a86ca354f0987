"""What the suites share: inputs, ledgers, the Postgres server, and the jobs that mine."""

import json
import shutil
import subprocess
import sys
from functools import cached_property

from tests.harness.servers import postgres_binaries, postgres_server

from . import inputs
from .peers import fetch
from .timing import HERE, Job, JobError
from .workloads import WORKLOADS

COLUMN_OPTIONS = ["--basket", "basket", "--item", "item"]
SCHEMA = "results"
LAST_RUN = "WHERE run_id = (SELECT max(run_id) FROM {views}_runs)"
ITEMSETS = (
    f"SELECT CAST(items AS TEXT), support_count FROM {{views}}_itemsets {LAST_RUN}"
    f" UNION ALL SELECT '[]', n_baskets FROM {{views}}_runs {LAST_RUN}"
)


def read_counts(database, query=ITEMSETS, views="apriori"):
    rows = fetch(database, query.format(views=views))
    return {tuple(sorted(json.loads(items))): count for items, count in rows}


def administer(url, *statements):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        for statement in statements:
            connection.execute(statement)


class Stores:
    """The inputs. Files are kept from one benchmark to the next; Postgres is loaded each time."""

    def __init__(self, folder, exits):
        self.folder, self.exits = folder, exits
        self.kinds = ["sqlite", "postgres"] if postgres_binaries() else ["sqlite"]
        self.loaded = {}

    @cached_property
    def postgres(self):
        return self.exits.enter_context(postgres_server())

    def new_postgres(self, name, template="template1"):
        drop = f'DROP DATABASE IF EXISTS "{name}" (FORCE)'
        create = f'CREATE DATABASE "{name}" TEMPLATE "{template}"'
        administer(f"{self.postgres}/postgres", drop, create, "CHECKPOINT")
        return f"{self.postgres}/{name}"

    def source(self, workload, kind):
        """The workload in "sqlite", in "postgres" or in a kind of file."""
        if kind != "postgres":
            return str(inputs.cached_file(self.folder, WORKLOADS[workload], kind))
        if workload not in self.loaded:
            self.loaded[workload] = self.new_postgres(workload)
            inputs.to_postgres(WORKLOADS[workload], self.loaded[workload])
        return self.loaded[workload]


class Bench:
    """Makes the jobs of one checkout of apriori-db."""

    def __init__(self, options, stores, checkout, scratch):
        self.options, self.stores, self.scratch = options, stores, scratch
        self.source = stores.source
        self.python = ["env", f"PYTHONPATH={checkout}", sys.executable, "-P"]
        self.program = [*self.python, "-m", "apriori_db"]
        scratch.mkdir()

    def choose(self, full, quick):
        return quick if self.options.quick else full

    def untimed(self, *arguments):
        ended = subprocess.run([*self.program, *arguments], capture_output=True, text=True)
        if ended.returncode:
            raise JobError(f"setting up: {ended.stderr[-150:]}")
        return ended.stdout

    def location(self, database, name="output"):
        if database == "postgres":
            return f"{self.stores.postgres}/{self.scratch.name}-{name}"
        return str(self.scratch / f"{name}.db")

    def empty(self, database, name="output"):
        """An empty Postgres database, or the name of a SQLite file that is not there."""
        if database == "postgres":
            return self.stores.new_postgres(f"{self.scratch.name}-{name}")
        for path in self.scratch.glob(f"{name}.db*"):
            path.unlink()
        return self.location(database, name)

    def empty_ledger(self, database, name="output"):
        if database == "sqlite":
            return shutil.copy(self._blank_ledger, self.empty(database, name))
        self.untimed("upgrade", "--db", self.empty(database, name))
        return self.location(database, name)

    @cached_property
    def _blank_ledger(self):
        self.untimed("upgrade", "--db", self.location("sqlite", "blank"))
        return self.location("sqlite", "blank")

    def mine_arguments(self, workload, kind, options=()):
        arguments = ["mine", self.source(workload, kind), *options]
        if not WORKLOADS[workload].shop:  # A shop's columns are among the options.
            if kind in ("sqlite", "postgres") and "--query" not in options:
                arguments += ["--table", "lines"]
            if not kind.startswith(("baskets.", "one-hot.")):
                arguments += COLUMN_OPTIONS
        if "--top" not in options:
            arguments += ["--min-support", WORKLOADS[workload].support]
        return arguments

    def ours(self, workload, contender, kind, *options, ledger="sqlite", question="itemsets"):
        """Mine into an empty ledger: in "sqlite", in "postgres", or in the "store" itself."""

        def prepare():
            command = [*self.program, *self.mine_arguments(workload, kind, options), "--db"]
            if ledger != "store":
                return [*command, self.empty_ledger(ledger)]
            store = self.source(workload, kind)
            administer(store, f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE", "CHECKPOINT")
            self.untimed("upgrade", "--db", store, "--schema", SCHEMA)
            return [*command, store, "--schema", SCHEMA]

        def answer(_):
            if ledger == "store":
                return read_counts(self.source(workload, kind), views=f"{SCHEMA}.apriori")
            return read_counts(self.location(ledger))

        return Job(workload, contender, prepare, answer if question else None, question)

    def peer(self, workload, kind, peer, algorithm, loader, source=None):
        """A peer's job. `source` is a function that gives a store other than the workload's own."""
        database = "postgres" if kind == "postgres" else "sqlite"

        def prepare():
            store = source() if source else self.source(workload, kind)
            job = [store, self.empty(database), WORKLOADS[workload].support]
            layout = "shop" if WORKLOADS[workload].shop else "flat"
            return [sys.executable, "-P", HERE / "peers.py", peer, algorithm, loader, layout, *job]

        def answer(_):
            return read_counts(self.location(database), "SELECT * FROM peer_itemsets")

        patience = 10 if WORKLOADS[workload].n_lines > 10**7 else 1
        return Job(workload, peer, prepare, answer, patience=patience, is_ours=False)

    def ledger(self, workload, n_runs=1, options=(), database="sqlite"):
        """A ledger of that many runs of the workload, or of the demo; made once."""
        name = f"{workload}-{n_runs}"
        made = self.scratch / f"{name}-{database}.made"
        if not made.exists():
            ledger = self.empty(database, name)
            is_demo = workload == "demo"
            arguments = ["demo"] if is_demo else self.mine_arguments(workload, "sqlite", options)
            for _ in range(n_runs):
                self.untimed(*arguments, "--db", ledger)
            made.touch()
        return self.location(database, name)

    def command(self, workload, contender, *arguments, n_runs=1, options=()):
        """Run a command that only reads a ledger."""

        def prepare():
            return [*self.program, *arguments, "--db", self.ledger(workload, n_runs, options)]

        return Job(workload, contender, prepare)

    def in_process(self, *arguments):
        return [*self.python, HERE / "in_process.py", *arguments]
