"""What a store holds, described the same way for every store. Two equal catalogs plan alike."""

from typing import Literal

from msgspec import Struct

from louver_connectors.types import SqlType


class StoreColumn(Struct, frozen=True):
    """`native` is the store's own name for the type.

    `foreign` marks a type that is not one of ours: it is read through a cast to `type`.
    `loose` marks text that the store may call equal when its bytes differ.
    `collation` is the name of a PostgreSQL column's own, where it is not the database's.
    `default` is an expression in the store's own SQL. It may hold a value, so no message may show it.
    """

    name: str
    type: SqlType
    nullable: bool = True
    native: str = ""
    foreign: bool = False
    loose: bool = False
    collation: str = ""
    default: str = ""


class Index(Struct, frozen=True):
    """`columns` are the key's, in order; None stands for an expression.

    `unique` holds for the whole table, so it is false for a partial index.
    """

    name: str
    columns: tuple[str | None, ...]
    unique: bool = False
    primary: bool = False


class ForeignKey(Struct, frozen=True):
    """`on_delete` is `CASCADE` or `SET NULL`, or else empty."""

    name: str
    columns: tuple[str, ...]
    schema: str
    table: str
    keys: tuple[str, ...]
    on_delete: str = ""


def action_of(rule: str) -> str:
    return rule if rule in ("CASCADE", "SET NULL") else ""


class StoreTable(Struct, frozen=True):
    """`schema` and `name` are what clients call it; `path` is its qualified name in the store's own SQL.

    A `view` is anything whose rows the store computes, so that reading it can fail or use indexes
    that are not listed.
    """

    schema: str
    name: str
    path: tuple[str, ...]
    columns: tuple[StoreColumn, ...]
    kind: Literal["table", "partitioned", "materialized", "view"] = "table"
    indexes: tuple[Index, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()


class StoreFunction(Struct, frozen=True):
    """One signature of a scalar function. `schema` and `path` are as a table's."""

    schema: str
    path: tuple[str, ...]
    parameters: tuple[SqlType, ...]
    result: SqlType


class Catalog(Struct, frozen=True):
    """The store's default schema is always called `public`.

    `collation` is the locale that orders text, `C` for byte order. `version` is the store's own.
    `unreadable` pairs the name of each table that exists but cannot be read with the cause, which
    holds no value from the data. `functions` are only those that `descriptions` was asked for.
    """

    tables: tuple[StoreTable, ...]
    collation: str = "C"
    version: str = ""
    unreadable: tuple[tuple[str, str], ...] = ()
    functions: tuple[StoreFunction, ...] = ()
