"""An answer on its way out: counted against the user's limits, and recorded before its first row leaves."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import TYPE_CHECKING

from louver.errors import Fault, Refusal
from louver.guard.detectors import Answered
from louver.identity import CallerRecord
from louver.pipeline.bugs import shown
from louver.pipeline.results import Field, Privacy
from louver.pipeline.statements.exposures import Showing
from louver_connectors.store import Batch, Cursor, StoreError

if TYPE_CHECKING:
    from louver.pipeline.session import Session


class QueryRecord(CallerRecord, tag="query", kw_only=True):
    """`rows` had been let out when this was written.

    A query has a second record, marked `continued`, if more rows followed or it then failed.
    """

    source: str
    door: str
    sql: str
    rows: int
    error: str | None = None
    spent: float | None = None
    continued: bool = False


class Listed:
    """A cursor over rows that are all at hand."""

    def __init__(self, batches: Sequence[Batch]) -> None:
        self._batches = (batch for batch in batches if batch.rows)

    async def fetch(self) -> Batch | None:
        return next(self._batches, None)

    def close(self) -> None:
        self._batches.close()


# Given a store's error and whether rows have left already, gives a cursor to go on with or raises.
Recovery = Callable[[StoreError, bool], Awaitable[Cursor]]


class Answer:
    """`asked` is for the detectors. `waited` is set where the meter has begun the query, and must end it."""

    __slots__ = (
        "_began", "_cursor", "_ended", "_meter", "_recorded", "_recover", "_rows", "_session", "_sql",
        "_started", "asked", "fields", "notices", "privacy", "showing", "waited",
    )  # fmt: skip

    def __init__(
        self,
        session: Session,
        sql: str,
        fields: tuple[Field, ...],
        cursor: Cursor,
        recover: Recovery,
        began: float,
    ) -> None:
        self.fields = fields
        self.notices: Sequence[str] = ()
        self.privacy: Privacy | None = None
        self.showing: Showing | None = None
        self.asked: Answered | None = None
        self.waited: float | None = None
        self._session = session
        self._meter = session.meter
        self._sql = sql
        self._cursor = cursor
        self._recover = recover
        self._began = began
        self._rows = 0
        self._recorded: int | None = None
        self._started = self._ended = False

    async def fetch(self) -> Batch | None:
        try:
            batch = await (self.showing.fetch(self._next) if self.showing else self._next())
            if batch is None:
                self._end("answered")
                return None
            rows = batch.rows
            await self._meter.counted(rows, batch.nbytes)
            if self._recorded is None:
                self._record(rows)
            self._rows += rows
            return batch
        except Exception as caught:
            error = await self.showing.pay_for(shown(caught)) if self.showing else shown(caught)
            with suppress(Fault):
                self._end("refused" if isinstance(error, Refusal) else "failed", error.sqlstate)
            raise error from None

    async def _next(self) -> Batch | None:
        began = perf_counter()
        try:
            while True:
                try:
                    batch, self._started = await self._cursor.fetch(), True
                    return batch
                except StoreError as cause:
                    self._cursor.close()
                    self._cursor = await self._recover(cause, self._started or self._ended)
                    if self._ended:
                        self._cursor.close()
        finally:
            if self.waited is not None:
                self.waited += perf_counter() - began

    def close(self) -> None:
        if not self._ended:
            with suppress(Fault):
                self._end("abandoned")

    def _record(self, rows: int, error: str | None = None) -> None:
        spent = self.privacy.spent if self.privacy else None
        self._session.record(self._sql, rows, error, spent, self._recorded is not None)
        self._recorded = rows

    def _end(self, outcome: str, error: str | None = None) -> None:
        if self._ended:
            return
        self._ended = True
        self._cursor.close()
        if self.waited is not None:
            self._meter.end(self.waited)
        if self.asked and not error and self._meter.watch.listening:
            self._meter.answered(self.asked._replace(rows=self._rows))
        self._session.tally.add(outcome, self._rows, perf_counter() - self._began)
        if error or self._recorded != self._rows:
            self._record(self._rows, error)
