"""Planning new statements, and TPC-H under masks beside the plain queries on the bare store."""

import json
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import Final

from psycopg import pq

from benchmarks.figures import Figure, least_seconds
from benchmarks.proxy.stage import KEY, LIMITS, Stage, connected, fetched
from testbed.gateway import Served, write_policy
from testbed.tpch import QUERIES, in_postgres, masking_policy

JOIN: Final = """SELECT p{0}.name, p{0}.email, o{0}.total
    FROM people p{0} JOIN orders o{0} ON o{0}.person = p{0}.id WHERE p{0}.id = 7 AND o{0}.total > 10"""


def planning(stage: Stage, statements: int) -> Iterator[Figure]:
    """From sending a Parse to its answer. New aliases make each statement one that no cache knows."""
    times = []
    with connected(stage.filtered) as gateway:
        for number in range(statements):
            began = time.perf_counter()
            result = gateway.pgconn.prepare(b"", JOIN.format(number).encode())
            times.append(time.perf_counter() - began)
            if result.status != pq.ExecStatus.COMMAND_OK:
                raise AssertionError(result.get_error_message())
    yield Figure(
        "planning a small join not seen before, median", statistics.median(times) * 1000, "ms", at_most=2
    )


def tpch(stage: Stage, scale: float, rounds: int) -> Iterator[Figure]:
    url, folder = in_postgres(stage.server, scale), stage.folder / "tpch"
    folder.mkdir()
    policy = write_policy(folder, json.dumps(masking_policy(url, KEY) | {"limits": LIMITS}))
    with (
        Served(policy) as served,
        connected(served.dsn("ana", KEY, "tpch")) as gateway,
        connected(url) as store,
    ):
        times = {
            number: least_seconds(partial(fetched, gateway, sql), partial(fetched, store, sql), rounds=rounds)
            for number, sql in QUERIES.items()
        }
    louver, direct = (1000 * statistics.geometric_mean(side) for side in zip(*times.values(), strict=True))
    yield Figure(
        f"TPC-H at scale {scale:g} under masks, geometric mean", louver, "ms", ("direct", direct), at_most=1.2
    )
    number, (louver, direct) = max(times.items(), key=lambda item: item[1][0] / item[1][1])
    yield Figure(f"the query that loses most, Q{number}", 1000 * louver, "ms", ("direct", 1000 * direct))
