"""Calls between a supervisor and a worker, either way. They are pickled, as nobody else has the socket."""

import asyncio
import inspect
import itertools
import pickle
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Final

# A process that takes longer to answer is done without.
PATIENCE: Final = 3.0


class Line:
    """`calls` are what the other end may ask of this one, by name."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.calls: Mapping[str, Callable[..., Any]] = {}
        self._reader, self._writer = reader, writer
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._answering: set[asyncio.Task[None]] = set()

    @classmethod
    async def over(cls, plug: socket.socket) -> "Line":
        return cls(*await asyncio.open_unix_connection(sock=plug))

    def tell(self, name: str, *arguments: object) -> None:
        self._send(0, name, arguments)

    async def ask(self, name: str, *arguments: object, seconds: float = PATIENCE) -> Any:
        """None if no answer comes."""
        # What a stopped process leaves unread must not pile up.
        if self._writer.is_closing() or self._writer.transport.get_write_buffer_size() > 1 << 20:
            return None
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.get_running_loop().create_future()
        self._send(number, name, arguments)
        try:
            await asyncio.wait([answer], timeout=seconds)
        finally:
            del self._waiting[number]
        return answer.result() if answer.done() else None

    async def listen(self) -> None:
        """Until the other end has gone."""
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                size = int.from_bytes(await self._reader.readexactly(8))
                number, name, content = pickle.loads(await self._reader.readexactly(size))
                if name:
                    self._answering.add(task := asyncio.create_task(self._answer(number, name, content)))
                    task.add_done_callback(self._answering.discard)
                elif answer := self._waiting.get(number):
                    answer.set_result(content)
        self._writer.close()
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_result(None)

    async def _answer(self, number: int, name: str, arguments: tuple[object, ...]) -> None:
        result = call(*arguments) if (call := self.calls.get(name)) else None
        result = await result if inspect.isawaitable(result) else result
        if number:
            self._send(number, "", result)

    def _send(self, number: int, name: str, content: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps((number, name, content))
            self._writer.write(len(data).to_bytes(8) + data)
