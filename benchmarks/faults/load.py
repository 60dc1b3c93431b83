"""Two workers under a steady mix of requests, well and badly behaved, with the policy reloaded now and then.

The first half warms up: libraries load, and caches and pools fill. The last quarter is set against the third.
"""

import random
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import Final

import psycopg

from benchmarks.figures import Figure
from testbed.faults import COUNT, PEOPLE, SHOP, ask, connect, fetch, megabytes, send, shop_policy
from testbed.gateway import Served
from testbed.postgres import Postgres
from testbed.upstream import Upstream

_SAMPLES: Final = 40
_RELOADS: Final = 10


def _kinds(gateway: Served, key: str, lasting: psycopg.Connection[tuple[str]]) -> list[Callable[[int], bool]]:
    """Each makes a request about the person with that number, and says whether it ended as it should."""

    def prepared(n: int) -> bool:
        sql = "SELECT name FROM people WHERE id = %s"
        return all(lasting.execute(sql, [n], prepare=True).fetchall() == [("XXXX",)] for _ in range(10))

    def unheard_of(n: int) -> bool:
        with connect(gateway, "bo") as connection:
            return connection.execute(f"SELECT id AS c{n} FROM people WHERE id = {n}".encode()).rowcount == 1

    def as_csv(n: int) -> bool:
        body = {"sql": f"SELECT * FROM people WHERE id <= {n}"}
        return fetch(gateway, "/v1/sql", body, key, Accept="text/csv")[1].count("\n") == n + 1

    def statistic(n: int) -> bool:
        return ask(gateway, f"{COUNT} WHERE id > {n}", "cy", "researcher")[0] == 200

    def refused(n: int) -> bool:
        return ask(gateway, f"SELECT c{n} FROM people", "di")[0] == 400

    def chat(n: int) -> bool:
        body = {
            "model": "chat",
            "stream": True,
            "messages": [{"role": "user", "content": f"Mail p{n}@shop.test"}],
        }
        return fetch(gateway, "/v1/chat/completions", body, key)[1].endswith("[DONE]\n\n")

    def abandoned(n: int) -> bool:
        if n % 10:
            socket.create_connection(("127.0.0.1", gateway.port)).close()
            return True
        with closing(send(gateway, "/v1/sql", {"sql": "TABLE many"}, key)) as connection:
            return connection.getresponse().status == 200

    def probe(n: int) -> bool:
        return fetch(gateway, "/metrics" if n % 2 else "/readyz")[0] == 200

    return [prepared, unheard_of, as_csv, statistic, refused, chat, abandoned, probe]


def _in_use(gateway: Served, store: psycopg.Connection[tuple[int]]) -> tuple[float, int, int]:
    processes = [gateway.process.pid, *gateway.workers()]
    files = sum(len(list(Path(f"/proc/{process}/fd").iterdir())) for process in processes)
    [(connections,)] = store.execute("SELECT count(*) FROM pg_stat_activity WHERE datname LIKE 'test%'")
    return sum(map(megabytes, processes)), files, connections


def loaded(folder: Path, server: Postgres, seconds: float, pause: float = 0.5) -> list[Figure]:
    """`pause` is the mean wait between two requests of a kind."""
    env = {"SHOP": server.database(SHOP), "LOUVER_STATE": server.database()}
    with (
        Upstream() as model,
        Served(shop_policy(folder, model=model.url), "--workers", "2", env=env) as gateway,
        psycopg.connect(server.url(), autocommit=True) as store,
        connect(gateway, key=(key := gateway.run("api-keys", "create", "ana").stdout.strip())) as lasting,
        ThreadPoolExecutor(16) as pool,
    ):
        kinds, samples = _kinds(gateway, key, lasting), []
        for kind in kinds:
            list(pool.map(kind, [10] * 4))
        end = time.monotonic() + seconds

        def repeat(kind: Callable[[int], bool]) -> Counter[bool]:
            outcomes, draw = Counter[bool](), random.Random(kind.__name__)
            while time.monotonic() < end:
                outcomes[kind(draw.randint(1, PEOPLE))] += 1
                time.sleep(draw.uniform(0, 2 * pause))
            return outcomes

        running = pool.map(repeat, kinds)
        for sample in range(_SAMPLES):
            time.sleep(seconds / _SAMPLES)
            samples.append(_in_use(gateway, store))
            if seconds > 60 and not sample % (_SAMPLES // _RELOADS):
                gateway.process.send_signal(signal.SIGHUP)
        outcomes = sum(running, Counter[bool]())
    quarter, name = _SAMPLES // 4, f"{seconds:g} s of load"
    memory, files, connections = (
        (median(series[-quarter:]), ("before", median(series[-2 * quarter : -quarter])))
        for series in zip(*samples, strict=True)
    )
    # A pool may still grow by a connection or two, which is much of few.
    return [
        Figure(f"{name}: requests", outcomes.total(), at_least=len(kinds)),
        Figure(f"{name}: wrong outcomes", outcomes[False], at_most=0),
        Figure(f"{name}: memory", memory[0], "MB", memory[1], at_most=1.05),
        Figure(f"{name}: open files and sockets", files[0], "", files[1], at_most=1.15),
        Figure(f"{name}: connections to store and state", connections[0], "", connections[1], at_most=1.25),
    ]
