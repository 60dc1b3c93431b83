"""The store's real tables by the names that a policy gives them. No client's SQL is bound to these."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from louver.sql.binding.scope import Named
from louver.sql.own_functions import OwnFunctions
from louver.sql.respelling import TypeName
from louver.sql.tree import Column, Expr, Scan
from louver.sql.walk import new_id
from louver_connectors.catalog import Catalog, StoreColumn, StoreTable
from louver_connectors.store import DialectName
from louver_connectors.types import SqlType
from louver_policies.model import Source

TableKey = tuple[str, str]


def key_of(name: str) -> TableKey:
    """Where clients find the table that the policy calls `name`."""
    schema, dot, table = name.partition(".")
    return (schema, table) if dot else ("public", name)


@dataclass(frozen=True)
class StoreNames:
    """The store's real tables, which only the policy's own SQL and names can reach."""

    database: str
    catalog: Catalog
    case_blind: bool
    own: OwnFunctions | None = None
    _tables: dict[TableKey, StoreTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.case_blind:
            self._tables.update({(t.schema.lower(), t.name.lower()): t for t in self.catalog.tables})
        self._tables.update({(table.schema, table.name): table for table in self.catalog.tables})

    @cached_property
    def _collations(self) -> set[str]:
        return {column.collation for table in self.catalog.tables for column in table.columns} - {""}

    def collation_may_fail(self, column: StoreColumn) -> bool:
        return bool(column.collation) and (column.loose or len(self._collations) > 1)

    def table(self, key: TableKey) -> StoreTable | None:
        folded = (key[0].lower(), key[1].lower())
        return self._tables.get(key) or (self._tables.get(folded) if self.case_blind else None)

    def column(self, scan: Scan, name: str) -> Column | None:
        names = [column.name for column in scan.table.columns]
        if name not in names and self.case_blind:
            names, name = [other.lower() for other in names], name.lower()
        if name not in names:
            return None
        return Column(scan.table.columns[names.index(name)].type, scan.id, names.index(name))

    def relation(self, schema: str | None, name: str) -> Named | None:
        if (table := self.table((schema or "public", name))) is None:
            return None
        return Named(Scan(new_id(), table), table.schema, [(c.name, c.type) for c in table.columns])

    def function(self, schema: str | None, name: str, args: Sequence[Expr]) -> Expr | None:
        return self.own.call(schema, name, args) if self.own else None

    def type(self, schema: str | None, name: str) -> SqlType | None:
        types = (c.type.element or c.type for table in self.catalog.tables for c in table.columns)
        return next(
            (t for t in types if t.enum and t.enum.name == name and schema in (None, t.enum.schema)), None
        )

    def cast(self, value: Expr, to: TypeName) -> Expr | None:
        return None


def store_names(source: Source, catalog: Catalog, dialect: DialectName) -> StoreNames:
    names = StoreNames(source.name, catalog, case_blind=dialect != "postgres")
    return replace(names, own=OwnFunctions(source, catalog, dialect, names))
