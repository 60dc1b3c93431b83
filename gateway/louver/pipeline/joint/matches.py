"""A private join and sum between two parties of a joint source. Each plans its own side as statistics.

Both pay before either reads a row. Identifiers come as far as their own gateway, and leave it only hashed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

import numpy as np
import pyarrow as pa
from msgspec import Struct

from louver.errors import BAD_VALUE, UNSUPPORTED, Refusal
from louver.joint.jobs import Job
from louver.joint.matching import Matched, Measure, People, check_cost, match
from louver.joint.plans import Reach
from louver.noise.accounting import Cost
from louver.pipeline.faults import shown_error
from louver.pipeline.joint import Work
from louver.pipeline.running import Runner
from louver.pipeline.statistics import Statistics
from louver.sql.plan import with_values
from louver.sql.tree import Aggregate, Cast, Select
from louver.statistics.measures.totals import ROOM, per_person
from louver.statistics.terms import Ask
from louver_connectors.store import StoreError
from louver_connectors.types import FLOAT8, INTEGERS

if TYPE_CHECKING:
    from louver.pipeline.session import Session

MOST_MEASURES: Final = 16
_PEOPLE: Final = Measure("people", Reach(1, 0, 0, True), whole=True)


class Match(Struct, frozen=True):
    """The totals of `asked`, over the people whom `among` counts. Each is a party and its query."""

    among: tuple[str, str]
    asked: tuple[str, str]
    spend: str = "1"


class _Side(Statistics):
    """One party's query, read person by person."""

    async def prepare(self) -> tuple[list[Measure], Cost]:
        plan, query = await self._plan(), self._query
        if not (
            isinstance(query, Select)
            and query == Select(query.outputs, query.source, query.where, ())
            and all(isinstance(output, Aggregate) for output in query.outputs)
            and len(query.outputs) <= MOST_MEASURES
            and len(plan.steps) == len(plan.releases) == 1
            and all(statistic.kind == "total" for statistic in plan.releases[0].statistics)
        ):
            raise _misshapen()
        [release] = plan.releases
        sums = [statistic.sums[0] for statistic in release.statistics]
        self._ask = Ask(per_person(release.rows, [Cast(FLOAT8, total.total) for total in sums]), private=True)
        check_cost(self._cost)
        await self._apart(lambda: self._compile(self._ask))
        await self._apart(lambda: self._budgets.afford(self._session.caller.user, self._budget, self._cost))
        measures = [
            Measure(total.label, Reach.of(total.bands), one.type.name in INTEGERS, signed=one.low < 0)
            for total, one in zip(sums, release.statistics, strict=True)
        ]
        return measures, self._cost

    async def paid_for(self, recorded: str) -> People:
        session = self._session
        await self._apart(
            lambda: self._budgets.charge(session.caller.user, self._budget, session.source, self._cost)
        )
        session.record(recorded, 0, None, float(self._spend))
        try:
            batches = await self._runner.collect(self._compile(self._ask))
        except StoreError as error:
            raise shown_error(error, session.source, quiet=True) from None

        def people() -> People:
            texts = [batch.texts() for batch in batches]
            width = len(self._ask.query.types)
            ids, *columns = (
                pa.chunked_array([each[i] for each in texts], texts[0][i].type if texts else pa.string())
                for i in range(width)
            )
            values = np.array([column.cast(pa.float64()).to_numpy() for column in columns])
            return People(ids.cast(pa.binary()).to_pylist(), np.where(np.abs(values) <= ROOM, values, 0))

        return await self._apart(people)


async def _take_part(session: Session, job: Job, proposal: Match) -> list[Matched]:
    queries, (among, _), (asked, _) = dict([proposal.among, proposal.asked]), proposal.among, proposal.asked
    if len(queries.keys() & set(job.parties)) != 2:
        raise Refusal(BAD_VALUE, f"a match is between two of the parties: {', '.join(job.parties)}")
    session.settings.set("louver.spend", proposal.spend)
    await session.meter.admitted()
    side, recorded, measures, cost = None, "", list[Measure](), None
    if job.me in queries:
        try:
            templates, template, pieces = await session.template(queries[job.me])
            if template.kind != "statistics" or template.explain or template.looks_up:
                raise _misshapen()
            if template.bound.parameter_types:
                raise Refusal("42P02", "there is no parameter $1")
            runner, recorded = Runner(session, templates, pieces, ()), template.recorded
            side = await job.apart(_Side, runner, with_values(template.bound.query, runner.known), ())
            measures, cost = await side.prepare()
        except Refusal as refusal:
            raise session.refused(queries[job.me], refusal) from None
    told = await job.exchange(measures, list[Measure])
    if len(told[among]) != 1:
        raise Refusal(BAD_VALUE, f"the query of party {among} only chooses people, so it has one count")
    agreed = await job.strictest(cost)
    ids, values = await side.paid_for(recorded) if side else People([], np.zeros((0, 0)))
    if job.me == among:
        ids = [ids[position] for position in np.flatnonzero(values[0]).tolist()]
    elif job.me == asked:
        values = np.vstack([np.ones(len(ids)), values])
    return await match(
        job, among, asked, [_PEOPLE, *told[asked][:MOST_MEASURES]], People(ids, values), agreed
    )


def _misshapen() -> Refusal:
    return Refusal(
        UNSUPPORTED,
        f"a side of a match selects up to {MOST_MEASURES} counts and sums of people's rows, ungrouped",
        "For example: SELECT count(*), sum(total) FROM orders WHERE placed >= '2026-01-01'",
    )


MATCH: Final = Work("match", Match, _take_part)
