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
from louver.pipeline.running import Runner
from louver.pipeline.statements.answers import Listed
from louver.pipeline.statements.exposures import Showing, showing_at_once
from louver.state import State
from louver_connectors.store import Batch
from louver_policies.loading import load_policy
from louver_policies.model import Policy

_POINT: Final = "select id, name, email, salary from customers where id = {}"
_BY_TEXT: Final = "select code, name, email, salary from members where code = 'M{}'"
_BY_EMAIL: Final = "select id, name, email, salary from customers where email = 'person{}@example.org'"
# What is measured, the role, the statement, and whether its rows are new.
_WORKS: Final = (
    ("masked", "masked", _POINT, True),
    ("in clear, rows seen before", "raised", _POINT, False),
    ("in clear, every row new", "raised", _POINT, True),
    ("by a text key, rows seen before", "raised", _BY_TEXT, False),
    ("by a text key, every row new", "raised", _BY_TEXT, True),
    ("by e-mail, rows seen before", "raised", _BY_EMAIL, False),
    ("by e-mail, every row new", "raised", _BY_EMAIL, True),
)


def run(stage: Stage, queries: int) -> Iterator[Figure]:
    keys = random.Random(1).sample(range(1, ROWS + 1), queries)
    policy = load_policy(stage.gateway.policy)
    for work, role, sql, new in _WORKS:
        asked = [sql.format(key) for key in (keys if new else keys[:100] * (queries // 100))]
        whole = _gateway_seconds(stage, role, asked)
        own = asyncio.run(_guard_seconds(policy, role, asked, whole))
        yield Figure(f"the guard's CPU for a point query, {work}", 1e6 * own / queries, "µs")
        yield Figure("  as a share of the gateway's", 100 * own / whole, "%", at_most=10)
    before = _metric(stage, "process_resident_memory_bytes")
    _everyone_asks(stage)
    after = _metric(stage, "process_resident_memory_bytes")
    yield Figure(f"memory gained while {stage.users:,} users ask", (after - before) / 1e6, "MB", at_most=100)


def _gateway_seconds(stage: Stage, role: str, statements: Sequence[str]) -> float:
    with stage.newcomer("shop", role)[1] as connection:
        connection.execute(statements[0].encode())
        before = _metric(stage, "process_cpu_seconds_total")
        for sql in statements:
            if connection.pgconn.exec_(sql.encode()).ntuples != 1:
                raise AssertionError("a point query did not find its row")
        return _metric(stage, "process_cpu_seconds_total") - before


async def _guard_seconds(policy: Policy, role: str, statements: Sequence[str], seconds: float) -> float:
    """The calls that `Express` makes, with as many of the guard's ticks as `seconds` would hold."""
    with TemporaryDirectory() as folder, State.create(Path(folder)) as state:
        gateway = Gateway(policy, state)
        session = gateway.session("u0", role=role, source="shop", door="sql", address="127.0.0.1")
        with closing(await session.query(statements[0])) as result:
            await result.fetch()
        templates, template, _ = await session.template(statements[0])
        reading, meter, answers = template.reading, session.meter, list[tuple[str, list[str], Batch]]()
        assert template.only_fetch
        for sql in statements:
            pieces = templates.find(sql)[1]
            if not answers or (reading.exposure and reading.exposure.marks):
                with closing(Runner(session, templates, pieces, ()).fetch(template.only_fetch)) as cursor:
                    batch = await cursor.fetch()
            assert batch
            answers.append((sql, pieces, batch))
        show = reading.exposure and showing_at_once(session, reading.exposure)
        tick, began = int(len(answers) / (2 * seconds + 1)), time.process_time()
        for start in range(0, len(answers), tick):
            for sql, pieces, batch in answers[start : start + tick]:
                if not meter.admit_at_once():
                    await meter.admitted()
                if show and show(batch, sql, pieces, ()) is None:
                    assert reading.exposure
                    await Showing(session, reading.exposure, sql, pieces, ()).fetch(Listed([batch]).fetch)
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
            body = json.dumps({"source": "shop", "sql": _POINT.format(number + 1)})
            client.request("POST", "/v1/sql", body, {"Authorization": f"Bearer {key_of(number)}"})
            with client.getresponse() as response:
                # The thieves among them are still throttled.
                if response.read() and response.status not in (200, 429):
                    raise AssertionError(f"a user got status {response.status}")


def _metric(stage: Stage, name: str) -> float:
    with closing(HTTPConnection(stage.gateway.url.removeprefix("http://"))) as client:
        client.request("GET", "/metrics")
        return float(re.findall(rf"^{name} (\S+)", client.getresponse().read().decode(), re.MULTILINE)[0])
