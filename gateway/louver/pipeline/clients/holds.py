"""Bounds how long a client that is not reading its rows keeps a store's connection from the others."""

import asyncio
import time
from collections.abc import Callable
from typing import Final

from louver.errors import CANCELED, Refusal

# In seconds: always, and while such clients hold over three quarters of a source's connections.
PATIENCE: Final = 600.0
PATIENCE_WHEN_SHORT: Final = 10.0

Evict = Callable[[Refusal], None]


class Holds:
    """`connections` gives the size of a source's pool."""

    def __init__(self, connections: Callable[[str], int]) -> None:
        self._connections = connections
        self._since: dict[str, dict[Evict, float]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def add(self, source: str, evict: Evict) -> None:
        """Starts the clock anew. Holders are kept in the order in which it was last started."""
        self.remove(source, evict)
        self._since.setdefault(source, {})[evict] = time.monotonic()
        self._watch()

    def remove(self, source: str, evict: Evict) -> None:
        self._since.get(source, {}).pop(evict, None)

    def _watch(self) -> None:
        if self._timer is None and any(self._since.values()):
            self._timer = asyncio.get_running_loop().call_later(PATIENCE_WHEN_SHORT / 10, self._sweep)

    def _sweep(self) -> None:
        self._timer = None
        self._watch()
        for source, holders in self._since.items():
            for evict, since in list(holders.items()):
                short = len(holders) > self._connections(source) * 3 // 4
                patience = PATIENCE_WHEN_SHORT if short else PATIENCE
                if time.monotonic() - since < patience:
                    break
                del holders[evict]
                message = f"canceling statement: its rows were left unread for {patience:g} seconds"
                evict(Refusal(CANCELED, message, "Fetch sooner, or close what you no longer need."))
