"""Throwaway database servers on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

_OWNER = "nobody" if os.geteuid() == 0 else None  # The servers refuse to run as root.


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


def with_shared_memory(size):
    """Give the words that run a command, not as root, with a /dev/shm of its own of this size."""
    script = f'mount -t tmpfs -o size={size} tmpfs /dev/shm && exec unshare --map-user=1 "$@"'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    if not shutil.which("unshare") or subprocess.run([*words, "true"]).returncode:
        pytest.skip("This system gives no private mounts")
    return words


@contextmanager
def postgres_server(*settings, under=()):
    """Start Postgres with the given `name=value` settings, and yield its URL less the database.

    The role `postgres` needs no password; every other role does.
    """
    binaries = postgres_binaries()
    with tempfile.TemporaryDirectory(prefix="apriori-postgres-") as folder:
        if _OWNER:
            shutil.chown(folder, _OWNER)
        data, port = Path(folder, "data"), free_port()

        def run(program, *arguments):
            command = [*under, binaries / program, "-D", data, *arguments]
            subprocess.run(command, user=_OWNER, cwd=folder, check=True, capture_output=True)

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


@contextmanager
def pgbouncer(url):
    """Put a pooler in transaction mode before a Postgres database, and yield its URL there."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None:
        unavailable("PgBouncer is not installed (Debian's package: pgbouncer)")
    server_port, _, database = url.rpartition(":")[2].partition("/")
    port = free_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        config.write(
            f"[databases]\n{database} = host=127.0.0.1 port={server_port} user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\nserver_round_robin = 1\n"
        )
        config.flush()
        Path(config.name).chmod(0o644)
        with subprocess.Popen([program, "-q", config.name], user=_OWNER) as process:
            try:
                while process.poll() is None and not _is_listening(port):
                    time.sleep(0.02)
                yield f"postgresql://postgres@127.0.0.1:{port}/{database}"
            finally:
                process.kill()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
