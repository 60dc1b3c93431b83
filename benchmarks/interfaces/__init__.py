"""Masked rows and private counts by every interface on every store, beside the same with no gateway."""

import datetime as dt
import itertools
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from statistics import median
from typing import Final

from benchmarks.figures import Figure
from benchmarks.interfaces.ways import Way, key_of, ways
from benchmarks.proxy.stage import LIMITS
from testbed import stores
from testbed.gateway import Served, write_policy

_COLUMNS: Final = {
    "id": "integer",
    "name": "text",
    "phone": "text",
    "joined": "date",
    "balance": "numeric(12, 2)",
    "country": "text",
}
_COUNTRIES: Final = ["BR", "DE", "IN", "NG", "US"]
_SELECT: Final = f"SELECT {', '.join(_COLUMNS)} FROM members"
_COUNTS: Final = "SELECT country, count(*) AS n FROM members WHERE id <> {} GROUP BY country"
# A tool's result may not be larger than 256 KB.
_MOST_FOR_AGENTS: Final = 1000


def run(quick: bool) -> Iterator[Figure]:
    for kind in stores.KINDS[: 1 if quick else None]:
        # Trino is loaded by statements that spell out each row, which is slow.
        size = 10_000 if quick or kind == "trino" else 100_000
        with stores.server(kind) as server, tempfile.TemporaryDirectory() as folder:
            url = server.load([_members(size)])
            with Served(write_policy(Path(folder), _policy(url))) as gateway:
                yield from _on(gateway, kind, url, size, seconds=0.2 if quick else 0.4)


def _on(gateway: Served, kind: str, url: str, size: int, seconds: float) -> Iterator[Figure]:
    # No two questions are the same, so that none is replayed.
    numbers = itertools.count()
    with ways(gateway, "ana", url) as by_name:
        for name, pair in by_name.items():
            many = _MOST_FOR_AGENTS if name == "MCP" else size
            yield _timed(
                f"{kind}, {name}: one row",
                pair,
                lambda: f"{_SELECT} WHERE id = {next(numbers) * 7919 % size}",
                1,
                seconds,
            )
            yield _timed(
                f"{kind}, {name}: {many:,} rows", pair, f"{_SELECT} WHERE id < {many}".format, many, seconds
            )
    with ways(gateway, "ben", url) as by_name:
        for name, pair in by_name.items():
            yield _timed(
                f"{kind}, {name}: private counts",
                pair,
                lambda: _COUNTS.format(next(numbers)),
                len(_COUNTRIES),
                seconds,
            )


def _timed(
    work: str, pair: tuple[Way, Way], question: Callable[[], str], rows: int, seconds: float
) -> Figure:
    """The median of at least three turns each, of which the first may be cold."""
    times: tuple[list[float], list[float]] = [], []
    while len(times[0]) < 3 or sum(times[0]) < seconds:
        for way, own in zip(pair, times, strict=True):
            sql, began = question(), time.perf_counter()
            if (found := way(sql)) != rows:
                raise AssertionError(f"{work}: {found} rows")
            own.append(time.perf_counter() - began)
    ours, theirs = (1000 * median(own) for own in times)
    return Figure(work, ours, "ms", ("no gateway", theirs))


def _members(size: int) -> stores.Table:
    draw = random.Random(0)
    rows = [
        (
            n,
            f"Member {draw.randrange(10**6)}",
            f"+1 {draw.randrange(200, 999)} {draw.randrange(10**6, 10**7)}",
            dt.date(2010, 1, 1) + dt.timedelta(draw.randrange(6000)),
            Decimal(draw.randrange(10**7)) / 100,
            draw.choice(_COUNTRIES),
        )
        for n in range(size)
    ]
    return stores.Table("members", _COLUMNS, rows, key=("id",))


def _policy(url: str) -> str:
    columns = dict.fromkeys(_COLUMNS, "public") | {
        "name": "name", "phone": "phone", "joined": "day", "country": {"tag": "public", "values": _COUNTRIES},
    }  # fmt: skip
    policy = {
        "sources": {"shop": {"url": url, "tables": {"members": {"person": "id", "columns": columns}}}},
        "tags": {
            "name": {"default": "redact"},
            "phone": {"default": "token"},
            "day": {"default": {"truncate": "year"}},
        },
        "roles": {
            "support": {"reads": ["shop.*"]},
            "analyst": {"statistics": {"of": ["shop.*"], "budget": "research"}},
        },
        "budgets": {"research": {"epsilon": 30, "queries": 5000}},
        "users": {
            "ana": {"roles": ["support"], "api_key": key_of("ana")},
            "ben": {"roles": ["analyst"], "api_key": key_of("ben")},
        },
        "limits": LIMITS,
    }
    return json.dumps(policy, indent=1)
