"""What a store says of itself beyond its catalog, asked only when it is wanted: comments and functions."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import product
from typing import Final

from louver_connectors.catalog import Catalog, StoreFunction
from louver_connectors.quoting import identifier
from louver_connectors.store import Layout, QueryFailed, Store, StoreQuery
from louver_connectors.types import BY_OID, TEXT, SqlType

_TIMEOUT: Final = 120.0

# Each gives a table's schema and name in the store, a column's name or '', and the comment.
_COMMENTS: Final = {
    "postgres": """
        SELECT nspname::text, relname::text, coalesce(attname::text, ''), description
        FROM pg_description d JOIN pg_class c ON c.oid = objoid JOIN pg_namespace n ON n.oid = relnamespace
            LEFT JOIN pg_attribute ON attrelid = objoid AND attnum = objsubid
        WHERE classoid = 'pg_class'::regclass""",
    "duckdb": """
        SELECT schema_name, table_name, column_name, comment FROM duckdb_columns() WHERE comment <> ''
        UNION ALL SELECT schema_name, table_name, '', comment FROM duckdb_tables() WHERE comment <> ''""",
    "mysql": """
        SELECT table_schema, table_name, column_name, column_comment FROM information_schema.columns
        WHERE column_comment <> ''
        UNION ALL SELECT table_schema, table_name, '', table_comment FROM information_schema.tables
        WHERE table_comment <> '' AND table_type <> 'VIEW'""",
    "trino": """
        SELECT table_schem, table_name, column_name, remarks FROM system.jdbc.columns
        WHERE table_cat = current_catalog AND remarks <> ''""",
    "sqlite": "SELECT 'main', name, '', sql FROM sqlite_master WHERE type = 'table'",
}
# SQLite keeps the statement that made a table, and so the remark at the end of a column's line.
_REMARK: Final = re.compile(
    r"""(?m)^[ \t,]*(?:["`\[]([^"`\]\n]+)["`\]]|(\w+)\b)[^\n]*?(?:--|/\*)([^\n]*)""",
)

# Each gives a function's schema, name, parameters' types, how many of them have a default, and result.
_FUNCTIONS: Final = {
    "postgres": """
        SELECT nspname::text, proname::text, array_to_string(proargtypes, ','), pronargdefaults::text,
            prorettype::int8::text
        FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
        WHERE prokind = 'f' AND NOT proretset AND provariadic = 0 AND proname IN ({})""",
    "duckdb": """
        SELECT if(internal, '', database_name || '.' || schema_name), function_name,
            array_to_string(list_transform(parameter_types, lambda t: coalesce(t, '?')), ','), '0',
            coalesce(return_type, '?')
        FROM duckdb_functions() WHERE function_type IN ('scalar', 'macro') AND function_name IN ({})""",
    "mysql": """
        SELECT specific_schema, specific_name,
            coalesce(group_concat(if(ordinal_position, data_type, NULL) ORDER BY ordinal_position), ''), '0',
            max(if(ordinal_position, NULL, data_type))
        FROM information_schema.parameters WHERE routine_type = 'FUNCTION' AND specific_name IN ({})
        GROUP BY specific_schema, specific_name""",
}
# The types that cross to a function of a store other than PostgreSQL. A decimal goes as a double.
_PLAIN_TYPES: Final = {
    native: SqlType(name)
    for name, natives in {
        "text": "varchar char text tinytext mediumtext longtext",
        "bool": "boolean",
        "int4": "integer int smallint tinyint mediumint",
        "int8": "bigint uinteger",
        "float8": "double float decimal",
        "date": "date",
        "timestamp": "timestamp datetime",
    }.items()
    for native in natives.split()
}
_TRIED: Final = ("varchar", "bigint", "double", "date")
_MOST_TRIED_PARAMETERS: Final = 3


async def text_rows(store: Store, sql: str, width: int) -> list[tuple[str, ...]]:
    """The rows of a query in the store's own SQL, whose columns are all text. NULL comes as ''."""
    cursor = store.execute(StoreQuery(sql), (), Layout((TEXT,) * width), _TIMEOUT)
    rows: list[tuple[str, ...]] = []
    try:
        while batch := await cursor.fetch():
            rows += zip(*(column.fill_null("").to_pylist() for column in batch.texts()), strict=True)
    finally:
        cursor.close()
    return rows


async def read_comments(store: Store) -> dict[tuple[str, ...], dict[str, str]]:
    """By the last two names of a table's path, then by column; a table's own comment is under ''."""
    comments: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for schema, table, column, text in await text_rows(store, _COMMENTS[store.dialect], 4):
        remarks = _REMARK.findall(text) if store.dialect == "sqlite" else [(column, "", text)]
        comments[schema, table] |= {quoted or bare: remark for quoted, bare, remark in remarks}
    return comments


async def read_functions(store: Store, catalog: Catalog, names: Collection[str]) -> tuple[StoreFunction, ...]:
    """The scalar functions of these names, where the store tells their types and those are ours."""
    listed = ", ".join(f"'{name}'" for name in sorted(names) if name.isidentifier())
    if not listed or store.dialect not in _FUNCTIONS:
        return ()
    shown = {".".join(table.path[:-1]): table.schema for table in catalog.tables}
    found = []
    for home, name, written, defaults, result in await text_rows(
        store, _FUNCTIONS[store.dialect].format(listed), 5
    ):
        path = (*(home.split(".") if store.dialect == "duckdb" else [home]), name) if home else (name,)
        schema = "public" if home in ("", "pg_catalog") else shown.get(home, path[-2])
        natives = written.split(",") if written else []
        signatures = await _tried(store, path, natives) if result == "?" else [(*natives, result)]
        for *parameters, returned in _typed(signatures, store.dialect == "postgres"):
            counts = range(len(parameters) - int(defaults), len(parameters) + 1)
            found += [StoreFunction(schema, path, tuple(parameters[:count]), returned) for count in counts]
    return tuple(found)


def _typed(signatures: Sequence[Sequence[str]], by_oid: bool) -> Iterator[list[SqlType]]:
    for natives in signatures:
        types = [
            BY_OID.get(int(native)) if by_oid else _PLAIN_TYPES.get(native.lower().partition("(")[0])
            for native in natives
        ]
        known = [type for type in types if type and type.category not in "PX"]
        if len(known) == len(types):
            yield known


async def _tried(store: Store, path: Sequence[str], natives: Sequence[str]) -> list[tuple[str, ...]]:
    """A DuckDB macro has no types of its own, so it is asked what it makes of the usual ones."""
    if natives.count("?") > _MOST_TRIED_PARAMETERS:
        return []
    name = ".".join(map(identifier, path))
    signatures = []
    for types in product(*(_TRIED if native == "?" else (native,) for native in natives)):
        arguments = ", ".join(f"CAST(NULL AS {type})" for type in types)
        with suppress(QueryFailed):
            [(result,)] = await text_rows(store, f"SELECT typeof({name}({arguments}))", 1)
            signatures.append((*types, result))
    return signatures
