"""Answers a query on people's rows: replays it, or else plans and compiles, charges, and reads the store.

No person's row is read before the charge is on disk, and only the finished answer is kept for replay.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa
from msgspec import json

from louver.errors import Refusal
from louver.noise.accounting import Cost
from louver.pipeline.budgets import Paid
from louver.pipeline.faults import shown_error
from louver.pipeline.results import Privacy
from louver.pipeline.running import Runner
from louver.sql.plan import Plan as Compiled
from louver.sql.plan import tables_of
from louver.sql.tree import Constant, Node, Parameter, Query
from louver.sql.walk import substitute, walk
from louver.statistics.answering import Answered, answer, costs, trials
from louver.statistics.expanding import fingerprint, inline_with
from louver.statistics.measures.measuring import figure
from louver.statistics.planning import Plan, make_plan
from louver.statistics.terms import Ask, Held, Row, Steps, T
from louver_connectors.batches import ArrowBatch
from louver_connectors.store import Batch, Layout, LocalRows, QueryFailed, timed_out

_AFTER_THE_NOISE = "This arose on the noisy table, so the query was charged. Noise can make a value larger."


class _Ready(NamedTuple):
    compiled: Compiled
    held: dict[str, LocalRows]


class Statistics:
    """`query` holds its client's values as constants."""

    def __init__(self, runner: Runner, query: Query, names: Sequence[str]) -> None:
        def setting(node: Node) -> Node | None:
            return Constant(node.type, runner.value(node)) if type(node) is Parameter else None

        self._runner, self._names, self._session = runner, names, runner.session
        self._query = inline_with(substitute(query, setting))
        budget = self._session.caller.role.budget
        assert budget
        self._budget, self._budgets = budget, self._session.gateway.budgets
        self._spend = self._session.settings.spend
        self._cost = self._budgets.cost(budget, self._spend)
        self._compiled: dict[Query, Compiled] = {}

    async def answer(self) -> tuple[list[Row], Privacy, list[str]]:
        question, paid = await asyncio.to_thread(self._look_up)
        if not paid and (plan := await self._plan()).is_free:
            answered = json.encode(await self._drive(answer(plan, self._cost)))
            user = self._session.caller.user
            status = await asyncio.to_thread(self._budgets.status_of, user, self._budget)
            return self._shown(Paid(answered, 0.0, status), noisy=False)
        return self._shown(paid or await self._paid(plan, question))

    def _look_up(self) -> tuple[bytes, Paid | None]:
        """The key under which this question is replayed, and its stored answer if there is one."""
        session = self._session
        question = json.encode((session.settings.timezone, fingerprint(self._query)))
        return question, self._budgets.replayed(session.caller, session.source, question, self._spend)

    def _shown(self, paid: Paid, noisy: bool = True) -> tuple[list[Row], Privacy, list[str]]:
        answered = json.decode(paid.answer, type=Answered)
        privacy = Privacy(answered.margins, paid.spent, paid.status.queries_left, paid.status.epsilon_used)
        noise = [self._noise_notice(answered, privacy)] if noisy else []
        return answered.rows, privacy, [*noise, *answered.notices]

    async def _paid(self, plan: Plan, question: bytes) -> Paid:
        async def work(cost: Cost) -> bytes:
            try:
                return json.encode(await self._drive(answer(plan, cost), paid=True))
            except Refusal as refusal:
                if refusal.hint or not refusal.sqlstate.startswith("22"):
                    raise
                raise Refusal(refusal.sqlstate, refusal.message, _AFTER_THE_NOISE) from None

        caller, source = self._session.caller, self._session.source
        return await self._budgets.answer(caller, source, question, self._spend, work, plan.has_threshold)

    async def _apart(self, step: Callable[[], T]) -> T:
        """Runs `step` off the event loop. A joint query overrides this, to run it on its job's thread."""
        return await asyncio.to_thread(step)

    async def explain(self) -> list[str]:
        plan, budget, cost = await self._plan(), self._budget, self._cost
        if plan.is_free:
            return ["Cost: no budget is spent"]
        shares = costs(plan, cost)
        lines = [f"Private statistics: protects each {budget.protects}", *plan.notices]
        for release in plan.releases:
            if self._session.door == "cli":
                asks = trials(plan._replace(steps=[release], finish=None))
                lines += [f"Store: {self._compile(ask).fetches[''].written.query.sql}" for ask in asks]
            lines += release.forecast(shares[release.name])

        queries = f"{float(self._spend):g} of the {budget.queries} queries"
        amount = f"epsilon {float(cost.amount):.4g}" if cost.pure else f"rho {float(cost.amount):.4g}"
        amount += f", delta {float(cost.delta):.3g}" if plan.has_threshold else ""
        return [*lines, f"Cost: {queries} of budget {budget.name} ({amount})"]

    def _noise_notice(self, answered: Answered, privacy: Privacy) -> str:
        """For doors that have no place for margins but a notice."""
        margins = []
        for position, name in enumerate(self._names):
            own = [margin for row in answered.margins if (margin := row[position]) is not None]
            if own:
                ends = dict.fromkeys(f"±{figure(end)}" for end in (min(own), max(own)))
                margins.append(f"{name} {' to '.join(ends)}")
        within = f", with 95% margins: {', '.join(margins)}" if margins else ""
        left = f"{privacy.queries_left:,} {'query' if privacy.queries_left == 1 else 'queries'} left"
        paid = f"Spent {privacy.spent:g}" if privacy.spent else "Replayed free"
        return f"Noisy answer{within}. {paid}; {left}."

    async def _plan(self) -> Plan:
        planning = self._runner.templates.planning

        def steps() -> Steps[Plan]:
            plan = yield from make_plan(self._query, planning.view, planning.timezone, self._cost.pure)
            for ask in trials(plan):
                self._compile(ask)
            return plan

        return await self._drive(steps())

    def _compile(self, ask: Ask) -> Compiled:
        if (compiled := self._compiled.get(ask.query)) is None:
            compiled = self._runner.plan(ask.query, "totals" if ask.private else "rows")
            self._compiled[ask.query] = compiled
        return compiled

    async def _drive(self, steps: Steps[T], paid: bool = False) -> T:
        """Runs the steps on a thread, and the queries that they ask for on the loop."""
        done: list[T] = []

        def advance(outcome: list[Batch] | QueryFailed | None) -> _Ready | None:
            try:
                if isinstance(outcome, list):
                    return self._ready(steps.send([row for batch in outcome for row in _rows(batch)]), paid)
                return self._ready(steps.throw(outcome) if outcome else next(steps), paid)
            except StopIteration as stop:
                done.append(stop.value)
                return None

        outcome: list[Batch] | QueryFailed | None = None
        ready = None
        try:
            async with asyncio.timeout(self._session.timeout):
                while ready := await self._apart(partial(advance, outcome)):
                    outcome = await self._run(ready)
        except TimeoutError:
            raise shown_error(timed_out(), self._session.source, quiet=True) from None
        except QueryFailed as error:
            raise shown_error(error, self._session.source, quiet=not ready or ready.compiled.quiet) from None
        return done[0]

    def _ready(self, ask: Ask, paid: bool) -> _Ready:
        tables = tables_of(walk(ask.query), self._runner.templates.planning.view)
        if not (paid and ask.private) and any(table.private for table in tables):
            raise RuntimeError("a step asked for people's rows outside a paid total")
        held = {each.name: _local(each, self._session.settings.timezone) for each in ask.held}
        return _Ready(self._compile(ask), held)

    async def _run(self, ready: _Ready) -> list[Batch] | QueryFailed:
        try:
            return await self._runner.collect(ready.compiled, ready.held)
        except QueryFailed as error:
            return error


def _local(held: Held, timezone: str) -> LocalRows:
    columns = [pa.array(column, pa.string()) for column in zip(*held.rows, strict=True)]
    layout = Layout(held.types, (), timezone)
    return LocalRows(held.types, [ArrowBatch(columns, layout, len(held.rows))] if held.rows else [])


def _rows(batch: Batch) -> list[Row]:
    return list(zip(*batch.split(len(batch.layout.types))[1], strict=True))
