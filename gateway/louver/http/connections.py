"""HTTP clients' connections, with the limits that aiohttp lacks. One that hangs up cancels what it asked."""

import asyncio
import logging
import math
import socket
import ssl
from contextlib import suppress
from time import monotonic
from traceback import clear_frames
from typing import Final, cast

from aiohttp import EMPTY_PAYLOAD, StreamReader, web
from aiohttp.typedefs import Handler

from louver.errors import Fault, LouverError
from louver.http.problems import Rejected, problem
from louver.http.requests import login_of
from louver.identity.provider import LONGEST_TOKEN
from louver.pipeline.clients.crowd import STOPPING, Crowd

HEAD_SECONDS: Final = 30.0
HEAD_LIMIT: Final = 64 << 10
# Longer than load balancers usually keep an idle connection, so that they close it first.
_IDLE_SECONDS: Final = 650.0
# While the gateway stops, a new connection has this long to ask, and a closed one to answer TLS's goodbye.
_MOMENT: Final = 1.0
# aiohttp would log the text of a malformed request, API key and all.
_SILENT: Final = logging.Logger("aiohttp", logging.CRITICAL + 1)


class Server(Crowd):
    """`runner` must be set up, for an application that has the middleware `in_the_crowd`."""

    def __init__(self, runner: web.AppRunner) -> None:
        super().__init__()
        self._runner = runner

    async def close(self) -> None:
        await super().close()
        await self._runner.cleanup()

    async def _join(self, plug: socket.socket, tls: ssl.SSLContext | None) -> None:
        connection = _Connection(self, cast(web.Server, self._runner.server))
        self.enter(connection)
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, plug, ssl=tls)
        except BaseException:
            self.leave(connection)
            raise


class _Connection(web.RequestHandler):
    """`_head` counts the bytes of a request whose headers are unfinished, and `_since` is when it began."""

    def __init__(self, crowd: Crowd, server: web.Server) -> None:
        super().__init__(
            server, loop=asyncio.get_running_loop(), access_log=_SILENT, logger=_SILENT,
            keepalive_timeout=_IDLE_SECONDS, max_field_size=LONGEST_TOKEN + 100,
        )  # fmt: skip
        self.crowd = crowd
        # Until its key has been looked at, a body is not held against it. aiohttp reads little of it.
        self.judged = False
        self._joining = cast(asyncio.Task[None], asyncio.current_task())
        self._wire: asyncio.Transport | None = None
        self._body: StreamReader = EMPTY_PAYLOAD
        self._head, self._since = 0, monotonic()
        self._closed_at = math.inf

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._wire = cast(asyncio.Transport, transport)
        super().connection_made(transport)

    def connection_lost(self, exc: BaseException | None) -> None:
        self.crowd.leave(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        in_head, requests = self._body.is_eof(), self._request_count
        super().data_received(data)
        if self._request_count > requests:
            self._body, self._head, self._since = self._messages[-1][1], 0, math.inf
        elif in_head and data:
            self._head, self._since = self._head + len(data), min(self._since, monotonic())
            if self._head > HEAD_LIMIT:
                self.dismiss(Rejected(431, f"the headers are over the limit of {HEAD_LIMIT >> 10} KB"))
        if not self._body.is_eof():
            self.crowd.note(self, len(data))

    def held(self) -> int:
        queued = max(len(self._messages) - 1, 0) * HEAD_LIMIT
        body = self._body.total_bytes if self.judged and not self._body.is_eof() else 0
        return self._head + queued + body + self._unsent()

    def keep_up(self, now: float) -> None:
        if now > self._since + HEAD_SECONDS and not self._request_in_progress:
            self.dismiss(Rejected(408, f"the headers did not arrive within {HEAD_SECONDS:g} seconds"))

    def wind_up(self, now: float) -> None:
        if self._request_in_progress or self._messages or self._unsent():
            return
        if now > min(self._since, self._closed_at) + _MOMENT:
            self.dismiss(STOPPING)
        elif self._since == self._closed_at == math.inf:
            self._closed_at = now
            self.force_close()

    def dismiss(self, why: LouverError) -> None:
        self.crowd.leave(self)
        if self._wire is None:
            self._joining.cancel()
            return
        # Only a client that is still sending its request has had no part of an answer.
        asking = self._head or (self._request_in_progress and not self._body.is_eof())
        if asking and not (self._wire.is_closing() or self._unsent()):
            reply = problem(why if isinstance(why, Rejected) else Rejected(503, why.message))
            body = cast(bytes, reply.body)
            head = f"HTTP/1.1 {reply.status} {reply.reason}\r\nContent-Type: {reply.content_type}\r\n"
            self._wire.write(
                f"{head}Content-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body
            )
        self._wire.abort()

    def _unsent(self) -> int:
        # asyncio's TLS transport forgets its buffer when it is closed twice.
        with suppress(AttributeError):
            return self._wire.get_write_buffer_size() if self._wire else 0
        return 0


@web.middleware
async def in_the_crowd(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A connection is known from its first request with a good key."""
    if not isinstance(connection := request.protocol, _Connection):
        return await handler(request)
    crowd, connection.judged = connection.crowd, True
    if crowd.closing and request.path == "/readyz":
        raise Rejected(503, "the gateway is stopping")
    if connection in crowd.strangers and _has_logged_in(request):
        try:
            crowd.welcome(connection)
        except Fault as fault:
            raise Rejected(503, fault.message) from None
    try:
        response = await handler(request)
    except asyncio.CancelledError as error:
        # Its frames hold what had come of the body, which would otherwise wait for the cycle collector.
        clear_frames(error.__traceback__)
        raise
    if crowd.closing:
        response.force_close()
    return response


def _has_logged_in(request: web.Request) -> bool:
    try:
        login_of(request)
    except LouverError:
        return False
    return True
