"""Runs a repeated point query by callbacks, since waking a task twice costs more than the rest of it.

It serves only a statement that this session has run before, that is one query of the store, and whose
answer comes whole in one batch. It admits, masks, counts and records by the same calls as `Answer`,
and hands anything else over to an `Answer`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Final

from msgspec import json

from louver.guard.detectors import Answered
from louver.pipeline.bugs import shown
from louver.pipeline.session import Prepared, Session
from louver.pipeline.statements.answers import Answer, Listed
from louver.pipeline.statements.exposures import marked, showing_at_once
from louver.pipeline.statements.fetching import Fetcher
from louver.pipeline.statements.requests import Request
from louver.sql.templates import Template, Templates
from louver_connectors.store import Batch, PromptCursor

_MOST_KEPT: Final = 256


class Express:
    """Finds the `Repeat` for a statement of one session, where there can be one."""

    def __init__(
        self, session: Session, deliver: Callable[[Batch], None], hand_over: Callable[[], None]
    ) -> None:
        self.session = session
        self.deliver = deliver
        self.hand_over = hand_over
        # A repeat holds its template, so no other can have that identity.
        self._of_text: dict[int, Repeat] = {}

    def of_text(self, sql: str) -> Repeat | None:
        if (templates := self.session.current()) is None:
            return None
        template, pieces = templates.find(sql)
        if template is None or template.bound.parameter_types:
            return None
        repeat = self._of_text.get(id(template))
        if repeat is None or repeat.fetchers is not self.session.fetchers:
            if len(self._of_text) >= _MOST_KEPT:
                self._of_text.clear()
            if (repeat := self._repeat(templates, template, ())) is None:
                return None
            self._of_text[id(template)] = repeat
        repeat.sql, repeat.pieces = sql, pieces
        return repeat

    def of_prepared(self, prepared: Prepared, binary: tuple[bool, ...]) -> Repeat | None:
        if (bound := prepared.bound) is None or bound[0] is not self.session.current():
            return None
        if repeat := self._repeat(bound[0], bound[1], binary):
            repeat.sql, repeat.pieces = prepared.sql, bound[2]
        return repeat

    def _repeat(self, templates: Templates, template: Template, binary: tuple[bool, ...]) -> Repeat | None:
        fetcher = self.session.fetchers.get(
            (id(template.only_fetch), marked(binary, template.reading.exposure))
        )
        if fetcher is None or fetcher.blocks or self.session.meter.timed:
            return None
        return Repeat(self, templates, template, binary, fetcher)


class Repeat:
    """One statement, with all that its runs have in common worked out.

    Once `start` has said yes, either `deliver` is called with the whole answer, or `hand_over` is,
    after which `answer` must be. `answer` may also be called before either.
    """

    sql: str
    pieces: Sequence[str]
    _given: Sequence[str | None]
    _whole: Batch

    def __init__(
        self,
        express: Express,
        templates: Templates,
        template: Template,
        binary: tuple[bool, ...],
        fetcher: Fetcher,
    ) -> None:
        self._session = session = express.session
        # The session takes new ones whenever its caller changes, and that retires this too.
        self.fetchers, self.fields = session.fetchers, template.fields
        self._deliver, self._hand_over = express.deliver, express.hand_over
        self._templates, self._template, self._binary, self._fetcher = templates, template, binary, fetcher
        self._meter, exposure = session.meter, template.reading.exposure
        self._show = None if exposure is None else showing_at_once(session, exposure)
        self._write = session.gateway.state.audit.write
        self._of_one_row = json.encode(session.query_record(template.recorded, 1, None))
        self._cursor: PromptCursor | None = None
        self._error: Exception | None = None

    def start(self, given: Sequence[str | None]) -> bool:
        """`given` must be as many as the statement takes, and hold no NUL."""
        session = self._session
        if session.fetchers is not self.fetchers or session.current() is not self._templates:
            return False
        try:
            values = self._fetcher.values(session, self.pieces, given)
        except Exception:
            # The usual way reports it, or plans for a value that the store's dialect cannot write.
            return False
        if not self._meter.admit_at_once():
            return False
        self._given = given
        self._began = perf_counter()
        try:
            session.begin_read()
            if self._cursor is None:
                self._cursor = self._fetcher.execute(values)
                self._cursor.call_back(self._arrived)
            else:
                self._cursor.again(values)
        except Exception as error:
            self._error = error
            self._hand_over()
        return True

    def _arrived(self, real: Batch | None) -> None:
        if real is None:
            return self._hand_over()
        meter, rows = self._meter, real.rows
        try:
            batch = self._fetcher.masked(real) if self._fetcher.functions else real
            if self._show is not None and rows:
                if (unmarked := self._show(batch, self.sql, self.pieces, self._given)) is None:
                    return self._wait_for_guard(real)
                batch = unmarked
            if not meter.count_at_once(rows, batch.nbytes):
                return self._wait_for_guard(real)
            if rows == 1:
                self._write(self._of_one_row)
            else:
                self._session.record(self._template.recorded, rows, None)
        except Exception as error:
            self._error = error
            return self._hand_over()
        self._session.tally.add("answered", rows, perf_counter() - self._began)
        if meter.watch.listening:
            meter.answered(Answered(self._template.reading, self.pieces, self._given, rows))
        return self._deliver(batch)

    def _wait_for_guard(self, real: Batch) -> None:
        """The guard must ask the state, which an `Answer` can wait for."""
        self._cursor, self._whole = None, real
        self._hand_over()

    def answer(self) -> Answer:
        """The statement under way, to be read as any other is."""
        cursor, error, session = self._cursor, self._error, self._session
        self._cursor = self._error = None
        if error:
            raise session.refused(self.sql, shown(error), self._began) from None
        if cursor:
            cursor.call_back(None)
        request = Request(
            session, self._templates, self._template, self.sql, self.pieces, self._given, self._binary
        )
        return request.answer_from(self._fetcher.masking(cursor or Listed([self._whole])), self._began)
