"""Throwaway MariaDB and MySQL servers on loopback.

Tests load it as a plugin, for its fixtures, and also import it: PYTEST_DONT_REWRITE.
"""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pymysql
import pytest
from pymysql.constants import CLIENT
from sqlalchemy import make_url

from tests.harness.servers import free_port, unavailable
from tests.harness.support import ROOT

MYSQL_VERSIONS = ["5.7", "8.0", "9.6"]

_database_numbers = itertools.count(1)


def run_script(url, script):
    """Run statements, and return the rows of the last."""
    parts = make_url(url)
    with (
        pymysql.connect(
            host=parts.host,
            port=parts.port,
            user=parts.username,
            database=parts.database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
        ) as connection,
        connection.cursor() as cursor,
    ):
        cursor.execute(script)
        rows = cursor.fetchall()
        while cursor.nextset():
            rows = cursor.fetchall()
        return list(rows)


@contextmanager
def mariadb_server():
    """Start MariaDB and yield its URL less the database. The user `root` needs no password."""
    path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
    installer, server = (
        shutil.which(name, path=path) for name in ("mariadb-install-db", "mariadbd")
    )
    if not installer or not server:
        unavailable("MariaDB is not installed (Debian's package: mariadb-server)")
    install = [installer, "--auth-root-authentication-method=normal", "--skip-test-db"]
    with _server(install, server, "--innodb-log-file-size=8M") as url:
        yield url


@contextmanager
def mysql_server(version):
    """The same for a version of MySQL that scripts/install-mysql has installed."""
    folder = Path(os.environ.get("APRIORI_TEST_MYSQL", ROOT / ".cache"))
    server = folder / f"mysql-{version}" / "bin" / "mysqld"
    if not server.exists():
        unavailable(f"MySQL {version} is not installed (scripts/install-mysql)")
    messages = next(server.parents[1].glob("share/**/english")).parent
    options = "--loose-mysqlx=OFF", f"--lc-messages-dir={messages}"
    with _server([server, "--initialize-insecure"], server, *options) as url:
        yield url


@contextmanager
def _server(install, server, *options):
    with tempfile.TemporaryDirectory(prefix="apriori-mysql-") as folder:
        port, log = free_port(), Path(folder, "log")
        common = ["--no-defaults", f"--datadir={folder}/data", *options]
        common += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run([install[0], *common, *install[1:]], check=True, capture_output=True)
        settings = [
            f"--port={port}",
            "--bind-address=127.0.0.1",
            f"--socket={folder}/socket",
            f"--log-error={log}",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=0",
            "--log-bin-trust-function-creators",
        ]
        url = f"mysql://root@127.0.0.1:{port}"
        with subprocess.Popen([server, *common, *settings], stderr=subprocess.DEVNULL) as process:
            try:
                _wait_for(url, process, log)
                yield url
            finally:
                process.kill()


def _wait_for(url, process, log):
    give_up = time.monotonic() + 60
    while True:
        try:
            return run_script(url, "SELECT 1")
        except pymysql.OperationalError:
            if process.poll() is not None or time.monotonic() > give_up:
                pytest.fail(f"The server did not start:\n{log.read_text()}")
            time.sleep(0.05)


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as url:
        yield url


@pytest.fixture(
    scope="session",
    params=["mariadb", *(pytest.param(each, marks=pytest.mark.slow) for each in MYSQL_VERSIONS)],
)
def mysql(request):
    """MariaDB, and each version of MySQL in turn."""
    if request.param == "mariadb":
        yield request.getfixturevalue("mariadb")
    else:
        with mysql_server(request.param) as url:
            yield url


def new_database(server, script):
    """Make a database from a script, and return its URL."""
    name = f"test_{next(_database_numbers)}"
    run_script(server, f"CREATE DATABASE {name}; USE {name}; {script}")
    return f"{server}/{name}"


@pytest.fixture
def new_mariadb(mariadb):
    return partial(new_database, mariadb)


@pytest.fixture
def new_mysql(mysql):
    return partial(new_database, mysql)
