"""One caller's dealings with one source. Every door asks through this, and nothing reaches data otherwise."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic, perf_counter
from typing import TYPE_CHECKING

from louver.errors import FORBIDDEN, NO_SOURCE, UNSUPPORTED, Fault, LouverError, Refusal
from louver.identity import Caller
from louver.pipeline.bugs import shown
from louver.pipeline.faults import shown_error
from louver.pipeline.results import Field, Result
from louver.pipeline.settings import Settings
from louver.pipeline.statements.answers import Answer, Listed, QueryRecord
from louver.pipeline.statements.fetching import Fetcher
from louver.pipeline.statements.requests import Request
from louver.sql.lexing import lex
from louver.sql.lifting import without_constants
from louver.sql.templates import MAX_RECORDED, Declared, Template, Templates
from louver_connectors.batches import from_texts
from louver_connectors.store import Cursor, Layout, Store, StoreError
from louver_connectors.types import DATE, FLOAT8, INT8, TEXT, SqlType

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

_SHOW_BUDGET = re.compile(r'\s*show\s+"?louver"?\s*\.\s*"?budget"?[\s;]*', re.IGNORECASE)
_BUDGET_FIELDS = tuple(
    map(
        Field,
        ("name", "queries_left", "epsilon_used", "epsilon", "renews"),
        (TEXT, INT8, FLOAT8, FLOAT8, DATE),
    )
)


@dataclass(eq=False, slots=True)
class Prepared:
    """A statement that can be run many times. It is bound again whenever its session's view has changed."""

    sql: str
    fields: tuple[Field, ...]
    parameter_types: tuple[SqlType, ...]
    bound: tuple[Templates, Template, Sequence[str]] | None


class Session:
    """`store_reads` counts the statements sent to the store. None may be once it reaches `last_read`."""

    def __init__(
        self, gateway: Gateway, caller: Caller, source: str | None, door: str, address: str | None
    ) -> None:
        self.gateway = gateway
        self.door = door
        self.address = address
        self.settings = Settings()
        self.store_reads = 0
        self.last_read: int | None = None
        self.source = _source_for(caller, source)
        self.open_source = gateway.sources[self.source]
        self.tally = gateway.tallies[self.source, door]
        self._first_role = caller.role.name if caller.roles[:1] not in ((), (caller.role.name,)) else None
        self._become(caller)
        self.settings.record("session_authorization", caller.acted_by or caller.user)

    def _become(self, caller: Caller) -> None:
        self.caller = caller
        self.attributes = {**caller.attributes, "user": caller.user}
        self.meter = self.gateway.guard.meter(caller, self.address)
        self.fetchers: dict[tuple[int, tuple[bool, ...]], Fetcher] = {}
        self._templates: Templates | None = None
        self._made_for: object = None
        self._fresh_until = 0.0

    def set_role(self, role: str | None, end_user: str | None = None) -> None:
        """None gives back the role that the session began with, or the first of whom it acts for."""
        login, role = self.caller.login or self.caller.user, role or (None if end_user else self._first_role)
        self.go_on(self.gateway, self.gateway.identity.caller(login, role, end_user))

    def go_on(self, gateway: Gateway, caller: Caller) -> None:
        """Between two statements, moves to another policy or caller. What was prepared is bound again."""
        if self.source not in caller.sources:
            raise Refusal(FORBIDDEN, f"role {caller.role.name} reads nothing in source {self.source}")
        if self.address:
            gateway.guard.doors.address(self.address)
        self.gateway, self.open_source = gateway, gateway.sources[self.source]
        self._become(caller)

    @property
    def store(self) -> Store:
        return self.open_source.store

    @property
    def timeout(self) -> float | None:
        own, most = self.settings.timeout, self.caller.role.limits.timeout
        return min(own, most) if own and most else own or most

    async def query(self, sql: str) -> Result:
        """Runs one statement that has no parameters. The rows are in text form."""
        began = perf_counter()
        template = None
        try:
            await self.meter.admitted()
            if templates := self.current():
                template, pieces = templates.find(sql)
            if templates is None or template is None:
                if _SHOW_BUDGET.fullmatch(sql):
                    return await self._show_budget((), began)
                templates, template, pieces = await self.template(sql)
            if template.bound.parameter_types:
                raise Refusal("42P02", "there is no parameter $1")
            return await Request(self, templates, template, sql, pieces, (), ()).answer(began)
        except Exception as error:
            raise self.refused(sql, shown(error), began) from None

    async def prepare(self, sql: str, parameter_types: Sequence[SqlType | None] = ()) -> Prepared:
        """Describes a statement. Nothing is read or charged."""
        if _SHOW_BUDGET.fullmatch(sql):
            return Prepared(sql, _BUDGET_FIELDS, (), None)
        try:
            _, template, _ = bound = await self.template(sql, tuple(parameter_types))
        except Exception as error:
            raise self.refused(sql, shown(error)) from None
        return Prepared(sql, template.fields, template.bound.parameter_types, bound)

    async def run(
        self, prepared: Prepared, parameters: Sequence[str | None], binary: tuple[bool, ...] = ()
    ) -> Result:
        began = perf_counter()
        try:
            await self.meter.admitted()
            if prepared.bound is None:
                return await self._show_budget(binary, began)
            if len(parameters) != len(prepared.parameter_types):
                takes = len(prepared.parameter_types)
                raise Refusal("08P01", f"the statement takes {takes} parameters, not {len(parameters)}")
            if prepared.bound[0] is not self.current():
                prepared.bound = await self._rebound(prepared)
            templates, template, pieces = prepared.bound
            for value in parameters:
                if value and "\0" in value:
                    raise Refusal("22021", 'invalid byte sequence for encoding "UTF8": 0x00')
            return await Request(self, templates, template, prepared.sql, pieces, parameters, binary).answer(
                began
            )
        except Exception as error:
            raise self.refused(prepared.sql, shown(error), began) from None

    async def _rebound(self, prepared: Prepared) -> tuple[Templates, Template, Sequence[str]]:
        assert prepared.bound
        _, template, _ = bound = await self.template(prepared.sql, prepared.bound[1].declared)
        if template.fields != prepared.fields or template.bound.parameter_types != prepared.parameter_types:
            raise Refusal(
                UNSUPPORTED, "cached plan must not change result type", "Prepare the statement again."
            )
        return bound

    async def explain(self, sql: str, parameters: Sequence[str | None] = ()) -> list[str]:
        result = await self.run(await self.prepare(f"EXPLAIN {sql}"), parameters)
        lines: list[str] = []
        try:
            while batch := await result.fetch():
                lines += batch.texts()[0].to_pylist()
        finally:
            result.close()
        return lines

    async def _show_budget(self, binary: tuple[bool, ...], began: float) -> Result:
        rows = [
            [b.name, str(b.queries_left), f"{b.epsilon_used:g}", f"{b.epsilon:g}", b.renews]
            for b in await self.gateway.budgets_of(self.caller)
        ]
        batches = (
            [from_texts(rows, Layout(tuple(field.type for field in _BUDGET_FIELDS), binary))] if rows else []
        )
        return Answer(self, "SHOW louver.budget", _BUDGET_FIELDS, Listed(batches), self._fail, began)

    async def _fail(self, error: StoreError, started: bool) -> Cursor:
        raise shown_error(error, self.source, quiet=True)

    def current(self) -> Templates | None:
        """The session's plans, unless something that they depend on may have changed."""
        templates = self._templates
        if (
            templates is None
            or self._made_for is not self.settings.values
            or (monotonic() > self._fresh_until and not self._is_fresh())
        ):
            return None
        return templates if templates.planning.view.catalog is self.open_source.serving else None

    def _is_fresh(self) -> bool:
        """Whether the catalog is recent, and the login has neither expired nor been revoked."""
        holds_until = self.gateway.identity.holds_until(self.caller)
        self._fresh_until = min(self.open_source.fresh_until, holds_until)
        return monotonic() <= self._fresh_until

    async def template(self, sql: str, declared: Declared = ()) -> tuple[Templates, Template, list[str]]:
        """The statement's template, made if need be, with its cache and its pieces."""
        if (templates := self.current()) is None:
            settings, values = self.settings, self.settings.values
            templates = await self.open_source.templates(self.caller, settings.timezone, settings.search_path)
            self._templates, self._made_for, self.fetchers = templates, values, {}
        template, pieces = templates.find(sql, declared)
        if template is None:
            self.tally.planned += 1
            try:
                template = await asyncio.to_thread(templates.make, sql, declared)
            except Refusal as refusal:
                # The name may be one that the store has had for less time than a catalog is kept.
                missing = refusal.sqlstate in ("42P01", "42703", FORBIDDEN) and templates.planning.view.met
                if not missing or await self.open_source.refresh() is templates.planning.view.catalog:
                    raise
                return await self.template(sql, declared)
            templates.keep(sql, declared, template)
        return templates, template, pieces

    def begin_read(self) -> None:
        if self.last_read is not None and self.store_reads >= self.last_read:
            message = "a REPEATABLE READ or SERIALIZABLE transaction can read the store only once"
            raise Refusal(UNSUPPORTED, message, "Each statement takes its own snapshot. Use READ COMMITTED.")
        self.store_reads += 1

    def record(
        self, sql: str, rows: int, error: str | None, spent: float | None = None, continued: bool = False
    ) -> None:
        self.gateway.state.audit.write(self.query_record(sql, rows, error, spent, continued))

    def query_record(
        self, sql: str, rows: int, error: str | None, spent: float | None = None, continued: bool = False
    ) -> QueryRecord:
        return QueryRecord(
            *self.caller.recorded(self.address), source=self.source, door=self.door,
            sql=sql, rows=rows, error=error, spent=spent, continued=continued,
        )  # fmt: skip

    def refused(self, sql: str, error: LouverError, began: float | None = None) -> LouverError:
        """Records a request that ended before it had an answer, and gives its error back."""
        outcome = "refused" if isinstance(error, Refusal) else "failed"
        self.tally.add(outcome, 0, perf_counter() - began if began else 0)
        self.meter.refused(sql, error.sqlstate)
        recorded, head = "", sql[:MAX_RECORDED]
        with suppress(Refusal):
            recorded = without_constants(head, lex(head), self.open_source.is_name)
        with suppress(Fault):
            self.record(recorded, 0, error.sqlstate)
        return error


def _source_for(caller: Caller, name: str | None) -> str:
    """A source in which the role reads nothing does not exist for it."""
    own = sorted(caller.sources)
    hint = f"Role {caller.role.name} reads {', '.join(own) or 'no source'}."
    if name is None and len(own) != 1:
        raise Refusal(NO_SOURCE, "a source must be named", hint)
    if name is not None and name not in own:
        raise Refusal(NO_SOURCE, f'database "{name}" does not exist', hint)
    return name or own[0]
