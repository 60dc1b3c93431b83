"""The one way by which a job in this process reads the rows of a statistics role, each with its person.

Rows are read only after the charge is on disk and the job is in the audit log. They are those that
statistics compute on: masked, filtered, and read by expressions that no row can make fail. Whatever
can be refused is refused before the charge. A job may show of them only what its `Curator` gives it.
"""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from fractions import Fraction
from typing import Final

from msgspec.structs import replace

from louver.errors import FORBIDDEN, UNSUPPORTED, Fault, Refusal
from louver.identity import CallerRecord
from louver.names import column_meant
from louver.noise.accounting import Cost, epsilon_of, total_of
from louver.pipeline.bugs import shown
from louver.pipeline.faults import shown_error
from louver.pipeline.jobs import table_meant
from louver.pipeline.running import Runner
from louver.pipeline.session import Session
from louver.sql.fitting import VisibleColumn, VisibleTable
from louver.sql.plan import Plan
from louver.sql.tree import Column, Expr, Select, SortKey, Visible, Window
from louver.sql.walk import new_id
from louver.statistics.examples.features import Examples, Feature, Kind, numbers_of
from louver.statistics.examples.gathering import Gathered, label_of
from louver.statistics.expressions.arithmetic import tame
from louver.statistics.expressions.times import MOMENTS
from louver.statistics.grouping.groups import Key, key_value, returnable
from louver.statistics.rows.knowledge import known_of
from louver.statistics.rows.people import links_of
from louver.statistics.rows.shapes import Shapes
from louver.statistics.rows.tracking import Tracker
from louver.statistics.terms import holds
from louver_connectors.batches.relayed import RelayedBatch
from louver_connectors.store import Batch, Cursor, StoreError
from louver_connectors.types import INT8, INTEGERS, NUMBERS
from louver_policies import masks

_BYTES_AT_ONCE: Final = 8 * 2**20
_KINDS: Final[Mapping[str, Kind]] = {
    **dict.fromkeys(NUMBERS, "number"),
    **dict.fromkeys(MOMENTS, "moment"),
    **dict.fromkeys(("text", "varchar", "bpchar", "name", "bool", "enum", "uuid"), "label"),
}


class JobRecord(CallerRecord, tag="job", kw_only=True):
    """Written when a job is refused, before it reads a row, and again if it then fails."""

    source: str
    door: str
    job: str
    table: str = ""
    columns: tuple[str, ...] = ()
    spent: float | None = None
    error: str | None = None


class PaidTable:
    """`features` are the columns that a job can read, and `cost` is what `read` charges."""

    def __init__(self, runner: Runner, table: VisibleTable, record: JobRecord) -> None:
        self._runner, self._table, self._session = runner, table, runner.session
        self._view = runner.templates.planning.view
        budget = self._session.caller.role.budget
        assert budget
        self.budget, self.spend, self.name = budget, self._session.settings.spend, table.grant.rule.name
        self.cost: Cost = self._session.gateway.budgets.cost(budget, self.spend)
        links = links_of(table, self._view)
        self.features = {
            column.name: _feature(column, column.stored.name in links)
            for column in table.columns
            if column.type.name in _KINDS
        }
        self.record = replace(record, table=self.name)

    def guarantee(self, cost: Cost) -> tuple[float, float]:
        """The (epsilon, delta) of one job of this cost, taken by itself."""
        slack = total_of(Fraction(self.budget.epsilon), Fraction(self.budget.delta)).delta
        epsilon = cost.amount if cost.pure else epsilon_of(cost.amount, slack)
        return float(f"{float(epsilon):.6g}"), float(slack + cost.delta)

    def feature(self, name: str) -> Feature:
        """The column that a user means by `name`. One that is hidden does not exist."""
        column = column_meant(name, {column.name: column for column in self._table.columns}, self.name)
        if column.name not in self.features:
            message = f"column {self.name}.{column.name} is of type {column.type.display}"
            raise Refusal(UNSUPPORTED, message, "Only numbers, dates, text and booleans can be used.")
        return self.features[column.name]

    async def check(self, features: Sequence[Feature]) -> None:
        """Refuses as `read` would, but charges nothing."""
        session = self._session
        await asyncio.to_thread(self._plan, features)
        await asyncio.to_thread(session.gateway.budgets.afford, session.caller.user, self.budget, self.cost)

    async def read(self, features: Sequence[Feature]) -> Examples:
        """Charges `cost`, then reads. A feature whose kind is replaced by `label` is read as its text."""
        session = self._session
        self.record = replace(self.record, columns=tuple(feature.name for feature in features))
        plan = await asyncio.to_thread(self._plan, features)
        session.begin_read()
        charge = session.gateway.budgets.charge
        await asyncio.to_thread(charge, session.caller.user, self.budget, session.source, self.cost)
        session.gateway.state.audit.write(replace(self.record, spent=float(self.spend)))
        gathered = Gathered(features, [self._column(f.name)[1].keyed is not None for f in features])
        try:
            with closing(await self._runner.start(plan)) as cursor:
                async for batch in _large_batches(cursor):
                    await asyncio.to_thread(gathered.add, batch)
        except StoreError as error:
            raise shown_error(error, session.source, quiet=True) from None
        return await asyncio.to_thread(gathered.examples)

    def _column(self, name: str) -> tuple[int, VisibleColumn]:
        return next((at, column) for at, column in enumerate(self._table.columns) if column.name == name)

    def _plan(self, features: Sequence[Feature]) -> Plan:
        view, table = self._view, Visible(new_id(), (self._table.schema, self._table.name))
        tracker = Tracker(view, "UTC", Shapes(view), lambda _: ())
        source, _ = tracker.rows(Select((), table))
        assert source.person
        outputs: list[Expr] = []
        for feature in features:
            at, column = self._column(feature.name)
            value, keyed = tracker.value(Column(column.type, table.id, at)), column.keyed is not None
            if keyed:
                outputs.append(value.expr)
            elif feature.kind == "number":
                outputs.append(tame(value).expr)
            else:
                outputs.append(
                    returnable(Key(key_value(value, False), column.type, False), view.dialect).expr
                )
        person = source.person
        loose = any(column.loose for stored in view.catalog.tables for column in stored.columns)
        if person.type.name in INTEGERS or (person.type.name in ("text", "varchar", "uuid") and not loose):
            person = returnable(Key(person, person.type, False), view.dialect).expr
            told_apart = person
        else:
            # One person may be spelled in several ways, which only the store knows to be equal.
            told_apart = Window(INT8, "dense_rank", (), order=(SortKey(person),))
        rows = Select((*outputs, told_apart), source.relation, holds("is not null", person))
        return self._runner.plan(rows, "totals")


async def _large_batches(cursor: Cursor) -> AsyncIterator[Batch]:
    """Joins small batches, since decoding has a fixed cost for each column of each batch."""
    held: list[Batch] = []
    size = 0
    while batch := await cursor.fetch():
        if not isinstance(batch, RelayedBatch):
            yield batch
            continue
        held.append(batch)
        if (size := size + batch.nbytes) >= _BYTES_AT_ONCE:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def _joined(batches: Sequence[Batch]) -> Batch:
    data = b"".join(batch.data_rows() for batch in batches)
    return RelayedBatch(data, sum(batch.rows for batch in batches), batches[0].layout)


@asynccontextmanager
async def paid_table(session: Session, job: str, name: str) -> AsyncIterator[PaidTable]:
    """Opening costs nothing. An error inside is recorded, and leaves with no protected value in it."""
    caller, table = session.caller, None
    record = JobRecord(*caller.recorded(session.address), source=session.source, door=session.door, job=job)
    try:
        await session.meter.admitted()
        templates, template = await table_meant(session, name)
        if template.kind != "statistics":
            message = f"role {caller.role.name} does not get statistics of people in table {name}"
            hint = "This job is paid for from a budget: use a role that lists the table under statistics."
            raise Refusal(FORBIDDEN, message, hint)
        table = PaidTable(Runner(session, templates, (), ()), template.tables[0], record)
        yield table
    except Exception as caught:
        error = shown(caught)
        with suppress(Fault):
            session.gateway.state.audit.write(
                replace(table.record if table else record, error=error.sqlstate)
            )
        raise error from None


def _feature(column: VisibleColumn, identifies: bool) -> Feature:
    known, mask, kind = known_of(column, "UTC"), column.grant.mask, _KINDS[column.type.name]
    listed = known.values or (("f", "t") if column.type.name == "bool" else ())
    values = tuple({label_of(text, column.type): None for text in listed if text is not None}) or None
    between = None
    if known.between and kind != "label":
        low, high = numbers_of(known.between, kind) if kind == "moment" else map(float, known.between)
        between = (float(low), float(high)) if -1e30 <= low <= high <= 1e30 else None
    if column.keyed and column.keyed.keeps_equality:
        kind = "label"
    empty = mask in (masks.BLANK, masks.REDACT) or isinstance(mask, masks.Constant | masks.Random)
    return Feature(column.name, column.type, kind, values, between, not (identifies or empty))
