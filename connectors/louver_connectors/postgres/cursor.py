"""A query from its place in the queue to its last row, holding at most about two batches."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from math import inf
from time import monotonic
from typing import Final

from louver_connectors.batches import RelayedBatch
from louver_connectors.pool import Pool
from louver_connectors.postgres.connection import Connection
from louver_connectors.store import Layout, QueryFailed, StoreError, StoreQuery, canceled, timed_out

_READ_AHEAD: Final = 1 << 20


class Deadlines:
    """One timer, set for the earliest deadline, serves all cursors: a quick query never touches it."""

    def __init__(self) -> None:
        self.due: dict[PostgresCursor, float] = {}
        self._earliest = inf
        self._timer: asyncio.TimerHandle | None = None

    def set(self, cursor: PostgresCursor, deadline: float) -> None:
        self.due[cursor] = deadline
        if deadline < self._earliest:
            self.stop()
            self._earliest = deadline
            self._timer = asyncio.get_running_loop().call_later(
                max(deadline - monotonic(), 0.002), self._ring
            )

    def stop(self) -> None:
        self._earliest = inf
        if self._timer:
            self._timer.cancel()

    def _ring(self) -> None:
        self._earliest, now = inf, monotonic()
        for cursor, deadline in list(self.due.items()):
            if deadline <= now:
                del self.due[cursor]
                cursor.expire()
            else:
                self.set(cursor, deadline)


class PostgresCursor:
    # What a quick query never changes is left on the class.
    _connection: Connection | None = None
    _turn: asyncio.Future[Connection] | None = None
    _waiter: asyncio.Future[None] | None = None
    _error: Exception | None = None
    _queued = 0
    _ended = _paused = False
    _retries = 2

    def __init__(
        self,
        pool: Pool[Connection],
        deadlines: Deadlines,
        query: StoreQuery,
        parameters: Sequence[str | None],
        layout: Layout,
        timeout: float | None,
    ) -> None:
        self._pool, self._deadlines = pool, deadlines
        self._request = query, parameters, layout
        self._time_left = inf if timeout is None else timeout
        self._batches: list[RelayedBatch] = []
        self._start(pool.take())

    async def fetch(self) -> RelayedBatch | None:
        if not self._batches and not self._ended:
            deadline = monotonic() + self._time_left
            self._deadlines.set(self, deadline)
            self._waiter = asyncio.Future()
            try:
                await self._waiter
            finally:
                self._waiter = None
                self._deadlines.due.pop(self, None)
            self._time_left = deadline - monotonic()
        if not self._batches:
            if self._error:
                raise self._error
            return None
        batch = self._batches.pop(0)
        self._queued -= batch.nbytes
        if self._paused and self._queued < _READ_AHEAD:
            self._hold_back(False)
        return batch

    def close(self) -> None:
        if self._batches or not self._ended:
            self._fail(canceled())

    def add(self, batch: RelayedBatch) -> None:
        self._batches.append(batch)
        self._queued += batch.nbytes
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
        if self._queued >= _READ_AHEAD and not self._paused:
            self._hold_back(True)

    def end(self, error: StoreError | None, retry: bool = False) -> None:
        self._connection = None
        if retry and self._retries:
            self._retries -= 1
            # Whatever befell that connection has most likely befallen the idle ones too.
            while not isinstance(error, QueryFailed) and (idle := self._pool.take()):
                self._pool.discard(idle)
            self._start(self._pool.take())
        elif error:
            self._fail(error)
        else:
            self._ended = True
            if self._waiter and not self._waiter.done():
                self._waiter.set_result(None)

    def expire(self) -> None:
        if self._waiter and not self._waiter.done():
            self._fail(timed_out())

    def _start(self, connection: Connection | None) -> None:
        while connection and connection.lost:
            connection = self._pool.take()
        if connection:
            self._connection = connection
            connection.run(self, *self._request)
        else:
            self._turn = self._pool.request()
            self._turn.add_done_callback(self._take_turn)

    def _take_turn(self, turn: asyncio.Future[Connection]) -> None:
        if turn is self._turn:
            self._turn = None
            try:
                self._start(turn.result())
            except Exception as error:
                self._fail(error)

    def _hold_back(self, paused: bool) -> None:
        self._paused = paused
        if self._connection:
            self._connection.pause(paused)

    def _fail(self, error: Exception) -> None:
        self._error, self._ended = error, True
        self._batches.clear()
        if self._turn:
            self._pool.withdraw(self._turn)
        if self._connection:
            self._connection.abandon()
        self._turn = self._connection = None
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)
