"""Charges a user for each row that is new to them, once, whichever process shows it.

A row is named by text that includes the user's name. A few rows are paid for from a lease at once,
and refunded later if they turn out to have been seen. Otherwise the state decides before they leave.
"""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from time import time
from typing import Final

from louver.guard.leases import Lease, Leases, Need
from louver.state import State
from louver.state.allowances import Claim, Grant

_FEW: Final = 200
_MOST_RECENT: Final = 100_000

# A user, and the leases that pay for their new rows in one role and at one address.
Payer = tuple[str, tuple[Lease, ...]]


class NewRows:
    """`recent` are rows known to be paid for."""

    def __init__(self, state: State, leases: Leases) -> None:
        self.recent: set[str] = set()
        self._state = state
        self._leases = leases
        self._prepaid: defaultdict[Payer, list[str]] = defaultdict(list)

    def take_at_once(self, payer: Payer, names: Collection[str]) -> bool:
        """No name may be there twice."""
        if len(names) > _FEW:
            return False
        leases, recent = payer[1], self.recent
        new = names if recent.isdisjoint(names) else [name for name in names if name not in recent]
        count = len(new)
        for lease in leases:
            if lease.left < count:
                return False
        for lease in leases:
            lease.left -= count
        if count:
            self._prepaid[payer] += new
            recent.update(new)
        return True

    async def take(self, payer: Payer, names: Collection[str]) -> Need | None:
        """Charges for all the new rows among `names`; or for none, and gives the lease that is short."""
        user, leases = payer
        async with self._leases.turn:
            if self.take_at_once(payer, names):
                return None
            await self._record([other for other in self._prepaid if other[0] == user])
            claims = [lease.claim(1) for lease in leases]
            claims, grants = await asyncio.to_thread(self._charge, user, names, claims)
        short = None
        for lease, claim, grant in zip(leases, claims, grants, strict=True):
            self._leases.hold(lease)
            lease.granted(claim, grant)
            short = short or ((lease, claim.needed) if grant.wait else None)
        if not short and len(names) <= _FEW:
            self.recent.update(names)
        return short

    async def record(self) -> None:
        """Tells the state of the rows that were paid for from leases."""
        if len(self.recent) > _MOST_RECENT:
            self.recent.clear()
        if self._prepaid:
            async with self._leases.turn:
                await self._record(list(self._prepaid))

    async def _record(self, payers: Sequence[Payer]) -> None:
        batches = [(payer, self._prepaid.pop(payer)) for payer in payers]
        if not batches:
            return
        news = await asyncio.to_thread(lambda: [self._add(user, names) for (user, _), names in batches])
        for ((_, leases), names), new in zip(batches, news, strict=True):
            for lease in leases:
                self._leases.adjust(lease, len(names) - new)

    def _add(self, user: str, names: Collection[str]) -> int:
        seen = self._state.seen_rows
        digests = seen.digests(names)
        with self._state.database.counting():
            seen.add(user, new := seen.unseen(user, digests), time())
        return len(new)

    def _charge(
        self, user: str, names: Collection[str], claims: list[Claim]
    ) -> tuple[list[Claim], list[Grant]]:
        seen = self._state.seen_rows
        digests = seen.digests(names)
        with self._state.database.counting():
            new = seen.unseen(user, digests)
            claims = [claim._replace(needed=len(new)) for claim in claims]
            grants = self._state.allowances.claim(claims, time())
            if not any(grant.wait for grant in grants):
                seen.add(user, new, time())
        return claims, grants
