"""A throwaway MariaDB server on loopback.

Tests load it as a plugin, for its fixtures, and also import it: PYTEST_DONT_REWRITE.
"""

import itertools
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pymysql
import pytest
from pymysql.constants import CLIENT
from sqlalchemy import make_url

from tests.harness.servers import free_port, unavailable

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
    with tempfile.TemporaryDirectory(prefix="apriori-mariadb-") as folder:
        port, log = free_port(), Path(folder, "log")
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=8M"]
        common += ["--user=root"] if os.geteuid() == 0 else []
        subprocess.run(
            [installer, *common, "--auth-root-authentication-method=normal", "--skip-test-db"],
            check=True,
            capture_output=True,
        )
        settings = [
            f"--port={port}",
            "--bind-address=127.0.0.1",
            f"--socket={folder}/socket",
            f"--log-error={log}",
            "--character-set-server=utf8mb4",
            "--innodb-flush-log-at-trx-commit=0",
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
                pytest.fail(f"MariaDB did not start:\n{log.read_text()}")
            time.sleep(0.05)


@pytest.fixture(scope="session")
def mariadb():
    with mariadb_server() as url:
        yield url


@pytest.fixture
def new_mariadb(mariadb):
    """A function that makes a MariaDB database from a script and returns its URL."""

    def make(script):
        name = f"test_{next(_database_numbers)}"
        run_script(mariadb, f"CREATE DATABASE {name}; USE {name}; {script}")
        return f"{mariadb}/{name}"

    return make
