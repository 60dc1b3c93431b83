"""A throwaway MariaDB or MySQL server on loopback.

`LOUVER_TEST_MYSQL` names a server to use instead, by the URL of a login that may create databases.
`LOUVER_TEST_MYSQLD` names the server program, so that the same tests run on MySQL.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pymysql

from testbed import Unavailable
from testbed.postgres import free_port
from testbed.servers import child, wait_until


def connect(url: str) -> "pymysql.Connection[Any]":
    parts = urlsplit(url)
    return pymysql.connect(
        host=parts.hostname,
        port=parts.port or 3306,
        user=parts.username,
        password=unquote(parts.password or ""),
        database=parts.path.strip("/") or None,
        autocommit=True,
        init_command="SET time_zone = '+00:00'",
    )


class Server:
    """Keeps its port and its data in `folder` from one run to the next."""

    def __init__(self, folder: Path, *options: str) -> None:
        path = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
        program = os.environ.get("LOUVER_TEST_MYSQLD") or shutil.which("mariadbd", path=path)
        if not program:
            raise Unavailable("MariaDB is not installed: run `apt-get install mariadb-server`")
        port = free_port()
        self.url = f"mysql://root@127.0.0.1:{port}"
        self.log = folder / "log"
        shared = ["--no-defaults", f"--datadir={folder / 'data'}", "--innodb-flush-log-at-trx-commit=2"]
        # A server that starts deletes the temporary tables in its `tmpdir`, even another server's.
        shared.append(f"--tmpdir={folder}")
        shared += ["--user=root"] if os.geteuid() == 0 else []
        self.command = [program, *shared, "--bind-address=127.0.0.1", f"--port={port}", "--socket=socket"]
        self.command += ["--skip-log-bin", "--max-connections=500", *options]
        if Path(program).name == "mariadbd":
            create = ["mariadb-install-db", *shared, "--auth-root-authentication-method=normal"]
            create += ["--skip-test-db"]
        else:
            create = [program, *shared, "--initialize-insecure"]
            self.command.append("--mysqlx=OFF")
        subprocess.run(create, check=True, capture_output=True)

    @contextmanager
    def running(self) -> Iterator[str]:
        with child(self.command, self.log) as process:
            wait_until(self._answers, process, self.log, 120)
            yield self.url

    def _answers(self) -> bool:
        try:
            connect(self.url).close()
        except pymysql.OperationalError:
            return False
        return True


@contextmanager
def server() -> Iterator[str]:
    """The URL of an administrator's login, with no database."""
    if url := os.environ.get("LOUVER_TEST_MYSQL"):
        yield url
        return
    with tempfile.TemporaryDirectory(prefix="louver-mysql-") as folder, Server(Path(folder)).running() as url:
        yield url
