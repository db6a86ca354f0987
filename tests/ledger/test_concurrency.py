"""Many runs, readers and the shop itself, all at once."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import apriori_db
from tests.harness import processes
from tests.harness.processes import dense_baskets, on_postgres, started
from tests.harness.support import (
    LINES,
    brute_force,
    connect,
    counts,
    execute,
    is_postgres,
    load_baskets,
    query,
)

site = processes.site


@pytest.mark.slow
def test_eight_runs_at_once_on_a_new_ledger(site):
    schema = "fresh" if is_postgres(site.db) and site.db == site.store else None
    flags = ("--schema", schema) if schema else ()
    everything = brute_force(dense_baskets(), 20)[0]
    right = {
        least: {items: n for items, n in everything.items() if n >= least}
        for least in range(20, 60, 5)
    }
    whole = "SELECT min_count, count(*) FROM apriori_itemsets JOIN apriori_runs USING (run_id)"
    with ExitStack() as stack:
        commands = [
            stack.enter_context(started(*site.command(*flags, min_count=least))) for least in right
        ]
        ledger = None
        while any(command.process.is_alive() for command in commands):
            try:
                ledger = apriori_db.open_ledger(site.db, schema=schema)
            except apriori_db.LedgerError as error:
                assert ledger is None
                assert "no ledger" in str(error)
                continue
            assert {run.status for run in ledger.runs()} <= {"running", "complete"}
            for least, n_itemsets in ledger.sql(f"{whole} GROUP BY run_id, min_count"):
                assert n_itemsets == len(right[least])
        assert [command.wait() for command in commands] == [(0, "")] * 8
    ledger = apriori_db.open_ledger(site.db, schema=schema)
    assert {run.min_count: counts(run) for run in map(ledger.run, range(1, 9))} == right
    assert [dataset.n_runs for dataset in ledger.datasets()] == [8]


def test_threads_make_ledgers_and_mine_at_once(new_database):
    ledgers = [new_database("sqlite") for _ in range(3)] * 2
    with ThreadPoolExecutor(6) as pool:
        runs = pool.map(lambda db: apriori_db.mine([["a", "b"]], db=db, min_count=1), ledgers)
        assert [len(counts(run)) for run in runs] == [3] * 6


@contextmanager
def trading(store, n_baskets):
    """Keep moving the item `x` in the first and last baskets at once, with no wait for a lock."""
    ended = threading.Event()

    def trade():
        with connect(store) as shop:
            shop.execute(
                "SET lock_timeout = 200" if is_postgres(store) else "PRAGMA busy_timeout = 0"
            )
            n_orders = 0
            while not ended.wait(0.002):
                n_orders += 1
                item = f"'x{n_orders}'"
                shop.execute("BEGIN")
                shop.execute(f"UPDATE lines SET item = {item} WHERE basket IN (1, {n_baskets})")
                shop.execute("COMMIT")
            return n_orders

    with ThreadPoolExecutor(1) as pool:
        orders = pool.submit(trade)
        try:
            yield
        finally:
            ended.set()
        assert orders.result()


@pytest.mark.slow
@pytest.mark.parametrize("place", ["sqlite-apart", "postgres-apart", "postgres-within"])
def test_orders_during_a_run_are_not_blocked_and_do_not_skew_it(place, new_database):
    kind, n_baskets = place.split("-")[0], 300_000  # Enough to be read in several ranges.
    store = new_database(kind)
    execute(
        store,
        f"""CREATE TABLE lines AS
              WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {n_baskets})
              SELECT i AS basket, CASE WHEN i IN (1, {n_baskets}) THEN 'x' ELSE 'a' END AS item
              FROM n;
            CREATE INDEX by_basket ON lines (basket)""",
    )
    if kind == "sqlite":
        query(store, "PRAGMA journal_mode = WAL")
    db = store if place.endswith("within") else new_database(kind)
    with connect(store) as keeper:
        keeper.execute("SELECT 1 FROM lines LIMIT 1").fetchall()  # Sets up SQLite's WAL files.
        with trading(store, n_baskets):
            run = apriori_db.mine(store, db=db, **LINES, min_count=1)
    assert sorted(counts(run).values()) == [2, n_baskets - 2]


def test_the_shop_can_write_while_levels_are_counted(site):
    written = []

    def order(stage, *_):
        if stage.startswith("Counting level"):
            with connect(site.store) as shop:
                if not is_postgres(site.store):
                    shop.execute("PRAGMA busy_timeout = 0")
                shop.execute("INSERT INTO lines VALUES (-1, 'i0'), (-1, 'i1')")
            written.append(stage)

    assert counts(site.mine(progress=order)) == brute_force(dense_baskets(), 20)[0]
    assert written


@on_postgres
def test_counting_holds_no_snapshot_and_no_lock_on_the_store(site):
    held = []

    def look(stage, *_):
        if stage == "Counting level 3":
            locks = "SELECT mode FROM pg_locks WHERE relation = 'lines'::regclass AND pid IN "
            locks += "(SELECT pid FROM pg_stat_activity WHERE application_name = 'apriori-db')"
            held.append(site.sessions("backend_xmin IS NOT NULL") + query(site.store, locks))

    site.mine(progress=look)
    assert held
    assert not any(held)


def test_deleting_a_run_never_takes_the_dataset_from_a_new_one(db, new_database):
    store = load_baskets(new_database("sqlite"), [["a", "b"]])
    first = apriori_db.mine(store, db=db, **LINES, min_count=1)
    ledger = apriori_db.open_ledger(db)
    with ThreadPoolExecutor(1) as pool:
        for _ in range(4):
            deleted = pool.submit(ledger.delete, first.id)
            first = apriori_db.mine(store, db=db, **LINES, min_count=1)
            deleted.result()
            assert list(first.baskets("a")) == ["1"]
