"""One connection, running one query at a time and handing its rows on undecoded.

A result is whole only once the store has counted the same rows as we did and says that it is ready.
A connection for which a cancel was ever sent is never lent again, so no cancel hits a later query.
"""

from __future__ import annotations

import asyncio
import struct
from collections.abc import Sequence
from time import monotonic
from typing import Final

from louver_connectors.batches import RelayedBatch
from louver_connectors.batches.arrow import FEW_ROWS
from louver_connectors.batches.cells import ROW, run_of_rows
from louver_connectors.cursor import Receiver
from louver_connectors.pool import Pool
from louver_connectors.postgres.login import SESSION, Login, cancel
from louver_connectors.postgres.statements import Statements
from louver_connectors.store import Layout, QueryFailed, StoreError, StoreQuery, Unreachable
from louver_connectors.types import BUILTINS, STRINGS
from louver_connectors.wire import backend, frontend
from louver_connectors.wire.frames import HEADER, Violation

ROW_LIMIT: Final = 256 << 20

# The store sends 8 kB at a time, and waking for each would cost more than the rows do. So past the
# start of a result, bytes are left to gather in the kernel for a moment, and then into large batches.
_BULK: Final = 128 << 10
_BATCH: Final = 768 << 10
_NAP: Final = 0.001

# From its sixth run the store may plan a statement without its values. That saves microseconds and
# can cost minutes, so a statement that took this long starts again from its first run.
_SLOW: Final = 0.025
# A connection that breaks this soon after being lent was already dead.
_STALE: Final = 1.0
# An abandoned query that ends this soon is not cancelled, which keeps its connection.
_GRACE: Final = 0.01
_CANCELS: Final = (0.2, 0.5, 1.0, 3.0)

# A table changed under a prepared statement, or a pooler in between lost the statement.
_OUTDATED: Final = frozenset({"0A000", "26000"})
_STRING_OIDS: Final = frozenset(BUILTINS[name].oid for name in STRINGS)
_ENDINGS: Final = {
    rows: backend.command_complete(f"SELECT {rows}") + backend.READY_IDLE for rows in range(101)
}
_ONE_ROW_START: Final = backend.BIND_COMPLETE + b"D"
_ONE_ROW_END: Final = _ENDINGS[1]
_AROUND_ONE_ROW: Final = len(backend.BIND_COMPLETE + _ONE_ROW_END)
_pack_start = struct.Struct("!6si").pack
_header = HEADER.unpack_from


class Connection(asyncio.Protocol):
    _layout: Layout

    def __init__(self, login: Login, pool: Pool[Connection], chores: set[asyncio.Task[None]]) -> None:
        self._login, self._transport, self._pool, self._chores = login, login.transport, pool, chores
        self._statements = Statements()
        self._receiver: Receiver | None = None
        self._error: StoreError | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._chunks: list[bytes] = []
        self._held = self._needed = self._rows = self._streamed = self._results = 0
        self._began = 0.0
        self._running = self._retry = self._spoiled = self._napping = self._paused = self.lost = False
        self._at_start = False
        self._transport.set_protocol(self)

    def run(
        self, receiver: Receiver, query: StoreQuery, parameters: Sequence[str | None], layout: Layout
    ) -> None:
        self._receiver, self._layout = receiver, layout
        self._running = self._at_start = True
        self._began = monotonic()
        self._transport.write(self._statements.request(query, parameters, layout))

    def pause(self, paused: bool) -> None:
        self._paused = paused
        if not self._transport.is_closing():
            (self._transport.pause_reading if paused or self._napping else self._transport.resume_reading)()

    def abandon(self) -> None:
        """The query is stopped only if it does not end at once."""
        self._receiver, self._at_start = None, False
        if self._running and not self._stopping:
            self._stopping = asyncio.create_task(self._stop())
            self._chores.add(self._stopping)
            self._stopping.add_done_callback(self._chores.discard)
            self.pause(False)

    def close(self) -> None:
        self.lost = True
        if not self._transport.is_closing():
            if not self._running:
                self._transport.write(frontend.TERMINATE)
            self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._at_start:
            self._at_start = False
            # One row, all in one piece, is so usual that it is recognised whole.
            size = len(data) - _AROUND_ONE_ROW
            if data.endswith(_ONE_ROW_END) and data[:10] == _pack_start(_ONE_ROW_START, size - 1):
                receiver, self._receiver, self._running = self._receiver, None, False
                if monotonic() - self._began > _SLOW:
                    self._statements.forget()
                self._pool.release(self)
                if receiver:
                    receiver.add(RelayedBatch(data[5 : 5 + size], 1, self._layout), True)
                return
        if self._chunks or self._streamed > _BULK:
            self._chunks.append(data)
            self._held += len(data)
            if self._held < self._needed:
                return
            # The last few bytes of a result may come alone.
            may_end = backend.READY_IDLE.endswith(data[-6:])
            if self._streamed > _BULK and self._held < _BATCH and not may_end:
                if len(data) < _BULK:
                    self._nap()
                return
            data = b"".join(self._chunks)
            self._chunks.clear()
            self._held = self._needed = 0
        try:
            self._read(data)
        except Violation:
            self._break(Unreachable("the store broke PostgreSQL's protocol"))

    def connection_lost(self, exc: Exception | None) -> None:
        self._break(Unreachable("the connection to the store was lost"))

    def _read(self, data: bytes) -> None:
        at, size = 5 if data.startswith(backend.BIND_COMPLETE) else 0, len(data)
        while size - at >= 5 and not self.lost:
            kind, length = _header(data, at)
            if length < 4:
                raise Violation("invalid message length")
            if at + length >= size:
                self._needed = 1 + length
                if length > ROW_LIMIT:
                    return self._break(
                        QueryFailed("54000", f"a row is over the limit of {ROW_LIMIT >> 20} MB")
                    )
                break
            if kind == ROW:
                at = self._take_rows(data, at, length)
                if size - at < 24 and data[at:] == _ENDINGS.get(self._rows):
                    return self._finish()
            else:
                self._take(kind, data[at + 5 : at + 1 + length])
                at += 1 + length
        if at < size:
            self._chunks.append(data[at:])
            self._held = size - at
        return None

    def _take_rows(self, data: bytes, start: int, first_length: int) -> int:
        """Hands on the whole rows that stand together from `start`, and returns where they end."""
        at, rows, size, bounds = start + 1 + first_length, 1, len(data), None
        if size - start > 4 * FEW_ROWS * first_length:
            bounds = run_of_rows(data, start, len(self._layout.types))
            at, rows = int(bounds[-1]), len(bounds) - 1
        while size - at >= 5 and data[at] == ROW:
            length = _header(data, at)[1]
            if length < 4 or at + length >= size:
                break
            at, rows, bounds = at + 1 + length, rows + 1, None
        self._rows += rows
        self._streamed += at - start
        if self._receiver:
            bounds = None if bounds is None else bounds - start
            self._receiver.add(RelayedBatch(data[start:at], rows, self._layout, bounds))
        return at

    def _take(self, kind: int, body: bytes) -> None:
        """Notices may hold values, and are dropped with the other messages that tell us nothing."""
        match chr(kind):
            case "C":
                self._results += body == b"SELECT %d\0" % self._rows
            case "Z" if (
                self._running and body == b"I" and (self._error or self._results > self._statements.setting)
            ):
                self._finish()
            case "Z":
                raise Violation("a result ended before it was whole")
            case "T" | "n":
                self._check_types([oid for _, oid in backend.read_row_description(body)] if body else [])
            case "E":
                self._take_error(backend.read_report(body))
            case "S":
                # A function in the store may have changed a setting, which the next client must not inherit.
                name, value, *_ = [*body.decode(errors="replace").split("\0"), ""]
                if name == "TimeZone" and self._running:
                    self._statements.moved_to(value)
                else:
                    self._spoiled |= SESSION.get(name) != value

    def _check_types(self, oids: list[int]) -> None:
        expected = [type.oid for type in self._layout.types]
        alike = len(oids) == len(expected) and all(
            found == wanted or _STRING_OIDS.issuperset((found, wanted))
            for found, wanted in zip(oids, expected, strict=True)
        )
        if not alike:
            message = f"the store's result has the types {oids}, not {expected}: a table may have changed"
            receiver, self._error = self._receiver, QueryFailed("42804", message)
            self.abandon()
            if receiver:
                receiver.end(self._error)

    def _take_error(self, report: dict[str, str]) -> None:
        sqlstate = report.get("C", "XX000")
        if report.get("V", report.get("S")) != "ERROR":
            self._break(Unreachable(f"the store ended the connection (SQLSTATE {sqlstate})"))
        else:
            self._error = QueryFailed(sqlstate, report.get("M", ""))
            self._retry = sqlstate in _OUTDATED and not self._statements.parsing and not self._rows

    def _finish(self) -> None:
        receiver, error, retry = self._receiver, self._error, self._retry
        self._receiver, self._running = None, False
        self._rows = self._streamed = self._results = 0
        if error:
            self._error, self._retry = None, False
            self._statements.failed()
        elif monotonic() - self._began > _SLOW:
            self._statements.forget()
        if self._stopping:
            self._stopping.cancel()
            self._stopping = None
        if self._paused or self._napping:
            self._napping = False
            self.pause(False)
        (self._pool.discard if self._spoiled else self._pool.release)(self)
        if receiver:
            receiver.end(error, retry)

    def _break(self, error: StoreError) -> None:
        if not self.lost:
            receiver, self._receiver = self._receiver, None
            if self._stopping:
                self._stopping.cancel()
            self._pool.discard(self)
            if receiver:
                stale = isinstance(error, Unreachable) and monotonic() - self._began < _STALE
                receiver.end(error, stale and not self._rows)

    def _nap(self) -> None:
        def wake() -> None:
            self._napping = False
            self.pause(self._paused)

        self._napping = True
        self.pause(self._paused)
        asyncio.get_running_loop().call_later(_NAP, wake)

    async def _stop(self) -> None:
        """A cancel that comes before the store has begun is lost, so it is repeated. The end cancels this."""
        await asyncio.sleep(_GRACE)
        self._spoiled = True
        for wait in _CANCELS:
            await cancel(self._login)
            await asyncio.sleep(wait)
        self._break(Unreachable("the store did not stop"))
