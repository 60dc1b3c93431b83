"""Who may connect: address lists, forwarded addresses, and the back-off after failed logins.

Failures count against the address that they came from, never against the name that they tried, so
a stranger cannot lock a user out. An IPv6 address counts together with the rest of its /64.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from time import time
from typing import TYPE_CHECKING, Final

from louver.errors import FORBIDDEN, Refusal
from louver.guard.ladder import logins_of
from louver.guard.leases import try_again
from louver.state.standings import Alert, Standing
from louver_policies.guard import Networks

if TYPE_CHECKING:
    from louver.guard import Guard

FREE_FAILURES: Final = 10
_LONGEST_WAIT: Final = 300
_MEMORY_SECONDS: Final = 900
# A key of this length is taken to be beyond guessing, as the keys that Louver issues are.
_LONG_KEY: Final = 24
_MOST_ADDRESSES: Final = 50_000


class Doors:
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # The latest that is known of each address's failed logins, which may be ahead of the state.
        self._failures: dict[str, Standing] = {}
        self._familiar: set[tuple[str | None, str]] = set()

    def address(self, peer: str | None, forwarded: Iterable[str] = ()) -> str | None:
        """The client's address, or a `Refusal`. `forwarded` are the X-Forwarded-For headers, in order.

        They are read from the end, and only for as long as the hop that wrote each is a trusted proxy.
        """
        settings = self._guard.policy().guard
        client = parsed(peer)
        hops = ",".join(forwarded).split(",") if forwarded and settings.trusted_proxies else []
        while hops and hops != [""] and _among(client, settings.trusted_proxies):
            if (client := parsed(_without_port(hops.pop().strip()))) is None:
                raise Refusal(FORBIDDEN, "the X-Forwarded-For header holds something that is no address")
        if _among(client, settings.deny) or not (settings.allow is None or _among(client, settings.allow)):
            raise Refusal(FORBIDDEN, f"this gateway takes no requests from the address {client}")
        return peer if client is None else str(client)

    def failed(self, address: str | None) -> None:
        """Counts a wrong credential. Raises `Throttled` in place of that while the address backs off."""
        self._wait(address)
        guard, now, subject = self._guard, time(), subject_of(address)
        name = logins_of(subject)
        known = (each for each in (self._failures.get(name), guard.holds.get(name)) if each)
        before = max((each.strikes for each in known if each.expires > now), default=0)
        if len(self._failures) >= _MOST_ADDRESSES:
            self._failures.clear()
        self._failures[name] = standing = _after(before + 1, name, now)
        if standing.ends > now:
            guard.holds[name] = standing
        guard.soon(lambda: self._store_failure(subject, now, standing))

    def _store_failure(self, subject: str, now: float, expected: Standing) -> None:
        """Adds to the state's count, which other processes may have raised or an operator cleared."""
        state, name = self._guard.state, expected.subject
        with state.database.counting():
            standing = _after(state.standings.of(name, now).strikes + 1, name, now)
            state.standings.put(standing)
        if self._failures.get(name) is expected:
            self._failures[name] = standing
        if standing.strikes % FREE_FAILURES == 0:
            evidence = f"{standing.strikes} logins failed, with no pause of {_MEMORY_SECONDS // 60} minutes"
            self._guard.ladder.record(Alert(now, subject, "", "logins", "slow", evidence), standing.ends)

    def passed(self, address: str | None, user: str) -> None:
        """A right key waits out the back-off too, if it could be a guess and is new at this address."""
        known = self._guard.policy().users.get(user)
        if (
            known
            and known.api_key
            and len(known.api_key) < _LONG_KEY
            and (address, user) not in self._familiar
        ):
            self._wait(address)
            if len(self._familiar) >= _MOST_ADDRESSES:
                self._familiar.clear()
            self._familiar.add((address, user))

    def _wait(self, address: str | None) -> None:
        self._guard.wake()
        standing = self._guard.holds.get(logins_of(subject_of(address)))
        if standing and standing.ends > time():
            raise try_again("too many logins from this address have failed", standing.ends)


def _after(failures: int, name: str, now: float) -> Standing:
    wait = min(2 ** min(failures - FREE_FAILURES, 10), _LONGEST_WAIT) if failures >= FREE_FAILURES else 0
    return Standing(name, "slow", failures, now + wait, now + wait + _MEMORY_SECONDS)


@lru_cache(4096)
def parsed(text: str | None) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address((text or "").partition("%")[0])
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def subject_of(address: str | None) -> str:
    found = parsed(address)
    return f"address {ip_network((found, 64), strict=False) if isinstance(found, IPv6Address) else found}"


def _among(address: IPv4Address | IPv6Address | None, networks: Networks) -> bool:
    return address is not None and any(address in network for network in networks)


def _without_port(hop: str) -> str:
    hop = hop[:100]
    return (
        hop[1:].partition("]")[0] if hop[:1] == "[" else hop.partition(":")[0] if hop.count(":") == 1 else hop
    )
