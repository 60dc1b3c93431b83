"""Keeps N workers running, and deals connections out to them in turn. It never reads a connection.

A new worker starts from the policy that was last served, whatever the files hold by then, and so is as
cautious about a half-written file as the others.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Final

import click
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from louver.cli.doors import NAMES
from louver.cli.lines import Line
from louver.cli.opening import beside
from louver.cli.printing import notice
from louver.cli.serving import CLOSING_SECONDS, DRAIN_SECONDS, Orders, Setup, first_of
from louver.logs import log
from louver.pipeline.metrics import added_up, as_text
from louver.state import State
from louver.state.master import SHARES_VARIABLE
from louver_policies.loading import load_policy
from louver_policies.reading import Reading

_COUNT_SECONDS: Final = 1.0
_LONGEST_PAUSE: Final = 5.0
_MOST_HOMES: Final = 100_000


@dataclass(eq=False)
class _Worker:
    """`metrics` are the last that it gave. It is `silent` if it gave none when last asked."""

    line: Line
    arrivals: socket.socket
    metrics: list[Metric] = field(default_factory=list)
    silent: bool = False


class Supervisor:
    """`failure` says why one of the first workers did not start."""

    def __init__(self, setup: Setup, orders: Orders, count: int, shares: str | None) -> None:
        self.warnings: list[str] = []
        self.started = asyncio.Event()
        self.failure: str | None = None
        self._setup, self._orders, self._count, self._shares = setup, orders, count, shares
        self._workers: list[_Worker] = []
        self._turns = [deque[_Worker]() for _ in NAMES]
        # What workers that have ended had counted, so that no total ever goes down.
        self._counted: list[Metric] = []
        self._homes: dict[str, _Worker] = {}
        self._restarts = 0
        self._process = ProcessCollector(registry=None)

    def take(self, door: int, plug: socket.socket) -> bool:
        turns = self._turns[door]
        for worker in sorted(turns, key=lambda worker: worker.silent):
            with suppress(OSError):
                socket.send_fds(worker.arrivals, [bytes([door])], [plug.fileno()])
                plug.close()
                turns.remove(worker)
                turns.append(worker)
                return True
        return False

    def tell(self, order: str) -> None:
        for worker in self._workers:
            worker.line.tell(order)

    async def keep_one(self) -> None:
        """Runs one worker after another, until the gateway stops."""
        pause = 0.0
        while not self._orders.stop.is_set():
            try:
                served, cause = await self._run_one()
            except OSError as error:
                served, cause = False, f"error: a worker cannot be started: {error.strerror}"
            if not self.started.is_set() and not self._orders.stop.is_set():
                self.failure = cause
                self._orders.stop.set()
            if not self._orders.stop.is_set():
                self._restarts += 1
                log().error("a worker ended, and is being replaced", cause=cause)
                pause = 0 if served else min(2 * pause + 0.25, _LONGEST_PAUSE)
                await first_of(asyncio.sleep(pause), self._orders.stop.wait())

    async def keep_count(self) -> None:
        """So that a worker that is killed takes little with it."""
        while True:
            await asyncio.sleep(_COUNT_SECONDS)
            await self._gather()

    async def _run_one(self) -> tuple[bool, str]:
        """Whether it came to serve, and why it ended."""
        (plug, their_plug), (arrivals, their_arrivals) = socket.socketpair(), socket.socketpair()
        with their_plug, their_arrivals:
            process = _start(their_plug.fileno(), their_arrivals.fileno())
        arrivals.setblocking(False)
        worker, served, cause = _Worker(await Line.over(plug), arrivals), False, ""

        def ready(warnings: list[str]) -> None:
            nonlocal served
            served, worker.silent, self.warnings = True, False, warnings
            for turns in self._turns:
                turns.appendleft(worker)
            if len(self._turns[0]) == self._count:
                self.started.set()

        def leaving() -> None:
            for turns in self._turns:
                if worker in turns:
                    turns.remove(worker)

        def failed(text: str) -> None:
            nonlocal cause
            cause = text

        worker.line.calls = {
            "setup": lambda: None if self._orders.stop.is_set() else (self._setup, self._shares),
            "ready": ready,
            "serving": self._serving,
            "cancel": self._cancel,
            "watch": partial(self._watch, worker),
            "metrics": self._metrics,
            "leaving": leaving,
            "failed": failed,
        }
        self._workers.append(worker)
        try:
            await worker.line.listen()
        except asyncio.CancelledError:
            process.kill()
            raise
        finally:
            leaving()
            arrivals.close()
            self._workers.remove(worker)
            self._counted = added_up([*self._counted, *(m for m in worker.metrics if m.type != "gauge")])
            status = await asyncio.to_thread(process.wait)
        how = f"signal {-status}" if status < 0 else f"status {status}"
        return served, cause or f"error: a worker ended with {how}"

    def _serving(self, reading: Reading) -> None:
        self._setup = replace(self._setup, reading=reading)

    async def _cancel(self, key: bytes) -> None:
        await asyncio.gather(*(worker.line.ask("cancel", key) for worker in self._workers))

    async def _watch(self, asker: _Worker, user: str, seen: object) -> object:
        """Passes a classifier's inputs to the user's home (see `guard.homes`). None if that is the asker."""
        home = self._homes.get(user)
        if home is None or home not in self._workers:
            if len(self._homes) >= _MOST_HOMES:
                self._homes.clear()
            home = self._homes[user] = asker
        return None if home is asker or home.silent else await home.line.ask("watch", seen)

    async def _gather(self) -> None:
        async def ask(worker: _Worker) -> None:
            metrics = await worker.line.ask("metrics")
            worker.metrics, worker.silent = metrics or worker.metrics, metrics is None

        await asyncio.gather(*map(ask, self._workers))

    async def _metrics(self) -> bytes:
        await self._gather()
        own = [
            GaugeMetricFamily("louver_workers", "Workers that take connections.", len(self._turns[0])),
            CounterMetricFamily("louver_worker_restarts", "Workers that had to be replaced.", self._restarts),
            *self._process.collect(),
        ]
        return as_text(added_up([*own, *self._counted, *(m for w in self._workers for m in w.metrics)]))


@asynccontextmanager
async def supervising(setup: Setup, orders: Orders, count: int) -> AsyncIterator[Supervisor]:
    """Begins once every worker is ready, and drains them at the end."""
    # Done here first, so that an error is told once, and custodians are asked once.
    load_policy(setup.home.policy, setup.reading)
    State.open(setup.home.state).close()
    # A process's first environment can be read by others, so the shares go over the line.
    supervisor = Supervisor(setup, orders, count, os.environ.pop(SHARES_VARIABLE, None))

    async def hurry() -> None:
        await orders.hurry.wait()
        supervisor.tell("hurry")

    chores = supervisor.keep_count(), hurry(), orders.on_reload(lambda: supervisor.tell("reload"))
    async with beside(*chores), beside(*(supervisor.keep_one() for _ in range(count))) as keepers:
        try:
            await first_of(supervisor.started.wait(), orders.stop.wait())
            if supervisor.failure:
                notice(supervisor.failure)
            if not supervisor.started.is_set():
                raise click.exceptions.Exit(int(supervisor.failure is not None))
            yield supervisor
        finally:
            orders.stop.set()
            supervisor.tell("stop")
            await asyncio.wait(keepers, timeout=DRAIN_SECONDS + CLOSING_SECONDS)


def _start(*descriptors: int) -> "subprocess.Popen[bytes]":
    """-P keeps the working folder out of the path for modules."""
    command = [sys.executable, "-P", "-m", "louver.cli.supervised", *map(str, descriptors)]
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGHUP))
    try:
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=descriptors)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
