"""Suites that time money, customers, offers and pairs on the shop."""

from .goals import Goal
from .ledger_suites import top_pair
from .peers import fetch
from .shop_suites import PAID
from .timing import Job

MONEY = ["--amount", "amount", "--customer", "orders.customer_id"]
OFFERS = ["--offers", "5"]
NIGHTLY = [*OFFERS, "--name", "nightly"]
OFFERS_OF_ONE = (
    "SELECT offer, offer_label FROM apriori_offers JOIN apriori_latest_runs USING (run_id)"
    " WHERE name = 'nightly' AND item = '{item}' ORDER BY rank"
)


def findings(bench):
    """What `--amount`, `--customer` and `--offers` add to a run, and the lists of pairs."""
    small, large = bench.choose(["shop-1M", "shop-10M"], ["shop-100k", "shop-1M"])
    bare = bench.ours(large, "mine", "sqlite", *PAID)
    money = bench.ours(large, "money", "sqlite", *PAID, *MONEY)
    yield [bare, money], [Goal(money, "time", [bare], 1.6)]

    bare = bench.ours(small, "mine", "sqlite", *PAID)
    few, many = (bench.ours(size, "offers", "sqlite", *PAID, *OFFERS) for size in (small, large))
    goals = [
        Goal(few, "time", [bare], 3),
        Goal(many, "time", [few], 10),
        Goal(many, "memory", [], 1_000),
    ]
    yield [bare, few, many], goals

    def command(name, *words):
        return bench.command(large, name, *words, options=PAID)

    def partners():
        item = top_pair(bench.ledger(large, options=PAID))[0]
        return command("partners", "partners", item).prepare()

    runs, pairs = command("runs", "runs"), command("pairs", "pairs")
    slower = [command("substitutes", "pairs", "--substitutes"), Job(large, "partners", partners)]
    goals = [Goal(pairs, "time", [runs], 1.5), *(Goal(job, "time", [runs], 4) for job in slower)]
    yield [runs, pairs, *slower], goals


def offers(bench):
    """One item's offers through the views, among `--nights` runs, timed in process."""
    workload = bench.choose("shop-1M", "shop-100k")

    def look_up(workload, database):
        def prepare():
            if workload == "demo":
                ledger = bench.ledger("demo", database=database)
                if not job.times:
                    bench.untimed("rerun", *NIGHTLY, "--db", ledger)
            else:
                ledger = bench.ledger(workload, bench.options.nights, [*PAID, *NIGHTLY], database)
            [(item,)] = fetch(ledger, "SELECT item FROM apriori_offers LIMIT 1")
            return bench.in_process("sql", ledger, OFFERS_OF_ONE.format(item=item))

        job = Job(workload, database, prepare, times_itself=True)
        return job

    for database in bench.stores.kinds:
        demo, large = look_up("demo", database), look_up(workload, database)
        yield [demo, large], [Goal(large, "time", [demo], 2)]
