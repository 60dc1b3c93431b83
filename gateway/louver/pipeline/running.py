"""Runs plans: starts their queries in the store, and finishes in the gateway what is left."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from louver.errors import TOO_BIG, UNSUPPORTED, Refusal
from louver.pipeline.statements.fetching import Fetcher, value
from louver.sql.dialects.writer import Untranslatable
from louver.sql.plan import Fetch, Plan, Purpose
from louver.sql.templates import Templates
from louver.sql.tree import Constant, Parameter, Query
from louver_connectors.store import Batch, Cursor, Layout, LocalRows, QueryFailed

if TYPE_CHECKING:
    from louver.pipeline.session import Session

_MOST_FETCHERS = 256


class Runner:
    """One request's values, and the means to run plans with them. Its methods raise `StoreError` too."""

    __slots__ = ("_parameters", "_pieces", "session", "templates")

    def __init__(
        self, session: Session, templates: Templates, pieces: Sequence[str], parameters: Sequence[str | None]
    ) -> None:
        self.session = session
        self.templates = templates
        self._pieces = pieces
        self._parameters = parameters

    @property
    def values(self) -> object:
        """All that `plan` writes into a plan."""
        return self._pieces, self._parameters, self.session.caller

    def value(self, parameter: Parameter) -> str | None:
        return value(parameter, self.session, self._pieces, self._parameters)

    def known(self, parameter: Parameter) -> Constant | None:
        return None if parameter.origin == "session" else Constant(parameter.type, self.value(parameter))

    def plan(self, query: Query, purpose: Purpose = "rows") -> Plan:
        """A plan for this request's values alone. It belongs on a thread."""
        return self.templates.planning.plan(query, purpose, self.known)

    def fetch(self, fetch: Fetch, binary: tuple[bool, ...] = ()) -> Cursor:
        """Starts the query. Raises `Untranslatable` for a value that the dialect cannot write."""
        session = self.session
        # A fetcher holds its fetch, so no other can have that identity.
        fetcher = session.fetchers.get(key := (id(fetch), binary))
        if fetcher is None or fetcher.settings is not session.settings.values:
            if len(session.fetchers) >= _MOST_FETCHERS:
                session.fetchers.clear()
            fetcher = session.fetchers[key] = Fetcher(session, self.templates.planning, fetch, binary)
        return fetcher.start(session, self._pieces, self._parameters)

    async def start(
        self, plan: Plan, binary: tuple[bool, ...] = (), held: Mapping[str, LocalRows] | None = None
    ) -> Cursor:
        """`held` gives the rows of the plan's `Local` relations; any others are the catalog's."""
        try:
            if plan.finish is None:
                return self.fetch(plan.fetches[""], binary)
            query = plan.finish.query
            if values := [self.value(parameter) for parameter in plan.finish.parameters]:
                query = plan.finish.filled(self.templates.planning.writer(local=True), values)
            tables = {**(held or {}), **await self._fetch_all(plan)}
        except Untranslatable as what:
            raise Refusal(UNSUPPORTED, f"{what} is not supported on this source") from None
        session = self.session
        answers = self.templates.catalog.answers(
            self.templates.path, session.caller.user, session.settings.values
        )
        for name in plan.held:
            tables[name] = tables.get(name) or await asyncio.to_thread(answers.rows, name)
        layout = Layout(plan.types, binary, session.settings.timezone)
        cursor = session.gateway.engine.execute(query.sql, tables, layout, session.timeout, ask=answers.ask)
        return cursor if plan.quiet else _Finishing(cursor)

    async def _fetch_all(self, plan: Plan) -> dict[str, LocalRows]:
        tables, left = {}, self.templates.planning.view.source.finish_rows
        for name, fetch in plan.fetches.items():
            batches = await self._drain(self.fetch(fetch), left)
            left -= sum(batch.rows for batch in batches)
            tables[name] = LocalRows(fetch.types, batches)
        return tables

    async def collect(self, plan: Plan, held: Mapping[str, LocalRows] | None = None) -> list[Batch]:
        """The whole answer, in text form, however large."""
        return await self._drain(await self.start(plan, (), held), None)

    async def _drain(self, cursor: Cursor, most: int | None) -> list[Batch]:
        batches, rows = [], 0
        try:
            while batch := await cursor.fetch():
                batches.append(batch)
                rows += batch.rows
                if most is not None and rows > most:
                    limit = self.templates.planning.view.source.finish_rows
                    raise Refusal(
                        TOO_BIG,
                        f"finishing this query in the gateway would fetch more than {limit:,} rows",
                        "Narrow it by a clear column, or use tokens only with =, IN, joins, GROUP BY and "
                        "DISTINCT. EXPLAIN shows what is fetched; the limit is the source's finish_rows.",
                    )
        finally:
            cursor.close()
        return batches


class _Finishing:
    """A cursor of the gateway's engine. It met only masked rows, so its errors are the query's own."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor
        self.close = cursor.close

    async def fetch(self) -> Batch | None:
        try:
            return await self._cursor.fetch()
        except QueryFailed as error:
            if error.sqlstate.startswith(("2", "3", "42", "0A")):
                raise Refusal(error.sqlstate, error.message) from None
            raise
