"""`louver serve`. Nothing crosses a network in clear unless the operator says that TLS ends in front."""

import asyncio
import gc
import os
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import click

from louver import pgwire
from louver.cli.addresses import Address, read_address, tls_for
from louver.cli.joint import open_to_parties
from louver.cli.opening import open_gateway, run
from louver.cli.options import Home, with_home
from louver.cli.printing import notice
from louver.errors import Fault
from louver.http import server as http_server
from louver.pipeline import Gateway
from louver.pipeline.reloading import Reloader
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.reading import Reading

SQL_ADDRESS, HTTP_ADDRESS = Address("127.0.0.1", 6543), Address("127.0.0.1", 8400)

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve")
@click.option("--http", type=read_address, metavar="HOST:PORT", default=str(HTTP_ADDRESS), show_default=True)
@click.option("--sql", type=read_address, metavar="HOST:PORT", default=str(SQL_ADDRESS), show_default=True)
@click.option("--tls-cert", type=_FILE, help="A PEM certificate and its chain. Both doors then require TLS.")
@click.option("--tls-key", type=_FILE, help="Its PEM key, unless that is in the same file.")
@click.option(
    "--tls-in-front", is_flag=True, help="A proxy ends TLS, so any address may be served without it."
)
@with_home
def command(
    home: Home, http: Address, sql: Address, tls_cert: Path | None, tls_key: Path | None, tls_in_front: bool
) -> None:
    """Serve the PostgreSQL protocol and HTTP, until SIGTERM or Ctrl-C. Port 0 takes any free port.

    The policy is reloaded when one of its files changes, and on SIGHUP.
    """
    tls = tls_for((http, sql), tls_cert, tls_key, tls_in_front)
    run(until_stopped(_serve(home, sql, http, tls)))


async def _serve(home: Home, sql: Address, http: Address, tls: ssl.SSLContext | None) -> None:
    if sys.platform != "win32":
        # One that comes before the gateway is up must not end it. The change is seen all the same.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    reading = Reading()
    policy = load_policy(home.policy, reading)
    for warning in policy.warnings:
        notice(f"warning: {warning}")
    async with open_gateway(policy, State.open(home.state)) as gateway:
        reloader = Reloader(gateway, home.policy, reading)
        if sys.platform != "win32":
            asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.ask)
        await asyncio.to_thread(gateway.state.check)
        try:
            await gateway.check()
        except Fault as fault:
            notice(f"warning: {fault.message}; its queries will fail until it is back")
        async with listening(gateway, sql, http, tls) as (sql, http):
            notice(f"Listening: SQL on {sql}, HTTP on {'https' if tls else 'http'}://{http}")
            await reloader.run()


@asynccontextmanager
async def listening(
    gateway: Gateway, sql: Address, http: Address, tls: ssl.SSLContext | None
) -> AsyncIterator[tuple[Address, Address]]:
    """Opens both doors, and gives the addresses that they got."""
    _allow_many_sockets()
    async with AsyncExitStack() as doors:
        bound = []
        for serve, address in (pgwire.serve, sql), (http_server.serve, http):
            try:
                server = await serve(gateway, *address, tls)
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno else error
                raise click.ClickException(f"cannot listen on {address}: {cause}") from None
            doors.push_async_callback(server.close)
            bound.append(address._replace(port=server.port))
        await doors.enter_async_context(open_to_parties(gateway))
        # What is loaded by now lives as long as the process, so collections need not walk it.
        gc.freeze()
        yield bound[0], bound[1]


async def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM or Ctrl-C cancels `work`, once, so that nothing interrupts it while it closes its things."""
    task = asyncio.create_task(work)
    for number in signal.SIGTERM, signal.SIGINT:
        # Windows has no such handlers; there, Ctrl-C cancels this task and with it the work.
        with suppress(NotImplementedError):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        await task


def _allow_many_sockets() -> None:
    """The usual limit of 1,024 open files is fewer than the clients that a gateway can hold."""
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(
                resource.RLIMIT_NOFILE, (10_240 if most == resource.RLIM_INFINITY else most, most)
            )
