import asyncio
from pathlib import Path

import pytest
import uvloop

from louver_connectors.opening import open_store
from louver_connectors.store import Layout, StoreQuery
from louver_connectors.types import TEXT


class Reader:
    """A store, with short ways to ask it. Parameters are text."""

    def __init__(self, url, connections):
        self.store = open_store(url, connections=connections, spill=Path())

    def start(self, sql, *parameters, types=(TEXT,), timezone="UTC", physical_order=False, timeout=30):
        query = StoreQuery(sql, (TEXT,) * len(parameters), physical_order)
        return self.store.execute(query, parameters, Layout(types, (), timezone), timeout)

    async def column(self, *arguments, **options):
        cursor, values = self.start(*arguments, **options), []
        try:
            while batch := await cursor.fetch():
                values += batch.texts()[0].to_pylist()
        finally:
            cursor.close()
        return values


@pytest.fixture
def reading(postgres):
    """Runs the function that it decorates, with a `Reader`, on the event loop that the gateway uses."""

    def on(url=None, connections=1, run=uvloop.run):
        async def session(scenario):
            errors = []
            asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
            reader = Reader(url or postgres.url(), connections)
            try:
                return await scenario(reader)
            finally:
                await reader.store.close()
                assert not errors

        return lambda scenario: run(session(scenario))

    return on
