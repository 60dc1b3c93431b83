"""How a job begins: one party proposes it to all the others, who must know the same parties and terms."""

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Callable
from importlib.metadata import version
from time import monotonic
from typing import Final, TypeVar

from msgspec import msgpack

from louver.errors import FORBIDDEN, TOO_BIG, Refusal
from louver.joint.credentials import Credentials, credentials_of
from louver.joint.jobs import Job
from louver.joint.links import Hello, Link
from louver.joint.network import Network
from louver_policies.joint import Joint

T = TypeVar("T")

# Parties take each step of an answer side by side, so they need the same release.
VERSION: Final = version("louver")
LARGEST_PROPOSAL: Final = 16 << 20
_CONNECTING_SECONDS: Final = 10.0
# The leader's deadline comes first, as only the leader can tell who is late.
_GRACE_SECONDS: Final = 2.0


async def convene(
    joint: Joint, asker: str, kind: str, proposal: bytes, seconds: float, work: Callable[[Job], Awaitable[T]]
) -> T:
    """Proposes a job to all other parties, and runs this party's part as the leader."""
    if len(proposal) > LARGEST_PROPOSAL:
        raise Refusal(TOO_BIG, f"a joint request may have at most {LARGEST_PROPOSAL >> 20} MiB")
    began, credentials = monotonic(), await asyncio.to_thread(credentials_of, joint)
    hello = Hello(VERSION, _terms(joint), os.urandom(16), float(seconds), asker, kind, proposal)
    links: dict[str, Link] = {}

    async def dial(name: str) -> None:
        links[name] = await Link.to(joint.parties[name], credentials, min(seconds, _CONNECTING_SECONDS))

    try:
        others = (dial(name) for name in joint.parties if name != joint.party)
        for failure in await asyncio.gather(*others, return_exceptions=True):
            if failure:
                raise failure
    except BaseException:
        await asyncio.gather(*(link.close() for link in links.values()))
        raise
    for link in links.values():
        link.send(hello)
    network = Network(joint.party, joint.party, joint.parties, links)
    return await network.run(
        lambda: _working(joint, credentials, network, hello, work), seconds, monotonic() - began
    )


async def proposed(joint: Joint, link: Link) -> tuple[str, Hello] | None:
    """The party that has called, and what it proposes; None for a stranger, or if there is no proposal."""
    for party in joint.parties.values():
        if party.certificate == link.certificate and party.name != joint.party:
            try:
                hello = await asyncio.wait_for(link.receive(2 * LARGEST_PROPOSAL), _CONNECTING_SECONDS)
            except (EOFError, OSError, ValueError):
                return None
            return (party.name, hello) if isinstance(hello, Hello) else None
    return None


async def attend(
    joint: Joint, leader: str, link: Link, hello: Hello, work: Callable[[Job], Awaitable[T]]
) -> T:
    """Takes part in a job that was proposed."""
    network = Network(joint.party, leader, joint.parties, {leader: link})

    async def checked() -> T:
        if hello.version != VERSION:
            raise Refusal(FORBIDDEN, f"it runs Louver {VERSION}, and party {leader} runs {hello.version}")
        if hello.terms != _terms(joint):
            message = f"its policy and that of {leader} differ in the parties, their certificates or `people`"
            raise Refusal(FORBIDDEN, message)
        return await _working(joint, await asyncio.to_thread(credentials_of, joint), network, hello, work)

    return await network.run(checked, min(hello.seconds, joint.deadline) + _GRACE_SECONDS)


async def _working(
    joint: Joint,
    credentials: Credentials,
    network: Network,
    hello: Hello,
    work: Callable[[Job], Awaitable[T]],
) -> T:
    job = await Job.begin(joint, credentials, network, msgpack.encode(hello))
    try:
        return await work(job)
    finally:
        job.close()


def _terms(joint: Joint) -> bytes:
    parties = [(party.name, party.certificate) for party in joint.parties.values()]
    return hashlib.sha256(msgpack.encode((parties, joint.separate))).digest()
