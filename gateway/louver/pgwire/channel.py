"""One client's socket: messages in, bytes out, and a bounded number of either held in memory."""

import asyncio
import socket
import ssl
from collections.abc import Callable, Coroutine
from typing import Any, Final, cast

from louver_connectors.wire.frames import STARTUP_LIMIT, Frames, Violation

READ_AHEAD: Final = 256 * 1024
WRITE_AHEAD: Final = 256 * 1024
# Seconds for which a client that is being let go may leave its last bytes unread.
LINGER: Final = 5.0


class Channel(asyncio.Protocol):
    """Runs `talk` as the connection's only task, and cancels that task when the client goes.

    What is appended to `out` leaves in one write at the next `flush`.
    """

    transport: asyncio.Transport
    task: asyncio.Task[None]

    def __init__(self, talk: Callable[["Channel"], Coroutine[Any, Any, None]]) -> None:
        self.frames = Frames(STARTUP_LIMIT)
        self.out: list[bytes] = []
        self.closed = False
        self.stalled = False
        # Is offered what arrives while the task waits for a message, and says whether it took it.
        self.shortcut: Callable[[bytes], bool] | None = None
        # Is told the size of each piece of a large message.
        self.growing: Callable[[int], None] = lambda size: None
        self._talk = talk
        self._loop = asyncio.get_running_loop()
        self._arrival: asyncio.Future[None] | None = None
        self._room: asyncio.Future[None] | None = None
        self._reading = True

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.transport.set_write_buffer_limits(WRITE_AHEAD)
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.task = self._loop.create_task(self._talk(self))

    def data_received(self, data: bytes) -> None:
        frames, shortcut = self.frames, self.shortcut
        if (
            self._arrival
            and shortcut
            and not (frames.held or frames.unwanted or self.stalled)
            and shortcut(data)
        ):
            return
        frames.feed(data)
        if frames.held > READ_AHEAD:
            self.growing(len(data))
        if self._arrival is not None:
            self.wake()
        elif self.frames.held > READ_AHEAD and self._reading:
            self._reading = False
            self.transport.pause_reading()

    def wake(self) -> None:
        """Ends the wait in `more`."""
        arrival, self._arrival = self._arrival, None
        if arrival is not None and not arrival.done():
            arrival.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.closed:
            self.closed = True
            self.task.cancel()

    def pause_writing(self) -> None:
        self.stalled = True

    def resume_writing(self) -> None:
        self.stalled = False
        if self._room is not None and not self._room.done():
            self._room.set_result(None)

    def more(self) -> asyncio.Future[None]:
        """Sends what is waiting; done when the client has sent more."""
        if self.out:
            self.flush()
        if not self._reading:
            self._reading = True
            self.transport.resume_reading()
        self._arrival = arrival = self._loop.create_future()
        return arrival

    def flush(self) -> None:
        if not self.transport.is_closing():
            self.transport.write(b"".join(self.out))
        self.out.clear()

    def send(self, data: bytes) -> None:
        """For a whole response, when `out` is empty."""
        if not self.closed:
            self.transport.write(data)

    async def drain(self) -> None:
        """Gives other clients a turn, and waits for as long as this one is behind with its reading."""
        if self.stalled:
            self._room = self._loop.create_future()
            await self._room
        else:
            await asyncio.sleep(0)

    async def start_tls(self, context: ssl.SSLContext) -> None:
        if self.frames.held:
            # Anyone on the path could have put these bytes there, and they would pass for the client's.
            raise Violation("received unencrypted data after SSL request")
        self.transport.write(b"S")
        secured = await self._loop.start_tls(self.transport, self, context, server_side=True)
        if secured is None:
            raise ConnectionResetError
        self.transport = secured
        self.transport.set_write_buffer_limits(WRITE_AHEAD)

    def close(self) -> None:
        self.flush()
        self.closed = True
        if not self.transport.is_closing():
            self._loop.call_later(LINGER, self.transport.abort)
            self.transport.close()
