"""Answers a query on a joint source. Every party runs the steps of a local answer, on totals added in secret.

Nobody is charged until every party has planned the query and found that its budget allows it. No party reads
a person's row before its own charge is on disk.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import closing
from contextvars import ContextVar
from fractions import Fraction
from typing import TYPE_CHECKING, Final

from msgspec import Struct, json
from msgspec.structs import replace

from louver.errors import FORBIDDEN, SPENT, UNSUPPORTED, Refusal
from louver.joint.jobs import Job
from louver.joint.plans import Outline, check_joint, in_step, outline
from louver.noise.accounting import Cost
from louver.noise.parties import Parties
from louver.pipeline.budgets import Paid
from louver.pipeline.joint import Work, joint_of, lead
from louver.pipeline.running import Runner
from louver.pipeline.statistics import Statistics
from louver.sql.templates import Template
from louver.sql.tree import Join, Query
from louver.sql.walk import walk
from louver.statistics.answering import Answered, answer, trials
from louver.statistics.planning import Plan
from louver.statistics.terms import T
from louver_connectors.types import BY_OID

if TYPE_CHECKING:
    from louver.pipeline.session import Session

_SETTINGS: Final = ("timezone", "search_path", "louver.spend")
_WITHIN_PARTIES: Final = "Joins and subqueries stay within each party: a person at two counts as two in them."
_AT_ONE_PARTY: Final = "A private group appears only if it has enough people at some one party."
# The job for which this task runs another party's query.
_FOLLOWED: Final[ContextVar[Job | None]] = ContextVar("followed", default=None)


class Question(Struct, frozen=True):
    """`types` are the OIDs of the parameters, and `settings` has the values of `_SETTINGS`."""

    sql: str
    parameters: list[str | None]
    types: list[int]
    settings: tuple[str, str, str]


class JointStatistics(Statistics):
    def __init__(
        self, runner: Runner, query: Query, sql: str, parameters: Sequence[str | None], template: Template
    ) -> None:
        super().__init__(runner, query, template.bound.names)
        self._joint, self._job = joint_of(runner.session), _FOLLOWED.get()
        if template.looks_up:
            raise Refusal(UNSUPPORTED, "a joint query cannot look tokens up, as each party has its own keys")
        zone, path, spend = map(runner.session.settings.get, _SETTINGS)
        types = [type.oid for type in template.bound.parameter_types]
        self._question = Question(sql, list(parameters), types, (zone, path, spend))

    async def explain(self) -> list[str]:
        self._cost = replace(self._cost, parties=Parties(len(self._joint.parties), self._joint.overlap))
        lines = await super().explain()
        return [*lines, "Each party plans it too, and pays from its own budget; the strictest sets the noise"]

    async def _plan(self) -> Plan:
        plan = await super()._plan()
        if plan.is_free:
            if self._job:
                raise _not_statistics()
            return plan
        check_joint(plan, self._joint.separate)
        nested = sum(isinstance(node, Query | Join) for node in walk(self._query)) > 1
        notices = [f"Joint answer of {', '.join(self._joint.parties)}."]
        notices += [_WITHIN_PARTIES] * (nested and not self._joint.separate)
        return plan._replace(notices=[*notices, *plan.notices])

    def _look_up(self) -> tuple[bytes, Paid | None]:
        question, kept = super()._look_up()
        # A party that follows must take part, whatever answer it has kept.
        return question, None if self._job else kept

    async def _paid(self, plan: Plan, question: bytes) -> Paid:
        if self._job:
            return await self._take_part(self._job, plan, question)
        session = self._session
        work = Work(STATISTICS.kind, Question, lambda _, job, __: self._take_part(job, plan, question))
        try:
            return await lead(session, work, self._question, session.timeout)
        except Refusal as refusal:
            if refusal.sqlstate != SPENT:
                raise
            # What spent the budget may be this very question, asked a moment earlier.
            asked = session.caller, session.source, question, self._spend
            return await self._budgets.replayed_instead(refusal, *asked)

    async def _take_part(self, job: Job, plan: Plan, question: bytes) -> Paid:
        self._job, session = job, self._session
        caller, budgets, view = session.caller, self._budgets, self._runner.templates.planning.view
        outlines = await job.exchange(await job.apart(outline, plan, self._query, view), Outline)
        plan = await job.apart(in_step, plan, outlines, job.me)
        await job.apart(lambda: [self._compile(ask) for ask in trials(plan)])
        plan = plan._replace(notices=[*plan.notices, *[_AT_ONE_PARTY] * plan.has_threshold])
        own = self._cost if plan.has_threshold else replace(self._cost, delta=Fraction(0))
        await job.apart(budgets.afford, caller.user, self._budget, own)
        cost = await job.strictest(own)

        async def work(_: Cost) -> bytes:
            if job.leads:
                job.tell(True)
            return json.encode(await self._drive(answer(plan, cost), paid=True))

        if job.leads:
            paid = await budgets.answer(
                caller, session.source, question, self._spend, work, plan.has_threshold
            )
            if not paid.spent:
                # The same question was answered in the meantime.
                job.tell(False)
            return paid
        answered, spent = json.encode(Answered([], [], [])), 0.0
        if await job.receive_as(job.leader, bool):
            await job.apart(budgets.charge, caller.user, self._budget, session.source, own)
            answered, spent = await work(own), float(self._spend)
        return Paid(answered, spent, await job.apart(budgets.status_of, caller.user, self._budget))

    async def _apart(self, step: Callable[[], T]) -> T:
        return await (self._job.apart(step) if self._job else super()._apart(step))


async def _follow(session: Session, job: Job, question: Question) -> None:
    for name, value in zip(_SETTINGS, question.settings, strict=True):
        session.settings.set(name, value)
    prepared = await session.prepare(question.sql, [BY_OID.get(oid) for oid in question.types])
    if not prepared.bound or prepared.bound[1].kind != "statistics" or prepared.bound[1].explain:
        raise session.refused(question.sql, _not_statistics())
    _FOLLOWED.set(job)
    with closing(await session.run(prepared, question.parameters)) as result:
        while await result.fetch():
            pass


def _not_statistics() -> Refusal:
    return Refusal(FORBIDDEN, "its policy does not make this query one of statistics about people")


STATISTICS: Final = Work("statistics", Question, _follow)
