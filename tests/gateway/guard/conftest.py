import asyncio
import json
from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import duckdb
import pytest

from testbed import drains
from testbed.embedded import Embedded

ROWS = 2000


@pytest.fixture(scope="session")
def shops(postgres, tmp_path_factory):
    """The same rows in PostgreSQL, with keys, and in CSV files, with none."""
    folder, sql = tmp_path_factory.mktemp("shop"), drains.CUSTOMERS.format(rows=ROWS)
    with duckdb.connect() as database:
        database.execute(sql)
        for table in drains.TABLES:
            database.execute(f"COPY {table} TO '{folder / table}.csv'")
    return {"postgres": postgres.database(sql + drains.KEYS), "csv": str(folder)}


@pytest.fixture(scope="session")
def shop_policy(shops):
    """Users u0 to u99 are clerks, who see names in clear, and may also be `watched` or `free`."""

    def policy(store="postgres", decoys=None, **more):
        clerk = {"reads": ["shop.*"], "sees": drains.SEES}
        roles = {
            "clerk": clerk,
            "watched": clerk | {"guard": "observe"},
            "free": clerk | {"limits": {"new_rows": "none"}},
            "masked": {"reads": ["shop.*"]},
        }
        tables = drains.TABLES | {"customers": drains.TABLES["customers"] | {"decoys": decoys or {}}}
        users = {
            f"u{n}": {"roles": [*roles], "api_key": f"key-of-user-{n:03}-0123456789abcdef"}
            for n in range(100)
        }
        source = {"url": shops[store], "tables": tables}
        return json.dumps(
            {"version": 1, "sources": {"shop": source}, "tags": drains.TAGS, "roles": roles, "users": users}
            | more
        )

    return policy


@pytest.fixture
def guarded(shop_policy, state, tmp_path):
    """A function that opens one more gateway on the test's state, as another process would."""
    with ExitStack() as stack:
        numbers = count()

        def gateway(**settings):
            (folder := tmp_path / str(next(numbers))).mkdir()
            return stack.enter_context(closing(Embedded(folder, shop_policy(**settings), state)))

        yield gateway


@pytest.fixture
def clock(monkeypatch):
    """The guard's time, which stands still unless a test moves it."""
    clock = SimpleNamespace(now=1_800_000_000.0)
    for module in ("", ".leases", ".meter", ".ladder", ".doors", ".new_rows"):
        monkeypatch.setattr(f"louver.guard{module}.time", lambda: clock.now)
    return clock


@pytest.fixture
def run(state):
    with asyncio.Runner() as runner:
        yield runner.run
