"""Every store gives a job the same rows and people, whatever odd values one person has."""

import asyncio
import datetime as dt
import math
from decimal import Decimal
from types import SimpleNamespace
from unittest.mock import AsyncMock

import numpy as np
import pytest

from louver.pipeline.jobs.examples import _large_batches, paid_table
from louver_connectors.batches.relayed import from_texts
from louver_connectors.store import Layout
from louver_connectors.types import TEXT
from testbed.learning import Trainer, policy_for
from testbed.stores import KINDS, Table

COLUMNS = {
    "owner": "integer", "amount": "numeric(8,2)", "ratio": "double precision", "day": "date",
    "at": "timestamp", "paid": "boolean", "kind": "text", "grade": "integer",
}  # fmt: skip


def test_small_batches_are_joined_and_no_row_is_lost(monkeypatch):
    batches = [from_texts([[str(n)]], Layout((TEXT,))) for n in range(5)]
    monkeypatch.setattr("louver.pipeline.jobs.examples._BYTES_AT_ONCE", 2 * batches[0].nbytes)

    async def joined():
        cursor = SimpleNamespace(fetch=AsyncMock(side_effect=[*batches, None]))
        return [batch.texts()[0].to_pylist() async for batch in _large_batches(cursor)]

    assert asyncio.run(joined()) == [["0", "1"], ["2", "3"], ["4"]]


@pytest.mark.parametrize("kind", KINDS)
def test_rows_come_with_their_people(servers, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("louver.statistics.examples.gathering._BYTES_IN_MEMORY", 50)
    wild = 1e300 if kind in ("mysql", "sqlite") else math.nan
    day, noon = dt.date(1970, 1, 11), dt.datetime(1970, 1, 2, 12)
    loans = [
        (1, Decimal("1.50"), 0.25, day, noon, True, "a", 7),
        (2, Decimal("999"), wild, None, None, False, None, None),
        (3, Decimal("3"), -1.0, day, noon, None, "b", 8),
        (4, Decimal("4"), 0.0, day, noon, None, "of nobody", 7),
        (None, Decimal("5"), 0.0, day, noon, None, "of nobody", 7),
    ]
    accounts = Table(
        "accounts", {"id": "integer", "holder": "text"}, [(1, "x"), (2, "x"), (3, "y"), (4, None)]
    )
    rules = dict.fromkeys(COLUMNS, "public") | {
        "amount": {"tag": "public", "between": [0, 100]},
        "grade": {"tag": "public", "values": [7, 8]},
    }
    tables = {
        "accounts": {"person": "holder", "columns": {"id": "public"}},
        "loans": {"person": {"via": "owner", "table": "accounts", "key": "id"}, "columns": rules},
    }
    url = servers(kind).load([accounts, Table("loans", COLUMNS, loans)])

    async def read(session):
        async with paid_table(session, "test", "loans") as table:
            assert table.features["grade"].values == ("7", "8")
            return await table.read([feature for feature in table.features.values() if feature.usual])

    with Trainer(tmp_path, policy_for({"url": url, "tables": tables})) as gateway:
        examples = gateway.runner.run(read(gateway.session("ana").session))
    order = np.argsort(examples.numbers["amount"])
    numbers = {
        "amount": [1.5, 3, 100],
        "ratio": [0.25, -1, math.nan],
        "day": [10, 10, math.nan],
        "at": [1.5, 1.5, math.nan],
        "grade": [7, 8, math.nan],
    }
    np.testing.assert_equal({name: column[order] for name, column in examples.numbers.items()}, numbers)
    labels = {name: column.take(order).to_pylist() for name, column in examples.labels.items()}
    assert labels == {"paid": ["true", None, "false"], "kind": ["a", "b", None]}
    first, other, same = examples.people[order]
    assert first == same != other
