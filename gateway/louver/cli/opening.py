"""Opens a gateway for one command, and closes it however the command ends."""

import asyncio
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any

from louver.cli.options import Asker, Home
from louver.cli.printing import start_logging
from louver.pipeline import Gateway, Session
from louver.pipeline.bugs import shown
from louver.state import State
from louver_policies.loading import load_policy
from louver_policies.model import Policy


def run(work: Coroutine[Any, Any, None]) -> None:
    if sys.platform == "win32":
        asyncio.run(_logged(work))
    else:
        import uvloop

        uvloop.run(_logged(work))


async def _logged(work: Coroutine[Any, Any, None]) -> None:
    def log_without_text(_: object, context: dict[str, Any]) -> None:
        """The loop's own handler would print a traceback, and an exception's text may hold any value."""
        error = context.get("exception")
        if isinstance(error, Exception) and not isinstance(error, OSError):
            shown(error)

    start_logging()
    asyncio.get_running_loop().set_exception_handler(log_without_text)
    await work


@asynccontextmanager
async def open_gateway(policy: Policy, state: State) -> AsyncIterator[Gateway]:
    """Closes `state` too."""
    with state:
        gateway = Gateway(policy, state)
        try:
            yield gateway
        finally:
            await gateway.close()


@asynccontextmanager
async def open_session(home: Home, asker: Asker, spend: str | None = None) -> AsyncIterator[Session]:
    policy = load_policy(home.policy)
    user = asker.user_in(policy)
    async with open_gateway(policy, State.open(home.state)) as gateway:
        session = gateway.session(user, role=asker.role, source=asker.source, door="cli", address=None)
        if spend is not None:
            session.settings.set("louver.spend", spend)
        yield session
