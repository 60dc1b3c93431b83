"""Bounds how often a costly check runs, such as that of /readyz, however many clients ask for it."""

import asyncio
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Final, Generic, TypeVar

PAUSE_SECONDS: Final = 0.1

T = TypeVar("T")


class Rationed(Generic[T]):
    """`work` runs once at a time, with pauses. Each asker shares the first run that begins after it asked."""

    def __init__(self, work: Callable[[], Awaitable[T]]) -> None:
        self._work = work
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[T] | None = None
        self._due = 0.0

    async def __call__(self) -> T:
        if self._next is None:
            self._next = asyncio.create_task(self._run())
            # Its askers may all have left.
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._next)

    async def _run(self) -> T:
        async with self._turn:
            await asyncio.sleep(self._due - monotonic())
            self._next, self._due = None, monotonic() + PAUSE_SECONDS
            return await self._work()
