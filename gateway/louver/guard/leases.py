"""This process's share of each limit. The state hands it out in blocks, so most requests only subtract.

All that is used here was first taken from the state, so no number of processes can pass a limit
together. What a process holds when it is killed counts as used.
"""

import asyncio
import math
import secrets
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import time
from typing import Final
from weakref import WeakValueDictionary

from louver.errors import Fault, Throttled
from louver.state import State
from louver.state.allowances import Claim, Grant, Limit

# A process takes this part of a limit ahead.
_BLOCKS: Final = 100
# The state is not asked again for so long after it has refused, however many requests come.
_DRY_SECONDS: Final = 1.0
_PERIODS: Final = {1: "second", 60: "minute", 3600: "hour", 86400: "day", 604800: "week"}


class Lease:
    """`left` may be used without asking. An unenforced lease is for a role that is only observed."""

    __slots__ = ("__weakref__", "dry_until", "enforced", "left", "limit", "refused", "retry_at")

    def __init__(self, limit: Limit, enforced: bool) -> None:
        self.limit = limit
        self.enforced = enforced
        self.left = self.refused = self.dry_until = self.retry_at = 0.0

    def is_dry(self, amount: float) -> bool:
        return amount >= self.refused and time() < self.dry_until

    def claim(self, needed: float) -> Claim:
        """Hands in what is left, which `granted` makes up for."""
        left, self.left = self.left, 0.0
        return Claim(self.limit, left, needed, self.limit.amount // _BLOCKS if needed else 0)

    def granted(self, claim: Claim, grant: Grant) -> None:
        self.left += grant.ahead
        if grant.wait:
            self.refused, self.retry_at = claim.needed, time() + grant.wait
            self.dry_until = time() + (min(grant.wait, _DRY_SECONDS) if self.enforced else _DRY_SECONDS)

    def __str__(self) -> str:
        subject, what, amount, seconds, _ = self.limit
        period = _PERIODS.get(seconds, f"{seconds} seconds")
        return f"the limit of {amount:,} {what} per {period} for {subject.removeprefix('user ')}"

    def refusal(self, amount: float, of: str = "result") -> Throttled:
        if amount > self.limit.amount:
            return Throttled(f"this {of} is larger than {self}; ask for less", self.limit.seconds)
        return try_again(f"this would pass {self}", self.retry_at)


def try_again(cause: str, at: float) -> Throttled:
    wait = max(at - time(), 0.001)
    return Throttled(f"{cause}; try again in {math.ceil(wait):,} s", wait)


Need = tuple[Lease, float]


class Leases:
    """Only the event loop's thread may use these. `turn` is held while a thread is at the state for them."""

    def __init__(self, state: State) -> None:
        self.turn = asyncio.Lock()
        self._state = state
        self._all: WeakValueDictionary[tuple[Limit, bool], Lease] = WeakValueDictionary()
        # Those that may have something to give back, and what each had left when last looked at.
        self._held: dict[Lease, float | None] = {}

    def lease(self, limit: Limit, enforced: bool) -> Lease:
        return self._all.get((limit, enforced)) or self._all.setdefault(
            (limit, enforced), Lease(limit, enforced)
        )

    def take(self, needs: Sequence[Need]) -> Need | None:
        """Meets all the needs; or none, and gives one that cannot be met. May wait for the state."""
        if short := _dry(needs):
            return short
        lacking, claims = self._begin(needs)
        return self._end(
            needs, lacking, claims, self._state.allowances.claim(claims, time()) if claims else []
        )

    async def taken(self, needs: Sequence[Need]) -> Need | None:
        """As `take`, with the state asked from a thread."""
        if _dry(needs) or all(lease.left >= amount for lease, amount in needs):
            return self.take(needs)
        async with self.turn:
            if short := _dry(needs):
                return short
            lacking, claims = self._begin(needs)
            grants = await asyncio.to_thread(self._state.allowances.claim, claims, time()) if claims else []
            return self._end(needs, lacking, claims, grants)

    def adjust(self, lease: Lease, amount: float) -> None:
        """Adds to what is left. Less than nothing is a debt, which holds up later requests."""
        lease.left += amount
        if amount > 0:
            lease.dry_until = 0
        self.hold(lease)

    def hold(self, lease: Lease) -> None:
        self._held[lease] = None

    async def give_back(self, everything: bool) -> None:
        """Hands in each debt, and each block that has not been used since the last call."""
        idle = [
            lease
            for lease, left in self._held.items()
            if everything or lease.left in (left, 0) or lease.left < 0
        ]
        for lease in idle:
            del self._held[lease]
        self._held = {lease: lease.left for lease in self._held}
        claims = [lease.claim(0) for lease in idle if lease.left]
        if claims:
            await asyncio.to_thread(self._return, claims)

    def _return(self, claims: Sequence[Claim]) -> None:
        for start in range(0, len(claims), _BLOCKS):
            with self._state.database.counting():
                # One by one, as two of them may be of one limit.
                for claim in claims[start : start + _BLOCKS]:
                    self._state.allowances.claim([claim], time())

    def _begin(self, needs: Sequence[Need]) -> tuple[list[Lease], list[Claim]]:
        lacking, claims = [], []
        for lease, amount in needs:
            if lease.left >= amount:
                lease.left -= amount
            else:
                lacking.append(lease)
                claims.append(lease.claim(amount))
        return lacking, claims

    def _end(
        self,
        needs: Sequence[Need],
        lacking: Sequence[Lease],
        claims: Sequence[Claim],
        grants: Sequence[Grant],
    ) -> Need | None:
        short = None
        for lease, claim, grant in zip(lacking, claims, grants, strict=True):
            self.hold(lease)
            lease.granted(claim, grant)
            short = short or ((lease, claim.needed) if grant.wait else None)
        for lease, amount in needs if short else ():
            if lease not in lacking:
                self.adjust(lease, amount)
        return short


def _dry(needs: Sequence[Need]) -> Need | None:
    return next((need for need in needs if need[0].left < need[1] and need[0].is_dry(need[1])), None)


class Slots:
    """Counts what runs at once. The state is asked only when a block is used up, or one too many is free."""

    def __init__(self, state: State) -> None:
        self._allowances = state.allowances
        self._holder = secrets.token_hex(8)
        self._used: dict[str, int] = {}
        self._held: dict[str, int] = {}
        # So that the state never has less down for this process than it holds.
        self._writing = threading.Lock()

    def enter(self, name: str, most: int) -> bool:
        """Whether there was room. Either way it is counted, until `leave`."""
        used = self._used.get(name, 0) + 1
        if self._held.get(name, 0) < used <= most:
            with self._writing:
                held = self._allowances.take_slots(name, self._holder, used, most // _BLOCKS, most, time())
                self._held[name] = held or self._held.get(name, 0)
        self._used[name] = used
        return used <= min(most, self._held.get(name, 0))

    def leave(self, name: str, most: int) -> None:
        used = self._used[name] = self._used[name] - 1
        if self._held.get(name, 0) > used + 3 * (most // _BLOCKS):
            self._held[name] = used + most // _BLOCKS
            # If the state cannot be told now, the next renewal tells it.
            with suppress(Fault):
                self._write([name])

    def renewal(self) -> Callable[[], None]:
        """Frees those that are not in use, and gives the job that tells the state."""
        names, self._used = [*self._held], {name: used for name, used in self._used.items() if used}
        self._held = {name: min(self._held[name], self._used[name]) for name in names if name in self._used}
        return lambda: self._write(names)

    def _write(self, names: Sequence[str]) -> None:
        if names:
            with self._writing:
                self._allowances.keep_slots(self._holder, {n: self._held.get(n, 0) for n in names}, time())
