"""Jobs between the gateways of a joint source: leading one, and the door at which the others are called.

What another party asks is planned, limited, charged and recorded as a request of the local user whom the
policy gives that party. Nothing is done for a certificate that the present policy does not list.
"""

from __future__ import annotations

import asyncio
import os
import ssl
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, TypeVar

from msgspec import Struct, msgpack

from louver.errors import FORBIDDEN, SPENT, UNSUPPORTED, Fault, LouverError, Refusal
from louver.joint.credentials import MISCONFIGURED, credentials_of
from louver.joint.jobs import Job
from louver.joint.links import Hello, Link
from louver.joint.meeting import attend, convene, proposed
from louver.joint.network import garbled, stop_for
from louver.pipeline.bugs import shown
from louver_policies.joint import JOBS, Joint

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway
    from louver.pipeline.session import Session

Proposal = TypeVar("Proposal")
T = TypeVar("T")

MOST_JOBS: Final = 64
_HANDSHAKE_SECONDS: Final = 10


@dataclass(frozen=True)
class Work(Generic[Proposal, T]):
    """A kind of job. `take_part` runs at every party, on a proposal of that type."""

    kind: str
    proposal: type[Proposal]
    take_part: Callable[[Session, Job, Proposal], Awaitable[T]]


class JointRecord(Struct, omit_defaults=True):
    """`asker` is the user at the leading party, as that party claims. A failure adds a second record."""

    kind: Literal["joint"]
    job: str
    user: str
    source: str
    leader: str
    asker: str
    address: str | None
    error: str | None = None


def joint_of(session: Session) -> Joint:
    if (joint := session.open_source.policy.joint) is None:
        raise Refusal(UNSUPPORTED, f"source {session.source} is not joint", "Its policy lists no parties.")
    return joint


async def lead(
    session: Session, work: Work[Proposal, T], proposal: Proposal, seconds: float | None = None
) -> T:
    """Runs a job at all parties, and gives this party's result. `seconds` may bring its deadline forward."""
    joint, user = joint_of(session), session.caller.user
    _allow(joint, work.kind)
    record = JointRecord("joint", work.kind, user, session.source, joint.party, user, session.address)
    async with _recorded(session.gateway, record):
        return await convene(
            joint,
            user,
            work.kind,
            msgpack.encode(proposal),
            min(joint.deadline, seconds or joint.deadline),
            lambda job: work.take_part(session, job, proposal),
        )


class Door:
    """Where the other parties of one source call. `works` loads each kind of job that they may propose."""

    def __init__(
        self, gateway: Gateway, source: str, works: Mapping[str, Callable[[], Work[Any, Any]]]
    ) -> None:
        self._gateway, self._source, self._works = gateway, source, works
        self._calls: set[asyncio.Task[None]] = set()
        self._running: Counter[str] = Counter()

    @asynccontextmanager
    async def listening(self, joint: Joint, reuse_port: bool = False) -> AsyncIterator[None]:
        context = (await asyncio.to_thread(credentials_of, joint)).server
        context.sni_callback = self._present_certificates
        try:
            server = await asyncio.start_server(
                self._called, *joint.listen, ssl=context, ssl_handshake_timeout=_HANDSHAKE_SECONDS,
                reuse_port=reuse_port,
            )  # fmt: skip
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            message = (
                f"cannot listen for the parties of {self._source} on {joint.listen[0]}:{joint.listen[1]}"
            )
            raise Fault(MISCONFIGURED, f"{message}: {cause}", "Set the source's joint.listen.") from None
        try:
            yield
        finally:
            server.close()
            for call in self._calls:
                call.cancel()
            await asyncio.gather(*self._calls, return_exceptions=True)

    def _present(self) -> tuple[Gateway, Joint | None]:
        gateway = self._gateway.latest
        source = gateway.policy.sources.get(self._source)
        return gateway, source.joint if source else None

    def _present_certificates(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        """Uses the latest policy's certificates for each handshake, so that a reload can replace them."""
        if joint := self._present()[1]:
            with suppress(Fault):
                connection.context = credentials_of(joint).server

    def _called(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._calls.add(call := asyncio.create_task(self._answer(Link(reader, writer))))
        call.add_done_callback(self._calls.discard)

    async def _answer(self, link: Link) -> None:
        gateway, joint = self._present()
        try:
            if joint and (call := await proposed(joint, link)):
                await self._follow(gateway, joint, link, *call)
        except Exception as error:
            shown(error)
        finally:
            await link.close()

    async def _follow(self, gateway: Gateway, joint: Joint, link: Link, leader: str, hello: Hello) -> None:
        user, kind = joint.parties[leader].user or "", hello.kind if hello.kind in self._works else "unknown"

        async def take_part(job: Job) -> None:
            if self._running[leader] > MOST_JOBS:
                raise Refusal(SPENT, f"{MOST_JOBS} jobs of party {leader} are running already")
            if kind not in self._works:
                raise Refusal(UNSUPPORTED, "it knows no such kind of job")
            _allow(joint, kind)
            work = await job.apart(self._works[kind])
            try:
                proposal = msgpack.decode(hello.proposal, type=work.proposal)
            except (ValueError, RecursionError):
                raise garbled(leader) from None
            session = gateway.session(user, source=self._source, door="joint", address=link.address)
            await work.take_part(session, job, proposal)

        self._running[leader] += 1
        try:
            async with _recorded(
                gateway, JointRecord("joint", kind, user, self._source, leader, hello.asker, link.address)
            ):
                await attend(joint, leader, link, hello, take_part)
        finally:
            self._running[leader] -= 1


def _allow(joint: Joint, kind: str) -> None:
    if kind in JOBS and kind not in joint.jobs:
        raise Refusal(FORBIDDEN, f"the policy does not list {kind} among the joint source's jobs")


@asynccontextmanager
async def _recorded(gateway: Gateway, record: JointRecord) -> AsyncIterator[None]:
    gateway.state.audit.write(record)
    try:
        yield
    except (Exception, asyncio.CancelledError) as error:
        record.error = stop_for(error).sqlstate
        with suppress(LouverError):
            gateway.state.audit.write(record)
        raise
