"""Gives the pipeline's express the queries that arrive whole while a conversation is at rest.

Whatever is amiss with a message is left for the conversation to find and report.
"""

import struct
from contextlib import suppress
from typing import Final

from louver.errors import LouverError
from louver.pgwire.channel import Channel
from louver.pgwire.parameters import QUICK_TO_READ, BindForm, Owed
from louver.pgwire.runner import Runner
from louver.pgwire.sending import Sender, description, selected
from louver.pipeline import Session
from louver.pipeline.express import Express
from louver.pipeline.results import Field
from louver_connectors.store import Batch
from louver_connectors.wire import backend
from louver_connectors.wire.frames import HEADER, Violation

_QUERY, _BIND = b"QB"
_header = HEADER.unpack_from


_SIMPLE: Final = Owed(b"", described=True)


class Shortcut:
    """The conversation sets `open` before it waits. If it wakes to find a reply `owed`, it must `finish`."""

    def __init__(self, channel: Channel, session: Session, runner: Runner, sender: Sender) -> None:
        self.open = False
        self.owed: Owed | None = None
        self._channel = channel
        self._sender = sender
        self._statements = runner.statements
        self._transaction = runner.transaction
        self._express = Express(session, self._deliver, channel.wake)

    def offer(self, data: bytes) -> bool:
        if self.owed or not self.open or len(data) > QUICK_TO_READ:
            return False
        try:
            kind, length = _header(data)
            if kind == _BIND and not self._transaction.explicit:
                statement = self._statements.get(data[6 : data.index(0, 6)].decode())
                form = statement.form
                if form is None or (texts := form.texts(data, length)) is None:
                    statement.form = form = BindForm.of(data, length, statement.selects)
                    texts = form.texts(data, length) if form else None
                if form is not None and texts is not None:
                    self.owed = form.owed
                    if self._express.run(form.prepared, texts, form.owed.binary):
                        return True
            elif kind == _QUERY and length == len(data) - 1 and not data[-1]:
                self.owed = _SIMPLE
                if self._express.query(data[5:-1].decode()):
                    return True
        except (LouverError, Violation, ValueError, struct.error):
            pass
        self.owed = None
        return False

    def _deliver(self, fields: tuple[Field, ...], batch: Batch) -> None:
        assert self.owed
        (start, described, binary), self.owed = self.owed, None
        if described:
            start += description(fields, binary)
        status = backend.READY_IN_TRANSACTION if self._transaction.explicit else backend.READY_IDLE
        self._channel.send(start + batch.data_rows() + selected(batch.rows) + status)

    async def finish(self) -> None:
        """Sends all of the answer but the ReadyForQuery."""
        assert self.owed
        (start, described, binary), self.owed, out = self.owed, None, self._channel.out
        out.append(start)
        result = self._express.answer()
        if described:
            out.append(description(result.fields, binary))
        out.append(selected(await self._sender.rows(result)))

    def close(self) -> None:
        self.open = False
        if self.owed:
            self.owed = None
            with suppress(LouverError):
                self._express.answer().close()
