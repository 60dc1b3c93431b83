"""Puts results on the wire, no faster than the client reads them."""

import asyncio
from collections.abc import Callable
from typing import Final

from louver.pgwire.channel import Channel
from louver.pgwire.reports import margins_by_row
from louver.pipeline import Session
from louver.pipeline.clients.holds import Evict
from louver.pipeline.clients.standing import confirm
from louver.pipeline.results import Field, Result
from louver_connectors.batches import RelayedBatch
from louver_connectors.store import Batch
from louver_connectors.wire import backend

# In bytes. Less than this waits for the end of the response, so that a small answer is one write.
WORTH_A_WRITE: Final = 16 * 1024
WORTH_A_THREAD: Final = 16 * 1024

_QUIET_FROM: Final = {"NOTICE": ("warning", "error"), "WARNING": ("error",)}
_ONE_ROW: Final = backend.command_complete("SELECT 1")
_MOST_DESCRIPTIONS: Final = 2048
# Keyed by identity, which is far quicker than by value; holding the fields keeps their identity theirs.
_descriptions: Final[dict[tuple[int, tuple[bool, ...]], tuple[bytes, tuple[Field, ...]]]] = {}


def description(fields: tuple[Field, ...], binary: tuple[bool, ...] = ()) -> bytes:
    if known := _descriptions.get((id(fields), binary)):
        return known[0]
    if len(_descriptions) >= _MOST_DESCRIPTIONS:
        _descriptions.clear()
    message = backend.row_description([(field.name, field.type) for field in fields], binary)
    _descriptions[id(fields), binary] = message, fields
    return message


def selected(count: int) -> bytes:
    return _ONE_ROW if count == 1 else backend.command_complete(f"SELECT {count}")


def _data_rows(batch: Batch) -> bytes:
    return batch.data_rows()


class Sender:
    """`evict` is called if the client stops reading for too long."""

    def __init__(self, channel: Channel, session: Session, evict: Evict) -> None:
        self.out = channel.out
        self._holds = session.gateway.holds
        self._channel = channel
        self._session = session
        self._evict = evict

    def notice(self, message: str, sqlstate: str = "00000", severity: str = "NOTICE") -> None:
        if self._session.settings.values["client_min_messages"] not in _QUIET_FROM[severity]:
            self.out.append(backend.notice(message, sqlstate, severity))

    def notices(self, result: Result) -> None:
        for message in result.notices:
            self.notice(message)
        if result.privacy and (by_row := margins_by_row(result.fields, result.privacy)):
            self.notice(by_row)

    async def rows(self, result: Result, encode: Callable[[Batch], bytes] = _data_rows) -> int:
        """Sends all its rows, as DataRow messages unless `encode` makes others, and closes it."""
        count = unsent = 0
        try:
            if result.privacy or result.notices:
                self.notices(result)
            while (batch := await result.fetch()) is not None:
                count += batch.rows
                if type(batch) is RelayedBatch and encode is _data_rows:
                    data = batch.data_rows()
                elif batch.nbytes < WORTH_A_THREAD:
                    data = encode(batch)
                else:
                    data = await asyncio.to_thread(encode, batch)
                self.out.append(data)
                if (unsent := unsent + len(data)) > WORTH_A_WRITE:
                    unsent = 0
                    await self._keep_pace()
        finally:
            result.close()
        return count

    async def _keep_pace(self) -> None:
        self._channel.flush()
        self._holds.add(self._session.source, self._evict)
        try:
            await self._channel.drain()
        finally:
            self._holds.remove(self._session.source, self._evict)
        confirm(self._session)
