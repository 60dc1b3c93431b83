"""Tells the policy's webhook of each step of the ladder. No request ever waits for it."""

import asyncio
from collections import deque
from typing import Final

from louver.logs import log

_SECONDS: Final = 5
_PAUSES: Final = (0, 0.5, 2)


async def tell(url: str, events: deque[dict[str, object]]) -> None:
    """Posts the events in order. After three failures in a row the rest are dropped."""
    import aiohttp

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS)) as client:
        while events:
            event = events.popleft()
            who = f"user {event['user']}" if "user" in event else f"address {event.get('address')}"
            # Chat services show `text`, and read these three characters as markup.
            text = f"Louver guard, {event['step']}: {who}: {event['evidence']}"
            body = event | {"text": text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")}
            for pause in _PAUSES:
                await asyncio.sleep(pause)
                try:
                    async with client.post(url, json=body, allow_redirects=False) as response:
                        if response.status < 300:
                            break
                        cause = f"status {response.status}"
                except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                    # Its text would hold the URL, which is often the secret.
                    cause = type(error).__name__
            else:
                log().warning("the guard's webhook failed", cause=cause, lost=len(events) + 1)
                events.clear()
