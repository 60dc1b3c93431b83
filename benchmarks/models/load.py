"""A model's server and its clients, cut down to bytes so that the relay between them is what is measured."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import cycle
from statistics import median
from time import perf_counter
from typing import Final

from testbed.upstream import Turn, chat

KEY: Final = "sk-benchmark"
REPLY: Final = (
    "Thank you for getting in touch. I have looked at the order, and the parcel left our warehouse on time "
    "but was then held by the carrier. A replacement goes out today, at no cost, and I will send its "
    "tracking link to ADDRESS as soon as we have it. Is there anything else that I can do for you?"
)

_LENGTH: Final = re.compile(rb"(?i)content-length: *(\d+)")
_EMAIL: Final = re.compile(rb"EMAIL_\d+|customer\d+@example\.org")
_ANSWER: Final = json.dumps(chat(Turn(REPLY), {})[0]).encode()


async def _message(reader: asyncio.StreamReader) -> bytes:
    length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
    return await reader.readexactly(int(length[1]) if length else 0)


@asynccontextmanager
async def answering(port: int) -> AsyncIterator[None]:
    """Answers each chat at once, naming the email address in it, or its placeholder."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                email = _EMAIL.search(await _message(reader))
                body = _ANSWER.replace(b"ADDRESS", email[0] if email else b"you")
                head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
                writer.write(head % len(body) + body)
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", port)
    try:
        yield
    finally:
        server.close()


def request(texts: Sequence[str]) -> bytes:
    messages = [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]
    body = json.dumps({"model": "chat", "messages": messages}).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: relay\r\nAuthorization: Bearer {KEY}\r\n"
    return f"{head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


async def timed(port: int, requests: Sequence[bytes], seconds: float = 0) -> list[float]:
    """One client's waits: for each request once, and then again for as long as `seconds`."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    waits, end = [], perf_counter() + seconds
    for one in cycle(requests):
        began = perf_counter()
        writer.write(one)
        answer = await _message(reader)
        waits.append(perf_counter() - began)
        if b"@example.org as soon as" not in answer:
            raise RuntimeError(f"not the reply that was due: {answer[:300]!r}")
        if began > end and len(waits) >= len(requests):
            break
    writer.close()
    return waits


async def latency(port: int, requests: Sequence[bytes], seconds: float) -> float:
    """The median, in milliseconds."""
    return median(await timed(port, requests, seconds)) * 1000


async def rate(port: int, requests: Sequence[bytes], seconds: float, clients: int) -> float:
    began = perf_counter()
    waits = await asyncio.gather(*(timed(port, requests[n::clients], seconds) for n in range(clients)))
    return sum(map(len, waits)) / (perf_counter() - began)
