"""A throwaway Trino cluster of two nodes on loopback, with the catalogs `memory` and `tpch`.

`LOUVER_TEST_TRINO` names such a cluster to use instead, by its URL.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import trino

from testbed.postgres import free_port
from testbed.servers import child, conda_package, wait_until

CATALOGS = {
    "memory": {"memory.max-data-per-node": "512MB"},
    "tpch": {"tpch.column-naming": "STANDARD", "tpch.double-type-mapping": "DECIMAL"},
}
# Queries here are short and many, so the optimising compiler would cost more than it saves.
JAVA = ["-Xmx2G", "-Xss4m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:ReservedCodeCacheSize=256m"]
SETTINGS = {
    "node.environment": "test",
    "node.bind-ip": "127.0.0.1",
    "node.internal-address": "127.0.0.1",
    "http-server.log.enabled": "false",
    "query.max-memory-per-node": "1GB",
    "task.concurrency": "1",
}
COORDINATOR = {"node-scheduler.include-coordinator": "true", "query.min-expire-age": "10s"}


def run(url: str, sql: str) -> list[list[Any]]:
    parts = urlsplit(url)
    with trino.dbapi.Connection(parts.hostname, parts.port, parts.username, timezone="UTC") as connection:
        return list(connection.cursor().execute(sql).fetchall())


def _node(prefix: Path, folder: Path, settings: dict[str, object]) -> list[str | Path]:
    """Lays out one node's folder and gives the command that runs it."""
    home = prefix / "opt" / "trino-server"
    (folder / "plugin").mkdir(parents=True)
    (folder / "etc" / "catalog").mkdir(parents=True)
    files: dict[str, dict[str, object]] = {"config": {**SETTINGS, "node.id": folder.name, **settings}}
    for name, options in CATALOGS.items():
        (folder / "plugin" / name).symlink_to(home / "plugin" / name)
        files[f"catalog/{name}"] = {"connector.name": name, **options}
    for name, values in files.items():
        (folder / "etc" / f"{name}.properties").write_text("".join(f"{k}={v}\n" for k, v in values.items()))
    options = ["-Djdk.attach.allowAttachSelf=true", "-Dfile.encoding=UTF-8", "-Dconfig=etc/config.properties"]
    return [
        prefix / "bin" / "java",
        *JAVA,
        *options,
        "-cp",
        home / "lib" / "*",
        "io.trino.server.TrinoServer",
    ]


def _started(log: Path) -> bool:
    return b"SERVER STARTED" in log.read_bytes()


@contextmanager
def server() -> Iterator[str]:
    """The cluster's URL, with no catalog, once both nodes take work."""
    if url := os.environ.get("LOUVER_TEST_TRINO"):
        yield url
        return
    prefix = conda_package("trino-server", "434")
    port = free_port()
    url = f"trino://louver@127.0.0.1:{port}"
    nodes: dict[str, dict[str, object]] = {
        "coordinator": {"coordinator": "true", "http-server.http.port": port, **COORDINATOR},
        "worker": {"coordinator": "false", "http-server.http.port": free_port()},
    }
    with tempfile.TemporaryDirectory(prefix="louver-trino-") as folder, ExitStack() as stack:
        started = []
        for name, settings in nodes.items():
            log = Path(folder, name, "log")
            command = _node(prefix, log.parent, {**settings, "discovery.uri": f"http://127.0.0.1:{port}"})
            started.append((stack.enter_context(child(command, log)), log))
        for process, log in started:
            wait_until(partial(_started, log), process, log, 600)
        active = "SELECT count(*) FROM system.runtime.nodes WHERE state = 'active'"
        wait_until(lambda: run(url, active) == [[2]], *started[0], 120)
        yield url
