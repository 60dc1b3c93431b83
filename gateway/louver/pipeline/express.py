"""The way of a point query, taken by callbacks, as waking a task twice would cost more than all the rest.

It serves only a statement that this session has run before as one query of a store that calls back,
and only while the answer is one whole batch. It admits, masks, counts and records by the same
calls as `Answer`, and hands anything else over to one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter

from louver.guard.detectors import Answered
from louver.pipeline.answers import Answer, Listed
from louver.pipeline.bugs import shown
from louver.pipeline.exposures import Showing, marked, name_of
from louver.pipeline.fetching import Fetcher
from louver.pipeline.requests import Request
from louver.pipeline.results import Field
from louver.pipeline.session import Prepared, Session
from louver.sql.reading import Exposure
from louver.sql.templates import Template, Templates
from louver_connectors.store import Batch, PromptCursor

_Asked = tuple[Templates, Template, str, Sequence[str], Sequence[str | None], tuple[bool, ...]]


class Express:
    """Once `query` or `run` has said yes, either `deliver` is called with the whole answer, or
    `hand_over` is, after which `answer` must be. `answer` may also be called before either."""

    __slots__ = (
        "_asked",
        "_began",
        "_cursor",
        "_deliver",
        "_error",
        "_fetcher",
        "_hand_over",
        "_session",
        "_whole",
    )

    _asked: _Asked
    _fetcher: Fetcher
    _whole: Batch

    def __init__(
        self,
        session: Session,
        deliver: Callable[[tuple[Field, ...], Batch], None],
        hand_over: Callable[[], None],
    ) -> None:
        self._session = session
        self._deliver = deliver
        self._hand_over = hand_over
        self._cursor: PromptCursor | None = None
        self._error: Exception | None = None

    def query(self, sql: str) -> bool:
        if (templates := self._session.current()) is None:
            return False
        template, pieces = templates.find(sql)
        if template is None or template.bound.parameter_types:
            return False
        return self._start((templates, template, sql, pieces, (), ()))

    def run(self, prepared: Prepared, parameters: Sequence[str | None], binary: tuple[bool, ...]) -> bool:
        """`parameters` must be as many as the statement takes, and hold no NUL."""
        if (bound := prepared.bound) is None or bound[0] is not self._session.current():
            return False
        return self._start((bound[0], bound[1], prepared.sql, bound[2], parameters, binary))

    def _start(self, asked: _Asked) -> bool:
        session = self._session
        _, template, _, pieces, parameters, binary = asked
        if (exposure := template.reading.exposure) is not None:
            binary = marked(binary, exposure)
        fetcher, meter = session.fetchers.get((id(template.only_fetch), binary)), session.meter
        if fetcher is None or not fetcher.prompt or meter.timed or not meter.admit_at_once():
            return False
        self._asked, self._fetcher, self._began = asked, fetcher, perf_counter()
        try:
            session.begin_read()
            self._cursor = cursor = fetcher.start_unmasked(session, pieces, parameters)
            cursor.call_back(self._arrived)
        except Exception as error:
            self._error = error
            self._hand_over()
        return True

    def _arrived(self, batch: Batch | None) -> None:
        if batch is None:
            return self._hand_over()
        session, template, rows = self._session, self._asked[1], batch.rows
        meter, reading, real = session.meter, template.reading, batch
        try:
            if self._fetcher.functions:
                batch = self._fetcher.masked(batch)
            if reading.exposure is not None and rows:
                batch = self._shown(batch, reading.exposure)
            if batch is None or not meter.count_at_once(rows, batch.nbytes):
                # The guard must ask the state, which an `Answer` can wait for.
                self._cursor, self._whole = None, real
                return self._hand_over()
            session.record(template.recorded, rows, None)
        except Exception as error:
            self._error = error
            return self._hand_over()
        self._cursor = None
        session.tally.add("answered", rows, perf_counter() - self._began)
        if meter.watch.listening:
            meter.answered(Answered(reading, self._asked[3], self._asked[4], rows))
        return self._deliver(template.fields, batch)

    def _shown(self, batch: Batch, exposure: Exposure) -> Batch | None:
        """The rows without their marks, if they could be counted at once."""
        session, (_, _, sql, pieces, parameters, _) = self._session, self._asked
        if exposure.point:
            counted = session.meter.show_at_once((name_of(exposure.point, session, pieces, parameters),))
            return batch if counted else None
        showing = Showing(session, exposure, sql, pieces, parameters)
        batch = showing.without_marks(batch)
        return batch if showing.counted_at_once() else None

    def answer(self) -> Answer:
        """The statement under way, to be read as any other is."""
        cursor, error, session = self._cursor, self._error, self._session
        self._cursor = self._error = None
        if error:
            raise session.refused(self._asked[2], shown(error), self._began) from None
        if cursor:
            cursor.call_back(None)
        rows = self._fetcher.masking(cursor or Listed([self._whole]))
        return Request(session, *self._asked).answer_from(rows, self._began)
