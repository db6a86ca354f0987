"""MariaDB as a source."""

from pathlib import Path

import pytest

import apriori_db
from tests.harness.mariadb import run_script
from tests.harness.support import cli, counts

pytest_plugins = ["tests.harness.mariadb"]

SHOP = """
    CREATE TABLE sales (
      order_id int, sku varchar(20) COLLATE {collation}, `qty %` int, sold date) ENGINE={engine};
    INSERT INTO sales VALUES
      (1, 'milk', 1, '2024-03-01'), (1, 'MILK', 1, '2024-03-01'), (1, 'čaj 🍵', 1, '2024-03-01'),
      (2, 'Milk', 2, '0000-00-00'), (2, 'čaj 🍵', 1, '0000-00-00'),
      (3, 'jam', 1, '2024-03-03'), (3, NULL, 1, '2024-03-03')
"""
COLUMNS = {"table": "sales", "basket": "order_id", "item": "sku"}
OPTIONS = ["--table", "sales", "--basket", "order_id", "--item", "sku", "--min-count", 2]
PASSWORD = "s3cret-word"


@pytest.fixture
def shop(new_mariadb):
    return new_mariadb(SHOP.format(collation="utf8mb4_general_ci", engine="InnoDB"))


@pytest.fixture
def reader(shop):
    """The shop's URL for a user who can only SELECT."""
    name = shop.rpartition("/")[2]
    user = f"{name}@'127.0.0.1'"
    run_script(shop, f"CREATE USER {user} IDENTIFIED BY '{PASSWORD}'; GRANT SELECT ON * TO {user}")
    return shop.replace("root@", f"{name}:{PASSWORD}@")


def test_spellings_that_the_collation_calls_equal_are_one_item(shop):
    run = apriori_db.mine(shop, **COLUMNS, min_count=2)
    assert counts(run) == {("MILK",): 2, ("čaj 🍵",): 2, ("MILK", "čaj 🍵"): 2}
    assert (run.n_baskets, run.n_items, run.n_rows_dropped) == (3, 3, 1)


def test_a_binary_collation_keeps_them_apart(new_mariadb):
    shop = new_mariadb(SHOP.format(collation="utf8mb4_bin", engine="InnoDB"))
    run = apriori_db.mine(shop, **COLUMNS, min_count=2)
    assert (counts(run), run.n_items) == ({("čaj 🍵",): 2}, 5)


def test_a_reader_can_mine_and_its_password_is_kept_nowhere(reader):
    results = [
        cli("mine", reader, *OPTIONS),
        cli("mine", reader, "--min-count", 2),
        cli("inspect", reader),
        cli("runs", "--format", "json"),
        cli("mine", reader + "_missing", *OPTIONS),
    ]
    assert [result.exit_code for result in results] == [0, 0, 0, 0, 1]
    assert not any(PASSWORD in result.stdout + result.stderr for result in results)
    ledger = b"".join(path.read_bytes() for path in Path().glob("apriori.db*"))
    assert b"127.0.0.1" in ledger
    assert PASSWORD.encode() not in ledger


def test_returns_are_found_and_left_out(shop):
    run_script(shop, "INSERT INTO sales VALUES (4, 'jam', -1, '2024-03-04')")
    found = apriori_db.inspect(shop)
    assert (found.selection.where, found.n_baskets) == ("`qty %` > 0", 3)


@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
@pytest.mark.parametrize(
    "where", ["wipe() = 1", "1 = 1; DELETE FROM log", "1 = 1); DELETE FROM log; SELECT (1"]
)
def test_where_cannot_write(new_mariadb, engine, where):
    shop = new_mariadb(
        SHOP.format(collation="utf8mb4_bin", engine=engine)
        + f"; CREATE TABLE log ENGINE={engine} AS SELECT 1 AS n"
        + "; CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM log; RETURN 1; END"
    )
    for command in (["mine", shop, *OPTIONS], ["inspect", shop]):
        result = cli(*command, "--where", where)
        assert result.exit_code in (1, 2)
        assert "read only" in result.stderr.lower() or "--where" in result.stderr
    assert run_script(shop, "SELECT n FROM log") == [(1,)]
