import asyncio

import pytest

from louver_connectors.opening import open_store
from louver_connectors.store import Layout, StoreQuery
from louver_connectors.types import TEXT
from testbed.differential import cursor_answer


class Source:
    def __init__(self, runner, path, spill):
        self.runner, self.store = runner, open_store(str(path), connections=2, spill=spill)

    def catalog(self):
        return self.runner.run(self.store.catalog())

    def cursor(self, sql, types=(TEXT,), timezone="UTC", timeout=60):
        async def start():
            return self.store.execute(StoreQuery(sql), (), Layout(types, (), timezone), timeout)

        return self.runner.run(start())

    def answer(self, *args, **options):
        return self.runner.run(cursor_answer(self.cursor(*args, **options)))


@pytest.fixture
def source(tmp_path_factory):
    """A function that opens a file or a folder."""
    opened = []

    def open_path(path):
        opened.append(Source(runner, path, tmp_path_factory.mktemp("spill")))
        return opened[-1]

    with asyncio.Runner() as runner:
        yield open_path
        for one in opened:
            runner.run(one.store.close())
