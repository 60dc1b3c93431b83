"""Carries one job's messages, and ends the job at every party once it fails at any.

The party that was asked leads: it dials the others, and relays what they send each other. So it need not
listen, and it sees at once who is lost. Whatever ends a job early, the error names the party that caused it.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Any, Final, TypeVar

from louver.errors import CANCELED, STORE_DOWN, Fault, LouverError, Refusal
from louver.joint.links import LONGEST_TEXT, Done, Link, Message, Ping, Stop

T = TypeVar("T")

OUT_OF_PROTOCOL: Final = "08P01"
# So much of the time is left when the leader asks who is still there.
_LAST_CALL: Final = 0.1


def garbled(party: str) -> Fault:
    return Fault(OUT_OF_PROTOCOL, f"party {party} sent a message that does not belong in this job")


def stop_for(error: BaseException) -> Stop:
    if isinstance(error, asyncio.CancelledError):
        return Stop(False, CANCELED, "the job was cancelled", None)
    if not isinstance(error, LouverError):
        return Stop(False, "XX000", "internal error", None)
    # Room is left for the name of the party.
    message, hint = (
        text.replace("\0", "")[: LONGEST_TEXT // 2] for text in (error.message, error.hint or "")
    )
    return Stop(isinstance(error, Refusal), error.sqlstate, message, hint or None)


class Network:
    """The leader has a link to each other party, and each of those has one to the leader."""

    def __init__(self, me: str, leader: str, parties: Collection[str], links: Mapping[str, Link]) -> None:
        self.me, self.leader, self._links = me, leader, links
        self._inboxes: dict[str, asyncio.Queue[bytes | None]] = {
            p: asyncio.Queue() for p in parties if p != me
        }
        self._awaited: set[str] = set()
        self._silent: set[str] = set()
        self._working = set(links)
        self._ended: asyncio.Future[LouverError] = asyncio.get_running_loop().create_future()

    def check(self) -> None:
        """Raises what ended the job, if it has ended. Any thread may ask."""
        if self._ended.done():
            raise self._ended.result()

    def send(self, party: str, body: bytes) -> None:
        self._links[party if self.me == self.leader else self.leader].send(
            Message(self.me if self.me == self.leader else party, body)
        )

    async def receive(self, party: str) -> bytes:
        self.check()
        self._awaited.add(party)
        body = await self._inboxes[party].get()
        self._awaited.discard(party)
        self.check()
        if body is None:
            raise Fault(OUT_OF_PROTOCOL, f"party {party} left the job before its end")
        return body

    async def run(self, work: Callable[[], Awaitable[T]], seconds: float, spent: float = 0) -> T:
        """What `work` gives, once every party has finished its own. Of the `seconds`, some may be `spent`."""
        readers = [asyncio.create_task(self._read(*pair)) for pair in self._links.items()]

        async def whole() -> T:
            result = await work()
            if self.me == self.leader:
                self._awaited = self._working
                await asyncio.wait(readers)
                self.check()
            return result

        task = asyncio.create_task(whole())
        tasks = [task, asyncio.create_task(self._watch(seconds, spent)), *readers]
        try:
            either: list[asyncio.Future[Any]] = [task, self._ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                self.check()
            result = task.result()
            if self.me != self.leader:
                self._links[self.leader].send(Done())
                # To hang up first could cut off what is still on its way.
                await asyncio.wait([self._ended])
            return result
        except BaseException as error:
            self._tell(error)
            raise
        finally:
            self._end(Fault(CANCELED, "the job has ended"))
            for each in tasks:
                each.cancel()
            await asyncio.gather(
                *tasks, *(link.close() for link in self._links.values()), return_exceptions=True
            )

    def _tell(self, error: BaseException) -> None:
        stop, own = stop_for(error), not (self._ended.done() and error is self._ended.result())
        if own and self.me == self.leader:
            stop.message = _blamed(self.me, stop)
        for link in self._links.values():
            link.send(stop)

    def _end(self, error: LouverError) -> None:
        if not self._ended.done():
            self._ended.set_result(error)
            for inbox in self._inboxes.values():
                inbox.put_nowait(None)

    async def _read(self, party: str, link: Link) -> None:
        leads = self.me == self.leader
        try:
            while True:
                match await link.receive():
                    case Message(to, body) if leads and to == self.me:
                        self._inboxes[party].put_nowait(body)
                    case Message(to, body) if leads and to in self._links:
                        self._links[to].send(Message(party, body))
                    case Message(sender, body) if not leads and sender in self._inboxes:
                        self._inboxes[sender].put_nowait(body)
                    case Ping() if leads:
                        self._silent.discard(party)
                    case Ping():
                        link.send(Ping())
                    case Done() if leads:
                        self._working.discard(party)
                        return self._inboxes[party].put_nowait(None)
                    case Stop(refused, sqlstate, message, hint) as stop:
                        text = _blamed(party, stop) if leads else message
                        return self._end((Refusal if refused else Fault)(sqlstate, text, hint))
                    case _:
                        return self._end(garbled(party))
        except ValueError:
            self._end(garbled(party))
        except (EOFError, OSError):
            if link.received:
                self._end(Fault(STORE_DOWN, f"party {party} was lost in the middle of the job"))
            else:
                hint = f"Is it running, and does its policy list this certificate for {self.me}?"
                self._end(Fault(STORE_DOWN, f"party {party} hung up before the job began", hint))

    async def _watch(self, seconds: float, spent: float) -> None:
        await asyncio.sleep(seconds * (1 - _LAST_CALL) - spent)
        if self.me == self.leader:
            # A party that is awaited may itself be waiting, for one that hangs.
            self._silent = set(self._links)
            for link in self._links.values():
                link.send(Ping())
        await asyncio.sleep(seconds * _LAST_CALL)
        late = " and ".join(sorted(self._silent & self._working or self._awaited or {self.me}))
        self._end(
            Fault(CANCELED, f"the job passed its deadline of {seconds:.3g} s, waiting for party {late}")
        )


def _blamed(party: str, stop: Stop) -> str:
    return f"party {party} {'refused' if stop.refused else 'failed'}: {stop.message}"[:LONGEST_TEXT]
