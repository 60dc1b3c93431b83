"""One run of one statement: from its template and values to an answer."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from time import perf_counter
from typing import TYPE_CHECKING

from louver.errors import UNSUPPORTED, Refusal
from louver.guard.detectors import Answered
from louver.pipeline.faults import is_data_error, may_be_drift, shown_error
from louver.pipeline.reveal import key_version, reveal, token_for
from louver.pipeline.running import Runner
from louver.pipeline.statements.answers import Answer, Listed
from louver.pipeline.statements.exposures import Showing, marked
from louver.sql import explaining
from louver.sql.dialects.writer import Untranslatable
from louver.sql.exposure.readings import Exposure
from louver.sql.names import LOOK_UPS
from louver.sql.plan import Plan, Purpose, with_values
from louver.sql.templates import Template, Templates
from louver.sql.tree import Call, Cast, Constant, Expr, Node, Parameter, Query
from louver.sql.walk import substitute, walk
from louver_connectors.batches import from_texts
from louver_connectors.store import Cursor, Layout, StoreError

if TYPE_CHECKING:
    from louver.pipeline.session import Session
    from louver.pipeline.statistics import Statistics

_LOOK_UP: Mapping[str, Callable[[Session, str, str], Awaitable[str | None]]] = {
    "louver.reveal": reveal,
    "louver.token": token_for,
}


class Request(Runner):
    __slots__ = ("_binary", "_plan", "_query", "_sql", "_template")

    def __init__(
        self,
        session: Session,
        templates: Templates,
        template: Template,
        sql: str,
        pieces: Sequence[str],
        parameters: Sequence[str | None],
        binary: tuple[bool, ...],
    ) -> None:
        Runner.__init__(self, session, templates, pieces, parameters)
        self._template = template
        self._sql = sql
        self._binary = marked(binary, template.reading.exposure)
        self._plan = template.plan
        self._query = template.reading.query

    async def answer(self, began: float) -> Answer:
        meter = self.session.meter
        if meter.timed:
            await meter.begin()
        answer = None
        try:
            answer = await self._answer(began)
        except Refusal as refusal:
            raise await showing.pay_for(refusal) if (showing := self._showing()) else refusal from None
        finally:
            if meter.timed and answer:
                answer.waited = perf_counter() - began
            elif meter.timed:
                meter.end(perf_counter() - began)
        return answer

    async def _answer(self, began: float) -> Answer:
        template, session = self._template, self.session
        try:
            if template.explain:
                lines = [[line] for line in await self.explanation()]
                cursor: Cursor = Listed([from_texts(lines, Layout((template.fields[0].type,), self._binary))])
            elif template.kind == "statistics":
                return await self._private_answer(began)
            else:
                if template.tables:
                    session.begin_read()
                cursor = self._as_planned() or await self._open()
        except StoreError as error:
            cursor = await self._recover(error, False)
        return self.answer_from(cursor, began)

    def answer_from(self, cursor: Cursor, began: float) -> Answer:
        template = self._template
        answer = Answer(self.session, template.recorded, template.fields, cursor, self._recover, began)
        answer.showing = self._showing()
        answer.asked = Answered(template.reading, self._pieces, self._parameters, 0)
        return answer

    def _showing(self) -> Showing | None:
        reading = self._template.reading
        exposure = reading.exposure or (Exposure() if reading.quotes else None)
        return (
            Showing(self.session, exposure, self._sql, self._pieces, self._parameters) if exposure else None
        )

    def _as_planned(self) -> Cursor | None:
        """Starts the template's plan if that is one query for the store, which takes no waiting."""
        if (plan := self._plan) is not None and plan.finish is None:
            try:
                return self.fetch(plan.fetches[""], self._binary)
            except Untranslatable:
                self._plan = None
        return None

    async def _open(self) -> Cursor:
        if self._plan and self._plan is self._template.plan:
            try:
                return await self.start(self._plan, self._binary)
            except Refusal as refusal:
                # A plan for all values cannot take one that the dialect cannot write. A plan of its own may.
                if refusal.sqlstate != UNSUPPORTED:
                    raise
                self._plan = None
        self._plan = self._plan or await self._own_plan()
        return await self.start(self._plan, self._binary)

    async def _own_plan(self) -> Plan:
        template = self._template
        if template.looks_up:
            self._query = await self._with_look_ups(self._query)
            return await self._planned("rows")
        last = template.last
        if last is None or last[0] != self.values:
            template.last = last = (self.values, await self._planned("rows"))
        return last[1]

    async def _planned(self, purpose: Purpose) -> Plan:
        return await asyncio.to_thread(self.plan, self._query, purpose)

    async def _with_look_ups(self, query: Query) -> Query:
        """`query` with each `louver.token` and `louver.reveal` replaced by its answer."""
        answers: dict[Node, Node] = {}
        for call in {node: None for node in walk(query) if type(node) is Call and node.name in LOOK_UPS}:
            first, second, *version = map(self._argument, call.args)
            if first is None or second is None or self._template.explain:
                answers[call] = Constant(call.type, None)
            elif version:
                value = await reveal(self.session, first, second, version=key_version(version[0]))
                answers[call] = Constant(call.type, value)
            else:
                answers[call] = Constant(call.type, await _LOOK_UP[call.name](self.session, first, second))
        return substitute(query, lambda node: answers.get(node) if type(node) is Call else None)

    def _argument(self, value: Expr) -> str | None:
        value = value.operand if isinstance(value, Cast) and value.type.size is None else value
        if not isinstance(value, Constant | Parameter):
            raise Refusal(UNSUPPORTED, "louver.token and louver.reveal take only constants and parameters")
        return value.text if isinstance(value, Constant) else self.value(value)

    async def _recover(self, error: StoreError, started: bool) -> Cursor:
        """Runs the statement again where another plan will do better; otherwise raises what may be shown."""
        plan, source = self._plan, self.session.source
        if plan and may_be_drift(error) and not started and await self._follow_drift():
            try:
                return self._as_planned() or await self._open()
            except StoreError as again:
                error, plan = again, self._plan
        in_secret_order = (
            plan and is_data_error(error) and any(f.fails_in_secret_order for f in plan.fetches.values())
        )
        try:
            if in_secret_order and not started:
                self._plan = await self._planned("apart")
                return await self.start(self._plan, self._binary)
        except StoreError as again:
            error, plan, in_secret_order = again, self._plan, False
        except Refusal:
            pass
        if in_secret_order:
            raise Refusal(
                "22000", "the query failed on one of its rows", "Run it without the tokens to see why."
            )
        raise shown_error(error, source, quiet=plan is None or plan.quiet)

    async def _follow_drift(self) -> bool:
        """Whether the store has changed, and the statement has been bound again to what it holds now."""
        session, fields, exposure = self.session, self._template.fields, self._template.reading.exposure
        if await session.open_source.refresh() is self.templates.planning.view.catalog:
            return False
        self.templates, template, self._pieces = await session.template(self._sql, self._template.declared)
        if (template.fields, template.kind, template.reading.exposure) != (fields, "rows", exposure):
            raise Refusal("40001", "a table changed while the query was starting", "Run it again.")
        self._template, self._plan, self._query = template, template.plan, template.reading.query
        return True

    async def _statistics(self) -> Statistics:
        from louver.pipeline.statistics import Statistics

        query = await self._with_look_ups(self._query) if self._template.looks_up else self._query
        names = self._template.bound.names
        if self.session.open_source.policy.joint:
            from louver.pipeline.joint.statistics import JointStatistics

            asked = self._sql, self._parameters, self._template
            return await asyncio.to_thread(
                lambda: JointStatistics(self, with_values(query, self.known), *asked)
            )
        return await asyncio.to_thread(lambda: Statistics(self, with_values(query, self.known), names))

    async def _private_answer(self, began: float) -> Answer:
        template, session = self._template, self.session
        statistics = await self._statistics()
        session.begin_read()
        rows, privacy, notices = await statistics.answer()
        layout = Layout(template.bound.query.types, self._binary, session.settings.timezone)
        cursor = Listed([from_texts(rows, layout)] if rows else [])
        answer = self.answer_from(cursor, began)
        answer.privacy, answer.notices = privacy, notices
        return answer

    async def explanation(self) -> list[str]:
        template, for_author = self._template, self.session.door in ("cli", "console")
        lines = explaining.rules(template.tables, for_author=for_author)
        if template.kind == "statistics":
            return lines + await (await self._statistics()).explain()
        plan = template.plan or await self._own_plan()
        return [
            *lines,
            *explaining.steps(plan, template.tables, for_author=for_author),
            "Cost: no budget is spent",
        ]
