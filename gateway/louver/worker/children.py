"""The processes that do the jobs, as Pyfhel holds the interpreter's lock and a job may have to be stopped.

A child does one job at a time. It is killed if nobody waits for that job any more, and it ends when the
worker does, as its input closes.
"""

import asyncio
import os
import struct
import sys
from contextlib import suppress
from pathlib import Path
from typing import Final

import msgspec

from louver.errors import STORE_FAILED, Fault

KEY_VARIABLE: Final = "LOUVER_WORKER_KEY"
LENGTH: Final = struct.Struct("<Q")

_BUFFER: Final = 16 << 20


class Order(msgspec.Struct):
    job: str
    user: str
    name: str
    body: bytes


class Result(msgspec.Struct):
    """The status and the body of the HTTP reply."""

    status: int
    body: bytes


def framed(message: Order | Result) -> tuple[bytes, bytes]:
    data = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(data)), data


class Children:
    def __init__(self, state: Path, models: Path, most: int) -> None:
        self._command = (sys.executable, "-P", "-m", "louver.worker.child", str(state), str(models))
        self._turns = asyncio.Semaphore(most)
        self._idle: list[asyncio.subprocess.Process] = []

    async def warm(self) -> None:
        """Starts a child now, so that the first job need not wait for imports."""
        self._idle.append(await self._start())

    async def run(self, order: Order) -> Result:
        async with self._turns:
            self._idle = [child for child in self._idle if child.returncode is None]
            child = self._idle.pop() if self._idle else await self._start()
            try:
                result = await _ask(child, order)
            except BaseException:
                await _stop(child)
                raise
            self._idle.append(child)
            return result

    async def close(self) -> None:
        await asyncio.gather(*map(_stop, self._idle))

    async def _start(self) -> asyncio.subprocess.Process:
        pipe, environment = asyncio.subprocess.PIPE, os.environ | {KEY_VARIABLE: "", "OMP_NUM_THREADS": "1"}
        return await asyncio.create_subprocess_exec(
            *self._command, stdin=pipe, stdout=pipe, limit=_BUFFER, env=environment, start_new_session=True
        )


async def _ask(child: asyncio.subprocess.Process, order: Order) -> Result:
    if child.stdin is None or child.stdout is None:
        raise RuntimeError("a child has no pipes")
    try:
        for piece in framed(order):
            child.stdin.write(piece)
        await child.stdin.drain()
        (length,) = LENGTH.unpack(await child.stdout.readexactly(LENGTH.size))
        return msgspec.msgpack.decode(await child.stdout.readexactly(length), type=Result)
    except (ConnectionError, asyncio.IncompleteReadError):
        raise Fault(
            STORE_FAILED, "the process doing this job died", "Nothing stored earlier is lost."
        ) from None


async def _stop(child: asyncio.subprocess.Process) -> None:
    with suppress(ProcessLookupError):
        child.kill()
    await child.wait()
