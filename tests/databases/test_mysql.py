"""MariaDB and MySQL as sources."""

import random
from pathlib import Path

import numpy as np
import pytest

import apriori_db
from apriori_db.databases.connect import open_engine
from apriori_db.databases.urls import to_url
from tests.harness.mariadb import run_script
from tests.harness.support import cli, counts

pytest_plugins = ["tests.harness.mariadb"]

SHOP = """
    SET sql_mode = '';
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
def shop(new_mysql):
    return new_mysql(SHOP.format(collation="utf8mb4_general_ci", engine="InnoDB"))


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


def test_a_binary_collation_keeps_them_apart(new_mysql):
    shop = new_mysql(SHOP.format(collation="utf8mb4_bin", engine="InnoDB"))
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


def test_a_password_logs_in_without_tls_too(reader):
    assert apriori_db.mine(f"{reader}?ssl-mode=DISABLED", **COLUMNS, min_count=2).n_baskets == 3


def test_returns_are_found_and_left_out(shop):
    run_script(shop, "INSERT INTO sales VALUES (4, 'jam', -1, '2024-03-04')")
    found = apriori_db.inspect(shop)
    assert (found.selection.where, found.n_baskets) == ("`qty %` > 0", 3)


@pytest.mark.parametrize("engine", ["InnoDB", "MyISAM"])
@pytest.mark.parametrize(
    ("where", "exit_code", "words"),
    [
        ("wipe() = 1", 1, "Cannot execute statement in a READ ONLY transaction"),
        ("1 = 1; DELETE FROM log", 2, "--where holds several statements"),
        ("1 = 1); DELETE FROM log; SELECT (1", 2, "The brackets in --where do not match"),
    ],
)
def test_where_cannot_write(new_mysql, engine, where, exit_code, words):
    shop = new_mysql(
        SHOP.format(collation="utf8mb4_bin", engine=engine)
        + f"; CREATE TABLE log (n int) ENGINE={engine}; INSERT INTO log VALUES (1)"
        + "; CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM log; RETURN 1; END"
    )
    for command in (["mine", shop, *OPTIONS], ["inspect", shop]):
        result = cli(*command, "--where", where)
        assert result.exit_code == exit_code
        assert words in result.stderr
    assert run_script(shop, "SELECT n FROM log") == [(1,)]


def keyed_by(new_mysql, kind, keys):
    """A shop in which each key is a basket, and the one item in it."""
    rows = ", ".join(f"({key}, {key})" for key in keys)
    return new_mysql(f"CREATE TABLE t (basket {kind}, item {kind}); INSERT INTO t VALUES {rows}")


def items_of(shop, lines):
    run = apriori_db.mine(shop, **lines, basket="basket", item="item", min_count=1, max_size=1)
    assert run.n_baskets == run.n_items
    return {item for (item,) in counts(run)}


TABLE, QUERY = {"table": "t"}, {"query": "SELECT * FROM t"}


@pytest.mark.parametrize("lines", [TABLE, QUERY], ids=["table", "query"])
@pytest.mark.parametrize("kind", ["binary(2)", "varbinary(9)", "blob", "bit(16)"])
def test_binary_keys_stay_apart(new_mysql, kind, lines):
    keys = {f"{number:x}" for number in random.Random(0).sample(range(0x1000, 0x10000), 300)}
    assert items_of(keyed_by(new_mysql, kind, (f"x'{key}'" for key in keys)), lines) == keys


def test_binary_values_that_are_all_text_are_read_as_text(new_mysql):
    assert items_of(keyed_by(new_mysql, "blob", ["'čaj'", "'jam'"]), QUERY) == {"čaj", "jam"}


@pytest.mark.parametrize("lines", [TABLE, QUERY], ids=["table", "query"])
def test_float_keys_stay_apart_and_short_ones_stay_short(new_mysql, lines):
    powers = np.float32(2) ** np.arange(-60, 60, dtype=np.float32)
    beside = [np.nextafter(powers, np.float32(towards)) for towards in (0, np.inf)]
    keys = {
        *np.concatenate([powers, *beside]).tolist(),
        *range(1_000_000, 1_000_050),
        0,
        -0.1,
        19.99,
    }
    items = items_of(keyed_by(new_mysql, "float", keys), lines)
    assert sorted(map(np.float32, items)) == sorted(map(np.float32, keys))
    assert {"0", "-0.1", "19.99", "1000001"} <= items


def test_the_least_of_spellings_that_differ_in_trailing_spaces_stands_for_them(new_mysql):
    shop = new_mysql(
        "CREATE TABLE t (basket int, item varchar(9) COLLATE utf8mb4_bin);"
        "INSERT INTO t VALUES (1, 'a  '), (2, 'a'), (3, 'a ')"
    )
    run = apriori_db.mine(shop, **TABLE, basket="basket", item="item", min_count=1)
    assert counts(run) == {("a",): 3}


def test_oracle_s_driver_reads_the_same(mysql, shop):
    if run_script(mysql, "SELECT version()")[0][0].startswith("5."):
        pytest.skip("Connector/Python needs MySQL 8.0 or later")
    theirs = shop.replace("mysql:", "mysql+mysqlconnector:")
    ours = apriori_db.mine(shop, **COLUMNS, min_count=2)
    assert counts(apriori_db.mine(theirs, **COLUMNS, min_count=2)) == counts(ours)


@pytest.mark.parametrize("driver", ["mysql", "mysql+mysqlconnector"])
@pytest.mark.parametrize("parameter", ["useSSL=true", "connect_timeout=soon", "ssl-mode=maybe"])
def test_a_parameter_that_the_driver_refuses_is_a_usage_error(mariadb, driver, parameter):
    result = cli("mine", f"{mariadb.replace('mysql', driver)}/mysql?{parameter}", *OPTIONS)
    assert result.exit_code == 2
    assert parameter.partition("=")[0] in result.stderr


def test_ssl_mode_is_obeyed(mysql, shop):
    [(data, version)] = run_script(mysql, "SELECT @@datadir, version()")

    def cipher(parameters):
        with open_engine(to_url(f"{shop}?{parameters}")).connect() as connection:
            return connection.exec_driver_sql("SHOW STATUS LIKE 'Ssl_cipher'").one()[1]

    assert cipher("ssl-mode=DISABLED") == ""
    if not Path(data, "ca.pem").exists():  # MySQL 8 and later make their own certificates.
        assert version.startswith("5.") or "MariaDB" in version
        assert "SSL is required" in cli("mine", f"{shop}?ssl-mode=REQUIRED", *OPTIONS).stderr
        return
    assert cipher("ssl-mode=REQUIRED")
    assert cipher(f"ssl-mode=VERIFY_CA&ssl-ca={data}ca.pem")
    for refused in (
        f"VERIFY_IDENTITY&ssl-ca={data}ca.pem",
        f"VERIFY_CA&ssl-ca={data}client-cert.pem",
    ):
        assert "verify failed" in cli("mine", f"{shop}?ssl-mode={refused}", *OPTIONS).stderr
