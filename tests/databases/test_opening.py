"""Stores that cannot be opened in the usual way."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

import apriori_db
from tests.harness.support import LINES, counts, execute, load_baskets

# Root may write anywhere. It gives up its rights last, since nobody else may see the checkout.
AS_A_USER = """
import os, sys, apriori_db
from apriori_db.databases.connect import open_engine, reading
from apriori_db.databases.urls import to_url
from apriori_db.watch import Watch

store, own_store, ledger = sys.argv[1:]
options = dict(table="lines", basket="basket", item="item", min_count=1)
apriori_db.mine(own_store, db=own_store, **options)
if os.geteuid() == 0:
    os.setuid(65534)
"""
MINE = "print(apriori_db.mine(store, db=ledger, **options).n_baskets)"
READ_SLOWLY = """
with reading(open_engine(to_url(store)), Watch()):
    print("reading", flush=True)
    input()
"""


@pytest.fixture
def wal_store():
    """Two baskets, in a folder that every user can see."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        store = Path(folder, "shop", "shop.sqlite")
        store.parent.mkdir()
        execute(load_baskets(store, ["ab", "ab"]), "PRAGMA journal_mode = WAL")
        yield store


def as_a_user(code, store):
    """Start a process for which the store's folder is read-only."""
    store.parent.chmod(0o555)
    arguments = store, load_baskets("own.sqlite", ["ab"]), store.parent.with_name("ledger.db")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [sys.executable, "-c", AS_A_USER + code, *arguments], text=True, **pipes
    )


@pytest.mark.slow
def test_a_closed_wal_store_in_a_read_only_folder_is_read(wal_store):
    assert as_a_user(MINE, wal_store).communicate() == ("2\n", "")
    assert os.listdir(wal_store.parent) == ["shop.sqlite"]  # noqa: PTH208


@pytest.mark.slow
@pytest.mark.parametrize("is_copy", [False, True])
def test_rows_that_are_still_in_the_wal_file_are_read(wal_store, is_copy):
    with closing(sqlite3.connect(wal_store, isolation_level=None)) as shop:
        shop.execute("INSERT INTO lines VALUES (3, 'a')")
        if is_copy:  # Backups often leave out the -shm file.
            copy = wal_store.parent.with_name("copy")
            shutil.copytree(wal_store.parent, copy, ignore=shutil.ignore_patterns("*-shm"))
            wal_store = copy / wal_store.name
        assert as_a_user(MINE, wal_store).communicate() == ("3\n", "")


@pytest.mark.slow
def test_a_write_during_a_read_that_could_take_no_lock_is_noticed(wal_store):
    with as_a_user(READ_SLOWLY, wal_store) as reader:
        assert reader.stdout.readline() == "reading\n"
        wal_store.parent.chmod(0o755)
        execute(wal_store, "DELETE FROM lines")
        assert "written to while it was read" in reader.communicate("\n")[1]


@pytest.fixture
def duckdb_store():
    with duckdb.connect("shop.duckdb") as shop:
        shop.execute("CREATE TABLE lines AS FROM (VALUES (1, 'a'), (2, 'a')) AS _(basket, item)")
        shop.execute("CREATE SEQUENCE numbers")
    return "shop.duckdb"


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
@pytest.mark.parametrize("read_only", [False, True])
def test_a_duckdb_file_that_the_caller_has_open_is_only_read(duckdb_store, read_only, engine):
    with duckdb.connect(duckdb_store, read_only=read_only) as shop:
        run = apriori_db.mine(duckdb_store, **LINES, min_count=1, engine=engine)
        assert counts(run) == {("a",): 2}
        with pytest.raises(apriori_db.SourceError, match="read-only"):
            apriori_db.mine(duckdb_store, **LINES, where="nextval('numbers') > 0", min_count=1)
        assert shop.execute("SELECT table_name FROM duckdb_tables()").fetchall() == [("lines",)]
        other = [sys.executable, "-c", f"import duckdb; duckdb.connect({duckdb_store!r})"]
        assert "lock" in subprocess.run(other, capture_output=True, text=True).stderr


def test_a_duckdb_file_that_is_open_with_other_settings_names_the_way_out(duckdb_store):
    with (
        duckdb.connect(duckdb_store, config={"threads": 1}),
        pytest.raises(apriori_db.SourceError, match="Close that connection"),
    ):
        apriori_db.mine(duckdb_store, **LINES, min_count=1)
