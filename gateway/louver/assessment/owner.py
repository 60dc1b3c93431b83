"""The gateway, as an assessment uses it: one call at a time, for a user whose role holds the grant."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from louver.identity import Caller
from louver.pipeline import Gateway
from louver.pipeline.models.bare_calls import refuse_unless_assessed
from louver.state import State
from louver_policies.model import Policy


class Owner(NamedTuple):
    gateway: Gateway
    caller: Caller
    runner: asyncio.Runner

    def need_grant(self, model: str) -> None:
        """Refuses, on the record, a model that the role may not assess, whether or not it exists."""
        refuse_unless_assessed(self.gateway, self.caller, model)


@contextmanager
def open_owner(policy: Policy, state: State, user: str, role: str | None) -> Iterator[Owner]:
    """Opens a gateway for that user. It closes `state` too at the end."""
    with state, asyncio.Runner() as runner:
        gateway = Gateway(policy, state)
        try:
            yield Owner(gateway, gateway.identity.caller(user, role, None), runner)
        finally:
            runner.run(gateway.close())
