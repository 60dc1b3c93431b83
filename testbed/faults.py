"""A small shop behind real gateways, and the means to do them harm and to watch how they bear it."""

import json
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, Final

import psycopg

from testbed import Unavailable
from testbed.gateway import Served, children_of, write_policy
from testbed.postgres import Postgres

PEOPLE: Final = 5000
USERS: Final = ("ana", "bo", "cy", "di")
SHOP: Final = f"""
    CREATE TABLE people AS SELECT n AS id, 'Person ' || n AS name, n % 80 AS age
    FROM generate_series(1, {PEOPLE}) n;
    ALTER TABLE people ADD PRIMARY KEY (id);
    CREATE VIEW many AS SELECT generate_series(1, 10000000) AS id, repeat('x', 200) AS filler;
    CREATE VIEW gated AS SELECT 1 AS id FROM pg_advisory_xact_lock_shared(1);
    ANALYZE
"""
ONE_ROW, COUNT = "SELECT name FROM people WHERE id = 1", "SELECT count(*) FROM people"
# It runs for as long as `gate` is held.
GATED: Final = "SELECT id FROM gated"

_POLICY: Final = """\
sources:
  shop:
    url: env:SHOP
    tables:
      people: {{person: id, columns: {{id: public, name: name, age: public}}}}
      many: {{person: none, columns: {{id: public, filler: public}}}}
      gated: {{person: none, columns: {{id: public}}}}
tags: {{name: {{default: redact}}}}
budgets: {{research: {{epsilon: 3, delta: 1e-6, queries: {queries}, replay: never}}}}
{models}roles:
  clerk: {{reads: [shop.*], guard: observe{calls}}}
  researcher: {{statistics: {{of: [shop.people], budget: research}}, guard: observe}}
users:
"""


def key_of(user: str) -> str:
    return f"the-long-and-secret-key-of-{user}"


def shop_policy(folder: Path, queries: int = 100_000, model: str | None = None) -> Path:
    """Every user is a clerk and a researcher. The store's URL goes in the variable SHOP."""
    folder.mkdir(exist_ok=True)
    models = f"models: {{chat: {{api: openai, url: '{model}'}}}}\n" if model else ""
    text = _POLICY.format(queries=queries, models=models, calls=", models: [chat]" * bool(model))
    users = (f"  {user}: {{roles: [clerk, researcher], api_key: {key_of(user)}}}\n" for user in USERS)
    return write_policy(folder, text + "".join(users))


def connect(
    gateway: Served, user: str = "ana", role: str = "clerk", key: str = "", **more: Any
) -> psycopg.Connection[Any]:
    dsn = gateway.dsn(user, key or key_of(user), "shop")
    return psycopg.connect(dsn, autocommit=True, options=f"-c role={role}", connect_timeout=60, **more)


def send(gateway: Served, path: str, body: object = None, key: str = "", **headers: str) -> HTTPConnection:
    """On a connection of its own, from which the answer is still to be read."""
    connection = HTTPConnection(gateway.url.removeprefix("http://"), timeout=60)
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    try:
        connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
    except OSError:
        connection.close()
        raise
    return connection


def fetch(gateway: Served, path: str, body: object = None, key: str = "", **headers: str) -> tuple[int, str]:
    connection = send(gateway, path, body, key, **headers)
    try:
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def ask(gateway: Served, sql: str, user: str = "ana", role: str = "clerk") -> tuple[int, Any]:
    status, text = fetch(gateway, "/v1/sql", {"sql": sql, "role": role}, key_of(user))
    return status, json.loads(text)


def metric(gateway: Served, name: str) -> float:
    """The sum of the series whose names and labels match."""
    return sum(map(float, re.findall(rf"(?m)^{name}\S* (\S+)$", fetch(gateway, "/metrics")[1])))


def until(happened: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not happened():
        if time.monotonic() > deadline:
            raise TimeoutError("it did not happen")
        time.sleep(0.05)


@contextmanager
def gate(url: str) -> Iterator[Callable[[int], None]]:
    """Holds up `GATED`. Gives a function that waits until so many are held up."""
    with psycopg.connect(url, autocommit=True) as store:
        store.execute("SELECT pg_advisory_lock(1)")
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        yield lambda count: until(lambda: store.execute(waiting).fetchone() == (count,))


def processes_of(server: Postgres) -> list[int]:
    first = int((server.folder / "data" / "postmaster.pid").read_text().split()[0])
    return [first, *children_of(first)]


@contextmanager
def frozen(processes: Sequence[int]) -> Iterator[None]:
    def tell(number: int) -> None:
        for process in processes:
            with suppress(ProcessLookupError):
                os.kill(process, number)

    tell(signal.SIGSTOP)
    try:
        yield
    finally:
        tell(signal.SIGCONT)


@contextmanager
def small_disk(folder: Path) -> Iterator[Callable[[], Path]]:
    """Mounts a file system of 8 MB at `folder`. Gives a function that fills it, with the file it returns."""

    def fill() -> Path:
        with suppress(OSError), (folder / "filler").open("ab", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        return folder / "filler"

    folder.mkdir()
    mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True)
    if mounting.returncode:
        raise Unavailable("mounting a small file system takes root, on Linux")
    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def megabytes(process: int, field: str = "VmRSS") -> float:
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
