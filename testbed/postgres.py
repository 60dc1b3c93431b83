"""A throwaway PostgreSQL server on a free port of 127.0.0.1, which asks for a password by SCRAM."""

import atexit
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import psycopg
import trustme

from testbed import Unavailable

INSTALL = "install PostgreSQL: `apt-get install postgresql` or `micromamba install -c conda-forge postgresql`"

# Nothing here has to survive a crash.
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "fsync": "off",
    "synchronous_commit": "off",
    "full_page_writes": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "timezone": "UTC",
}


def program(name: str) -> Path:
    """One of PostgreSQL's programs, such as `psql`, from the build on PATH or else Debian's newest."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = shutil.which("initdb") or (debian and debian[-1])
    if not initdb or not (path := Path(initdb).resolve().with_name(name)).exists():
        raise Unavailable(f"{name} was not found; {INSTALL}")
    return path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port: int = listener.getsockname()[1]
    return port


def unprivileged(folder: Path) -> dict[str, Any]:
    """Hands `folder` to a user that servers agree to run as, and gives `Popen` the arguments to be it."""
    if os.geteuid() != 0:
        return {"cwd": folder}
    import pwd

    nobody = pwd.getpwnam("nobody")
    for path in (folder, *folder.rglob("*")):
        os.chown(path, nobody.pw_uid, nobody.pw_gid)
    return {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class Postgres:
    """Running once made, and gone after `close`. `folder` also holds its unix socket.

    With `tls`, it has a certificate for 127.0.0.1 and localhost, signed by the file at `authority`.
    `rules` are lines of pg_hba.conf that come before the usual ones.
    """

    def __init__(self, *, tls: bool = False, settings: Mapping[str, str] = {}, rules: str = "") -> None:
        initdb = program("initdb")
        self.user, self.password, self.port = "postgres", secrets.token_hex(12), free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="louver-pg-"))
        self.authority = self.folder / "authority.pem"
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count(1)
        self._settings = {**SETTINGS, "unix_socket_directories": str(self.folder), **settings}
        atexit.register(self.close)
        (self.folder / "password").write_text(self.password)
        if tls:
            self._certify()
        self._owner = unprivileged(self.folder)
        options = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --locale C.UTF-8 --no-sync"
        made = subprocess.run([initdb, *options.split()], capture_output=True, text=True, **self._owner)
        if made.returncode:
            raise RuntimeError(f"initdb failed: {made.stderr}")
        access = self.folder / "data" / "pg_hba.conf"
        access.write_text(f"{rules}\n{access.read_text()}")
        self.start()

    def _certify(self) -> None:
        authority, pair = trustme.CA(), self.folder / "server.pem"
        authority.cert_pem.write_to_path(self.authority)
        authority.issue_cert("127.0.0.1", "localhost").private_key_and_cert_chain_pem.write_to_path(pair)
        pair.chmod(0o600)
        self._settings |= {"ssl": "on", "ssl_cert_file": str(pair), "ssl_key_file": str(pair)}

    def start(self) -> None:
        """Returns once the server takes connections, always on the same port."""
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        command = [str(program("postgres")), "-D", "data", "-p", str(self.port), *settings]
        with (self.folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._owner)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return psycopg.connect(self.url()).close()
            except psycopg.OperationalError:
                time.sleep(0.05)
        raise RuntimeError(f"PostgreSQL did not start: {(self.folder / 'log').read_text()}")

    def stop(self, *, crash: bool = False) -> None:
        """With `crash`, clients are cut off with no error message and no checkpoint is made."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def url(self, database: str = "postgres", user: str | None = None, password: str | None = None) -> str:
        login = f"{user or self.user}:{password or self.password}"
        return f"postgresql://{login}@127.0.0.1:{self.port}/{database}"

    def database(self, sql: str = "", *, name: str | None = None, options: str = "") -> str:
        """Makes a database, runs the statements of `sql` in it, and returns its URL."""
        name = name or f"test_{next(self._numbers)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f'CREATE DATABASE "{name}" TEMPLATE template0 {options}'.encode())
        with psycopg.connect(self.url(name), autocommit=True, client_encoding="UTF8") as connection:
            connection.execute(sql.encode())
        return self.url(name)

    def close(self) -> None:
        self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
