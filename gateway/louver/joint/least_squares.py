"""Least squares over all parties' rows, of which only the solution is opened. No noise is added.

Each party forms its own normal equations exactly. Their sum would tell much about the rows, so it is solved
in shares, by `solver.py` in a child process whose only way out is through this job.
"""

import asyncio
import os
import struct
import sys
from collections.abc import Sequence
from typing import Final

import numpy as np
from msgspec import json

from louver.errors import BAD_VALUE, STORE_FAILED, TOO_BIG, Fault, Refusal
from louver.joint.jobs import Job
from louver.joint.solving import FRACTION_BITS, HEADER, OPENED_BITS, Solution, System
from louver.statistics.measures.caps import Floats

MOST_UNKNOWNS: Final = 12
# mpyc keeps a key for each majority of the parties, and those soon become very many.
MOST_PARTIES: Final = 9
# What a column's squares may add up to at one party.
LARGEST_SQUARES: Final = 1e16


async def solve(job: Job, names: Sequence[str], rows: Floats) -> list[float]:
    """The x that best gives each row's last column from the others, which `names` names."""
    if not 1 <= len(names) <= MOST_UNKNOWNS or job.count > MOST_PARTIES:
        message = f"least squares takes 1 to {MOST_UNKNOWNS} unknowns and at most {MOST_PARTIES} parties"
        raise Refusal(TOO_BIG, message, "Its query gives a column for each unknown, and then the target.")
    system = System(job.parties.index(job.me), job.count, await job.apart(_normal_equations, rows))
    for party, theirs in (await job.exchange(list(names), list[str])).items():
        if theirs != list(names):
            raise Refusal(BAD_VALUE, f"parties {job.me} and {party} differ in the names of their unknowns")
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "louver.joint.solver"),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env={name: value for name, value in os.environ.items() if not name.startswith(("LOUVER_", "MPYC_"))},
    )
    try:
        solution = await _relay(job, child, system)
    finally:
        if child.returncode is None:
            child.kill()
        await child.wait()
    if solution.dependent is not None:
        message = f"the rows do not determine {names[solution.dependent]}"
        raise Refusal(BAD_VALUE, message, "Its column is next to zero, or follows from those before it.")
    return [round(value / 2**OPENED_BITS, 6) + 0.0 for value in solution.values]


def _normal_equations(rows: Floats) -> list[list[str]]:
    with np.errstate(over="ignore", invalid="ignore"):
        if not (np.square(rows).sum(0) <= LARGEST_SQUARES).all():
            message = f"the squares of a column must be finite, and add up to at most {LARGEST_SQUARES:.0e}"
            raise Refusal(BAD_VALUE, message, "Use larger units, or take an agreed centre away.")
    exact = np.frompyfunc(round, 1, 1)(np.ldexp(rows, FRACTION_BITS // 2))
    return [[str(cell) for cell in row] for row in exact[:, :-1].T @ exact]


async def _relay(job: Job, child: asyncio.subprocess.Process, system: System) -> Solution:
    """Passes the child's messages to and fro. An empty one is a party's last."""
    stdin, stdout = child.stdin, child.stdout
    assert stdin and stdout

    def pass_in(number: int, body: bytes) -> None:
        if not stdin.is_closing():
            stdin.write(struct.pack(HEADER, number, len(body)) + body)

    async def inward(party: str) -> None:
        while body := await job.receive(party):
            pass_in(job.parties.index(party), body)

    async def outward() -> Solution:
        while True:
            try:
                number, size = struct.unpack(HEADER, await stdout.readexactly(struct.calcsize(HEADER)))
                body = await stdout.readexactly(size)
            except EOFError:
                raise Fault(STORE_FAILED, "the process that solves the equations has failed") from None
            if number == system.party:
                for party in job.others:
                    job.send(party, b"")
                return json.decode(body, type=Solution)
            job.send(job.parties[number], body)

    pass_in(system.party, json.encode(system))
    try:
        async with asyncio.TaskGroup() as tasks:
            solved = tasks.create_task(outward())
            for party in job.others:
                tasks.create_task(inward(party))
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return solved.result()
