"""Throwaway database servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest


def unavailable(reason):
    """Skip for want of a program, except in CI, which must have installed it."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def postgres_binaries():
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


@contextmanager
def postgres_server(*settings):
    """Start Postgres with the given `name=value` settings, and yield its URL less the database.

    The role `postgres` needs no password; every other role does.
    """
    binaries = postgres_binaries()
    owner = "nobody" if os.geteuid() == 0 else None  # Postgres refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="apriori-postgres-") as folder:
        if owner:
            shutil.chown(folder, owner)
        data, port = Path(folder, "data"), free_port()

        def run(program, *arguments):
            command = [binaries / program, "-D", data, *arguments]
            subprocess.run(command, user=owner, cwd=folder, check=True, capture_output=True)

        run("initdb", "-U", "postgres", "-E", "UTF8", "--locale=C.UTF-8", "--no-sync")
        (data / "pg_hba.conf").write_text(
            "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        ours = [f"port={port}", "listen_addresses=127.0.0.1", "unix_socket_directories=''"]
        options = " ".join(f"-c {setting}" for setting in [*ours, *settings])
        run("pg_ctl", "-w", "-l", Path(folder, "log"), "-o", options, "start")
        try:
            yield f"postgresql://postgres@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
