"""Counts one caller's requests, rows and time against their limits. What is refused is not counted.

A method that ends in `_at_once` is the fast path: it never waits, and returns False, with nothing changed,
if its async twin must ask the state. Only the event loop's thread may use a meter.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Collection, Iterator, Sequence
from time import time
from typing import TYPE_CHECKING, Final, Protocol

from louver.errors import Throttled
from louver.guard.detectors import PROBES, Answered, Detectors
from louver.guard.doors import subject_of
from louver.guard.ladder import Alarm
from louver.guard.leases import Lease, Need, try_again
from louver.state.allowances import Limit
from louver.state.standings import Standing, Step
from louver_policies.model import Limits, Rate, Role

if TYPE_CHECKING:
    from louver.guard import Guard

SLOW: Final = Rate(5, 5)
_NEW_ROWS: Final = "new rows"
_SLOWED: Final = "slowed requests"
_QUERY_TIME: Final = "ms of query time"
# New rows come back hourly, not by the second, so a burst gets no more than the limit.
_STEPS: Final = {_NEW_ROWS: 24}
_BATCH: Final = 16
# The detectors see this many of a user's queries in each of the guard's ticks; a flood is sampled.
# The second is for a flood that goes on, from a user who reads nothing tagged in clear.
_MOST_HEARD: Final = 256
_FEW_HEARD: Final = 16
# The fast path looks at one lease of each kind. With no limit it gets one that is never short, and with
# several limits one that always is, which sends it through all of them.
_UNLIMITED: Final = Lease(Limit("", "", 0, 0), False, math.inf)
_SEVERAL: Final = Lease(Limit("", "", 0, 0), False, -math.inf)


class Caller(Protocol):
    @property
    def user(self) -> str: ...

    @property
    def role(self) -> Role: ...


class Watch:
    """One user's detectors in this process. `clear` says that they have read a tagged column in clear.

    Queries wait in `unread`. Once `most_heard` have come in one tick, it stops `listening` until the next.
    """

    __slots__ = (
        "__weakref__", "clear", "detectors", "heard", "listening", "most_heard", "role", "rows", "unread",
    )  # fmt: skip

    def __init__(self, role: Role) -> None:
        self.role = role
        self.detectors = Detectors()
        self.unread: list[tuple[Meter, Answered]] = []
        self.listening, self.clear = True, False
        self.heard = self.rows = 0
        self.most_heard = _MOST_HEARD

    def tick(self) -> None:
        self.read()
        self.most_heard = _MOST_HEARD if self.listening or self.clear else _FEW_HEARD
        self.heard, self.listening = 0, True

    def read(self) -> None:
        unread, self.unread, now = self.unread, [], time()
        for meter, query in unread:
            self.clear |= query.statement.shows
            for finding in self.detectors.answered(query, now):
                meter.report(*finding)


class Meter:
    """`most_new_rows` is the least of the limits on them. With `timed`, queries must `begin` and `end`."""

    __slots__ = (
        "_bytes", "_guard", "_holds", "_only_bytes", "_only_requests", "_only_rows", "_payer", "_requests",
        "_rows", "_scopes", "_subjects", "_time", "most_new_rows", "role", "timed", "user", "watch",
    )  # fmt: skip

    def __init__(self, guard: Guard, caller: Caller, address: str | None, watch: Watch) -> None:
        self.user, self.role, self.watch = caller.user, caller.role, watch
        self._guard, self._holds, limits = guard, guard.holds, caller.role.limits
        self._subjects = (f"user {self.user}", *([subject_of(address)] if address else ()))
        scopes = [
            *zip(self._subjects, (limits, limits.per_address), strict=False),
            (f"role {self.role.name}", limits.per_role),
        ]
        self._scopes: list[tuple[str, Limits]] = [(subject, own) for subject, own in scopes if own]
        self._requests, self._rows, self._bytes = map(self.leases, ("requests", "rows", "bytes"))
        self._only_requests, self._only_rows, self._only_bytes = (
            _SEVERAL if leases[1:] else leases[0] if leases else _UNLIMITED
            for leases in (self._requests, self._rows, self._bytes)
        )
        self._time = self.leases("query_time", _QUERY_TIME)
        self._payer = self.user, self.leases("new_rows", _NEW_ROWS)
        self.most_new_rows = min((lease.limit.amount for lease in self._payer[1]), default=None)
        self.timed = bool(self._time) or any(self._slots("concurrent_queries"))

    def leases(self, key: str, what: str | None = None) -> tuple[Lease, ...]:
        """One for each of the user, the address and the role that has this limit."""
        rates = ((subject, getattr(limits, key)) for subject, limits in self._scopes)
        return tuple(self.lease(what or key, rate, subject) for subject, rate in rates if rate)

    def lease(self, what: str, rate: Rate, subject: str | None = None) -> Lease:
        limit = Limit(subject or self._subjects[0], what, rate.amount, rate.seconds, _STEPS.get(what, 0))
        return self._guard.leases.lease(limit, self.role.enforced)

    async def taken(self, needs: Sequence[Need], of: str = "result") -> None:
        """Raises `Throttled` unless every need is met."""
        self._judge(await self._guard.leases.taken(needs), of)

    # Requests

    def admit_at_once(self) -> bool:
        if self._holds or (only := self._only_requests).left < 1:
            return self._admit_by_each()
        only.left -= 1
        return True

    def _admit_by_each(self) -> bool:
        if self._holds and not self._holds.keys().isdisjoint(self._subjects):
            return False
        leases = self._requests
        for lease in leases:
            if lease.left < 1:
                return self._is_overlooked(lease, 1)
        for lease in leases:
            lease.left -= 1
        return True

    async def admitted(self) -> None:
        """Counts one request, or raises `Throttled`."""
        if not self.admit_at_once():
            self.refuse_if_blocked()
            slowed = [self.lease(_SLOWED, SLOW, held.subject) for held in self._held() if self.role.enforced]
            await self.taken([(lease, 1) for lease in (*self._requests, *slowed)])

    def refuse_if_blocked(self) -> None:
        for held in self._held() if self._holds else ():
            if held.step == "block":
                raise try_again(f"the guard has blocked {held.subject}", held.ends)

    def _held(self) -> list[Standing]:
        """The steps of the ladder that are in force against the user and the address."""
        return [held for held in map(self._holds.get, self._subjects) if held and held.ends > time()]

    # Rows

    def count_at_once(self, rows: int, nbytes: int) -> bool:
        if (of_rows := self._only_rows).left < rows or (of_bytes := self._only_bytes).left < nbytes:
            return self._count_by_each(rows, nbytes)
        of_rows.left -= rows
        of_bytes.left -= nbytes
        self.watch.rows += rows
        return True

    def _count_by_each(self, rows: int, nbytes: int) -> bool:
        for lease in self._rows:
            if lease.left < rows:
                return self._is_overlooked(lease, rows)
        for lease in self._bytes:
            if lease.left < nbytes:
                return self._is_overlooked(lease, nbytes)
        for lease in self._rows:
            lease.left -= rows
        for lease in self._bytes:
            lease.left -= nbytes
        self.watch.rows += rows
        return True

    async def counted(self, rows: int, nbytes: int) -> None:
        """Counts rows that are about to leave, or raises `Throttled`. A block ends an answer under way."""
        self.refuse_if_blocked()
        if not self.count_at_once(rows, nbytes):
            needs = [*((lease, rows) for lease in self._rows), *((lease, nbytes) for lease in self._bytes)]
            await self.taken(needs)
            self.watch.rows += rows

    def show_at_once(self, names: Collection[str]) -> bool:
        new_rows = self._guard.new_rows
        if new_rows.recent.issuperset(names) or new_rows.take_at_once(self._payer, names):
            return True
        return any(not lease.left and self._is_overlooked(lease, len(names)) for lease in self._payer[1])

    async def shown(self, names: Collection[str]) -> bool:
        """Counts those of the named rows that are new to the user, or raises `Throttled`.

        False where it would have, but the role is only observed.
        """
        new_rows = self._guard.new_rows
        short = None if new_rows.take_at_once(self._payer, names) else await new_rows.take(self._payer, names)
        self._judge(short)
        return short is None

    def shows_too_many(self) -> None:
        """For an answer that is past the limit on new rows whatever the user has seen."""
        lease = min(self._payer[1], key=lambda lease: lease.limit.amount)
        self._judge((lease, lease.limit.amount + 1))

    # What runs at once, and for how long

    async def entered(self, key: str, what: str) -> None:
        """Takes a place under the limit `key`, until `leave`; or raises `Throttled`."""
        slots = self._guard.slots
        places = [(subject, most, slots.enter(f"{key} of {subject}")) for subject, most in self._slots(key)]
        try:
            for subject, most, used in places:
                if not await slots.has_room(f"{key} of {subject}", used, most):
                    evidence = f"reached the limit of {most:,} {what} at once"
                    self._exceed(
                        key, Throttled(f"{subject.removeprefix('user ')} has {evidence}", 1), evidence
                    )
                    break
        except BaseException:
            self.leave(key)
            raise

    def leave(self, key: str) -> None:
        for subject, most in self._slots(key):
            self._guard.slots.leave(f"{key} of {subject}", most)

    async def begin(self) -> None:
        await self.taken([(lease, 1) for lease in self._time])
        await self.entered("concurrent_queries", "queries")

    def end(self, seconds: float) -> None:
        self.owe(self._time, 1000 * seconds - 1)
        self.leave("concurrent_queries")

    def owe(self, leases: Sequence[Lease], amount: float) -> None:
        """Charges after the fact, as for time or tokens. An overdraft holds up later requests."""
        for lease in leases:
            self._guard.leases.adjust(lease, -amount)

    def _slots(self, key: str) -> Iterator[tuple[str, int]]:
        return ((subject, most) for subject, limits in self._scopes if (most := getattr(limits, key)))

    # Evidence

    def answered(self, query: Answered) -> None:
        """Queues a query for the detectors. Call it only while the `watch` is `listening`."""
        watch = self.watch
        watch.unread.append((self, query))
        watch.heard += 1
        if watch.heard == 1:
            self._guard.listen(self.user, watch)
        elif not watch.heard % _BATCH:
            watch.listening = watch.heard < watch.most_heard
            asyncio.get_running_loop().call_soon(watch.read)

    def refused(self, sql: str, sqlstate: str) -> None:
        if sqlstate in PROBES:
            self._guard.listen(self.user, self.watch)
            self.watch.read()
            for finding in self.watch.detectors.refused(sql):
                self.report(*finding)

    def report(self, detector: str, evidence: str, most: Step = "block", least: Step = "observe") -> None:
        """One alarm about the user. `evidence` is a plain sentence with no protected value in it."""
        most = most if self.role.enforced else "observe"
        self._guard.report(Alarm(self._subjects[0], self.role.name, detector, evidence, most, least))

    def _is_overlooked(self, lease: Lease, amount: int) -> bool:
        """Whether an observed role is known to be past this limit, which is then only counted."""
        if lease.enforced or not lease.is_dry(amount):
            return False
        self._guard.excesses[self.role.name, lease.limit.what] += 1
        return True

    def _judge(self, short: Need | None, of: str = "result") -> None:
        if short:
            lease, amount = short
            if lease.limit.what == _SLOWED:
                raise try_again(f"{lease.limit.subject} is being slowed by the guard", lease.retry_at)
            refusal = lease.refusal(amount, of)
            if lease.limit.what == _NEW_ROWS:
                refusal.hint = "new_rows counts rows that show a tagged column in clear. Seen rows are free."
            self._exceed(lease.limit.what, refusal, f"reached {lease}")

    def _exceed(self, what: str, refusal: Throttled, evidence: str) -> None:
        self._guard.excesses[self.role.name, what] += 1
        self.report("limit", evidence, "observe")
        if self.role.enforced:
            raise refusal
