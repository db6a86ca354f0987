"""Suites in which the shop grows a night at a time, and a job keeps up with it."""

import shutil
from dataclasses import replace

from .bench import SCHEMA, read_counts
from .goals import Goal
from .mining_suites import best_peer
from .shop import N_DAYS
from .shop_suites import COMPILED, PAID
from .timing import Job
from .workloads import WORKLOADS

DATED = [*PAID, "--date", "orders.ordered_at"]
LOOKBACK = ["--lookback", "3d"]


class GrowingShop:
    """A copy of a workload's shop, made when it is first asked for."""

    def __init__(self, bench, workload, kind):
        self.bench, self.workload, self.kind = bench, workload, kind
        self.location, self.n_nights = None, 0

    def after(self, n_nights=0):
        """Give its location, once it has at least that many nights."""
        if self.location is None:
            original = self.bench.source(self.workload, self.kind)
            if self.kind == "postgres":
                self.location = self.bench.stores.new_postgres("growing", template=self.workload)
            else:
                self.location = shutil.copy(original, self.bench.empty("sqlite", "growing"))
        while self.n_nights < n_nights:
            WORKLOADS[self.workload].shop.add_day(self.location, N_DAYS + self.n_nights)
            self.n_nights += 1
        return self.location

    def nightly(self, contender, n_nights, *options, window=()):
        """A job whose every run follows a new night. Its first, of the year, is not timed."""
        bench, in_store = self.bench, self.kind == "postgres"

        def ledger():
            return self.after() if in_store else bench.location("sqlite", contender)

        def prepare():
            mine = ["mine", self.after(), *DATED, *window, "--name", "nightly", "--keep", "7"]
            mine += ["--min-support", WORKLOADS[self.workload].support, "--db", ledger()]
            mine += ["--schema", SCHEMA] * in_store
            if not job.times:
                bench.empty("sqlite", contender)
                bench.untimed(*mine)
            self.after(len(job.times) + 1)
            return [*bench.program, *mine, *options]

        def answer(_):
            return read_counts(ledger(), views=f"{SCHEMA}.apriori" if in_store else "apriori")

        question = f"{n_nights} nights {window}"
        job = Job(self.workload, contender, prepare, answer, question, repeat=n_nights)
        job.shows_worst = True
        return job

    def peers(self, like):
        """The compiled peers, which mine the last nights of a job from scratch."""
        jobs = [
            best_peer(self.bench, self.workload, self.kind, one, self.after) for one in COMPILED
        ]
        return [replace(job, question=like.question) for job in jobs]


def nights(bench):
    """A night's run against the fastest peer from scratch, and what `--date` and `--per` cost."""
    workload, n_nights = bench.choose("shop-10M", "shop-100k"), bench.options.nights
    store = GrowingShop(bench, workload, "sqlite")
    recent = store.nightly("lookback", n_nights, *LOOKBACK)
    whole = store.nightly("every-day", n_nights)
    peers = store.peers(like=recent)
    goals = [Goal(recent, "speed", peers, 3), Goal(whole, "speed", peers, 1.2)]
    yield [recent, whole, *peers], goals

    undated = bench.ours(workload, "undated", "sqlite", *PAID)
    dated = bench.ours(workload, "dated", "sqlite", *DATED)
    monthly = bench.ours(workload, "per-month", "sqlite", *DATED, "--per", "month", question=None)
    goals = [Goal(dated, "time", [undated], 1.2), Goal(monthly, "time", [dated], 2)]
    yield [undated, dated, monthly], goals


def nights_100m(bench):
    """A night's run with `--lookback`, on ten times the lines."""
    yield against_peers(bench, bench.choose("shop-100M", "shop-1M"), "sqlite", 10)


def nights_postgres(bench):
    """A night's run with `--lookback`, with Postgres as store and ledger."""
    if "postgres" in bench.stores.kinds:
        yield against_peers(bench, bench.choose("shop-10M", "shop-100k"), "postgres", 2)


def against_peers(bench, workload, kind, speed):
    store = GrowingShop(bench, workload, kind)
    ours = store.nightly("lookback", bench.options.nights, *LOOKBACK)
    peers = store.peers(like=ours)
    return [ours, *peers], [Goal(ours, "speed", peers, speed)]


def nights_long(bench):
    """Four times `--nights`: the time of a 7-day window, and the ledger's size under `--keep 7`."""
    n_nights = 4 * bench.options.nights
    store = GrowingShop(bench, bench.choose("shop-10M", "shop-1M"), "sqlite")
    week = store.nightly("window", n_nights, window=["--last", "7d"])
    yield [week], []
    if len(week.times) >= 10:  # One night's time is mostly noise, so each side is five nights.
        early, late = (
            Job(week.workload, f"night-{last}", None, repeat=0, times=week.times[last - 5 : last])
            for last in (10, n_nights)
        )
        yield [early, late], [Goal(late, "time", [early], 1.1)]

    store = GrowingShop(bench, bench.choose("shop-1M", "shop-100k"), "sqlite")
    kept = store.nightly("kept", n_nights, *LOOKBACK)
    yield [kept], []
    if kept.times and not kept.failure:
        yield compare_sizes(bench, store)


def compare_sizes(bench, store):
    def megabytes(name):
        return sum(path.stat().st_size for path in bench.scratch.glob(f"{name}.db*")) / 1e6

    fresh, support = bench.empty("sqlite", "fresh"), WORKLOADS[store.workload].support
    bench.untimed("import", store.after(), *DATED, "--name", "baskets", "--db", fresh)
    baskets = megabytes("fresh")
    bench.untimed("mine", "--dataset", "baskets", "--min-support", support, "--db", fresh)
    sizes = {
        "ledger": megabytes("kept"),
        "baskets-and-7-runs": 7 * megabytes("fresh") - 6 * baskets,
    }
    ours, least = (
        Job(store.workload, name, None, repeat=0, megabytes=sizes[name]) for name in sizes
    )
    return [ours, least], [Goal(ours, "size", [least], 1.2)]
