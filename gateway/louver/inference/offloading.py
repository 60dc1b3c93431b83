"""Keeps large work off the event loop, and spares small work the trip to a thread."""

import asyncio
from collections.abc import Callable
from typing import Final, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

# Work on more bytes than this leaves the event loop.
LARGE: Final = 64_000


async def aside(size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Does `work`, in a thread if `size` bytes are too many for the event loop."""
    return await asyncio.to_thread(work, *args, **kwargs) if size > LARGE else work(*args, **kwargs)
