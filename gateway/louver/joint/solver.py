"""Solves the sum of the parties' normal equations with mpyc. It is run as a child process, never imported.

mpyc reads the command line when it is imported, listens on every interface, believes a peer that gives its
own number, unpickles what peers send, and waits for ever. Here it has no socket: its messages go through the
gateway, which knows whose they are and kills this process at the deadline. Its `pickle` is taken away.

The elimination opens one bit for each unknown, whether it is determined, and then the rounded solution.
"""

import asyncio
import math
import os
import struct
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Final

from msgspec import json

from louver.joint.solving import FRACTION_BITS, HEADER, OPENED_BITS, Solution, System

_STATISTICAL_BITS: Final = 64
_PRODUCT_BITS: Final = 3 * FRACTION_BITS
# A pivot must keep this part of what it was, and be no smaller than the second.
_LEAST_PART: Final = 2.0**-44
_LEAST_PIVOT: Final = 2.0**-50
# Above what a column's squares may add up to at all parties.
_LARGEST_PIVOT: Final = 2.0**57


class _Pipe:
    """What mpyc takes for its connection to a party."""

    def __init__(self, party: int) -> None:
        self._party = party

    def write(self, body: bytes) -> None:
        sys.stdout.buffer.write(struct.pack(HEADER, self._party, len(body)) + body)
        sys.stdout.buffer.flush()

    def writelines(self, parts: Iterable[bytes]) -> None:
        self.write(b"".join(parts))


def _frame() -> tuple[int, bytes]:
    if not (header := sys.stdin.buffer.read(struct.calcsize(HEADER))):
        os._exit(1)
    party, size = struct.unpack(HEADER, header)
    return party, sys.stdin.buffer.read(size)


def _listen(loop: asyncio.AbstractEventLoop, exchangers: Mapping[int, Any]) -> None:
    def deliver(party: int, body: bytes) -> None:
        if exchangers[party].peer_pid is None and body[:2] != party.to_bytes(2, "little"):
            raise ValueError("a party gave the number of another")
        exchangers[party].data_received(body)

    while True:
        loop.call_soon_threadsafe(deliver, *_frame())


async def _connect(mpc: Any) -> None:
    from mpyc.asyncoro import MessageExchanger

    loop = asyncio.get_running_loop()
    loop.set_exception_handler(lambda *_: os._exit(1))
    for party in mpc.parties:
        party.protocol = loop.create_future() if party.pid == mpc.pid else None
    others = [party.pid for party in mpc.parties if party.pid != mpc.pid]
    exchangers = {pid: MessageExchanger(mpc, pid if pid > mpc.pid else None) for pid in others}
    for pid, exchanger in exchangers.items():
        exchanger.connection_made(_Pipe(pid))
    threading.Thread(target=_listen, args=(loop, exchangers), daemon=True).start()
    await mpc.parties[mpc.pid].protocol


def _rough_truncation(mpc: Any, number: Any) -> Any:
    """Takes the place of mpyc's, which follows every product, for two reasons.

    For a vector, mpyc's mask is as wide as a factor and not as a product, which leaves large numbers few of
    their bits of statistical security. And it builds the mask's low part bit by bit, which is most of the
    work. Here each set of parties that shares a key adds a whole low part, and each may add one to the last
    of FRACTION_BITS.
    """
    sets = math.comb(len(mpc.parties), mpc.threshold)

    async def truncated(given: Any, f: int = FRACTION_BITS, **_: int) -> Any:
        many = isinstance(given, list)
        await mpc.returnType(number if isinstance(given, number) else asyncio.Future)
        products = given if many else [await mpc.gather(given) if isinstance(given, number) else given]
        low, high = (
            mpc._randoms(number.field, len(products), bound)
            for bound in (sets << f, 1 << _PRODUCT_BITS + _STATISTICAL_BITS - f)
        )
        blurred = [product + part for product, part in zip(products, low, strict=True)]
        masks = [(part.value << f) + (1 << _PRODUCT_BITS - 1) for part in high]
        opened = await mpc.output([one + mask for one, mask in zip(blurred, masks, strict=True)])
        cut = [(one - seen.value % (1 << f)) >> f for one, seen in zip(blurred, opened, strict=True)]
        return cut if many else cut[0]

    # mpyc would take it for the secure type of the result.
    del truncated.__annotations__["return"]
    return mpc.coroutine(truncated)


def _reciprocal(pivot: Any) -> Any:
    """1 / pivot. mpyc's own division takes the pivot apart into bits, in six times the messages.

    Three secret comparisons bring a guess to within a factor of 2^14. Each step of Newton's method then
    doubles the guess or, once it is near, its correct bits.
    """
    guess = type(pivot)(1 / _LARGEST_PIVOT)
    for bits in 54, 27, 14:
        guess *= 1 + (guess * pivot < 2.0**-bits) * (2**bits - 1)
    for _ in range(14 + 7):
        guess *= 2 - guess * pivot
    return guess


async def _solve(mpc: Any, equations: list[list[str]]) -> Solution:
    await _connect(mpc)
    # With any other split of the bits, mpyc divides wrongly.
    number = mpc.SecFxp(2 * FRACTION_BITS, FRACTION_BITS)
    exact, mpc.trunc = mpc.trunc, _rough_truncation(mpc, number)
    rows = []
    for equation in equations:
        shared = mpc.input([number(number.field(int(cell)), integral=False) for cell in equation])
        rows.append([mpc.sum(list(cells)) for cells in zip(*shared, strict=True)])
    floors = [row[i] * _LEAST_PART + _LEAST_PIVOT for i, row in enumerate(rows)]
    reduced = []
    for position, floor in enumerate(floors):
        (pivot, *rest), *rows = rows
        if not await mpc.output(pivot > floor):
            return Solution([], position)
        reduced.append(scaled := mpc.scalar_mul(_reciprocal(pivot), rest))
        rows = [mpc.vector_sub(others, mpc.scalar_mul(first, scaled)) for first, *others in rows]
    unknowns: list[Any] = []
    for *factors, target in reversed(reduced):
        unknowns.insert(0, target - mpc.in_prod(factors, unknowns) if factors else target)
    rounded = exact(unknowns, FRACTION_BITS - OPENED_BITS)
    return Solution([value.signed_() for value in await mpc.output(rounded, raw=True)])


def _main() -> None:
    system = json.decode(_frame()[1], type=System)
    sys.argv[1:] = [f"-M{system.parties}", f"-I{system.party}", f"-K{_STATISTICAL_BITS}"]
    sys.argv += ["--no-log", "--no-numpy", "--no-uvloop", "--mix32-64bit"]
    from mpyc import runtime

    del runtime.pickle
    _Pipe(system.party).write(json.encode(runtime.mpc.run(_solve(runtime.mpc, system.equations))))
    os._exit(0)


if __name__ == "__main__":
    _main()
