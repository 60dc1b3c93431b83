"""A query on any store, from its place in the queue for a connection to its last row.

It holds about a megabyte of rows, or one batch if that is larger; beyond that the store is held back.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import cached_property
from math import inf
from time import monotonic
from typing import Any, Final, Generic, Protocol, TypeVar

from louver_connectors.pool import Pool
from louver_connectors.store import Batch, Layout, QueryFailed, StoreError, canceled, timed_out

Q = TypeVar("Q")
Q_contra = TypeVar("Q_contra", contravariant=True)

_READ_AHEAD: Final = 1 << 20
_MOST_RETRIES: Final = 2


class Receiver(Protocol):
    def add(self, batch: Batch, last: bool = False) -> None:
        """With `last`, the batch is the whole result, and small; `end` is then not called."""

    def end(self, error: Exception | None, retry: bool = False) -> None:
        """With `retry`, the fault was this connection's and no row has come."""


class Link(Protocol[Q_contra]):
    """A connection that runs one query at a time, and gives itself back to its pool before that ends."""

    lost: bool

    def run(
        self, receiver: Receiver, query: Q_contra, parameters: Sequence[str | None], layout: Layout, /
    ) -> None: ...

    def pause(self, paused: bool) -> None:
        """Holds the store back, or lets it go on."""

    def abandon(self) -> None:
        """The receiver hears nothing more, and the query is stopped."""


class Deadlines:
    """One timer, set for the `earliest` that is `due`, serves all cursors: a quick query never touches it."""

    def __init__(self) -> None:
        self.due: dict[PooledCursor[Any], float] = {}
        self.earliest = inf
        self._timer: asyncio.TimerHandle | None = None

    @cached_property
    def loop(self) -> asyncio.AbstractEventLoop:
        """Asking asyncio each time would cost a system call."""
        return asyncio.get_running_loop()

    def set(self, cursor: PooledCursor[Any], seconds: float) -> float:
        self.due[cursor] = deadline = monotonic() + seconds
        if deadline < self.earliest:
            self.advance(deadline)
        return deadline

    def advance(self, deadline: float) -> None:
        self.stop()
        self.earliest = deadline
        self._timer = self.loop.call_later(max(deadline - monotonic(), 0.002), self._ring)

    def stop(self) -> None:
        self.earliest = inf
        if self._timer:
            self._timer.cancel()

    def _ring(self) -> None:
        self.earliest, now = inf, monotonic()
        for cursor, deadline in list(self.due.items()):
            if deadline <= now:
                cursor.give_up(timed_out())
            elif deadline < self.earliest:
                self.advance(deadline)


class PooledCursor(Generic[Q]):
    """A `PromptCursor`, and the `Receiver` of whichever `Link` the pool lends it."""

    # Few queries ever change these, so a new cursor need not set them.
    _connection: Link[Q] | None = None
    _turn: asyncio.Future[Link[Q]] | None = None
    _waiter: asyncio.Future[None] | None = None
    _error: Exception | None = None
    _paused = False

    def __init__(
        self,
        pool: Pool[Any],
        deadlines: Deadlines,
        query: Q,
        parameters: Sequence[str | None],
        layout: Layout,
        timeout: float | None,
    ) -> None:
        self._pool = pool
        self._deadlines = deadlines
        self._query, self._layout = query, layout
        self._time_left = inf if timeout is None else timeout
        self._batches: list[Batch] = []
        self._receive: Callable[[Batch | None], None] | None = None
        self.again(parameters)

    def again(self, parameters: Sequence[str | None]) -> None:
        self._parameters = parameters
        self._ended = False
        self._retries = 0
        if self._receive is not None:
            self._deadlines.set(self, self._time_left)
        self._connection = connection = self._pool.take()
        if connection is not None and not connection.lost:
            connection.run(self, self._query, parameters, self._layout)
        else:
            self._start(None)

    async def fetch(self) -> Batch | None:
        batches = self._batches
        if not self._ended and not batches:
            deadlines = self._deadlines
            deadline = deadlines.set(self, self._time_left)
            self._waiter = waiter = deadlines.loop.create_future()
            try:
                await waiter
            finally:
                del deadlines.due[self]
            self._time_left = deadline - monotonic()
        if batches:
            if self._paused and len(batches) == 1:
                self._hold_back(False)
            return batches.pop(0)
        if self._error:
            raise self._error
        return None

    def call_back(self, receive: Callable[[Batch | None], None] | None) -> None:
        deadlines = self._deadlines
        self._receive = receive
        if receive is not None:
            deadlines.set(self, self._time_left)
        elif self in deadlines.due:
            self._time_left = deadlines.due.pop(self) - monotonic()

    def close(self) -> None:
        if self._batches or not self._ended:
            self._fail(canceled())

    def add(self, batch: Batch, last: bool = False) -> None:
        if last:
            self._connection = None
            self._ended = True
            if (receive := self._receive) is not None:
                del self._deadlines.due[self]
                return receive(batch)
        self._batches.append(batch)
        if not last and not self._paused and sum(queued.nbytes for queued in self._batches) >= _READ_AHEAD:
            self._hold_back(True)
        return self._wake()

    def end(self, error: Exception | None, retry: bool = False) -> None:
        self._connection = None
        if retry and self._retries < _MOST_RETRIES:
            self._retries += 1
            # Whatever befell that connection has most likely befallen the idle ones too.
            if not isinstance(error, QueryFailed):
                self._pool.discard_idle()
            self._resume(None)
        elif error:
            self._fail(error)
        else:
            self._ended = True
            self._wake()

    def give_up(self, error: StoreError) -> None:
        """Unless its rows have just come."""
        if self._receive or (self._waiter and not self._waiter.done()):
            self._fail(error)

    def _wake(self) -> None:
        if (receive := self._receive) is not None:
            self.call_back(None)
            receive(None)
        elif (waiter := self._waiter) is not None and not waiter.done():
            waiter.set_result(None)

    def _start(self, connection: Link[Q] | None) -> None:
        while connection is None or connection.lost:
            if (connection := self._pool.take()) is None:
                self._connection, self._turn = None, self._pool.request()
                return self._turn.add_done_callback(self._take_turn)
        self._connection = connection
        return connection.run(self, self._query, self._parameters, self._layout)

    def _take_turn(self, turn: asyncio.Future[Link[Q]]) -> None:
        if turn is self._turn:
            self._turn = None
            self._resume(turn)

    def _resume(self, turn: asyncio.Future[Link[Q]] | None) -> None:
        try:
            self._start(turn.result() if turn else None)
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
        self._wake()
