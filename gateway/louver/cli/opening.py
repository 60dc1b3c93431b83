"""Opens a gateway for one command, and closes it however the command ends."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from louver import pipeline
from louver.cli.options import Asker, Home
from louver.logs import log_for_libraries
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.model import Policy

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    import uvloop

    log_for_libraries()
    # glibc returns freed memory to the system unless it has seen a larger block freed. Without this one,
    # each batch's arrays are paged in anew, and a column of tokens takes a fifth longer.
    bytes(2**24)
    return uvloop.run(work)


@asynccontextmanager
async def beside(*works: Coroutine[Any, Any, object]) -> AsyncIterator[list[asyncio.Task[object]]]:
    """Runs them until the body ends. If one fails, so does the body, with that very error."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(work) for work in works]
            yield tasks
            for task in tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


@asynccontextmanager
async def open_gateway(policy: Policy, state: State) -> AsyncIterator[pipeline.Gateway]:
    """Closes `state` too."""
    with state:
        gateway = pipeline.Gateway(policy, state)
        try:
            yield gateway
        finally:
            await gateway.close()


@asynccontextmanager
async def open_session(home: Home, asker: Asker, spend: str | None = None) -> AsyncIterator[pipeline.Session]:
    policy = load_policy(home.policy)
    user = asker.user_in(policy)
    async with open_gateway(policy, State.open(home.state)) as gateway:
        session = gateway.session(user, role=asker.role, source=asker.source, door="cli", address=None)
        if spend is not None:
            session.settings.set("louver.spend", spend)
        yield session
