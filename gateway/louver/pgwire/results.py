"""Results that the door makes or keeps: its own small answers, and rows that are read bit by bit."""

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Final

from louver.errors import LouverError, Refusal
from louver.pipeline.clients.holds import Holds
from louver.pipeline.clients.standing import Sight
from louver.pipeline.results import Field, Privacy, Result
from louver_connectors.batches import ArrowBatch, from_texts
from louver_connectors.store import Batch, Layout

# A paused result of up to this many bytes is taken whole, so that it holds no connection of the store.
READ_AHEAD: Final = 256 * 1024


class Listed:
    """Rows of text that the door already has."""

    notices: Sequence[str] = ()
    privacy: Privacy | None = None

    def __init__(self, fields: tuple[Field, ...], rows: Sequence[Sequence[str | None]]) -> None:
        self.fields = fields
        self._batch: Batch | None = from_texts(rows, Layout(tuple(field.type for field in fields)))

    async def fetch(self) -> Batch | None:
        batch, self._batch = self._batch, None
        return batch

    def close(self) -> None:
        self._batch = None


class Paused:
    """A result that outlives the message that began it.

    `position` counts the rows taken, and one more once the end has been passed. An error that was met
    ahead of the client is raised when the client gets there, and from then on.
    """

    def __init__(self, result: Result, holds: Holds, source: str, sight: Sight) -> None:
        self.sight = sight
        self.fields = result.fields
        self.position = 0
        self._result: Result | None = result
        self._holds = holds
        self._source = source
        self._ahead: deque[Batch] = deque()
        self._error: LouverError | None = None
        self._past_end = False
        holds.add(source, self.close)

    async def take(self, most: int | None) -> Batch | None:
        if not self._ahead:
            await self._read()
        if not self._ahead:
            if self._error:
                raise self._error.with_traceback(None)
            self.position += not self._past_end
            self._past_end = True
            return None
        batch = self._ahead.popleft()
        if most is not None and batch.rows > most:
            self._ahead.appendleft(batch.slice(most, batch.rows))
            batch = batch.slice(0, most)
        self.position += batch.rows
        return batch

    async def rest(self) -> None:
        """Gets ready for a wait of unknown length."""
        while self._result and sum(batch.nbytes for batch in self._ahead) < READ_AHEAD:
            await self._read()
        if self._result:
            self._holds.add(self._source, self.close)

    async def _read(self) -> None:
        if self._result is None:
            return
        self._holds.remove(self._source, self.close)
        try:
            batch = await self._result.fetch()
        except LouverError as error:
            self.close(error)
        except BaseException:
            self.close(Refusal("55000", "the cursor cannot be run, as it was interrupted"))
            raise
        else:
            if batch is None:
                self.close()
            else:
                self._ahead.append(batch)
                self._holds.add(self._source, self.close)

    def close(self, error: LouverError | None = None) -> None:
        if self._result:
            self._holds.remove(self._source, self.close)
            self._result.close()
            self._result, self._error = None, error

    def withdraw(self, error: LouverError) -> None:
        """Gives no more rows, not even those that were read ahead."""
        if self._result or self._ahead:
            self.close()
            self._ahead.clear()
            self._error = error


class Stretch:
    """The next `count` rows of a paused result, or all for None. With `binary`, its text is converted."""

    notices: Sequence[str] = ()
    privacy: Privacy | None = None

    def __init__(self, paused: Paused, count: int | None, binary: tuple[bool, ...] = ()) -> None:
        self.fields = paused.fields
        self._paused = paused
        self._left = count
        self._binary = binary

    async def fetch(self) -> Batch | None:
        if self._left == 0:
            await self._paused.rest()
            return None
        batch = await self._paused.take(self._left)
        if batch is not None and self._left is not None:
            self._left -= batch.rows
        return await asyncio.to_thread(self._converted, batch) if batch and self._binary else batch

    def _converted(self, batch: Batch) -> Batch:
        return ArrowBatch(
            batch.texts(), Layout(batch.layout.types, self._binary, batch.layout.timezone), batch.rows
        )

    def close(self) -> None:
        """The paused result stays open for the next stretch."""
