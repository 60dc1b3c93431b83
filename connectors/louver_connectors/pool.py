"""A bounded set of connections, lent in the order in which they were asked for.

No wait is endless, and when the store cannot be reached everyone who waits hears it at once. The
next request tries again, so a store that comes back needs no restart.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Final, Generic, TypeVar

from louver_connectors.store import Unreachable

C = TypeVar("C")

PATIENCE: Final = 30.0
_CROWDED_PAUSE: Final = 1.0


class Crowded(Unreachable):
    """The store takes no more connections, so those that are open will have to do."""


class Pool(Generic[C]):
    """Whatever is lent must come back once, through `release` or `discard`."""

    def __init__(
        self,
        connect: Callable[[], Awaitable[C]],
        disconnect: Callable[[C], object],
        size: int,
        patience: float = PATIENCE,
    ) -> None:
        self._connect, self._disconnect, self._size, self._patience = connect, disconnect, size, patience
        self._open = 0
        self._opening: set[asyncio.Task[None]] = set()
        self._crowded_until = 0.0
        self._idle: list[C] = []
        self._waiting: deque[tuple[float, asyncio.Future[C]]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    def take(self) -> C | None:
        """An idle connection. Nobody waits while one is idle.

        It is the last but one to be used: its caches are warm, and its server has gone to sleep. The last
        one's may still be waiting for the very core that the gateway is on.
        """
        idle = self._idle
        return idle.pop(-2 if len(idle) > 1 else 0) if idle else None

    def request(self) -> asyncio.Future[C]:
        """A place in the queue, for when `take` gave nothing. It is given up through `withdraw`."""
        if self._closed:
            raise Unreachable("the source was closed")
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[C] = loop.create_future()
        self._waiting.append((loop.time() + self._patience, turn))
        self._timer = self._timer or loop.call_later(self._patience, self._expire)
        self._grow()
        return turn

    def withdraw(self, turn: asyncio.Future[C]) -> None:
        if not turn.cancel() and not turn.cancelled() and not turn.exception():
            self.release(turn.result())

    def release(self, connection: C) -> None:
        while self._waiting:
            turn = self._waiting.popleft()[1]
            if not turn.done():
                return turn.set_result(connection)
        return self.discard(connection) if self._closed else self._idle.append(connection)

    def discard(self, connection: C) -> None:
        """Closes a connection, whether lent or idle, and frees its place."""
        if connection in self._idle:
            self._idle.remove(connection)
        self._open -= 1
        self._crowded_until = 0.0
        self._disconnect(connection)
        self._grow()

    def discard_idle(self) -> None:
        while self._idle:
            self.discard(self._idle.pop())

    def close(self) -> None:
        """Connections that are lent are closed when they come back."""
        self._closed = True
        self._refuse_all(Unreachable("the source was closed"))
        for pending in (self._timer, *self._opening):
            if pending:
                pending.cancel()
        self.discard_idle()

    def _grow(self) -> None:
        while len(self._opening) < min(len(self._waiting), self._size - self._open):
            if self._open and asyncio.get_running_loop().time() < self._crowded_until:
                return
            self._opening.add(asyncio.create_task(self._add()))

    async def _add(self) -> None:
        try:
            connection = await self._connect()
        except Exception as error:
            if isinstance(error, Crowded) and (self._open or len(self._opening) > 1):
                self._crowded_until = asyncio.get_running_loop().time() + _CROWDED_PAUSE
            else:
                self._refuse_all(error)
        else:
            self._open += 1
            self.release(connection)
        finally:
            self._opening.discard(asyncio.current_task())

    def _refuse_all(self, error: Exception) -> None:
        while self._waiting:
            turn = self._waiting.popleft()[1]
            if not turn.done():
                turn.set_exception(error)

    def _expire(self) -> None:
        """Everyone has the same patience, so one timer, for the first in the queue, serves all."""
        loop = asyncio.get_running_loop()
        while self._waiting and self._waiting[0][0] <= loop.time():
            turn = self._waiting.popleft()[1]
            if not turn.done():
                busy = f"all {self._open} connections to the store stayed busy for {self._patience:g} seconds"
                turn.set_exception(Unreachable(busy))
        self._timer = loop.call_at(self._waiting[0][0], self._expire) if self._waiting else None
