"""A source while the gateway runs: its store, its latest catalog, and each role's view and plans.

When the catalog changes, all that was made from it is dropped at once.
"""

import asyncio
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from time import monotonic

from louver.identity import Caller
from louver.pipeline.faults import shown_error
from louver.pipeline.pacing import giving_way
from louver.sql.binding.overloads import signatures
from louver.sql.dialects import writer_for
from louver.sql.own_functions import with_functions
from louver.sql.plan import Planning
from louver.sql.stored import store_names
from louver.sql.system.catalog import SystemCatalog
from louver.sql.system.relations import keywords
from louver.sql.system.visible import visible_tables
from louver.sql.templates import Templates
from louver.sql.view import View
from louver_connectors.catalog import Catalog
from louver_connectors.opening import open_store
from louver_connectors.store import Store, StoreError
from louver_connectors.types import BUILTINS
from louver_policies.model import Role, Source

# A catalog older than the first is read again in the background; one older than the second is not used.
REFRESH_SECONDS = 2.0
STALE_SECONDS = 10.0
RETRY_SECONDS = 5.0
# Sessions with the same role, time zone and search path share their plans.
MAX_CACHES = 64
_TURN_SECONDS = 0.005


class _Link:
    """A store, which stays open from one policy to the next while its address and pool stay the same."""

    def __init__(self, source: Source, spill: Path) -> None:
        self.address = source.url, source.connections
        self.users: set[OpenSource] = set()
        self._spill = spill

    @cached_property
    def store(self) -> Store:
        return open_store(self.address[0], connections=self.address[1], spill=self._spill)


class OpenSource:
    def __init__(self, source: Source, spill: Path, previous: "OpenSource | None" = None) -> None:
        self.policy = source
        self.reachable = False
        # Sessions keep their `Templates` while `serving` is the same object and this time has not passed.
        self.fresh_until = 0.0
        self.catalog: Catalog | None = None
        # That too, until a later policy has taken over.
        self.serving: Catalog | None = None
        self._superseded = False
        kept = previous and previous._link.address == (source.url, source.connections) and previous._link
        self._link: _Link = kept or _Link(source, spill)
        self._link.users.add(self)
        self._names: set[str] = set()
        self._used: set[str] = set()
        self._refreshing: asyncio.Task[Catalog] | None = None
        self._retry: asyncio.TimerHandle | None = None
        self._views: dict[str, asyncio.Future[tuple[View, SystemCatalog]]] = {}
        self._templates: dict[object, Templates] = {}

    @property
    def store(self) -> Store:
        return self._link.store

    def supersede(self) -> None:
        self._superseded, self.serving = True, None

    async def refresh(self) -> Catalog:
        """Reads the catalog now, together with whoever else is asking. Raises a `Fault` if it cannot."""
        return await asyncio.shield(self._refresh())

    def _refresh(self) -> "asyncio.Task[Catalog]":
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._read_catalog())
            # One that nobody waits for fails unseen; the next query that needs the store is told.
            self._refreshing.add_done_callback(lambda task: task.cancelled() or task.exception())
        return self._refreshing

    async def _read_catalog(self) -> Catalog:
        try:
            catalog = await with_functions(self.store, await self.store.catalog(), self.policy, self.catalog)
        except StoreError as error:
            self.reachable = False
            self._ask_again_later()
            raise shown_error(error, self.policy.name, quiet=True) from None
        if self.catalog is None or catalog != self.catalog:
            self._names = await asyncio.to_thread(_names_in, catalog)
            self.catalog, self._views, self._templates = catalog, {}, {}
            self.serving = None if self._superseded else catalog
        self.reachable, self.fresh_until = True, monotonic() + REFRESH_SECONDS
        return self.catalog

    def _ask_again_later(self) -> None:
        """Otherwise a store that came back would count as down, and raise alerts, until its next query."""

        def ask() -> None:
            self._retry = None
            if not (self.reachable or self._superseded):
                self._refresh()

        if self._retry is None and self in self._link.users:
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, ask)

    async def current(self) -> Catalog:
        age = monotonic() - self.fresh_until + REFRESH_SECONDS
        if self.catalog is None or age > STALE_SECONDS:
            return await self.refresh()
        if age > REFRESH_SECONDS:
            self._refresh()
        return self.catalog

    async def view(self, role: Role) -> tuple[View, SystemCatalog]:
        """For whoever goes through all of its tables, which are fitted here, off the loop."""
        view, system = await self._view(role)
        with giving_way():
            await asyncio.to_thread(len, view.tables)
        return view, system

    async def _view(self, role: Role) -> tuple[View, SystemCatalog]:
        catalog, dialect = await self.current(), self.store.dialect

        def make() -> tuple[View, SystemCatalog]:
            view = View(self.policy, role, store_names(self.policy, catalog, dialect), dialect)
            tables = partial(visible_tables, view)
            return view, SystemCatalog(self.policy.name, role.name, tables, catalog.collation)

        if role.name not in self._views:
            self._views[role.name] = asyncio.ensure_future(asyncio.to_thread(make))
        return await asyncio.shield(self._views[role.name])

    async def templates(self, caller: Caller, timezone: str, search_path: Sequence[str]) -> Templates:
        view, system = await self._view(caller.role)
        self._used.add(caller.role.name)
        schemas = {"public", "pg_catalog", "information_schema", *view.schemas}
        named = (caller.user if schema == "$user" else schema for schema in search_path)
        path = tuple(schema for schema in named if schema in schemas)
        written_in = not writer_for(view.dialect).takes_parameters and view.attributes
        attributes = {**caller.attributes, "user": caller.user} if written_in else None
        key = (view, timezone, path, tuple(sorted(attributes.items())) if attributes else None)
        if key not in self._templates:
            if len(self._templates) >= MAX_CACHES:
                del self._templates[next(iter(self._templates))]
            self._templates[key] = Templates(Planning(view, timezone), system, path, attributes)
        return self._templates[key]

    async def get_ready(self, previous: "OpenSource", roles: Mapping[str, Role]) -> None:
        """Makes the views that were in use, so that no query has to wait for its own after a reload."""
        for name in previous._used & roles.keys():
            await self._view(roles[name])
            self._used.add(name)
        if monotonic() > self.fresh_until:
            await self.refresh()

    def is_name(self, word: str) -> bool:
        """Whether a word is SQL's own or names something in the store, and so is nobody's value."""
        return word in keywords() or word in signatures() or word in BUILTINS or word.lower() in self._names

    async def close(self) -> None:
        self._link.users.discard(self)
        if self._retry:
            self._retry.cancel()
        if not self._link.users:
            if self._refreshing:
                self._refreshing.cancel()
            if "store" in self._link.__dict__:
                await self.store.close()
        self._templates = {}
        while self._views:
            # Freeing a large view takes some milliseconds, so queries get a turn after each.
            self._views.popitem()
            await asyncio.sleep(_TURN_SECONDS if self._link.users else 0)


def _names_in(catalog: Catalog) -> set[str]:
    names = {column.name.lower() for table in catalog.tables for column in table.columns}
    return names | {name for table in catalog.tables for name in (table.name.lower(), table.schema)}
