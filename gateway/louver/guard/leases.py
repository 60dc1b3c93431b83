"""This process's share of each limit. The state hands it out in blocks, so most requests only subtract.

All that is used here was first taken from the state, so no number of processes can pass a limit
together. What a process holds when it is killed counts as used.
"""

import asyncio
import math
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import sleep, time
from typing import Final
from weakref import WeakValueDictionary

from louver.errors import Fault, Throttled
from louver.state import State
from louver.state.allowances import Claim, Grant, Limit

# A process takes one of this many blocks of a limit ahead.
_BLOCKS: Final = 100
# The state is not asked again for so long after it has refused, however many requests come.
_DRY_SECONDS: Final = 1.0
# A client may ask again before another process has told the state that its last query is over.
_SLOT_PAUSES: Final = (0, 0.02)
_PERIODS: Final = {1: "second", 60: "minute", 3600: "hour", 86400: "day", 604800: "week"}


class Lease:
    """`left` may be used without asking the state. An unenforced lease is for a role that is only observed.

    Once the state has `refused` an amount, it is not asked for as much again until `dry_until`.
    """

    __slots__ = ("__weakref__", "dry_until", "enforced", "left", "limit", "refused", "retry_at")

    def __init__(self, limit: Limit, enforced: bool, left: float = 0.0) -> None:
        self.limit, self.enforced, self.left = limit, enforced, left
        self.refused = self.dry_until = self.retry_at = 0.0

    def is_dry(self, amount: float) -> bool:
        return amount >= self.refused and time() < self.dry_until

    def claim(self, needed: float) -> Claim:
        """A request to the state, which also returns what is left. Pass its answer to `granted`."""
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
    """Only the event loop's thread may use these. `turn` is held while a thread asks the state for more."""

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

    async def taken(self, needs: Sequence[Need]) -> Need | None:
        """Takes every amount and returns None, or takes none and returns one that cannot be had."""
        if short := _dry(needs):
            return short
        if all(lease.left >= amount for lease, amount in needs):
            self._begin(needs)
            return None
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
        """Has `give_back` look at it."""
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
        self._used: Counter[str] = Counter()
        self._held: Counter[str] = Counter()
        # Keeps writes in order, so that the state never records fewer slots than this process holds.
        self._writing = threading.Lock()

    def enter(self, name: str) -> int:
        """Counts one more until `leave`, whether or not there is room, and says how many that makes."""
        self._used[name] += 1
        return self._used[name]

    async def has_room(self, name: str, used: int, most: int) -> bool:
        for pause in _SLOT_PAUSES if used <= most else ():
            if used <= self._held[name] or await asyncio.to_thread(self._take, name, used, most, pause):
                return True
        return False

    def leave(self, name: str, most: int) -> None:
        self._used[name] -= 1
        if self._held[name] > self._used[name] + 3 * (most // _BLOCKS):
            self._held[name] = self._used[name] + most // _BLOCKS
            # If there is no event loop, or the write fails, the next renewal tells the state.
            with suppress(RuntimeError):
                asyncio.get_running_loop().run_in_executor(None, self._write, [name])

    def renewal(self) -> Callable[[], None]:
        """Frees those that are not in use, and gives the job that tells the state."""
        names, self._used = [*self._held], +self._used
        for name in names:
            if name not in self._used:
                del self._held[name]
            elif self._used[name] < self._held[name]:
                self._held[name] = self._used[name]
        return lambda: self._write(names)

    def _take(self, name: str, needed: int, most: int, pause: float) -> bool:
        sleep(pause)
        with self._writing:
            if self._held[name] < needed:
                held = self._allowances.take_slots(name, self._holder, needed, most // _BLOCKS, most, time())
                if not held:
                    return False
                self._held[name] = held
        return True

    def _write(self, names: Sequence[str]) -> None:
        if names:
            with self._writing, suppress(Fault):
                self._allowances.keep_slots(self._holder, {name: self._held[name] for name in names}, time())
