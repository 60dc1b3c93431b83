"""The values of the tagged columns that a caller sees in clear, for finding them in prompts.

They are read under the caller's own role and row filters. Whether a value gets a placeholder can
be seen, so any other value would tell the caller who is in the database.
"""

from __future__ import annotations

import asyncio
from contextlib import closing
from dataclasses import dataclass
from time import monotonic
from typing import TYPE_CHECKING, Final

from louver.detection.known import Gathering, KnownValues
from louver.errors import FORBIDDEN, TOO_BIG, Fault, Refusal
from louver.identity import Caller
from louver.pipeline.faults import shown_error
from louver.pipeline.running import Runner
from louver.pipeline.session import Session
from louver.sql.binding.coercion import cast
from louver.sql.tree import Column, Select, Visible
from louver.sql.walk import new_id
from louver_connectors.store import StoreError
from louver_connectors.types import INTEGERS, STRINGS, TEXT
from louver_policies.masks import CLEAR, Mask
from louver_policies.model import PUBLIC, Role

if TYPE_CHECKING:
    from louver.pipeline.gateway import Gateway

MOST_VALUES: Final = 5_000_000
MOST_SETS: Final = 256
# A set is read again, in the background, once it is this old and 20 times as old as it took to read.
FRESH_SECONDS: Final = 30.0
_REST: Final = 20
_TYPED: Final = STRINGS | INTEGERS | {"uuid"}


@dataclass
class _Known:
    reading: asyncio.Task[KnownValues | None]
    values: KnownValues | None = None
    loaded: bool = False
    again_at: float = 0.0


class KnownSets:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._sources = {name: self._sources_of(role) for name, role in gateway.policy.roles.items()}
        self._sets: dict[tuple[str, str | None], _Known] = {}

    async def of(self, caller: Caller) -> KnownValues | None:
        """Raises a `Fault` if they have never been read and cannot be; later, the last reading serves."""
        sources, role = self._sources.get(caller.role.name), caller.role.name
        if not sources:
            return None
        key = (role, caller.user if any(sources.values()) else None)
        if (known := self._sets.get(key)) is None:
            if len(self._sets) >= MOST_SETS:
                del self._sets[next(iter(self._sets))]
            known = self._sets[key] = _Known(self._begin(caller, key))
        elif known.reading.done() and (not known.loaded or monotonic() > known.again_at):
            known.reading = self._begin(caller, key)
        return known.values if known.loaded else await asyncio.shield(known.reading)

    async def close(self) -> None:
        tasks = [known.reading for known in self._sets.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _wanted(self, tags: tuple[str, ...], mask: Mask) -> list[str]:
        """The tags under which a column's values are looked for: each, as a model may refuse only one."""
        listed = self._gateway.policy.known_tags
        return [tag for tag in tags if mask == CLEAR and tag != PUBLIC and (listed is None or tag in listed)]

    def _sources_of(self, role: Role) -> dict[str, bool]:
        """The sources that have wanted columns, each with whether its rows may differ from user to user."""
        found: dict[str, bool] = {}
        for source, grants in role.tables.items():
            for tags, shown in grants.shown.items():
                if self._wanted(tags, shown.mask):
                    filtered = any(map(grants.outlines.get, grants.source.tagged[tags]))
                    found[source] = found.get(source, False) or filtered
        return found

    def _begin(self, caller: Caller, key: tuple[str, str | None]) -> asyncio.Task[KnownValues | None]:
        async def read() -> KnownValues | None:
            known, began, gathering = self._sets.get(key), monotonic(), Gathering()
            try:
                for source in self._sources[caller.role.name]:
                    await self._read(Session(self._gateway, caller, source, "models", None), gathering)
                values = await asyncio.to_thread(gathering.done)
            finally:
                if known:
                    known.again_at = monotonic() + max(FRESH_SECONDS, _REST * (monotonic() - began))
            if known:
                known.values, known.loaded = values, True
            return values

        task = asyncio.create_task(read())
        # Nobody waits for a refresh, and asyncio would log its failure as never retrieved.
        task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return task

    async def _read(self, session: Session, gathering: Gathering) -> None:
        await session.open_source.view(session.caller.role)
        templates = await session.open_source.templates(session.caller, "UTC", ())
        runner, count = Runner(session, templates, (), ()), gathering.count
        for key, table in templates.planning.view.tables.items():
            for index, column in enumerate(() if table.statistics else table.columns):
                tags = self._wanted(column.grant.rule.tags, column.grant.mask)
                if tags and column.type.name in _TYPED:
                    rows = Visible(new_id(), key)
                    query = Select((cast(Column(column.type, rows.id, index), TEXT),), rows, distinct=True)
                    await _gather(runner, query, tags, gathering)
        session.record("(known values, kept as hashes)", gathering.count - count, None)


async def _gather(runner: Runner, query: Select, tags: list[str], gathering: Gathering) -> None:
    try:
        with closing(await runner.start(await asyncio.to_thread(runner.plan, query))) as cursor:
            while batch := await cursor.fetch():
                await asyncio.to_thread(lambda: gathering.add(tags, batch.texts()[0].drop_null().to_pylist()))
                if gathering.count > MOST_VALUES:
                    hint = "In the policy, list fewer tags under detection.known."
                    raise Fault(TOO_BIG, f"this role sees over {MOST_VALUES:,} tagged values in clear", hint)
    except StoreError as error:
        shown = shown_error(error, runner.session.source, quiet=True)
        raise Fault(shown.sqlstate, f"the values to look for cannot be read: {shown.message}") from None
    except Refusal as refusal:
        # A user who lacks a filter's attribute sees none of the table's rows.
        if refusal.sqlstate != FORBIDDEN:
            raise
