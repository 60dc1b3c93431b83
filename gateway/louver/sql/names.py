"""The names that a client's SQL can use. What the role cannot see is absent here, as if it did not exist."""

from collections.abc import Sequence
from typing import TypeVar

from louver.errors import FORBIDDEN, UNSUPPORTED, Refusal
from louver.sql.binding.coercion import settle
from louver.sql.binding.scope import Named
from louver.sql.respelling import TypeName
from louver.sql.stored import TableKey
from louver.sql.system.catalog import SystemCatalog
from louver.sql.tree import Call, Column, Expr, Visible
from louver.sql.view import View
from louver.sql.walk import new_id, walk
from louver_connectors.types import FLOAT8, UNKNOWN, SqlType

MARGIN = "louver.margin"
# Answered by the pipeline, and recorded, before the statement is planned.
LOOK_UPS = frozenset({"louver.token", "louver.reveal"})

Found = TypeVar("Found")


class RoleNames:
    """For one statement. `used_catalog` says that its tree may hold the catalog's own types."""

    def __init__(self, view: View, catalog: SystemCatalog, path: Sequence[str]) -> None:
        self.database = view.source.name
        self.case_blind = view.stored.case_blind
        self.used_catalog = False
        self._view = view
        self._path = path if "pg_catalog" in path else ("pg_catalog", *path)
        self._system = catalog.namespace(path)

    def _noted(self, found: Found) -> Found:
        self.used_catalog |= found is not None
        return found

    def relation(self, schema: str | None, name: str) -> Named | None:
        for place in (schema,) if schema else self._path:
            if found := self._noted(self._system.relation(place, name)):
                return found
            key = self._key(place, name)
            if table := self._view.tables.get(key):
                return Named(
                    Visible(new_id(), key), place, [(c.name, c.type) for c in table.columns], table.key
                )
            if key in self._view.blocked:
                raise Refusal(FORBIDDEN, f"table {name} is blocked: {self._view.blocked[key]}")
        return None

    def _key(self, schema: str, name: str) -> TableKey:
        if self.case_blind and (schema, name) not in self._view.tables:
            return self._view.folded.get((schema, name), (schema, name))
        return schema, name

    def function(self, schema: str | None, name: str, args: Sequence[Expr]) -> Expr | None:
        qualified = f"{schema}.{name}"
        if qualified == MARGIN and len(args) == 1:
            return Call(FLOAT8, qualified, tuple(args))
        if qualified not in LOOK_UPS or len(args) not in (2, 2 + (qualified == "louver.reveal")):
            found = self._noted(self._system.function(schema, name, args))
            return found or self._view.stored.function(schema, name, args)
        if any(isinstance(node, Column) for arg in args for node in walk(arg)):
            raise Refusal(UNSUPPORTED, f"{qualified} takes constants or parameters, not columns")
        # Like a quoted constant, the result takes the type that its place calls for.
        return Call(UNKNOWN, qualified, tuple(map(settle, args)))

    def type(self, schema: str | None, name: str) -> SqlType | None:
        return self._noted(self._system.type(schema, name))

    def cast(self, value: Expr, to: TypeName) -> Expr | None:
        return self._noted(self._system.cast(value, to))
