"""`louver check` and queries under a policy of 2,000 tables, against the same under a policy of one.

Every role reads every table, under masks and a filter of its own. The small policy has a store of its own.
"""

import http.client
import itertools
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Final

import psycopg

from benchmarks.figures import Figure, least_seconds
from testbed import warehouse
from testbed.gateway import Served, louver, write_policy

TABLES, ROLES = 2000, 200
_QUERY: Final = "select id, name, email, born from s0.people where id = 7"


def run(url: str, small_url: str, quick: bool) -> Iterator[Figure]:
    with ExitStack() as stack:
        policies = []
        for store, tables, roles in (url, TABLES, ROLES), (small_url, 1, 1):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            policies.append(write_policy(folder, warehouse.policy(store, tables, roles)))
        large = policies[0]
        yield Figure(
            "check of 2,000 tables, 40,000 columns and 200 roles",
            _seconds("check", "--policy", large),
            "s",
            at_most=10,
        )
        if not quick:
            other = large.with_name("other.yaml")
            other.write_text(large.read_text().replace("name: {default: redact}", "name: {default: hidden}"))
            yield Figure("diff, where every table of every role changes", _seconds("diff", large, other), "s")
            empty = large.parent / "draft" / "louver.yaml"
            yield Figure("init on those 2,000 tables", _seconds("init", url, "--policy", empty), "s")
        sides = [_ways(stack.enter_context(Served(policy)), stack) for policy in policies]
        began = time.perf_counter()
        sides[0]["on the SQL port"]()
        yield Figure("a role's first query under it", (time.perf_counter() - began) * 1000, "ms")
        for way in sides[0]:
            count = 40 if "new" in way else 300
            times = least_seconds(*(_repeated(side[way], count) for side in sides), rounds=3 if quick else 9)
            yield Figure(
                f"point query under it, {way}",
                count / times[0],
                "queries/s",
                ("with 1 table", count / times[1]),
                at_least=0.85,
            )


def _seconds(*arguments: str | Path) -> float:
    began = time.perf_counter()
    louver(*arguments).check_returncode()
    return time.perf_counter() - began


def _repeated(ask: Callable[[], object], count: int) -> Callable[[], object]:
    ask()
    return lambda: [ask() for _ in range(count)]


def _ways(gateway: Served, stack: ExitStack) -> dict[str, Callable[[], object]]:
    sql = stack.enter_context(psycopg.connect(gateway.dsn("u0", "key-of-u0", "big"), autocommit=True))
    web = stack.enter_context(closing(http.client.HTTPConnection(gateway.url.removeprefix("http://"))))
    numbers = itertools.count()

    def over_http() -> object:
        headers = {"Authorization": "Bearer key-of-u0", "Content-Type": "application/json"}
        web.request("POST", "/v1/sql", json.dumps({"sql": _QUERY}), headers)
        return json.load(web.getresponse())["rows"][0]

    return {
        "on the SQL port": lambda: sql.execute(_QUERY).fetchall()[0],
        "over HTTP": over_http,
        "with new SQL each time": lambda: sql.execute(
            f"{_QUERY} limit {next(numbers) + 1}".encode()
        ).fetchall()[0],
    }
