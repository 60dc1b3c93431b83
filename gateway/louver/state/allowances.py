"""How much of each limit is in use, by all processes together.

What is used of a rate comes back evenly over its period. Slots are for what runs at once: a process
that stops renewing its own loses them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

from louver.state.database import Database

SLOT_SECONDS: Final = 30.0


class Limit(NamedTuple):
    """`amount` of `what` in `seconds`. With `steps`, it comes back in that many parts, not continuously.

    Limits that differ only in their amount share what is used, so changing the number resets nothing.
    """

    subject: str
    what: str
    amount: int
    seconds: int
    steps: int = 0


class Claim(NamedTuple):
    """Gives `returned` back (a debt, if it is negative), then asks for `needed` and up to `ahead` more."""

    limit: Limit
    returned: float
    needed: float = 0
    ahead: float = 0


class Grant(NamedTuple):
    """What was given beyond the need; or, if `wait` is not 0, the seconds until the need could be met."""

    ahead: float
    wait: float


class Allowances:
    def __init__(self, database: Database) -> None:
        self._database = database

    def claim(self, claims: Sequence[Claim], now: float) -> list[Grant]:
        """Meets every need or none. What is returned is taken back in either case."""
        with self._database.counting():
            levels = [self._level(claim, now) for claim in claims]
            waits = [_wait(claim, *level, now) for claim, level in zip(claims, levels, strict=True)]
            grants, met = [], not any(waits)
            for (limit, _, needed, ahead), (used, since), wait in zip(claims, levels, waits, strict=True):
                # At most half of what is left, so that other processes find some too.
                extra = max(0, min(ahead, (limit.amount - used - needed) // 2)) if met else 0
                used += needed + extra if met else 0
                self._database.run(
                    "INSERT INTO allowances VALUES (?, ?, ?, ?, ?) ON CONFLICT (name) DO UPDATE"
                    " SET used = excluded.used, since = excluded.since, expires = excluded.expires",
                    (
                        _name(limit),
                        limit.subject,
                        used,
                        since,
                        now + limit.seconds * (1 + used / limit.amount),
                    ),
                )
                grants.append(Grant(extra, wait))
        return grants

    def reset(self, subject: str) -> None:
        self._database.run("DELETE FROM allowances WHERE subject = ?", (subject,))

    def take_slots(self, name: str, holder: str, needed: int, ahead: int, most: int, now: float) -> int:
        """How many `holder` has from now on: at least `needed`, or else 0 and nothing has changed."""
        with self._database.counting():
            [(others,)] = self._database.run(
                "SELECT coalesce(sum(held), 0) FROM slots WHERE name = ? AND holder <> ? AND expires > ?",
                (name, holder, now),
            )
            if (spare := most - int(others) - needed) < 0:
                return 0
            held = needed + min(ahead, spare // 2)
            self.keep_slots(holder, {name: held}, now)
        return held

    def keep_slots(self, holder: str, held: Mapping[str, int], now: float) -> None:
        with self._database.counting():
            self._database.run_each(
                "INSERT INTO slots VALUES (?, ?, ?, ?) ON CONFLICT (name, holder) DO UPDATE"
                " SET held = excluded.held, expires = excluded.expires",
                [(name, holder, count, now + SLOT_SECONDS) for name, count in held.items()],
            )

    def _level(self, claim: Claim, now: float) -> tuple[float, float]:
        """What is in use, and the moment up to which it has come back."""
        limit = claim.limit
        rows = self._database.run("SELECT used, since FROM allowances WHERE name = ?", (_name(limit),))
        used, since = rows[0] if rows else (0.0, now)
        passed = max(now - since, 0)
        if limit.steps:
            passed -= passed % (limit.seconds / limit.steps)
        used -= passed * limit.amount / limit.seconds
        return max(max(used, 0) - claim.returned, 0), since + passed if used > 0 else now


def _name(limit: Limit) -> str:
    return f"{limit.what} per {limit.seconds} s of {limit.subject}"


def _wait(claim: Claim, used: float, since: float, now: float) -> float:
    limit = claim.limit
    lacking = used + claim.needed - limit.amount
    # Rounding must not refuse a client that has waited just as long as it was told to.
    if not claim.needed or lacking <= 1e-4:
        return 0
    seconds = lacking * limit.seconds / limit.amount
    if limit.steps:
        step = limit.seconds / limit.steps
        seconds = math.ceil(seconds / step) * step
    return max(since + seconds - now, 0.001)
