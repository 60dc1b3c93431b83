"""Whole tables: how long they take beside the bare store, and what they cost in memory when read slowly."""

import json
import re
import time
import urllib.request
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

from benchmarks.figures import Figure, least_seconds
from benchmarks.proxy.stage import KEY, Stage, connected, fetched
from testbed import Unavailable

MASKED: Final = "SELECT id, name, email, age, country FROM people"
BY_HAND: Final = """SELECT id, CASE WHEN name IS NOT NULL THEN 'XXXX' END, left(email, 1) || 'XXX@XXXX.com',
    age / 10 * 10, country FROM people"""
WITH_TOKEN: Final = "SELECT id, card, country FROM people"
_COPIES: Final = 10
_TENFOLD: Final = f"SELECT id, name, card, copy FROM people, generate_series(1, {_COPIES}) copy"
_PAUSE: Final = 0.002


def speed(stage: Stage, rounds: int) -> Iterator[Figure]:
    with connected(stage.unfiltered) as gateway, connected(stage.direct) as store:
        sample = " WHERE id <= 1000 ORDER BY id"
        if gateway.execute(MASKED + sample).fetchall() != store.execute(BY_HAND + sample).fetchall():
            raise AssertionError("the masks written by hand are not the policy's")
        for work, ours, peer, theirs, target in (
            ("masked rows", MASKED, "by hand, direct", BY_HAND, 1.25),
            ("rows with a token column", WITH_TOKEN, "plain, direct", WITH_TOKEN, 2),
        ):
            if fetched(gateway, ours).ntuples != stage.rows:
                raise AssertionError("rows are missing")
            louver, direct = least_seconds(
                partial(fetched, gateway, ours), partial(fetched, store, theirs), rounds=rounds
            )
            yield Figure(f"scan of {stage.rows:,} {work}", louver, "s", (peer, direct), at_most=target)


def memory(stage: Stage, stall: float) -> Iterator[Figure]:
    """The client stops for `stall` seconds after its first rows, and pauses after every later read."""
    for door, read in (("the wire", _by_wire), ("HTTP", _by_http)):
        # A new process has no freed memory to reuse, and no earlier peak.
        stage.gateway.stop()
        stage.gateway.start()
        sum(read(stage, f"{_TENFOLD} WHERE id = 1"))
        before, rows = _megabytes(stage, "VmRSS"), 0
        for count in read(stage, _TENFOLD):
            time.sleep(_PAUSE if rows else stall)
            rows += count
        if rows != _COPIES * stage.rows:
            raise AssertionError(f"{rows} rows came by {door}")
        growth = _megabytes(stage, "VmHWM") - before
        yield Figure(f"memory added by {rows:,} rows to a slow client, {door}", growth, "MB", at_most=100)


def _by_wire(stage: Stage, sql: str) -> Iterator[int]:
    with connected(stage.unfiltered) as connection:
        connection.pgconn.send_query(sql.encode())
        connection.pgconn.set_chunked_rows_mode(5000)
        while result := connection.pgconn.get_result():
            yield result.ntuples


def _by_http(stage: Stage, sql: str) -> Iterator[int]:
    request = urllib.request.Request(
        f"{stage.gateway.url}/v1/sql",
        json.dumps({"sql": sql}).encode(),
        {"Authorization": f"Bearer {KEY}-bob"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        # Two brackets open the columns and the rows, and each of the others a row.
        others = 2
        while chunk := response.read(1 << 18):
            yield chunk.count(b"[") - others
            others = 0


def _megabytes(stage: Stage, field: str) -> float:
    status = Path(f"/proc/{stage.gateway.process.pid}/status")
    if not status.exists() or not (found := re.search(rf"{field}:\s*(\d+)", status.read_text())):
        raise Unavailable("a process's peak memory can be read only on Linux")
    return int(found[1]) * 1024 / 1e6
