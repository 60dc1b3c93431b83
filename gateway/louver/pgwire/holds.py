"""Bounds how long a client that is not reading its rows keeps a store's connection from the others."""

import asyncio
import time
from collections.abc import Callable
from typing import Final

from louver.errors import CANCELED, Refusal
from louver.pipeline import Gateway

# In seconds: always, and while such clients hold over three quarters of a source's connections.
PATIENCE: Final = 600.0
PATIENCE_WHEN_SHORT: Final = 10.0

Evict = Callable[[Refusal], None]


class Holds:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._since: dict[str, dict[Evict, float]] = {}

    def add(self, source: str, evict: Evict) -> None:
        self._since.setdefault(source, {})[evict] = time.monotonic()

    def remove(self, source: str, evict: Evict) -> None:
        self._since.get(source, {}).pop(evict, None)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(PATIENCE_WHEN_SHORT / 10)
            self.sweep(time.monotonic())

    def sweep(self, now: float) -> None:
        for name, holders in self._since.items():
            source = self._gateway.policy.sources.get(name)
            spare = source.connections * 3 // 4 if source else 0
            for evict, since in list(holders.items()):
                patience = PATIENCE_WHEN_SHORT if len(holders) > spare else PATIENCE
                if now - since < patience:
                    break
                del holders[evict]
                message = f"canceling statement: its rows were left unread for {patience:g} seconds"
                evict(Refusal(CANCELED, message, "Fetch sooner, or close what you no longer need."))
