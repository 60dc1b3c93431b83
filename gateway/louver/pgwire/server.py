"""Lets clients in, passes on their requests to cancel, and lets them go."""

import asyncio
import math
import secrets
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from traceback import clear_frames
from typing import Final

from louver.errors import CANCELED, Fault, Refusal
from louver.pgwire.channel import Channel
from louver.pgwire.conversation import Conversation
from louver.pgwire.login import Tls, greet, log_in, with_binding
from louver.pgwire.reports import error_report
from louver.pipeline import Gateway
from louver.pipeline.clients.crowd import STOPPING, Crowd
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import Frames

LOGIN_SECONDS: Final = 30.0
ROUND_SECONDS: Final = 1.0
# While the gateway stops, a client has this long to log in, or to commit after its last statement.
_COMMIT_SECONDS: Final = 1.0


class Server(Crowd):
    """With TLS, no client may log in without it. `elsewhere` is given the keys to cancel that are unknown."""

    def __init__(self, gateway: Gateway, elsewhere: Callable[[bytes], Awaitable[None]] | None = None) -> None:
        super().__init__()
        self.gateway = gateway
        self.elsewhere = elsewhere
        self.conversations: dict[bytes, Conversation] = {}
        self.talks: set[asyncio.Task[None]] = set()

    def cancel(self, key: bytes) -> bool:
        if target := self.conversations.get(key):
            target.interrupt(Refusal(CANCELED, "canceling statement due to user request"))
        return target is not None

    async def close(self) -> None:
        await super().close()
        await asyncio.gather(*self.talks, return_exceptions=True)

    async def _join(self, plug: socket.socket, tls: ssl.SSLContext | None) -> None:
        client = _Client(self, with_binding(tls) if tls else None)
        await asyncio.get_running_loop().connect_accepted_socket(lambda: client.channel, plug)


class _Client:
    _plain: asyncio.Transport

    def __init__(self, server: Server, tls: Tls | None) -> None:
        self.channel = Channel(self._talk)
        self.channel.growing = partial(server.note, self)
        self._server, self._tls = server, tls
        self._conversation: Conversation | None = None
        self._kept_up = self._busy_at = -math.inf

    def held(self) -> int:
        return self.channel.frames.held + self._unsent()

    def keep_up(self, now: float) -> None:
        if self._conversation and now >= self._kept_up + ROUND_SECONDS:
            self._kept_up = now
            self._conversation.keep_up()

    def wind_up(self, now: float) -> None:
        if conversation := self._conversation:
            conversation.leaving = True
            if self._unsent() or not conversation.is_idle:
                self._busy_at = now
            elif conversation.is_settled or now > self._busy_at + _COMMIT_SECONDS:
                self.dismiss(STOPPING)
        elif self._busy_at < 0:
            self._busy_at = now
        elif now > self._busy_at + _COMMIT_SECONDS:
            self.dismiss(STOPPING)

    def dismiss(self, why: Fault) -> None:
        channel, behind = self.channel, self._unsent()
        if not channel.closed:
            channel.out.append(error_report(why, "FATAL"))
            channel.close()
            channel.task.cancel()
        if behind:
            self._plain.abort()

    def _unsent(self) -> int:
        """Under TLS there are two transports, each with bytes of its own."""
        both = () if self.channel.closed else {self._plain, self.channel.transport}
        return sum(transport.get_write_buffer_size() for transport in both)

    async def _talk(self, channel: Channel) -> None:
        self._plain = channel.transport
        self._server.talks.add(channel.task)
        self._server.enter(self)
        try:
            # A client that hangs up, fails its TLS handshake or misses the deadline is owed no words.
            with suppress(OSError):
                await self._converse(channel, self._server)
        except asyncio.CancelledError as error:
            clear_frames(error.__traceback__)
            raise
        except Exception as error:
            channel.out.append(error_report(error, "FATAL"))
        finally:
            self._server.leave(self)
            self._server.talks.remove(channel.task)
            # Half a message, here or in those frames, would otherwise wait for the cycle collector.
            self._conversation, channel.frames = None, Frames(0)
            channel.close()

    async def _converse(self, channel: Channel, server: Server) -> None:
        async with asyncio.timeout(LOGIN_SECONDS):
            greeting = await greet(channel, self._tls)
            if isinstance(greeting, frontend.CancelRequest):
                # The client waits for this connection to close, so its next statement is never the one hit.
                if not server.cancel(greeting.key) and server.elsewhere:
                    await server.elsewhere(greeting.key)
                return
            session = await log_in(channel, server.gateway, self._tls, greeting)
        server.welcome(self)
        # Clients read the first half as a process number, which is positive.
        key = (secrets.randbits(63) | 1 << 32).to_bytes(8)
        session.settings.record("louver.connection", str(int.from_bytes(key[:4])))
        session.settings.start()
        channel.out.append(backend.backend_key(key))
        server.conversations[key] = self._conversation = Conversation(channel, session)
        try:
            await self._conversation.run()
        finally:
            del server.conversations[key]
