"""Runs plans: gives parameters their values, asks the store, applies keyed masks, and finishes."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from louver.errors import TOO_BIG, UNSUPPORTED, Refusal
from louver.masks.keyed import KeyedMask
from louver.sql.attributes import attribute_text
from louver.sql.dialects.writer import Untranslatable
from louver.sql.lifting import value_of
from louver.sql.literals import canonical
from louver.sql.plan import Fetch, Plan, Purpose, Written
from louver.sql.shuffling import SALT
from louver.sql.templates import Templates
from louver.sql.tree import Constant, Parameter, Query
from louver_connectors.duckdb.local import LocalRows
from louver_connectors.store import Batch, ColumnFunction, Cursor, Layout, QueryFailed, StoreQuery
from louver_connectors.types import INT8, INTEGERS, STRINGS

if TYPE_CHECKING:
    from louver.pipeline.session import Session

# Masking more than this many bytes at once is left to a thread.
_LOOP_BYTES = 2**19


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
        origin, key, session = parameter.origin, parameter.key, self.session
        text: str | None
        if origin == "literal":
            text = value_of(self._pieces[int(key)])
        elif origin == "client":
            text = self._parameters[int(key) - 1]
        elif origin == "attribute":
            text = attribute_text(parameter, session.attributes)
        elif origin == "constant":
            text = str(key)
        else:
            text = session.gateway.salt if parameter == SALT else session.settings.get(str(key))
        return self._real(text, parameter.token) if parameter.token and text is not None else text

    def _real(self, token: str, mask: KeyedMask) -> str | None:
        if mask.type.name not in STRINGS:
            token = canonical(token, INT8 if mask.type.name in INTEGERS else mask.type.bare)
        return self.session.gateway.keyring.reverse(mask, token)

    def known(self, parameter: Parameter) -> Constant | None:
        return None if parameter.origin == "session" else Constant(parameter.type, self.value(parameter))

    def plan(self, query: Query, purpose: Purpose = "rows") -> Plan:
        """A plan for this request's values alone. It belongs on a thread."""
        return self.templates.planning.plan(query, purpose, self.known)

    def _ready(self, written: Written, *, local: bool = False) -> tuple[StoreQuery, Sequence[str | None]]:
        values = [self.value(parameter) for parameter in written.parameters]
        if written.query.parameter_types or not values:
            return written.query, values
        return written.filled(self.templates.planning.writer(local=local), values), ()

    def fetch(self, fetch: Fetch, binary: tuple[bool, ...] = ()) -> Cursor:
        """Starts the query. Raises `Untranslatable` for a value that the dialect cannot write."""
        session = self.session
        query, values = self._ready(fetch.written)
        layout = Layout(fetch.types, binary, session.settings.timezone)
        if not fetch.masks:
            return session.store.execute(query, values, layout, session.timeout)
        keyring = session.gateway.keyring
        functions = [(index, keyring.function(mask)) for index, mask in fetch.masks]
        blocks = any(keyring.blocks(mask) for _, mask in fetch.masks)
        if binary:
            masked = {index for index, _ in fetch.masks}
            binary = tuple(flag and index not in masked for index, flag in enumerate(binary))
        real = Layout(fetch.written.types, binary, layout.timezone)
        return _Masking(
            session.store.execute(query, values, real, session.timeout), functions, layout, blocks
        )

    async def start(
        self, plan: Plan, binary: tuple[bool, ...] = (), held: Mapping[str, LocalRows] | None = None
    ) -> Cursor:
        """`held` gives the rows of the plan's `Local` relations; any others are the catalog's."""
        try:
            if plan.finish is None:
                return self.fetch(plan.fetches[""], binary)
            query, _ = self._ready(plan.finish, local=True)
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


class _Masking:
    """A cursor whose real values are masked before anything else sees them."""

    __slots__ = ("_blocks", "_cursor", "_functions", "_layout")

    def __init__(
        self, cursor: Cursor, functions: Sequence[tuple[int, ColumnFunction]], layout: Layout, blocks: bool
    ) -> None:
        self._cursor = cursor
        self._functions = functions
        self._layout = layout
        self._blocks = blocks

    async def fetch(self) -> Batch | None:
        batch = await self._cursor.fetch()
        if batch is None:
            return None
        if self._blocks or batch.nbytes > _LOOP_BYTES:
            return await asyncio.to_thread(batch.map_columns, self._functions, self._layout)
        return batch.map_columns(self._functions, self._layout)

    def close(self) -> None:
        self._cursor.close()
