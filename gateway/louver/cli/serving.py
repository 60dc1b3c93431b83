"""The life of one serving process, be it the only one or a worker: start, follow the files, drain, end."""

import asyncio
import gc
import signal
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Final

from louver.cli.certificates import Certificate
from louver.cli.doors import Doors, open_doors
from louver.cli.joint import open_to_parties
from louver.cli.opening import beside, open_gateway
from louver.cli.options import Home
from louver.errors import Fault
from louver.pipeline import Gateway
from louver.pipeline.reloading import Reloader
from louver.state import State
from louver.state.api_keys import LEASE_SECONDS
from louver_policies.loading import load_policy
from louver_policies.reading import Reading

DRAIN_SECONDS: Final = 30
# A process that has not ended this long after its draining is ended by the system.
CLOSING_SECONDS: Final = 7
# Loaded before serving, since the first request to need one would hold up all others. pyarrow loads pandas.
_LOADED_ON_USE: Final = (
    "pandas",
    "structlog",
    "louver_connectors.duckdb.local",
    "louver.pipeline.statistics",
)


@dataclass(frozen=True)
class Setup:
    """`reading` holds the texts of the policy's files that are to be served, as far as they are known."""

    home: Home
    tls_cert: Path | None
    tls_key: Path | None
    reading: Reading


class Orders:
    """What a process has been told, by signals or by its supervisor."""

    def __init__(self) -> None:
        self.reload, self.stop, self.hurry = asyncio.Event(), asyncio.Event(), asyncio.Event()

    def from_signals(self) -> None:
        def interrupted() -> None:
            (self.hurry if self.stop.is_set() else self.stop).set()

        handle = asyncio.get_running_loop().add_signal_handler
        handle(signal.SIGHUP, self.reload.set)
        handle(signal.SIGTERM, self.stop.set)
        handle(signal.SIGINT, interrupted)

    async def on_reload(self, *calls: Callable[[], None]) -> None:
        while await self.reload.wait():
            self.reload.clear()
            for call in calls:
                call()


@dataclass(frozen=True)
class Service:
    gateway: Gateway
    doors: Doors
    reloader: Reloader
    warnings: list[str]

    def take(self, door: int, plug: socket.socket) -> bool:
        return self.doors.take(door, plug)


@asynccontextmanager
async def serving(
    setup: Setup, orders: Orders, cancel_elsewhere: Callable[[bytes], Awaitable[None]] | None = None
) -> AsyncIterator[Service]:
    """Drains at the end. Only a worker has `cancel_elsewhere`."""
    for module in _LOADED_ON_USE:
        import_module(module)
    async with AsyncExitStack() as stack:
        certificate = Certificate(setup.tls_cert, setup.tls_key) if setup.tls_cert else None
        policy = load_policy(setup.home.policy, setup.reading)
        warnings = [str(warning) for warning in policy.warnings]
        gateway = await stack.enter_async_context(open_gateway(policy, State.open(setup.home.state)))
        await asyncio.to_thread(gateway.state.check)
        try:
            await gateway.check()
        except Fault as fault:
            warnings.append(f"{fault.message}; its queries will fail until it is back")
        gateway.guard.wake()
        stack.enter_context(_kept_ready(gateway.state))
        await stack.enter_async_context(open_to_parties(gateway, reuse_port=cancel_elsewhere is not None))
        doors = await stack.enter_async_context(open_doors(gateway, certificate, cancel_elsewhere))
        reloader = Reloader(gateway, setup.home.policy, setup.reading)
        followers: list[Reloader | Certificate] = [reloader, *([certificate] if certificate else [])]
        reloading = orders.on_reload(*(follower.ask for follower in followers))
        await stack.enter_async_context(beside(reloading, *(follower.run() for follower in followers)))
        # What is loaded by now lives as long as the process, so collections need not walk it.
        gc.freeze()
        yield Service(gateway, doors, reloader, warnings)
        signal.alarm(DRAIN_SECONDS + CLOSING_SECONDS)
        await first_of(doors.drain(), orders.hurry.wait(), asyncio.sleep(DRAIN_SECONDS))


async def first_of(*works: Coroutine[Any, Any, object]) -> None:
    async with beside(*works) as tasks:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)


@contextmanager
def _kept_ready(state: State) -> Iterator[None]:
    """Does on a thread what a request would otherwise ask of the state from the event loop."""
    ended = threading.Event()

    def keep() -> None:
        while not ended.wait(LEASE_SECONDS / 4):
            with suppress(Fault):
                state.api_keys.renew()
                state.audit.begin()

    state.audit.tended = True
    (keeper := threading.Thread(target=keep, name="state keeper")).start()
    try:
        yield
    finally:
        ended.set()
        keeper.join()
        state.audit.tended = False
