"""A store whose driver blocks: queries share a bounded pool, and the catalog never waits behind them."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Final, Protocol

from louver_connectors.catalog import Catalog
from louver_connectors.store import (
    Batch,
    DialectName,
    Layout,
    PromptCursor,
    QueryFailed,
    StoreError,
    StoreQuery,
)
from louver_connectors.threaded import Connection, Threads

_CATALOG_SECONDS: Final = 120
# These engines give no cheap sign of a change. A catalog that is slow to read is kept for many times as
# long as that took, or until a query fails in a way that a change could explain.
_SLOW: Final = 0.1
_RESTS: Final = 50
_LONGEST_REST: Final = 300


class Driver(Connection, Protocol):
    def catalog(self) -> Catalog: ...

    def run(self, query: StoreQuery, constants: Sequence[str | None], layout: Layout) -> Iterator[Batch]:
        """Ends without an error only once the engine has said that the result is whole."""


class DriverStore:
    def __init__(self, dialect: DialectName, connect: Callable[[], Driver], connections: int) -> None:
        self.dialect = dialect
        self._queries, self._catalog = Threads(connect, connections), Threads(connect, 1)
        self._known: Catalog | None = None
        self._fresh_until = 0.0

    async def catalog(self) -> Catalog:
        began = time.monotonic()
        if self._known is None or began > self._fresh_until:
            self._known = await self._catalog.call(lambda driver: driver.catalog(), _CATALOG_SECONDS)
            took = time.monotonic() - began
            self._fresh_until = began + (min(took * _RESTS, _LONGEST_REST) if took > _SLOW else 0)
        return self._known

    def execute(
        self, query: StoreQuery, parameters: Sequence[str | None], layout: Layout, timeout: float | None
    ) -> PromptCursor:
        def run(driver: Driver, constants: Sequence[str | None]) -> Iterator[Batch]:
            try:
                yield from driver.run(query, constants, layout)
            except StoreError as error:
                if not (isinstance(error, QueryFailed) and error.sqlstate.startswith("2")):
                    self._fresh_until = 0
                raise

        return self._queries.cursor(run, parameters, layout, timeout)

    async def close(self) -> None:
        await self._queries.close()
        await self._catalog.close()
