"""With several workers, one of them watches all of a user's inputs to classifiers: the user's home.

The detectors compare each row with the user's earlier ones. A search that is spread over workers shows
each of them only scattered rows, and would be noticed far later or never. The home is the worker that
served the user first, so a client with one connection costs nothing more.
"""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Final

from louver.guard.detectors import Finding

_ASK_AGAIN_SECONDS: Final = 10.0
_MOST_USERS: Final = 20_000


class Homes:
    """`ask` takes rows to a user's home. It gives None if that is this worker, or does not answer."""

    def __init__(self, ask: Callable[[str, tuple[object, ...]], Awaitable[list[Finding] | None]]) -> None:
        self._ask = ask
        self._here_until: dict[str, float] = {}

    async def findings(self, user: str, seen: tuple[object, ...]) -> list[Finding] | None:
        """What the user's home finds in `seen`, or None if this worker must look at it itself."""
        if monotonic() < self._here_until.get(user, 0):
            return None
        if (findings := await self._ask(user, seen)) is None:
            if len(self._here_until) >= _MOST_USERS:
                self._here_until.clear()
            self._here_until[user] = monotonic() + _ASK_AGAIN_SECONDS
        return findings
