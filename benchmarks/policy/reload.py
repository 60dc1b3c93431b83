"""How long a query waits while a policy of 2,000 tables, 40,000 columns and 200 roles is reloaded.

One client sends point queries, a millisecond apart, in a role that reads every table. Its waits are
taken at rest, and from each SIGHUP until a second after the new policy has taken over.
"""

import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import psycopg

from benchmarks.figures import Figure
from benchmarks.policy.size import ROLES, TABLES
from testbed import warehouse
from testbed.gateway import Served, write_policy

# Longer than this, a person notices.
STALL_MS = 100


def run(url: str) -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Served(write_policy(Path(folder), warehouse.policy(url, TABLES, ROLES))) as gateway,
        psycopg.connect(gateway.dsn("u0", "key-of-u0", "big"), autocommit=True) as client,
    ):

        def ask() -> object:
            return client.execute("select * from s0.people where id = 1", prepare=True).fetchall()

        ask()
        at_rest, reloading, seconds = _waits(ask, 3), [], []
        for turn in range(1, 6):
            began = time.perf_counter()
            gateway.process.send_signal(signal.SIGHUP)
            while gateway.log().count('"policy reloaded"') < turn:
                if '"policy not reloaded"' in gateway.log():
                    raise RuntimeError(gateway.log())
                reloading += _waits(ask, 0.1)
            seconds.append(time.perf_counter() - began)
            reloading += _waits(ask, 1)
    yield Figure("reload of 2,000 tables and 200 roles, under load", statistics.median(seconds), "s")
    yield Figure("longest wait of a query, at rest", max(at_rest), "ms")
    yield Figure("longest wait of a query, during reloads", max(reloading), "ms", at_most=STALL_MS)
    for name, place in ("median", 49), ("99th percentile", 98):
        during, before = (statistics.quantiles(waits, n=100)[place] for waits in (reloading, at_rest))
        yield Figure(f"{name} wait, during reloads", during, "ms", ("at rest", before))


def _waits(ask: Callable[[], object], seconds: float) -> list[float]:
    waits, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        ask()
        waits.append((time.perf_counter() - began) * 1000)
        time.sleep(0.001)
    return waits
