"""Answers a repeated point query as its bytes arrive, through `Express`, without waking the conversation.

Whatever is amiss with a message is left for the conversation to find and report.
"""

import struct
from contextlib import suppress
from typing import Final

from louver.errors import LouverError
from louver.pgwire.channel import Channel
from louver.pgwire.parameters import QUICK_TO_READ, BindForm
from louver.pgwire.portals import Statement
from louver.pgwire.runner import Runner
from louver.pgwire.sending import Sender, description, selected
from louver.pipeline import Session
from louver.pipeline.statements.express import Express, Repeat
from louver_connectors.store import Batch
from louver_connectors.wire import backend
from louver_connectors.wire.frames import HEADER, Violation

_QUERY, _BIND = b"QB"
_header = HEADER.unpack_from
_MOST_FORMS: Final = 24


class Shortcut:
    """The conversation sets `open` before it waits. If it wakes to find a reply `owed`, it must `finish`.

    `owed` is what that reply has before its rows.
    """

    _repeat: Repeat

    def __init__(self, channel: Channel, session: Session, runner: Runner, sender: Sender) -> None:
        self.open = False
        self.owed = b""
        self._channel = channel
        self._session = session
        self._sender = sender
        self._statements = runner.statements
        self._transaction = runner.transaction
        self._express = Express(session, self._deliver, channel.wake)

    def offer(self, data: bytes) -> bool:
        if self.owed or not self.open or (size := len(data)) > QUICK_TO_READ:
            return False
        try:
            if data[0] == _BIND and not self._transaction.explicit:
                statement = self._statements.get(data[6 : data.index(0, 6)].decode())
                form = statement.forms.get(size)
                if form is None or (texts := form.texts(data)) is None:
                    form = _new_form(statement, data)
                    if form is None or (texts := form.texts(data)) is None:
                        return False
                self.owed, repeat = form.start, form.repeat
                if repeat is None or repeat.fetchers is not self._session.fetchers:
                    repeat = form.repeat = self._express.of_prepared(form.prepared, form.binary)
            elif _header(data) == (_QUERY, size - 1) and not data[-1]:
                repeat, texts = self._express.of_text(data[5:-1].decode()), []
                self.owed = description(repeat.fields) if repeat else b""
            else:
                return False
            if repeat is not None:
                self._repeat = repeat
                if repeat.start(texts):
                    return True
        except (LouverError, Violation, ValueError, struct.error):
            pass
        self.owed = b""
        return False

    def _deliver(self, batch: Batch) -> None:
        start, self.owed = self.owed, b""
        status = backend.READY_IN_TRANSACTION if self._transaction.explicit else backend.READY_IDLE
        self._channel.send(b"".join((start, batch.data_rows(), selected(batch.rows), status)))

    async def finish(self) -> None:
        """Sends all of the answer but the ReadyForQuery."""
        out = self._channel.out
        out.append(self.owed)
        self.owed = b""
        out.append(selected(await self._sender.rows(self._repeat.answer())))

    def close(self) -> None:
        self.open = False
        if self.owed:
            self.owed = b""
            with suppress(LouverError):
                self._repeat.answer().close()


def _new_form(statement: Statement, data: bytes) -> BindForm | None:
    if form := BindForm.of(data, statement.selects):
        if len(statement.forms) >= _MOST_FORMS:
            statement.forms.clear()
        statement.forms[len(data)] = form
    return form
