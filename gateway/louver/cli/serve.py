"""`louver serve`. Nothing crosses a network in clear unless the operator says that TLS ends in front."""

import asyncio
import signal
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import click

from louver.cli.addresses import HTTP_ADDRESS, SQL_ADDRESS, Address, read_address, tls_for
from louver.cli.doors import accepting, address_of, allow_many_sockets, bound, open_doors
from louver.cli.opening import run
from louver.cli.options import Home, with_home
from louver.cli.printing import notice
from louver.cli.serving import Orders, Setup, serving
from louver.cli.supervisor import supervising
from louver.pipeline import Gateway
from louver_policies.reading import Reading

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("serve")
@click.option("--http", type=read_address, metavar="HOST:PORT", default=str(HTTP_ADDRESS), show_default=True)
@click.option("--sql", type=read_address, metavar="HOST:PORT", default=str(SQL_ADDRESS), show_default=True)
@click.option(
    "--workers", type=click.IntRange(1, 256), metavar="N", default=1,
    help="How many processes serve; one keeps about one core busy.  [default: 1]",
)  # fmt: skip
@click.option("--tls-cert", type=_FILE, help="A PEM certificate and its chain. Both doors then require TLS.")
@click.option("--tls-key", type=_FILE, help="Its PEM key, unless that is in the same file.")
@click.option(
    "--tls-in-front", is_flag=True, help="A proxy ends TLS, so any address may be served without it."
)
@with_home
def command(
    home: Home,
    http: Address,
    sql: Address,
    workers: int,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_in_front: bool,
) -> None:
    """Serve the PostgreSQL protocol and HTTP. Port 0 takes any free port.

    SIGTERM or Ctrl-C stops it, once what is running has ended or 30 seconds have passed. The policy and
    the certificate are reloaded when one of their files changes, and on SIGHUP.
    """
    tls_for((http, sql), tls_cert, tls_key, tls_in_front)
    run(_serve(Setup(home, tls_cert, tls_key, Reading()), sql, http, workers))


async def _serve(setup: Setup, sql: Address, http: Address, workers: int) -> None:
    (orders := Orders()).from_signals()
    allow_many_sockets()
    async with supervising(setup, orders, workers) if workers > 1 else serving(setup, orders) as service:
        for warning in service.warnings:
            notice(f"warning: {warning}")
        with bound([sql, http]) as listeners:
            async with accepting(listeners, service.take):
                sql, http = map(address_of, listeners)
                notice(f"Listening: SQL on {sql}, HTTP on {'https' if setup.tls_cert else 'http'}://{http}")
                await orders.stop.wait()


@asynccontextmanager
async def listening(gateway: Gateway, sql: Address, http: Address) -> AsyncIterator[tuple[Address, Address]]:
    """Opens both doors of a gateway that is at hand, without TLS, and gives the addresses that they got."""
    allow_many_sockets()
    with bound([sql, http]) as listeners:
        async with open_doors(gateway) as doors, accepting(listeners, doors.take):
            yield address_of(listeners[0]), address_of(listeners[1])


async def until_stopped(work: Coroutine[Any, Any, None]) -> None:
    """SIGTERM or Ctrl-C cancels `work`, once, so that nothing interrupts it while it closes its things."""
    task = asyncio.create_task(work)
    for number in signal.SIGTERM, signal.SIGINT:
        asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        await task
