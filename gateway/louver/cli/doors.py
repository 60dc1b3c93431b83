"""Listening sockets, and the two doors that serve the connections which arrive at them."""

import asyncio
import os
import resource
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from typing import Final

import click
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from louver import pgwire
from louver.cli.addresses import Address
from louver.cli.certificates import Certificate
from louver.cli.opening import beside
from louver.http import server as http_server
from louver.http.connections import Server as HttpServer
from louver.pipeline import Gateway

# Doors are numbered in this order wherever one is passed on.
NAMES: Final = ("sql", "http")
_BACKLOG: Final = 2048
_AT_A_TIME: Final = 32
_PAUSE_SECONDS: Final = 0.02


def allow_many_sockets() -> None:
    """The usual limit of 1,024 open files is fewer than the clients that a gateway can hold."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (10_240 if most == resource.RLIM_INFINITY else most, most))


@contextmanager
def bound(addresses: Sequence[Address]) -> Iterator[list[socket.socket]]:
    with ExitStack() as stack:
        yield [stack.enter_context(_listener(address)) for address in addresses]


def address_of(listener: socket.socket) -> Address:
    return Address(*listener.getsockname()[:2])


@asynccontextmanager
async def accepting(
    listeners: Sequence[socket.socket], take: Callable[[int, socket.socket], bool]
) -> AsyncIterator[None]:
    """Offers `take` each connection, with its door's number, until it says yes. Closes the listeners."""
    loop = asyncio.get_running_loop()

    async def accept(door: int, listener: socket.socket) -> None:
        # While there is no file or no worker for one, the rest wait in the system's queue.
        while True:
            knock = asyncio.Event()
            loop.add_reader(listener, knock.set)
            try:
                await knock.wait()
            finally:
                loop.remove_reader(listener)
            try:
                for _ in range(_AT_A_TIME):
                    plug, _ = listener.accept()
                    while not take(door, plug):  # noqa: ASYNC110
                        await asyncio.sleep(_PAUSE_SECONDS)
            except BlockingIOError:
                pass
            except OSError:
                await asyncio.sleep(_PAUSE_SECONDS)

    try:
        async with beside(*(accept(*each) for each in enumerate(listeners))):
            yield
    finally:
        for listener in listeners:
            listener.close()


class Doors(Collector):
    def __init__(self, sql: pgwire.Server, http: HttpServer, certificate: Certificate | None) -> None:
        self.sql = sql
        self._both = sql, http
        self._certificate = certificate

    def take(self, door: int, plug: socket.socket) -> bool:
        self._both[door].take(plug, self._certificate.context if self._certificate else None)
        return True

    async def drain(self) -> None:
        await asyncio.gather(*(door.drain() for door in self._both))

    def collect(self) -> Iterator[Metric]:
        held = GaugeMetricFamily("louver_connections", "Clients that are connected.", labels=["door"])
        dropped = CounterMetricFamily(
            "louver_connections_dropped", "Clients sent away to make room for others.", labels=["door"]
        )
        for name, door in zip(NAMES, self._both, strict=True):
            held.add_metric([name], len(door.known) + len(door.strangers))
            dropped.add_metric([name], door.dismissed)
        yield from (held, dropped)
        if certificate := self._certificate:
            yield GaugeMetricFamily(
                "louver_certificate_expiry_timestamp_seconds", "When it ends.", certificate.expires
            )
            yield GaugeMetricFamily(
                "louver_certificate_stale",
                "Whether its files hold one that is not served.",
                certificate.stale,
            )


@asynccontextmanager
async def open_doors(
    gateway: Gateway,
    certificate: Certificate | None = None,
    cancel_elsewhere: Callable[[bytes], Awaitable[None]] | None = None,
) -> AsyncIterator[Doors]:
    """What has not been drained by the end is cut off."""
    sql, http = pgwire.Server(gateway, cancel_elsewhere), await http_server.serve(gateway)
    gateway.metrics.add(doors := Doors(sql, http, certificate))
    try:
        yield doors
    finally:
        await asyncio.gather(sql.close(), http.close())


def _listener(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise click.ClickException(f"cannot listen on {address}: {os.strerror(error.errno or 0)}") from None
    listener.setblocking(False)
    return listener
