"""What the guard costs a point query in CPU, and a gateway in memory.

The guard cannot be turned off, and its share is less than the noise between two runs of a gateway.
So all that it does for a query, at once and in the background, is timed alone and set against the
running gateway's CPU for the same query.
"""

import asyncio
import json
import random
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Final

from benchmarks.figures import Figure
from benchmarks.guard.stage import ROWS, Stage, key_of
from louver.guard.detectors import Answered
from louver.pipeline import Gateway
from louver.pipeline.exposures import name_of
from louver.state import State
from louver_policies.loading import load_policy

_POINT: Final = "select id, name, email, salary from customers where id = "


def run(stage: Stage, queries: int) -> Iterator[Figure]:
    keys = [str(key) for key in random.Random(1).sample(range(1, ROWS + 1), queries)]
    for work, role, asked in (
        ("masked", "masked", keys),
        ("in clear, rows seen before", "raised", keys[:500] * (queries // 500)),
        ("in clear, every row new", "raised", keys),
    ):
        whole = _gateway_seconds(stage, role, asked)
        own = asyncio.run(_guard_seconds(stage, role, asked, whole))
        yield Figure(f"the guard's CPU for a point query, {work}", 1e6 * own / queries, "µs")
        yield Figure("  as a share of the gateway's", 100 * own / whole, "%", at_most=10)
    before = _metric(stage, "process_resident_memory_bytes")
    _everyone_asks(stage)
    after = _metric(stage, "process_resident_memory_bytes")
    yield Figure(f"memory gained while {stage.users:,} users ask", (after - before) / 1e6, "MB", at_most=100)


def _gateway_seconds(stage: Stage, role: str, keys: Sequence[str]) -> float:
    with stage.newcomer("shop", role)[1] as connection:
        connection.execute(f"{_POINT}1".encode())
        before = _metric(stage, "process_cpu_seconds_total")
        for key in keys:
            if connection.pgconn.exec_((_POINT + key).encode()).ntuples != 1:
                raise AssertionError("a point query did not find its row")
        return _metric(stage, "process_cpu_seconds_total") - before


async def _guard_seconds(stage: Stage, role: str, keys: Sequence[str], seconds: float) -> float:
    """The calls that `Express` makes, with as many of the guard's ticks as `seconds` would hold."""
    with TemporaryDirectory() as folder, State.create(Path(folder)) as state:
        gateway = Gateway(load_policy(stage.gateway.policy), state)
        session = gateway.session("u0", role=role, source="shop", door="sql", address="127.0.0.1")
        with closing(await session.query(f"{_POINT}1")) as result:
            await result.fetch()
        reading, meter = (await session.template(f"{_POINT}1"))[1].reading, session.meter
        point, tick = reading.exposure and reading.exposure.point, int(len(keys) / (2 * seconds + 1))
        began = time.process_time()
        for start in range(0, len(keys), tick):
            for pieces in zip(keys[start : start + tick]):
                if not meter.admit_at_once():
                    await meter.admitted()
                if point and not meter.show_at_once(names := (name_of(point, session, pieces, ()),)):
                    await meter.shown(names)
                if not meter.count_at_once(1, 80):
                    await meter.counted(1, 80)
                if meter.watch.listening:
                    meter.answered(Answered(reading, pieces, (), 1))
            await gateway.guard.settle(everything=False)
        spent = time.process_time() - began
        await gateway.close()
    return spent


def _everyone_asks(stage: Stage) -> None:
    with closing(HTTPConnection(stage.gateway.url.removeprefix("http://"))) as client:
        for number in reversed(range(stage.users)):
            body = json.dumps({"source": "shop", "sql": f"{_POINT}{number + 1}"})
            client.request("POST", "/v1/sql", body, {"Authorization": f"Bearer {key_of(number)}"})
            with client.getresponse() as response:
                # The thieves among them are still throttled.
                if response.read() and response.status not in (200, 429):
                    raise AssertionError(f"a user got status {response.status}")


def _metric(stage: Stage, name: str) -> float:
    with closing(HTTPConnection(stage.gateway.url.removeprefix("http://"))) as client:
        client.request("GET", "/metrics")
        return float(re.findall(rf"^{name} (\S+)", client.getresponse().read().decode(), re.MULTILINE)[0])
