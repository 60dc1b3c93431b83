"""All that one running gateway shares among its sessions."""

import asyncio
from functools import cached_property

from louver.errors import Fault
from louver.guard import Guard
from louver.identity import Identity
from louver.masks.keyring import Keyring
from louver.pipeline.budgets import Budgets
from louver.pipeline.checking import check_policy, scrubs
from louver.pipeline.holds import Holds
from louver.pipeline.language_models import LanguageModels
from louver.pipeline.metrics import Metrics
from louver.pipeline.session import Session
from louver.pipeline.sources import OpenSource
from louver.pipeline.spill import Spill
from louver.state import State
from louver_connectors.duckdb.local import LocalEngine
from louver_policies.model import Policy


class Gateway:
    """Connects to nothing until it is asked to. The caller still owns `state`, and closes it."""

    def __init__(self, policy: Policy, state: State) -> None:
        self.policy = policy
        self.state = state
        self.identity = Identity(policy, state)
        self.budgets = Budgets(policy, state)
        self.keyring = Keyring(state, policy.ner)
        self.guard = Guard()
        self.holds = Holds(lambda name: policy.sources[name].connections)
        self._spill = Spill()
        self.sources = {name: OpenSource(source, self._spill.path) for name, source in policy.sources.items()}
        self.tallies = Metrics(self.guard.excesses, lambda: {n: s.reachable for n, s in self.sources.items()})
        self.models = LanguageModels(self)
        self.tallies.add(self.models.metrics)

    @cached_property
    def engine(self) -> LocalEngine:
        return LocalEngine(self._spill.path)

    @cached_property
    def salt(self) -> str:
        return self.state.keys.data_key("row order")[:16].hex()

    def session(
        self,
        user: str,
        *,
        role: str | None = None,
        source: str | None = None,
        door: str,
        address: str | None = None,
    ) -> Session:
        return Session(self, self.identity.caller(user, role), source, door, address)

    async def check(self) -> list[str]:
        """Fits the policy to the stores, and gives lines that say what each role sees.

        Raises `PolicyError` if it does not fit, or else a `Fault` if a store could not be asked.
        """
        if scrubs(self.policy):
            await asyncio.to_thread(self.keyring.detector.load)
        return await check_policy(self.policy, self.sources) + await self.models.check()

    async def ready(self) -> bool:
        """Whether the state can be written and every store answers."""
        checks = [
            asyncio.to_thread(self.state.check),
            *(source.refresh() for source in self.sources.values()),
        ]
        results = await asyncio.gather(*checks, return_exceptions=True)
        for result in results:
            if isinstance(result, BaseException) and not isinstance(result, Fault):
                raise result
        return not any(isinstance(result, Fault) for result in results)

    def metrics(self) -> bytes:
        return self.tallies.text()

    async def close(self) -> None:
        await asyncio.gather(self.models.close(), *(source.close() for source in self.sources.values()))
        if "engine" in self.__dict__:
            await self.engine.close()
        await asyncio.to_thread(self._spill.close)
