"""A Trino catalog's tables in neutral types. Trino knows of no keys or indexes."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Final

from louver_connectors import types
from louver_connectors.catalog import Catalog, StoreColumn, StoreTable
from louver_connectors.quoting import literal
from louver_connectors.types import SqlType

_TYPES: Final = {
    "boolean": types.BOOL,
    "tinyint": types.INT2,
    "smallint": types.INT2,
    "integer": types.INT4,
    "bigint": types.INT8,
    "real": types.FLOAT4,
    "double": types.FLOAT8,
    "varchar": types.TEXT,
    "varbinary": types.BYTEA,
    "json": types.JSON,
    "uuid": types.UUID,
    "date": types.DATE,
    "time": types.TIME,
    "timestamp": types.TIMESTAMP,
    "timestamp with time zone": types.TIMESTAMPTZ,
}
_SIZED: Final = re.compile(r"(\w+)\((\d+)(?:, ?(\d+))?\)( with time zone)?")


def _column(name: str, native: str, nullable: str) -> StoreColumn:
    kind, size, scale, zone = (
        found.groups("") if (found := _SIZED.fullmatch(native)) else (native, "", "", "")
    )
    if kind == "decimal":
        type: SqlType | None = SqlType("numeric", int(size), int(scale))
    elif kind in ("char", "varchar") and size:
        type = SqlType("varchar", int(size) or None)
    else:
        type = _TYPES.get(kind + zone)
    return StoreColumn(name, type or types.TEXT, nullable == "YES", native, foreign=type is None)


def read_catalog(
    ask: Callable[[str], Sequence[Sequence[Any]]], catalog: str, schemas: Sequence[str]
) -> Catalog:
    """The first of `schemas` becomes `public`. With none, all are read, under their own names."""
    listed = ", ".join(map(literal, schemas))
    where = f"WHERE table_schema IN ({listed})" if schemas else "WHERE table_schema <> 'information_schema'"
    columns = defaultdict(list)
    for schema, table, *column in ask(
        "SELECT table_schema, table_name, column_name, data_type, is_nullable "
        f"FROM information_schema.columns {where} ORDER BY ordinal_position"
    ):
        columns[schema, table].append(_column(*column))
    listing = f"SELECT table_schema, table_name, table_type FROM information_schema.tables {where}"
    tables = tuple(
        StoreTable(
            "public" if schema in schemas[:1] else schema,
            table,
            (catalog, schema, table),
            tuple(columns[schema, table]),
            "view" if kind == "VIEW" else "table",
        )
        for schema, table, kind in ask(f"{listing} ORDER BY 1, 2")
        if columns[schema, table]
    )
    return Catalog(tables, version=ask("SELECT version()")[0][0])
