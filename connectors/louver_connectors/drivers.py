"""A store whose driver blocks: queries share a bounded pool, and the catalog never waits behind them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Final, Protocol

from louver_connectors.catalog import Catalog
from louver_connectors.store import Batch, Cursor, DialectName, Layout, StoreQuery
from louver_connectors.threaded import Connection, Threads

_CATALOG_SECONDS: Final = 120


class Driver(Connection, Protocol):
    def catalog(self) -> Catalog: ...

    def run(self, sql: str, layout: Layout) -> Iterator[Batch]:
        """Ends without an error only once the engine has said that the result is whole."""


class DriverStore:
    def __init__(self, dialect: DialectName, connect: Callable[[], Driver], connections: int) -> None:
        self.dialect = dialect
        self._queries, self._catalog = Threads(connect, connections), Threads(connect, 1)

    async def catalog(self) -> Catalog:
        return await self._catalog.call(lambda driver: driver.catalog(), _CATALOG_SECONDS)

    def execute(
        self, query: StoreQuery, parameters: Sequence[str | None], layout: Layout, timeout: float | None
    ) -> Cursor:
        return self._queries.cursor(lambda driver: driver.run(query.sql, layout), timeout)

    async def close(self) -> None:
        await self._queries.close()
        await self._catalog.close()
