"""One role's catalog: what a statement is bound against, and what it reads when it runs."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Final

import pyarrow as pa

from louver.errors import Refusal
from louver.sql.literals import list_text
from louver.sql.system import information_schema, pg_catalog
from louver.sql.system.erasing import plain
from louver.sql.system.functions import answer
from louver.sql.system.names import Names
from louver.sql.system.namespace import SystemNamespace
from louver.sql.system.objects import Objects
from louver.sql.system.relations import SystemRelation, relations
from louver_connectors.batches import ArrowBatch
from louver_connectors.catalog import StoreTable
from louver_connectors.store import Layout, LocalRows, QueryFailed
from louver_connectors.types import SqlType

_ROWS: Final = {"pg_catalog": pg_catalog.ROWS, "information_schema": information_schema.ROWS}
_EMPTY: Final = {"B": "f", "N": "0", "A": "{}"}


class SystemCatalog:
    """`tables` must hold nothing but what the role may know of. No work is done until it is needed."""

    def __init__(
        self, database: str, role: str, tables: Callable[[], Sequence[StoreTable]], collation: str
    ) -> None:
        self._database = database
        self._made = cache(lambda: Objects(database, role, tables(), collation))
        self._making = threading.Lock()
        self._rows: dict[str, LocalRows] = {}

    def _objects(self) -> Objects:
        with self._making:
            return self._made()

    def namespace(self, path: Sequence[str]) -> SystemNamespace:
        return SystemNamespace(Names(self._database, self._objects, path))

    def answers(self, path: Sequence[str], user: str, settings: Mapping[str, str]) -> "Answers":
        return Answers(Names(self._database, self._objects, path, user, settings), self._rows)


class Answers:
    """What one run of one statement may read. Both methods belong on a thread."""

    def __init__(self, names: Names, shared: dict[str, LocalRows]) -> None:
        self._names = names
        self._shared = shared

    def rows(self, name: str) -> LocalRows:
        """`name` is that of a `Local` relation that the catalog's namespace made."""
        if rows := self._shared.get(name):
            return rows
        relation = _by_local_name()[name]
        types = tuple(plain(type) for _, type in (*relation.columns, *relation.unlisted))
        blank = {
            column: _blank(type) if column in relation.required else None for column, type in relation.columns
        } | {column: str(relation.oid) for column, _ in relation.unlisted}
        make = _ROWS[relation.schema].get(relation.name)
        texts = [
            [_text(row.get(column, value)) for column, value in blank.items()]
            for row in (make(self._names) if make else ())
        ]
        columns = [pa.array(column, pa.string()) for column in zip(*texts, strict=True)]
        rows = LocalRows(types, [ArrowBatch(columns, Layout(types))] if texts else [])
        if relation.name not in pg_catalog.OF_THE_SESSION:
            self._shared[name] = rows
        return rows

    def ask(self, key: str, arguments: Sequence[str | None]) -> str | None:
        try:
            return _text(answer(self._names, key, arguments))
        except Refusal as refusal:
            raise QueryFailed(refusal.sqlstate, refusal.message) from None


@cache
def _by_local_name() -> dict[str, SystemRelation]:
    return {relation.local_name: relation for relation in relations().values()}


def _blank(type: SqlType) -> str:
    return _EMPTY.get(type.category, "")


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        return list_text([_text(element) for element in value])
    return None if value is None else "ft"[value] if isinstance(value, bool) else str(value)
