"""The store's tables, read in one statement and so from one snapshot, and a cheap sign that they changed."""

from functools import cache, partial
from typing import Final, Literal

import msgspec
from msgspec import Struct

from louver_connectors.catalog import Catalog, ForeignKey, Index, StoreColumn, StoreTable
from louver_connectors.store import StoreQuery
from louver_connectors.types import BY_OID, TEXT, Enumeration, SqlType, array_of

_RELATIONS: Final = """
relation AS MATERIALIZED (
    SELECT c.oid, c.xmin AS changed, n.xmin AS schema_changed, nspname, relname, relkind, relnamespace
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p', 'm', 'v', 'f') AND nspname !~ '^pg_' AND nspname <> 'information_schema')"""

# Any change to a catalog row gives it a new `xmin`. While no transaction has ended since the snapshot
# $1, not even those need reading.
FINGERPRINT: Final = StoreQuery(
    f"""
WITH {_RELATIONS}
SELECT snapshot, CASE WHEN snapshot IS DISTINCT FROM $1 THEN (
    SELECT concat_ws(' ', pg_postmaster_start_time(), count(*), sum(hashtext(changed::text))) FROM (
        SELECT unnest(ARRAY[changed, schema_changed]) AS changed FROM relation
        UNION ALL SELECT xmin FROM pg_attribute WHERE attnum > 0 AND attrelid IN (SELECT oid FROM relation)
        UNION ALL SELECT unnest(ARRAY[i.xmin, c.xmin]) FROM pg_index i JOIN pg_class c ON c.oid = indexrelid
            WHERE indrelid IN (SELECT oid FROM relation)
        UNION ALL SELECT xmin FROM pg_constraint WHERE conrelid IN (SELECT oid FROM relation)
        UNION ALL SELECT xmin FROM pg_type WHERE typtype IN ('d', 'e')
        UNION ALL SELECT xmin FROM pg_enum
        UNION ALL SELECT xmin FROM pg_inherits
        UNION ALL SELECT xmin FROM pg_auth_members) AS rows) END
FROM concat(pg_postmaster_start_time(), txid_current_snapshot()) AS snapshot""",
    (TEXT,),
)

_NAMES: Final = """ARRAY(
    SELECT (SELECT attname FROM pg_attribute WHERE attrelid = {table} AND attnum = number)
    FROM unnest({numbers}) WITH ORDINALITY AS key (number, place) ORDER BY place)"""

# A table's rows include those of its partitions and heirs, so their indexes can order its rows too,
# and a key of its own is not unique among its heirs.
_INDEXES: Final = f"""
family (root, member) AS (
    SELECT oid, oid FROM relation
    UNION SELECT root, inhrelid FROM family JOIN pg_inherits ON inhparent = member),
indexed AS MATERIALIZED (
    SELECT root, json_agg(json_build_object(
        'name', c.relname,
        'columns', {_NAMES.format(table="indrelid", numbers="indkey[0:indnkeyatts - 1]")},
        'unique', indisunique AND whole,
        'primary', indisprimary AND whole) ORDER BY member <> root, c.relname) AS indexes
    FROM family JOIN relation r ON r.oid = root JOIN pg_index ON indrelid = member
        JOIN pg_class c ON c.oid = indexrelid,
        LATERAL (SELECT member = root AND indisvalid AND indpred IS NULL
            AND (r.relkind = 'p' OR root NOT IN (SELECT inhparent FROM pg_inherits)) AS whole) AS w
    WHERE member = root OR indexrelid NOT IN (SELECT inhrelid FROM pg_inherits)
    GROUP BY root)"""

_TYPES: Final = """ARRAY(
    SELECT json_build_array(t.oid::int8, nspname, typname, typtype, typarray::int8, typbasetype::int8,
        typtypmod, CASE WHEN typlen = -1 THEN typelem::int8 ELSE 0 END,
        ARRAY(SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
    FROM pg_type t JOIN pg_namespace n ON n.oid = typnamespace WHERE typtype <> 'c')"""

_COLUMNS: Final = """ARRAY(
    SELECT json_build_array(attname, atttypid::int8, atttypmod, attnotnull, format_type(atttypid, atttypmod),
        attcollation IN (SELECT oid FROM pg_collation WHERE NOT collisdeterministic),
        coalesce((SELECT collname FROM pg_collation WHERE oid = attcollation AND collname <> 'default'), ''),
        -- Naming the table would lock it, and only a generated column's expression needs that.
        coalesce((SELECT CASE WHEN adbin::text ~ '[{]VAR ' THEN '(generated)' ELSE pg_get_expr(adbin, 0) END
            FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum), ''))
    FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)"""

_FOREIGN_KEYS: Final = f"""ARRAY(
    SELECT json_build_object('name', conname, 'schema', n.nspname, 'table', c.relname,
        'columns', {_NAMES.format(table="conrelid", numbers="conkey")},
        'keys', {_NAMES.format(table="confrelid", numbers="confkey")},
        'on_delete', CASE confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' ELSE '' END)
    FROM pg_constraint JOIN pg_class c ON c.oid = confrelid JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE conrelid = r.oid AND contype = 'f' AND (conparentid = 0 OR NOT c.relispartition)
    ORDER BY conname)"""

DESCRIPTION: Final = StoreQuery(f"""
WITH RECURSIVE {_RELATIONS}, {_INDEXES}
SELECT json_build_object(
    'version', current_setting('server_version'),
    'database', (SELECT to_json(d) FROM pg_database d WHERE datname = current_database()),
    'types', {_TYPES},
    'tables', ARRAY(
        SELECT json_build_array(nspname, relname, relkind,
            (has_schema_privilege(relnamespace, 'USAGE') AND has_any_column_privilege(oid, 'SELECT')) IS TRUE,
            {_COLUMNS}, coalesce(indexes, '[]'), {_FOREIGN_KEYS})
        FROM relation r LEFT JOIN indexed ON root = r.oid ORDER BY nspname, relname))::text""")

_KINDS: Final[dict[str, Literal["table", "partitioned", "materialized", "view"]]] = {
    "r": "table",
    "p": "partitioned",
    "m": "materialized",
    "v": "view",
    "f": "view",
}
_BYTE_ORDER: Final = frozenset({"c", "posix", "c.utf8", "c.utf-8", "pg_unicode_fast"})


class _Type(Struct, array_like=True):
    oid: int
    schema: str
    name: str
    kind: str
    array_oid: int
    base: int
    modifier: int
    element: int
    labels: tuple[str, ...]


class _Column(Struct, array_like=True):
    name: str
    type: int
    modifier: int
    required: bool
    native: str
    loose: bool
    collation: str
    default: str


class _Table(Struct, array_like=True):
    schema: str
    name: str
    kind: str
    readable: bool
    columns: list[_Column]
    indexes: tuple[Index, ...]
    foreign_keys: tuple[ForeignKey, ...]


class _Database(Struct):
    """Which of these fields exist depends on the store's version."""

    datcollate: str
    daticulocale: str | None = None
    datlocale: str | None = None


class _Description(Struct):
    version: str
    database: _Database
    types: list[_Type]
    tables: list[_Table]


def read_catalog(description: str) -> Catalog:
    found = msgspec.json.decode(description, type=_Description)
    types = {type.oid: type for type in found.types}
    resolved = cache(partial(_resolve, types))
    tables, unreadable = [], []
    for table in found.tables:
        if not table.readable:
            name = table.name if table.schema == "public" else f"{table.schema}.{table.name}"
            unreadable.append((name, "the source's login has not been granted SELECT on it"))
            continue
        columns = []
        for column in table.columns:
            type, foreign = resolved(column.type, column.modifier)
            # A foreign table's NOT NULL is a promise that nothing enforces.
            nullable = not column.required or table.kind == "f"
            columns.append(
                StoreColumn(
                    column.name,
                    type,
                    nullable,
                    column.native,
                    foreign,
                    column.loose,
                    column.collation,
                    column.default,
                )
            )
        path = table.schema, table.name
        tables.append(
            StoreTable(*path, path, tuple(columns), _KINDS[table.kind], table.indexes, table.foreign_keys)
        )
    locale = found.database.datlocale or found.database.daticulocale or found.database.datcollate
    collation = "C" if locale.lower() in _BYTE_ORDER else locale
    return Catalog(tuple(tables), collation, found.version, tuple(unreadable))


def _resolve(types: dict[int, _Type], oid: int, modifier: int) -> tuple[SqlType, bool]:
    """The type that clients see, and whether a column must be cast to it before use."""
    if oid in BY_OID:
        return _sized(BY_OID[oid], modifier), False
    match types.get(oid):
        case _Type(kind="d") as domain:
            # A domain would pass into arrays and recursive queries, and no operator on enums takes one.
            return _resolve(types, domain.base, domain.modifier)[0], True
        case _Type(kind="e") as enum:
            return SqlType(
                "enum", enum=Enumeration(enum.schema, enum.name, oid, enum.array_oid, enum.labels)
            ), False
        case _Type() as array if array.element:
            element, _ = _resolve(types, array.element, modifier)
            return (TEXT, True) if element.element else (array_of(element), array_of(element).oid != oid)
    return TEXT, True


def _sized(type: SqlType, modifier: int) -> SqlType:
    if modifier < 0:
        return type
    if type.element:
        return array_of(_sized(type.element, modifier))
    if type.name == "numeric":
        scale = ((modifier - 4) & 0x7FF ^ 0x400) - 0x400
        return SqlType("numeric", (modifier - 4) >> 16, scale) if scale >= 0 else SqlType("numeric", None, 0)
    if type.name == "interval":
        return type if modifier & 0xFFFF == 0xFFFF else SqlType("interval", modifier & 0xFFFF)
    return SqlType(type.name, modifier - 4 if type.name in ("varchar", "bpchar") else modifier)
