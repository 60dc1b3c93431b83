"""A MySQL database's tables, keys and indexes in neutral types.

`native` ends in ` collate NAME` for text, which the dialect needs in order to reach an index.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Final

from louver_connectors import types
from louver_connectors.catalog import Catalog, ForeignKey, Index, StoreColumn, StoreTable, action_of
from louver_connectors.types import SqlType

Rows = Sequence[Sequence[Any]]

_TYPES: Final = {
    name: type
    for names, type in {
        "tinyint smallint year": types.INT2,
        "mediumint int": types.INT4,
        "bigint": types.INT8,
        "float": types.FLOAT4,
        "double": types.FLOAT8,
        "tinytext text mediumtext longtext enum set": types.TEXT,
        "binary varbinary tinyblob blob mediumblob longblob": types.BYTEA,
        "date": types.DATE,
        "time": types.TIME,
        "datetime": types.TIMESTAMP,
        "timestamp": types.TIMESTAMPTZ,
        "json": types.JSON,
        "uuid": types.UUID,
    }.items()
    for name in names.split()
}
_UNSIGNED: Final = {"smallint": types.INT4, "int": types.INT8}

# Each view is asked about one schema at a time, which is the only way that MariaDB opens no others.
_TABLES: Final = "SELECT table_name, table_type FROM information_schema.tables WHERE table_schema = %s"
_COLUMNS: Final = """
    SELECT table_name, column_name, data_type, column_type, is_nullable, collation_name,
        coalesce(character_maximum_length, numeric_precision), numeric_scale, column_default
    FROM information_schema.columns WHERE table_schema = %s ORDER BY ordinal_position"""
_INDEXES: Final = """
    SELECT table_name, index_name, column_name, non_unique
    FROM information_schema.statistics WHERE table_schema = %s ORDER BY seq_in_index"""
_FOREIGN_KEYS: Final = """
    SELECT table_name, constraint_name, column_name,
        referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage
    WHERE table_schema = %s AND referenced_table_name IS NOT NULL ORDER BY ordinal_position"""
_RULES: Final = """
    SELECT table_name, constraint_name, delete_rule
    FROM information_schema.referential_constraints WHERE constraint_schema = %s"""


def _column(row: Sequence[Any], booleans: bool) -> StoreColumn:
    name, kind, native, nullable, collation, size, scale, default = row
    if native == "bit(1)" or (booleans and native.startswith("tinyint(1)")):
        type: SqlType | None = types.BOOL
    elif kind == "decimal":
        type = SqlType("numeric", int(size), int(scale))
    elif kind in ("char", "varchar"):
        type = SqlType("varchar", int(size) or None)
    else:
        type = ("unsigned" in native and _UNSIGNED.get(kind)) or _TYPES.get(kind)
    return StoreColumn(
        name,
        type or types.TEXT,
        # A zero date is read as NULL.
        nullable == "YES" or kind in ("date", "datetime", "timestamp"),
        # An enum's labels are values, which no message should show.
        (kind if kind in ("enum", "set") else native) + (f" collate {collation}" if collation else ""),
        foreign=type is None,
        default="''" if default == "" else default or "",
    )


def _by_table(rows: Rows) -> dict[str, dict[str, list[Sequence[Any]]]]:
    """Rows grouped by their first two values: a table, and a key or index of it."""
    groups: dict[str, dict[str, list[Sequence[Any]]]] = defaultdict(lambda: defaultdict(list))
    for table, name, *rest in rows:
        groups[table][name].append(rest)
    return groups


def read_catalog(
    ask: Callable[[str, str], Rows], schemas: Sequence[str], booleans: bool, version: str
) -> Catalog:
    """The first of `schemas` becomes `public`. `booleans` says whether `tinyint(1)` is one."""
    tables, shown = [], {schemas[0]: "public"}
    for schema in schemas:
        columns = defaultdict(list)
        for table, *row in ask(_COLUMNS, schema):
            columns[table].append(_column(row, booleans))
        indexes, foreign_keys = _by_table(ask(_INDEXES, schema)), _by_table(ask(_FOREIGN_KEYS, schema))
        actions = {(table, name): action_of(rule) for table, name, rule in ask(_RULES, schema)}
        for table, kind in sorted(map(tuple, ask(_TABLES, schema))):
            if not columns[table]:
                continue
            found = tuple(
                Index(name, tuple(part[0] for part in parts), parts[0][1] == "0", name == "PRIMARY")
                for name, parts in sorted(indexes[table].items())
            )
            references = []
            for name, parts in sorted(foreign_keys[table].items()):
                own, (home, *_), (target, *_), keys = zip(*parts, strict=True)
                action = actions.get((table, name), "")
                references.append(ForeignKey(name, own, shown.get(home, home), target, keys, action))
            tables.append(
                StoreTable(
                    shown.get(schema, schema),
                    table,
                    (schema, table),
                    tuple(columns[table]),
                    "view" if "VIEW" in kind else "table",
                    found,
                    tuple(references),
                )
            )
    return Catalog(tuple(tables), version=version)
