"""A PostgreSQL database, version 12 or later, read through a bounded pool of read-only sessions."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Final

from louver_connectors.catalog import Catalog
from louver_connectors.cursor import Deadlines, PooledCursor
from louver_connectors.pool import Pool
from louver_connectors.postgres.address import Address
from louver_connectors.postgres.catalog import DESCRIPTION, FINGERPRINT, read_catalog
from louver_connectors.postgres.connection import Connection
from louver_connectors.postgres.login import SESSION, is_silent, log_in
from louver_connectors.store import DialectName, Layout, QueryFailed, StoreQuery, Unreachable
from louver_connectors.types import TEXT

_FINGERPRINT_TIMEOUT: Final = 10.0
_DESCRIPTION_TIMEOUT: Final = 60.0
_CLOSING_TIMEOUT: Final = 1.0
_LONG_WAIT: Final = 1.5


def open_store(url: str, *, connections: int, spill: Path) -> "PostgresStore":
    return PostgresStore(Address(url), connections)


class PostgresStore:
    """The catalog is read over one more connection, so that it never waits behind queries."""

    dialect: DialectName = "postgres"

    def __init__(self, address: Address, connections: int) -> None:
        self._address = address
        self._chores: set[asyncio.Task[None]] = set()
        self._deadlines = Deadlines()
        self._pool = self._new_pool(connections, SESSION)
        # The store would spend longer compiling the catalog's queries than running them.
        self._catalog_pool = self._new_pool(1, SESSION | {"jit": "off"})
        self._reading = asyncio.Lock()
        self._snapshot: str | None = None
        self._fingerprint: str | None = None
        self._catalog = Catalog(())
        self._watching: asyncio.Task[None] | None = None

    def execute(
        self, query: StoreQuery, parameters: Sequence[str | None], layout: Layout, timeout: float | None
    ) -> PooledCursor[StoreQuery]:
        return PooledCursor(self._pool, self._deadlines, query, parameters, layout, timeout)

    async def catalog(self) -> Catalog:
        async with self._reading:
            snapshot, fingerprint = await self._row(FINGERPRINT, [self._snapshot], 2, _FINGERPRINT_TIMEOUT)
            if fingerprint not in (None, self._fingerprint):
                (description,) = await self._row(DESCRIPTION, [], 1, _DESCRIPTION_TIMEOUT)
                self._catalog = await asyncio.to_thread(read_catalog, description or "")
                self._fingerprint = fingerprint
            self._snapshot = snapshot
            return self._catalog

    async def close(self) -> None:
        self._pool.close()
        self._catalog_pool.close()
        for cursor in list(self._deadlines.due):
            cursor.close()
        self._deadlines.stop()
        if self._watching:
            self._watching.cancel()
        if self._chores:
            await asyncio.wait(self._chores, timeout=_CLOSING_TIMEOUT)
        # Transports finish closing on the loop's next turn.
        await asyncio.sleep(0)

    def _new_pool(self, size: int, settings: Mapping[str, str]) -> Pool[Connection]:
        async def connect() -> Connection:
            self._login = await log_in(self._address, settings)
            self._watching = self._watching or asyncio.create_task(self._watch())
            return Connection(self._login, pool, self._chores)

        pool = Pool(connect, Connection.close, size)
        return pool

    async def _watch(self) -> None:
        """A frozen server looks like a slow query, so during long waits it is asked for a sign of life."""
        earlier: set[tuple[PooledCursor[StoreQuery], float]] = set()
        while True:
            await asyncio.sleep(_LONG_WAIT)
            waits = set(self._deadlines.due.items())
            if waits & earlier and await is_silent(self._login):
                for cursor, _ in waits & set(self._deadlines.due.items()):
                    cursor.give_up(Unreachable("the store has stopped answering"))
                self._pool.discard_idle()
            earlier = waits

    async def _row(
        self, query: StoreQuery, parameters: Sequence[str | None], width: int, timeout: float
    ) -> list[str | None]:
        layout = Layout((TEXT,) * width)
        cursor = PooledCursor(self._catalog_pool, self._deadlines, query, parameters, layout, timeout)
        row: list[str | None] = []
        try:
            with closing(cursor):
                while batch := await cursor.fetch():
                    row += (value for (value,) in batch.split(width)[1])
        except QueryFailed as error:
            raise Unreachable(f"cannot read the store's catalog: {error.message}") from None
        return row
