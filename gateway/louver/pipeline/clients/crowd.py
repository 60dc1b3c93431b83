"""The clients at one door. However many are slow or idle, they hold bounded memory, and others get in.

A stranger has not logged in. Where there are too many, the one who has waited longest makes room.
"""

import asyncio
import resource
import socket
import ssl
from abc import ABC, abstractmethod
from time import monotonic
from typing import Final, Protocol

from louver.errors import Fault

CROWDED: Final = "53300"
STOPPING: Final = Fault("57P01", "terminating connection: the gateway is stopping")

MOST_STRANGERS: Final = 2048
MOST_KNOWN: Final = 10_000
# Of requests that have not all arrived, and of answers that have not been read.
STRANGERS_BYTES: Final = 32 << 20
KNOWN_BYTES: Final = 256 << 20
# For how long a client may leave all that it is sent unread, where the system can tell.
_UNREAD_SECONDS: Final = 660
_ROUND_SECONDS: Final = 0.1
_BYTES_BETWEEN_LOOKS: Final = 8 << 20
_CLIENTS_A_SECOND: Final = 10_000


class Client(Protocol):
    def held(self) -> int:
        """The bytes that wait on it."""

    def keep_up(self, now: float) -> None:
        """Is called every round, with `monotonic`."""

    def wind_up(self, now: float) -> None:
        """Is called again and again while the door closes. Leaves once nothing would be cut short."""

    def dismiss(self, why: Fault) -> None:
        """Ends the connection now, and says why if it can."""


class Crowd(ABC):
    """`dismissed` counts those who were sent away at one of the limits here."""

    def __init__(self) -> None:
        self.strangers: dict[Client, None] = {}
        self.known: dict[Client, None] = {}
        self.dismissed = 0
        self.closing = False
        # The state, the audit log and the stores need files too.
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0] % 2**63
        self._most_strangers, self._most_known = min(MOST_STRANGERS, files // 8), min(MOST_KNOWN, files // 4)
        self._holders: set[Client] = set()
        self._arrived = 0
        self._joining: set[asyncio.Task[None]] = set()
        self._rounds = asyncio.create_task(self._go_round())

    @abstractmethod
    async def _join(self, plug: socket.socket, tls: ssl.SSLContext | None) -> None: ...

    def take(self, plug: socket.socket, tls: ssl.SSLContext | None) -> None:
        """Serves a connection that has been accepted."""

        async def join() -> None:
            try:
                plug.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if option := getattr(socket, "TCP_USER_TIMEOUT", None):
                    plug.setsockopt(socket.IPPROTO_TCP, option, _UNREAD_SECONDS * 1000)
                await self._join(plug, tls)
            except OSError:
                plug.close()

        self._joining.add(task := asyncio.create_task(join()))
        task.add_done_callback(self._joining.discard)

    def enter(self, client: Client) -> None:
        self.strangers[client] = None
        if len(self.strangers) > self._most_strangers:
            limit = f"too many clients that have not logged in: the limit is {self._most_strangers}"
            self._send_away(next(iter(self.strangers)), limit)

    def welcome(self, client: Client) -> None:
        """For one who has logged in. Raises if there is no room."""
        if client in self.strangers:
            if len(self.known) >= self._most_known:
                self.dismissed += 1
                raise Fault(CROWDED, f"too many clients: the limit is {self._most_known}")
            self.known[client] = self.strangers.pop(client)

    def note(self, client: Client, size: int) -> None:
        """For each piece of a large request. They can come faster than the rounds would see."""
        self._holders.add(client)
        self._arrived += size
        if self._arrived > _BYTES_BETWEEN_LOOKS:
            self._thin_out()

    def leave(self, client: Client) -> None:
        self.strangers.pop(client, None)
        self.known.pop(client, None)

    async def drain(self) -> None:
        """Until all have left. It may be cancelled, and `close` must follow either way."""
        self.closing = True
        while self.strangers or self.known or self._joining:
            for client in [*self.strangers, *self.known]:
                client.wind_up(monotonic())
            await asyncio.sleep(0.02)

    async def close(self) -> None:
        """Ends every connection, running requests included."""
        for client in [*self.strangers, *self.known]:
            client.dismiss(STOPPING)
        for task in (tasks := [self._rounds, *self._joining]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _send_away(self, client: Client, why: str) -> None:
        self.dismissed += 1
        self.leave(client)
        client.dismiss(Fault(CROWDED, why))

    async def _go_round(self) -> None:
        while True:
            await asyncio.sleep(_ROUND_SECONDS + len(self.known) / _CLIENTS_A_SECOND)
            for count, client in enumerate([*self.strangers, *self.known], 1):
                if client in self.known or client in self.strangers:
                    client.keep_up(monotonic())
                    if client.held():
                        self._holders.add(client)
                if not count % 100:
                    await asyncio.sleep(0)
            self._thin_out()

    def _thin_out(self) -> None:
        """Those who hold most go first. The last may hold whatever its own request is allowed."""
        holders, self._holders, self._arrived = self._holders, set(), 0
        for group, most in (self.strangers, STRANGERS_BYTES), (self.known, KNOWN_BYTES):
            held = {client: size for client in holders if client in group and (size := client.held())}
            self._holders.update(held)
            total = sum(held.values())
            for client in sorted(held, key=held.__getitem__, reverse=True)[:-1]:
                if total > most:
                    total -= held[client]
                    self._send_away(client, f"slow clients hold over the limit of {most >> 20} MB together")
