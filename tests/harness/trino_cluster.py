"""A throwaway Trino cluster on loopback: a coordinator, and one worker that does all the work."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

import pytest

from tests.harness.servers import free_port

_CATALOGS = {
    "memory": [],
    "tpch": [],
    "hive": ["hive.metastore=file", "hive.metastore.catalog.dir=file://{folder}/hive"],
    "iceberg": [
        "iceberg.catalog.type=TESTING_FILE_METASTORE",
        "hive.metastore.catalog.dir=file://{folder}/iceberg",
    ],
}
_PATIENCE_SECONDS = 180
_JVM = "-Xmx1500m -Xss4m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djdk.attach.allowAttachSelf=true"


class Cluster:
    def __init__(self, prefix, folder):
        self._prefix, self._folder = prefix, folder
        self._home = prefix / "opt" / "trino-server"
        self._ports = {"coordinator": free_port(), "worker": free_port()}
        self._processes = {}
        self._numbers = count(1)
        self.address = f"trino://test@127.0.0.1:{self._ports['coordinator']}"
        for name in ("plugin", "catalog"):
            (folder / name).mkdir()
        for (
            name,
            settings,
        ) in _CATALOGS.items():  # Loading every plugin would double the time to start.
            (folder / "plugin" / name).symlink_to(self._home / "plugin" / name)
            text = "\n".join([f"connector.name={name}", *settings]).format(folder=folder)
            (folder / "catalog" / f"{name}.properties").write_text(text)

    def start(self):
        """Start whichever nodes are down, and wait until the worker can answer."""
        from trino.exceptions import Error, HttpError

        for node in self._ports.keys() - self._processes.keys():
            self._processes[node] = self._launch(node)
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up and all(
            process.poll() is None for process in self._processes.values()
        ):
            with suppress(Error, HttpError):
                if all(map(self._has_started, self._ports)):
                    self.query("SELECT max(name) FROM tpch.tiny.region")
                    return
            time.sleep(0.5)
        logs = [(self._folder / f"{node}.log").read_text()[-3000:] for node in self._ports]
        pytest.fail("\n".join(["Trino did not start.", *logs]))

    def kill(self, *nodes):
        for node in nodes or list(self._processes):
            process = self._processes.pop(node)
            process.kill()
            process.wait()

    def query(self, sql):
        """Run a statement with the bare driver, so that none of our code is involved."""
        from trino.dbapi import connect

        with closing(connect("127.0.0.1", self._ports["coordinator"], "admin")) as connection:
            return [tuple(row) for row in connection.cursor().execute(sql).fetchall()]

    def new_schema(self, catalog="memory"):
        """Make an empty schema, and give its URL."""
        name = f"test_{next(self._numbers)}"
        self.query(f"CREATE SCHEMA {catalog}.{name}")
        return f"{self.address}/{catalog}/{name}"

    def tables(self, url):
        return [name for (name,) in self.query(f"SHOW TABLES FROM {schema_of(url)}")]

    def load_rows(self, url, rows, columns, table="lines"):
        text = json.dumps(rows).replace("'", "''")
        unpacked = f"UNNEST(CAST(json_parse('{text}') AS ARRAY(ROW({columns}))))"
        self.query(f"CREATE TABLE {schema_of(url)}.{table} AS SELECT * FROM {unpacked}")
        return url

    def _has_started(self, node):
        """A node answers for one catalog while it is still loading the others."""
        return "SERVER STARTED" in (self._folder / f"{node}.log").read_text()

    def _launch(self, node):
        settings = {
            "coordinator": str(node == "coordinator").lower(),
            "http-server.http.port": self._ports[node],
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://127.0.0.1:{self._ports['coordinator']}",
            "node.environment": "test",
            "node.id": node,
            "node.bind-ip": "127.0.0.1",
            "node.internal-address": "127.0.0.1",
            "plugin.dir": self._folder / "plugin",
            "catalog.config-dir": self._folder / "catalog",
            "node-scheduler.include-coordinator": "false",
            "query.max-memory-per-node": "900MB",
            "query.remote-task.max-error-duration": "5s",
            "query-manager.required-workers-max-wait": "5s",
            "task.concurrency": 2,
        }
        if node == "coordinator":
            settings["failure-detector.enabled"] = "false"  # It shuns a restarted worker for long.
        config = self._folder / f"{node}.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        java = [self._prefix / "bin" / "java", *_JVM.split(), "-cp", f"{self._home}/lib/*"]
        with (self._folder / f"{node}.log").open("w") as log:
            command = [*java, f"-Dconfig={config}", "io.trino.server.TrinoServer"]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)


def schema_of(url):
    return ".".join(url.split("/")[-2:])


@contextmanager
def trino_cluster():
    prefix = os.environ.get("APRIORI_TEST_TRINO")
    if not prefix:
        pytest.skip("APRIORI_TEST_TRINO is not set (scripts/test --trino sets it)")
    with tempfile.TemporaryDirectory(prefix="apriori-trino-") as folder:
        cluster = Cluster(Path(prefix).resolve(), Path(folder))
        try:
            cluster.start()
            yield cluster
        finally:
            cluster.kill()


@pytest.fixture(scope="module", name="cluster")
def cluster_fixture():
    with trino_cluster() as cluster:
        yield cluster
