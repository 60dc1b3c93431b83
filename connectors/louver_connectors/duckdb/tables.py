"""Describes the tables of an attached DuckDB database in PostgreSQL's types."""

import re
from collections import defaultdict
from typing import Any, Final

from duckdb import DuckDBPyConnection

from louver_connectors.catalog import ForeignKey, Index, StoreColumn, StoreTable
from louver_connectors.types import TEXT, SqlType, array_of

_TYPES: Final = {
    native: SqlType(name)
    for name, natives in {
        "bool": ["BOOLEAN"],
        "int2": ["TINYINT", "UTINYINT", "SMALLINT"],
        "int4": ["USMALLINT", "INTEGER"],
        "int8": ["UINTEGER", "BIGINT"],
        "numeric": ["HUGEINT", "UHUGEINT", "BIGNUM"],
        "float4": ["FLOAT"],
        "float8": ["DOUBLE"],
        "text": ["VARCHAR"],
        "bytea": ["BLOB"],
        "date": ["DATE"],
        "time": ["TIME", "TIME_NS"],
        "timestamp": ["TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"],
        "timestamptz": ["TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ_NS"],
        "interval": ["INTERVAL"],
        "uuid": ["UUID"],
        "json": ["JSON"],
    }.items()
    for native in natives
} | {"UBIGINT": SqlType("numeric", 20, 0)}


def sql_type(native: str) -> SqlType | None:
    if decimal := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", native):
        return SqlType("numeric", int(decimal[1]), int(decimal[2]))
    if listed := re.fullmatch(r"(.*)\[\d*\]", native):
        element = sql_type(listed[1])
        return array_of(element) if element and not element.element else None
    return _TYPES.get(native)


def read_tables(connection: DuckDBPyConnection, database: str) -> tuple[StoreTable, ...]:
    def rows(sql: str) -> list[tuple[Any, ...]]:
        return connection.execute(f"{sql} ORDER BY ALL", [database]).fetchall()

    ours = "WHERE database_name = $1"
    relations = rows(f"""
        SELECT schema_name, table_name, 'table', sql FROM duckdb_tables() {ours} UNION ALL
        SELECT schema_name, view_name, 'view', sql FROM duckdb_views() {ours} AND NOT internal""")
    # DuckDB does not list a column's collation, and a view inherits it.
    loose = any(" COLLATE " in sql for *_, sql in relations)
    columns: dict[tuple[str, str], list[StoreColumn]] = defaultdict(list)
    for schema, table, _, name, native, nullable, default in rows(
        f"SELECT schema_name, table_name, column_index, column_name, data_type, is_nullable, column_default"
        f" FROM duckdb_columns() {ours}"
    ):
        type = sql_type(native)
        column = StoreColumn(
            name, type or TEXT, nullable, native, type is None, loose and type == TEXT, default=default or ""
        )
        columns[schema, table].append(column)
    indexes: dict[tuple[str, str], list[Index]] = defaultdict(list)
    references: dict[tuple[str, str], list[ForeignKey]] = defaultdict(list)
    for schema, table, name, kind, own, target, keys in rows(f"""
        SELECT schema_name, table_name, constraint_name, constraint_type, constraint_column_names,
            referenced_table, referenced_column_names FROM duckdb_constraints() {ours}"""):
        if kind == "FOREIGN KEY":
            references[schema, table].append(
                ForeignKey(name, tuple(own), _shown(schema), target, tuple(keys))
            )
        elif kind in ("PRIMARY KEY", "UNIQUE"):
            indexes[schema, table].append(Index(name, tuple(own), True, kind == "PRIMARY KEY"))
    for schema, table, name, unique, keys in rows(
        f"SELECT schema_name, table_name, index_name, is_unique, expressions::VARCHAR[]"
        f" FROM duckdb_indexes() {ours}"
    ):
        names = {column.name for column in columns[schema, table]}
        parts = (key.strip('"') for key in keys)
        indexes[schema, table].append(Index(name, tuple(p if p in names else None for p in parts), unique))
    return tuple(
        StoreTable(
            _shown(schema),
            name,
            (database, schema, name),
            tuple(columns[schema, name]),
            kind,
            tuple(indexes[schema, name]),
            tuple(references[schema, name]),
        )
        for schema, name, kind, _ in relations
    )


def _shown(schema: str) -> str:
    """`main` is the default schema, so it trades names with any that is called `public`."""
    return {"main": "public", "public": "main"}.get(schema, schema)
