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
    """`drawn` is taken ahead, a ten-thousandth of the limit at most, so that using it needs no clock."""

    __slots__ = ("at", "drawn", "left", "most", "per_second", "rate", "what")

    def __init__(self, what: str, rate: Rate) -> None:
        self.what = what
        self.rate = rate
        self.most = self.left = float(rate.amount)
        self.per_second = rate.amount / rate.seconds
        self.at = monotonic()
        self.drawn = 0.0

    def draw(self, amount: int) -> bool:
        """Sees to it that `amount` is drawn, if it can be."""
        lacking, now = amount - self.drawn, monotonic()
        for more in (lacking + self.most // 10_000, lacking) if lacking > 0 else ():
            if self.take(more, now):
                self.drawn += more
                break
        return self.drawn >= amount

    def give_back(self) -> None:
        if self is not _UNLIMITED:
            self.left, self.drawn = self.left + self.drawn, 0.0

    def take(self, amount: float, now: float) -> bool:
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
        wait = max(self.at + (amount - self.drawn - self.left) / self.per_second - monotonic(), 0.001)
        return Throttled(f"this would pass {limit}; try again in {math.ceil(wait)} s", wait)


_UNLIMITED = Allowance("", Rate(1, 1))
_UNLIMITED.drawn = math.inf


class Meter:
    """One caller's allowances. What is refused is not counted."""

    __slots__ = ("_bytes", "_caller", "_excesses", "_requests", "_rows")

    def __init__(self, caller: Caller, guard: "Guard") -> None:
        limits = caller.role.limits
        self._caller = caller
        self._excesses = guard.excesses
        self._requests = guard.allowance(caller.user, "requests", limits.requests) or _UNLIMITED
        self._rows = guard.allowance(caller.user, "rows", limits.rows) or _UNLIMITED
        self._bytes = guard.allowance(caller.user, "bytes", limits.bytes) or _UNLIMITED

    def admit(self) -> None:
        """Counts one request, or raises `Throttled`."""
        requests = self._requests
        if requests.drawn >= 1 or requests.draw(1):
            requests.drawn -= 1
        else:
            self._exceed(requests, 1)

    def count(self, rows: int, nbytes: int) -> None:
        """Counts rows that are about to leave, or raises `Throttled`."""
        of_rows, of_bytes = self._rows, self._bytes
        if of_rows.drawn < rows and not of_rows.draw(rows):
            self._exceed(of_rows, rows)
            rows = 0
        if of_bytes.drawn < nbytes and not of_bytes.draw(nbytes):
            if self._caller.role.enforced:
                of_rows.give_back()
            self._exceed(of_bytes, nbytes)
            nbytes = 0
        of_rows.drawn -= rows
        of_bytes.drawn -= nbytes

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
