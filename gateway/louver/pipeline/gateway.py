"""All that the sessions under one policy share.

A `Gateway` keeps its policy for life, so no request sees two. A reload makes another from it, which
rebuilds what depends on the policy and is handed the rest. Parts that a command seldom needs, and that
take long to import, are made on first use.
"""

from __future__ import annotations

import asyncio
from collections import defaultdict
from functools import cached_property
from typing import TYPE_CHECKING

from louver.errors import Fault, Refusal
from louver.guard import Guard
from louver.identity import Caller, Identity, Login
from louver.masks.keyring import Keyring
from louver.pipeline.budgets import Budgets, BudgetStatus
from louver.pipeline.checking import check_policy, scrubs
from louver.pipeline.clients.holds import Holds
from louver.pipeline.rationing import Rationed
from louver.pipeline.session import Session
from louver.pipeline.sources import OpenSource
from louver.pipeline.spill import Spill
from louver.pipeline.tallies import Tally
from louver.state import State
from louver_policies.model import Policy

if TYPE_CHECKING:
    from louver.pipeline.metrics import Metrics
    from louver.pipeline.models.classifiers import Classifiers
    from louver.pipeline.models.language import LanguageModels
    from louver.pipeline.upstreams import Upstreams
    from louver.pipeline.workers import Workers
    from louver_connectors.duckdb.local import LocalEngine


class _Shared:
    """What lasts from one policy to the next. `open` holds the gateways that are not yet closed."""

    def __init__(self, first: Gateway) -> None:
        self.latest = first
        self.open: set[Gateway] = set()
        self.spill = Spill()
        self.tallies = defaultdict[tuple[str, str], Tally](Tally)
        state = first.state
        self.check_state = Rationed(lambda: asyncio.to_thread(state.check))
        self.ready = Rationed(lambda: self.latest._is_ready())

    @cached_property
    def engine(self) -> LocalEngine:
        from louver_connectors.duckdb.local import LocalEngine

        return LocalEngine(self.spill.path)

    @cached_property
    def metrics(self) -> Metrics:
        from louver.pipeline.metrics import Metrics

        return Metrics(self.latest)

    async def close(self) -> None:
        if "engine" in self.__dict__:
            await self.engine.close()
        await asyncio.to_thread(self.spill.close)


class Gateway:
    """Connects to nothing until it is asked to. The caller still owns `state`, and closes it.

    `tallies` are by source and door. The doors keep in `serving` the requests and connections that use it,
    so that it is not closed on them.
    """

    def __init__(self, policy: Policy, state: State, previous: Gateway | None = None) -> None:
        self.policy = policy
        self.state = state
        self.serving: set[object] = set()
        self._shared: _Shared = previous._shared if previous else _Shared(self)
        self.identity: Identity = Identity(policy, state, previous.identity if previous else None)
        self.budgets = Budgets(policy, state)
        same_keyring = previous and previous.policy.ner == policy.ner and previous.keyring
        self.keyring: Keyring = same_keyring or Keyring(state, policy.ner)
        self.guard: Guard = previous.guard if previous else Guard(state, lambda: self.latest.policy)
        self.holds: Holds = previous.holds if previous else Holds(self._connections)
        spill, before = self._shared.spill.path, previous.sources if previous else {}
        self.sources: dict[str, OpenSource] = {
            name: OpenSource(source, spill, before.get(name)) for name, source in policy.sources.items()
        }
        self.tallies = self._shared.tallies
        self._upstreams: Upstreams | None = None
        if previous and previous._upstreams:
            self._open_upstreams(previous._upstreams)
        self._shared.open.add(self)

    @property
    def latest(self) -> Gateway:
        """The one that new requests go to."""
        return self._shared.latest

    @property
    def engine(self) -> LocalEngine:
        return self._shared.engine

    @property
    def metrics(self) -> Metrics:
        return self._shared.metrics

    @property
    def models(self) -> LanguageModels:
        return (self._upstreams or self._open_upstreams()).models

    @property
    def classifiers(self) -> Classifiers:
        return (self._upstreams or self._open_upstreams()).classifiers

    @property
    def workers(self) -> Workers:
        return (self._upstreams or self._open_upstreams()).workers

    def _open_upstreams(self, previous: Upstreams | None = None) -> Upstreams:
        from louver.pipeline.upstreams import Upstreams

        self._upstreams = Upstreams(self, previous)
        return self._upstreams

    @cached_property
    def salt(self) -> str:
        return self.state.keys.data_key("row order")[:16].hex()

    async def log_in(self, secret: str, address: str | None) -> Login:
        """With an API key or a token. `address` has passed the guard's doors."""
        if self.identity.is_token(secret):
            login = await self.identity.login_of_token(secret)
        else:
            try:
                login = await self.identity.login_of_key(secret)
            except Refusal:
                self.guard.doors.failed(address)
                raise
            self.guard.doors.passed(address, login.name)
        return login

    def session(
        self,
        user: Login | str,
        *,
        role: str | None = None,
        source: str | None = None,
        end_user: str | None = None,
        door: str,
        address: str | None = None,
    ) -> Session:
        return Session(self, self.identity.caller(user, role, end_user), source, door, address)

    async def budgets_of(self, caller: Caller) -> list[BudgetStatus]:
        return await asyncio.to_thread(self.budgets.status, caller.user, caller.roles)

    async def check(self) -> list[str]:
        """Fits the policy to the stores, and gives lines that say what each role sees.

        Raises `PolicyError` if it does not fit, or else a `Fault` if a store could not be asked.
        """
        if scrubs(self.policy):
            await asyncio.to_thread(self.keyring.detector.load)
        lines = await check_policy(self.policy, self.sources)
        return lines + await self.models.check() if self.policy.models or self.policy.classifiers else lines

    async def check_state(self) -> None:
        """Raises a `Fault` unless the state can be written."""
        await self._shared.check_state()

    async def ready(self) -> bool:
        """Whether the state can be written and every store answers."""
        return await self._shared.ready()

    async def _is_ready(self) -> bool:
        checks = [self.check_state(), *(source.refresh() for source in self.sources.values())]
        results = await asyncio.gather(*checks, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException) and not isinstance(result, Fault):
                raise result
        return not any(isinstance(result, Fault) for result in results)

    def take_over(self) -> None:
        """Becomes the latest, in one step of the event loop."""
        for source in self.latest.sources.values():
            source.supersede()
        self._shared.latest = self

    def outdated(self) -> list[Gateway]:
        """Those that are open, but are not the latest and serve nothing any longer."""
        return [one for one in self._shared.open if one is not self.latest and not one.serving]

    async def retire(self) -> None:
        """Closes what no gateway of another policy uses."""
        self._shared.open.discard(self)
        parts = [*self.sources.values(), self._upstreams]
        await asyncio.gather(*(part.close() for part in parts if part))
        # They point back at it, and a large policy is out of the cycle collector's reach.
        self._upstreams = None

    async def close(self) -> None:
        """Closes the gateways of all earlier and later policies too."""
        await self.guard.close()
        while self._shared.open:
            await next(iter(self._shared.open)).retire()
        await self._shared.close()

    def _connections(self, source: str) -> int:
        known = self.latest.policy.sources.get(source)
        return known.connections if known else 0
