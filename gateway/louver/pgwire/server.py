"""The listener: lets clients in, passes on their requests to cancel, and lets them go."""

import asyncio
import secrets
import ssl
from contextlib import suppress
from typing import Final

from louver.errors import CANCELED, Fault, Refusal
from louver.pgwire.channel import Channel
from louver.pgwire.conversation import Conversation
from louver.pgwire.login import greet, log_in, with_binding
from louver.pgwire.reports import error_report
from louver.pipeline import Gateway
from louver_connectors.wire import backend, frontend

LOGIN_SECONDS: Final = 30.0
MOST_CONNECTIONS: Final = 10_000
ROUND_SECONDS: Final = 1.0


class Server:
    port: int

    def __init__(self, gateway: Gateway, tls: ssl.SSLContext | None) -> None:
        self._gateway = gateway
        self._tls = with_binding(tls) if tls else None
        self._channels: set[Channel] = set()
        self._conversations: dict[bytes, Conversation] = {}

    async def listen(self, host: str, port: int) -> None:
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(lambda: Channel(self._talk), host, port, backlog=2048)
        self.port = self._listener.sockets[0].getsockname()[1]
        self._rounds = asyncio.create_task(self._go_round())

    async def close(self) -> None:
        """Stops listening and ends every session, running statements included."""
        self._listener.close()
        tasks = [self._rounds, *(channel.task for channel in self._channels)]
        goodbye = error_report(Fault("57P01", "terminating connection: the gateway is stopping"), "FATAL")
        for channel in self._channels:
            channel.out.append(goodbye)
            channel.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _go_round(self) -> None:
        while True:
            await asyncio.sleep(ROUND_SECONDS)
            for count, key in enumerate(list(self._conversations), 1):
                if conversation := self._conversations.get(key):
                    conversation.keep_up()
                if not count % 100:
                    await asyncio.sleep(0)

    async def _talk(self, channel: Channel) -> None:
        self._channels.add(channel)
        try:
            # A client that hangs up, fails its TLS handshake or misses the deadline is owed no words.
            with suppress(OSError):
                await self._converse(channel)
        except Exception as error:
            channel.out.append(error_report(error, "FATAL"))
        finally:
            self._channels.remove(channel)
            channel.close()

    async def _converse(self, channel: Channel) -> None:
        async with asyncio.timeout(LOGIN_SECONDS):
            greeting = await greet(channel, self._tls)
            if isinstance(greeting, frontend.CancelRequest):
                if target := self._conversations.get(greeting.key):
                    target.interrupt(Refusal(CANCELED, "canceling statement due to user request"))
                return
            if len(self._channels) > MOST_CONNECTIONS:
                raise Fault("53300", f"too many clients: the limit is {MOST_CONNECTIONS}")
            session = await log_in(channel, self._gateway, self._tls, greeting)
        # Clients read the first half as a process number, which is positive.
        key = (secrets.randbits(63) | 1 << 32).to_bytes(8)
        session.settings.record("louver.connection", str(int.from_bytes(key[:4])))
        session.settings.start()
        channel.out.append(backend.backend_key(key))
        self._conversations[key] = conversation = Conversation(channel, session)
        try:
            await conversation.run()
        finally:
            del self._conversations[key]


async def serve(gateway: Gateway, host: str, port: int, tls: ssl.SSLContext | None = None) -> Server:
    """Listens until the server is closed. With `tls`, no client may log in without it."""
    server = Server(gateway, tls)
    await server.listen(host, port)
    return server
