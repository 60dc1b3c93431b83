"""Holds each user to their limits on requests, rows and bytes, within this process.

A limit of n a period lets n through at once, and gives them back evenly over the period. An
allowance belongs to the user and the limit, so neither a new connection, another door, a reload
nor another role with the same limit starts it afresh. Only the event loop's thread may use a meter.
"""

import math
from collections import Counter
from time import monotonic
from typing import Protocol

from louver.errors import Throttled
from louver_policies.model import Rate, Role

_PERIODS = {1: "second", 60: "minute", 3600: "hour", 86400: "day", 604800: "week"}


class Caller(Protocol):
    @property
    def user(self) -> str: ...

    @property
    def role(self) -> Role: ...


class Allowance:
    __slots__ = ("at", "left", "most", "per_second", "rate", "what")

    def __init__(self, what: str, rate: Rate) -> None:
        self.what = what
        self.rate = rate
        self.most = self.left = float(rate.amount)
        self.per_second = rate.amount / rate.seconds
        self.at = monotonic()

    def take(self, amount: int, now: float) -> bool:
        """Takes all of `amount`, or none."""
        left = self.left + (now - self.at) * self.per_second
        if left > self.most:
            left = self.most
        if left < amount:
            return False
        self.left, self.at = left - amount, now
        return True

    def refusal(self, user: str, amount: int, of: str = "result") -> Throttled:
        period = _PERIODS.get(self.rate.seconds, f"{self.rate.seconds} seconds")
        limit = f"the limit of {self.rate.amount:,} {self.what} per {period} for {user}"
        if amount > self.most:
            return Throttled(f"this {of} is larger than {limit}; ask for less", self.rate.seconds)
        wait = max(self.at + (amount - self.left) / self.per_second - monotonic(), 0.001)
        return Throttled(f"this would pass {limit}; try again in {math.ceil(wait)} s", wait)


class Meter:
    """One caller's allowances. What is refused is not counted."""

    __slots__ = ("_bytes", "_caller", "_excesses", "_requests", "_rows")

    def __init__(self, caller: Caller, guard: "Guard") -> None:
        limits = caller.role.limits
        self._caller = caller
        self._excesses = guard.excesses
        self._requests = guard.allowance(caller.user, "requests", limits.requests)
        self._rows = guard.allowance(caller.user, "rows", limits.rows)
        self._bytes = guard.allowance(caller.user, "bytes", limits.bytes)

    def admit(self) -> None:
        """Counts one request, or raises `Throttled`."""
        if self._requests and not self._requests.take(1, monotonic()):
            self._exceed(self._requests, 1)

    def count(self, rows: int, nbytes: int) -> None:
        """Counts rows that are about to leave, or raises `Throttled`."""
        now = monotonic()
        if self._rows and not self._rows.take(rows, now):
            self._exceed(self._rows, rows)
        if self._bytes and not self._bytes.take(nbytes, now):
            if self._rows and self._caller.role.enforced:
                self._rows.left += rows
            self._exceed(self._bytes, nbytes)

    def _exceed(self, allowance: Allowance, amount: int) -> None:
        role = self._caller.role
        self._excesses[role.name, allowance.what] += 1
        if role.enforced:
            raise allowance.refusal(self._caller.user, amount)


class Guard:
    """`excesses` counts, by role and limit, each time that one was reached, throttled or only observed."""

    def __init__(self) -> None:
        self.excesses: Counter[tuple[str, str]] = Counter()
        self._allowances: dict[tuple[str, str, Rate], Allowance] = {}

    def meter(self, caller: Caller) -> Meter:
        return Meter(caller, self)

    def allowance(self, user: str, what: str, rate: Rate | None) -> Allowance | None:
        if rate is None:
            return None
        if (found := self._allowances.get((user, what, rate))) is None:
            found = self._allowances[user, what, rate] = Allowance(what, rate)
        return found
