import asyncio
import sqlite3
from contextlib import closing

import pytest

from louver.errors import Fault
from louver.pipeline import sources
from testbed.embedded import Embedded

POLICY = "sources: {shop: {url: shop.sqlite, tables: {towns: {columns: {name: public}}}}}"


def test_a_store_that_is_back_counts_as_up_though_nobody_asks(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "RETRY_SECONDS", 0.01)

    async def outage(gateway):
        with pytest.raises(Fault):
            await gateway.sources["shop"].refresh()
        # It stays down through some of the retries.
        await asyncio.sleep(0.1)
        assert b'louver_source_up{source="shop"} 0' in gateway.metrics.text()
        with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as shop:
            shop.execute("create table towns (name text)")
        async with asyncio.timeout(60):
            while b'louver_source_up{source="shop"} 1' not in gateway.metrics.text():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    with closing(Embedded(tmp_path, POLICY)) as embedded:
        embedded.runner.run(outage(embedded.gateway))
