"""One worker of `louver serve --workers`. Its arguments are two sockets: its line, and one for connections.

It ends with its supervisor, however that ends.
"""

import asyncio
import io
import os
import signal
import socket
import sys
from contextlib import redirect_stderr, suppress
from functools import partial

import click

from louver.cli.doors import Doors
from louver.cli.lines import PATIENCE, Line
from louver.cli.opening import beside, run
from louver.cli.printing import notice, report
from louver.cli.serving import Orders, serving
from louver.guard.homes import Homes
from louver.pipeline.rationing import Rationed
from louver.state.master import SHARES_VARIABLE


async def work(plug: socket.socket, arrivals: socket.socket) -> None:
    line, orders, loop = await Line.over(plug), Orders(), asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGTERM, orders.stop.set)
    line.calls = {
        "reload": orders.reload.set,
        "stop": orders.stop.set,
        "hurry": orders.hurry.set,
        "metrics": list,
    }

    async def listen() -> None:
        await line.listen()
        orders.stop.set()
        orders.hurry.set()

    async with beside(listen()):
        if (given := await line.ask("setup", seconds=60)) is None:
            return
        setup, shares = given
        if shares:
            os.environ[SHARES_VARIABLE] = shares
        try:
            async with serving(setup, orders, partial(line.ask, "cancel", seconds=2 * PATIENCE)) as service:
                metrics = service.gateway.metrics
                metrics.of_all = Rationed(partial(line.ask, "metrics", seconds=2 * PATIENCE))
                service.reloader.applied = partial(line.tell, "serving")
                service.gateway.guard.homes = Homes(partial(line.ask, "watch"))
                line.calls = {
                    **line.calls,
                    "cancel": service.doors.sql.cancel,
                    "metrics": metrics.families,
                    "watch": lambda seen: service.gateway.latest.classifiers.watch.observe(*seen),
                }
                arrivals.setblocking(False)
                loop.add_reader(arrivals, _receive, arrivals, service.doors)
                line.tell("ready", service.warnings)
                await orders.stop.wait()
                await line.ask("leaving")
                _receive(arrivals, service.doors)
                loop.remove_reader(arrivals)
            # So that the supervisor has its last counts.
            await line.ask("metrics")
        except Exception as error:
            await line.ask("failed", _told(error))


def _receive(arrivals: socket.socket, doors: Doors) -> None:
    """Each byte is a door's number, and brings a connection unless this process is out of files."""
    with suppress(OSError):
        while (message := socket.recv_fds(arrivals, 1, 1))[0]:
            for descriptor in message[1]:
                os.set_inheritable(descriptor, False)
                doors.take(message[0][0], socket.socket(fileno=descriptor))
        asyncio.get_running_loop().remove_reader(arrivals)


def _told(error: Exception) -> str:
    with redirect_stderr(io.StringIO()) as text:
        notice(f"error: {error}") if isinstance(error, click.ClickException) else report(error)
    return text.getvalue().rstrip()


if __name__ == "__main__":
    # A terminal sends these to every process. The supervisor blocked them, and passes on what they mean.
    for number in signal.SIGINT, signal.SIGHUP:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    plugs = [socket.socket(fileno=int(argument)) for argument in sys.argv[1:]]
    for one in plugs:
        one.set_inheritable(False)
    run(work(*plugs))
