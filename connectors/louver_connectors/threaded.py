"""Connections of drivers that block, each on a thread of its own, read through the usual cursor.

A driver makes a batch only when its cursor has room for one. A connection that was interrupted is never
lent again, so a late interrupt cannot hit someone else's query.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Final, Generic, Protocol, TypeVar

from louver_connectors.batches import RelayedBatch
from louver_connectors.cursor import Deadlines, PooledCursor, Receiver
from louver_connectors.pool import Pool
from louver_connectors.store import Batch, Layout, QueryFailed, Unreachable

_INTERRUPT_AGAIN: Final = 0.2
# Whoever is called back with a whole result works on it on the event loop.
_PROMPT_BYTES: Final = 2**15


class Connection(Protocol):
    def interrupt(self) -> None:
        """Stops the running query. Called from another thread, perhaps repeatedly; it may block."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)
T = TypeVar("T")

# Given a connection and a query's parameters, yields its batches, none of them empty.
Work = Callable[[C, Sequence[str | None]], Iterable[Batch]]


class Threads(Generic[C]):
    """Up to `size` connections, made by `connect`, which raises `Unreachable` if it cannot.

    Work that raises `QueryFailed` leaves its connection in use; any other error ends it. Work that
    raises `Unreachable` before its first batch, on a connection that had served before, is tried
    again on another.
    """

    def __init__(self, connect: Callable[[], C], size: int) -> None:
        self._connect = connect
        self._pool = Pool(self._open, self._shut, size)
        self._deadlines = Deadlines()
        self._workers: set[_Worker[C]] = set()
        self._chores: set[asyncio.Future[None]] = set()

    def cursor(
        self, work: Work[C], parameters: Sequence[str | None], layout: Layout, timeout: float | None
    ) -> PooledCursor[Work[C]]:
        return PooledCursor(self._pool, self._deadlines, work, parameters, layout, timeout)

    async def call(self, function: Callable[[C], T], timeout: float | None = None) -> T:
        results: list[T] = []

        def work(connection: C, _: object) -> Iterable[Batch]:
            results.append(function(connection))
            return ()

        with closing(self.cursor(work, (), Layout(()), timeout)) as cursor:
            await cursor.fetch()
        return results[0]

    async def close(self) -> None:
        self._pool.close()
        self._deadlines.stop()
        for worker in self._workers:
            if receiver := worker.receiver:
                worker.abandon()
                receiver.end(Unreachable("the source was closed"))
        while self._chores:
            await asyncio.wait(self._chores)

    async def _open(self) -> _Worker[C]:
        thread = ThreadPoolExecutor(1, "louver-store")
        connection = await asyncio.wrap_future(thread.submit(self._connect))
        self._workers.add(worker := _Worker(thread, connection, self._pool, self._see_through))
        return worker

    def _shut(self, worker: _Worker[C]) -> None:
        self._workers.remove(worker)
        self._see_through(asyncio.wrap_future(worker.close()))

    def _see_through(self, chore: asyncio.Future[None]) -> None:
        self._chores.add(chore)
        chore.add_done_callback(self._chores.discard)


class _Worker(Generic[C]):
    """A connection as its cursor sees it. Only `_advance` and `close`'s own work run on its thread."""

    # Nothing tells of a broken connection until it is used.
    lost = False

    def __init__(
        self,
        thread: ThreadPoolExecutor,
        connection: C,
        pool: Pool[_Worker[C]],
        see_through: Callable[[asyncio.Future[None]], None],
    ) -> None:
        self._thread, self._connection, self._pool, self._see_through = thread, connection, pool, see_through
        self._loop = asyncio.get_running_loop()
        self.receiver: Receiver | None = None
        self._has_served = self._paused = self._advancing = False

    def run(self, receiver: Receiver, work: Work[C], parameters: Sequence[str | None], _: Layout, /) -> None:
        def batches() -> Generator[Batch, None, None]:
            yield from work(self._connection, parameters)

        self.receiver, self._batches, self._at_start = receiver, batches(), True
        self.pause(False)

    def pause(self, paused: bool) -> None:
        self._paused = paused
        if self.receiver and not (paused or self._advancing):
            self._advancing = True
            self._step = self._thread.submit(self._advance)

    def abandon(self) -> None:
        self.receiver = None
        self._see_through(self._loop.create_task(self._stop()))

    def close(self) -> Future[None]:
        def close() -> None:
            with suppress(Exception):
                self._connection.close()

        closed = self._thread.submit(close)
        self._thread.shutdown(wait=False)
        return closed

    def _advance(self) -> None:
        """A small result and its end cross to the loop together, as each crossing costs more than a row."""
        try:
            batch = next(self._batches, None)
            small = self._at_start and type(batch) is RelayedBatch and batch.nbytes <= _PROMPT_BYTES
            following = next(self._batches, None) if small else None
        except Exception as error:
            self._loop.call_soon_threadsafe(self._ended, None, error)
        else:
            if batch is None or (small and following is None):
                self._loop.call_soon_threadsafe(self._ended, batch, None)
            else:
                self._loop.call_soon_threadsafe(self._arrived, batch, following)

    def _arrived(self, *batches: Batch | None) -> None:
        self._at_start = False
        for batch in batches:
            if batch and self.receiver:
                self.receiver.add(batch)
        self._advancing = False
        self.pause(self._paused)

    def _ended(self, batch: Batch | None, error: Exception | None) -> None:
        if (receiver := self.receiver) is None:
            return
        stale = isinstance(error, Unreachable) and self._has_served and self._at_start
        self.receiver, self._has_served, self._advancing = None, True, False
        (self._pool.release if isinstance(error, QueryFailed | None) else self._pool.discard)(self)
        if batch:
            receiver.add(batch, True)
        else:
            receiver.end(error, stale)

    async def _stop(self) -> None:
        """An interrupt just before a query begins is lost, so it is repeated until the step ends."""
        # At a store that hangs they block, and must not take the threads that all other work shares.
        thread, step = ThreadPoolExecutor(1, "interrupt"), asyncio.wrap_future(self._step)
        while True:
            with suppress(Exception):
                await asyncio.wrap_future(thread.submit(self._connection.interrupt))
            if (await asyncio.wait([step], timeout=_INTERRUPT_AGAIN))[0]:
                break
        thread.shutdown(wait=False)
        with suppress(Exception):
            await asyncio.wrap_future(self._thread.submit(self._batches.close))
        self._pool.discard(self)
