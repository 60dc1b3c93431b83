"""What exists for one role, numbered as PostgreSQL numbers its objects.

An identifier comes from the object's own name, so it says nothing of what is hidden, and a client that
remembers one finds it unchanged after a reload.
"""

import zlib
from collections.abc import Sequence
from typing import Final, NamedTuple

from louver.sql.system.relations import OWN_TYPES, relations
from louver_connectors.catalog import StoreColumn, StoreTable
from louver_connectors.types import BY_OID, SqlType, array_of

OWNER: Final = 10
OWNER_NAME: Final = "louver"
SCHEMAS: Final = {"pg_catalog": 11, "public": 2200, "information_schema": 13207}

_KINDS: Final = {"view": "v", "materialized": "m"}


def number_of(*path: str) -> int:
    # Clients keep these in signed 32-bit integers, and PostgreSQL's own lie far below.
    return zlib.crc32("\0".join(path).encode()) % 2**29 + 2**30


class Class(NamedTuple):
    """A table, view or index; `kind` is its `relkind`."""

    oid: int
    schema: str
    name: str
    kind: str
    columns: Sequence[StoreColumn]

    def numbers(self, names: Sequence[str | None]) -> list[int]:
        listed = [column.name for column in self.columns]
        return [listed.index(name or "") + 1 for name in names]


class TableIndex(NamedTuple):
    own: Class
    table: Class
    unique: bool
    primary: bool


class Constraint(NamedTuple):
    """`kind` is its `contype`. A foreign key's `backing` is the index of the key that it points at."""

    oid: int
    name: str
    kind: str
    table: Class
    columns: Sequence[str]
    backing: TableIndex
    keys: Sequence[str] = ()


class Type(NamedTuple):
    oid: int
    schema: str
    name: str
    type: SqlType


class Objects:
    """`tables` must hold nothing but what the role may know of. `own` are those, as classes."""

    def __init__(self, database: str, role: str, tables: Sequence[StoreTable], collation: str) -> None:
        self.database, self.role, self.collation = database, role, collation
        self.types = {oid: _type(oid, type) for oid, type in BY_OID.items()}
        for name, type in OWN_TYPES.items():
            self.types[type.scale or 0] = Type(type.scale or 0, "pg_catalog", name, type)
        for column in (column for table in tables for column in table.columns):
            if enum := (column.type.element or column.type).enum:
                for type in (SqlType("enum", enum=enum), array_of(SqlType("enum", enum=enum))):
                    self.types[type.oid] = _type(type.oid, type)
        self.named_types = {(type.schema, type.name): type for type in self.types.values()}
        self._taken = set(self.types)
        self.database_oid = self.number("database", database)
        names = {table.schema for table in tables} | {type.schema for type in self.types.values()}
        self.schemas = {
            name: self.number("schema", name) for name in sorted(names - SCHEMAS.keys())
        } | SCHEMAS
        self.named: dict[tuple[str, str], Class] = {}
        for r in relations().values():
            columns = [StoreColumn(name, type, name not in r.required) for name, type in r.columns]
            self.named[r.schema, r.name] = Class(r.oid, r.schema, r.name, r.kind, columns)
        tables = sorted(tables, key=lambda table: (table.schema, table.name))
        self.own = [self._add(t.schema, t.name, _KINDS.get(t.kind, "r"), t.columns) for t in tables]
        self.indexes: dict[int, TableIndex] = {}
        self.constraints: dict[int, Constraint] = {}
        self._keys: dict[tuple[int, frozenset[str]], TableIndex] = {}
        for add in (self._add_indexes, self._add_foreign_keys):
            for table, own in zip(tables, self.own, strict=True):
                add(table, own)
        self.classes = {own.oid: own for own in self.named.values()}

    def number(self, *path: str) -> int:
        oid = number_of(*path)
        while oid in self._taken:
            oid += 1
        self._taken.add(oid)
        return oid

    def _add(self, schema: str, name: str, kind: str, columns: Sequence[StoreColumn]) -> Class:
        self.named[schema, name] = own = Class(
            self.number("class", schema, name), schema, name, kind, columns
        )
        return own

    def _add_indexes(self, table: StoreTable, own: Class) -> None:
        for index in sorted(table.indexes, key=lambda index: (not index.primary, index.name)):
            # Other stores name an index within its table only.
            name = index.name
            while (table.schema, name) in self.named:
                name = f"{table.name}_{name}"
            columns = [own.columns[number - 1] for number in own.numbers(index.columns)]
            names = [column.name for column in columns]
            added = TableIndex(self._add(table.schema, name, "i", columns), own, index.unique, index.primary)
            self.indexes[added.own.oid] = added
            if index.unique or index.primary:
                self._keys.setdefault((own.oid, frozenset(names)), added)
                self._constrain(name, "p" if index.primary else "u", own, names, added)

    def _add_foreign_keys(self, table: StoreTable, own: Class) -> None:
        for key in sorted(table.foreign_keys, key=lambda key: key.name):
            target = self.named.get((key.schema, key.table))
            if target and (index := self._keys.get((target.oid, frozenset(key.keys)))):
                self._constrain(key.name, "f", own, key.columns, index, key.keys)

    def _constrain(
        self,
        name: str,
        kind: str,
        table: Class,
        columns: Sequence[str],
        index: TableIndex,
        keys: Sequence[str] = (),
    ) -> None:
        oid = self.number("constraint", table.schema, table.name, name)
        self.constraints[oid] = Constraint(oid, name, kind, table, columns, index, keys)


def _type(oid: int, type: SqlType) -> Type:
    base = type.element or type
    name = "_" * bool(type.element) + (base.enum.name if base.enum else base.name)
    return Type(oid, base.enum.schema if base.enum else "pg_catalog", name, type)
