"""Pooled cursors for drivers that block. Each connection lives on a thread of its own.

The driver runs at most one batch ahead of the reader. A connection that was interrupted is never
lent again, so a late interrupt cannot hit someone else's query.
"""

import asyncio
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Final, Generic, Protocol, TypeVar

from louver_connectors.pool import Pool
from louver_connectors.store import Batch, Cursor, QueryFailed, Unreachable, canceled, timed_out

_INTERRUPT_AGAIN: Final = 0.2


class Connection(Protocol):
    def interrupt(self) -> None:
        """Stops the running query. Called from another thread, perhaps repeatedly; it may block."""

    def close(self) -> None: ...


C = TypeVar("C", bound=Connection)
T = TypeVar("T")


class _Worker(Generic[C]):
    def __init__(self, thread: ThreadPoolExecutor, connection: C) -> None:
        self.thread, self.connection, self.used = thread, connection, False

    def start(self, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self.thread, work)


class Threads(Generic[C]):
    """Up to `size` connections, made by `connect`, which raises `Unreachable` if it cannot.

    Work that raises `QueryFailed` leaves its connection in use; any other error ends it. Work that
    raises `Unreachable` before its first result, on a connection that had served before, is tried
    again on another.
    """

    def __init__(self, connect: Callable[[], C], size: int) -> None:
        self._connect = connect
        self._pool = Pool(self._open, self._shut, size)
        self._running: set[asyncio.Task[None]] = set()
        self._closing: set[asyncio.Future[None]] = set()

    def cursor(self, run: Callable[[C], Iterable[Batch]], timeout: float | None) -> Cursor:
        """`run` is iterated on the connection's thread, and yields no empty batch."""
        return _Results(self._pool, self._running, run, timeout)

    async def call(self, work: Callable[[C], T], timeout: float | None = None) -> T:
        results = _Results(self._pool, self._running, lambda connection: [(work(connection),)], timeout)
        try:
            (result,) = [found[0] async for found in results]
        finally:
            results.close()
        return result

    async def close(self) -> None:
        self._pool.close()
        for task in self._running:
            # A second cancel would end the interrupts of a query that missed the first.
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await asyncio.gather(*self._closing, return_exceptions=True)

    async def _open(self) -> _Worker[C]:
        thread = ThreadPoolExecutor(1, "louver-store")
        return _Worker(thread, await asyncio.get_running_loop().run_in_executor(thread, self._connect))

    def _shut(self, worker: _Worker[C]) -> None:
        def close() -> None:
            with suppress(Exception):
                worker.connection.close()

        closing = worker.start(close)
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        worker.thread.shutdown(wait=False)


class _Results(Generic[C, T]):
    def __init__(
        self,
        pool: Pool[_Worker[C]],
        running: set[asyncio.Task[None]],
        run: Callable[[C], Iterable[T]],
        timeout: float | None,
    ) -> None:
        self._pool, self._running, self._run, self._time_left = pool, running, run, timeout
        self._ready: asyncio.Queue[T | Exception | None] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None
        self._error: Exception | None = None
        self._whole = False

    async def fetch(self) -> T | None:
        if self._error:
            raise self._error
        if self._whole:
            return None
        loop = asyncio.get_running_loop()
        if not self._task:
            self._task = loop.create_task(self._produce())
            self._running.add(self._task)
            self._task.add_done_callback(self._finished)
        began = loop.time()
        try:
            async with asyncio.timeout(self._time_left):
                item = await self._ready.get()
        except TimeoutError:
            item = timed_out()
        else:
            self._ready.task_done()
        if self._time_left is not None:
            self._time_left -= loop.time() - began
        if isinstance(item, Exception):
            self._stop(item)
            raise item
        self._whole = item is None
        return item

    def close(self) -> None:
        self._stop(canceled())

    def __aiter__(self) -> "_Results[C, T]":
        return self

    async def __anext__(self) -> T:
        if (item := await self.fetch()) is None:
            raise StopAsyncIteration
        return item

    def _stop(self, error: Exception) -> None:
        if not self._error and not self._whole:
            self._error = error
            self._ready.put_nowait(error)
            if self._task and not self._task.cancelling():
                self._task.cancel()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        error = Unreachable("the source was closed") if task.cancelled() else task.exception()
        self._ready.put_nowait(error if isinstance(error, Exception) else None)

    async def _produce(self) -> None:
        while not await self._attempt(await self._pool.acquire()):
            pass

    async def _attempt(self, worker: _Worker[C]) -> bool:
        """False if the connection turned out to be stale."""

        def results() -> Generator[T, None, None]:
            yield from self._run(worker.connection)

        items, may_be_stale, reusable = results(), worker.used, False
        worker.used = True
        try:
            while True:
                step = worker.start(lambda: next(items, None))
                if (item := await asyncio.shield(step)) is None:
                    reusable = True
                    return True
                may_be_stale = False
                await self._ready.join()
                self._ready.put_nowait(item)
        except QueryFailed:
            reusable = True
            raise
        except Unreachable:
            if may_be_stale:
                return False
            raise
        except asyncio.CancelledError:
            await _abandon(worker, items.close, step)
            raise
        finally:
            (self._pool.release if reusable else self._pool.discard)(worker)


async def _abandon(worker: _Worker[C], close: Callable[[], None], step: asyncio.Future[T]) -> None:
    """An interrupt that comes just before a query begins is lost, so it is repeated until the step ends."""
    # At a store that hangs they block, and must not take the threads that all other work shares.
    thread = ThreadPoolExecutor(1, "interrupt")
    while True:
        with suppress(Exception):
            await asyncio.wrap_future(thread.submit(worker.connection.interrupt))
        if (await asyncio.wait([step], timeout=_INTERRUPT_AGAIN))[0]:
            break
    thread.shutdown(wait=False)
    await asyncio.gather(step, worker.start(close), return_exceptions=True)
