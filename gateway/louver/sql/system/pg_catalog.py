"""The rows of `pg_catalog`. A relation that is not filled here is empty, as are all those about the data.

A row leaves out the columns that are NULL or, where they cannot be, false, zero or empty.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import Final
from zoneinfo import ZoneInfo

from louver.sql.binding.coercion import PREFERRED
from louver.sql.binding.overloads import RANGES
from louver.sql.system.definitions import VIEW_DEFINITION, index_definition
from louver.sql.system.names import Names
from louver.sql.system.objects import OWNER, OWNER_NAME, SCHEMAS, Class, Objects
from louver.sql.system.parameters import PARAMETERS, zone_names
from louver.sql.system.procedures import ENDINGS, procedure_name, procedures
from louver.sql.system.relations import OWN_TYPES
from louver_connectors.types import BUILTINS, SqlType
from louver_connectors.wire.backend import type_modifier

Row = dict[str, str | int | list[int] | None]
Rows = Callable[[Names], Iterable[Row]]

UTF8: Final = 6
_CATALOG: Final = SCHEMAS["pg_catalog"]
_HEAP, _BTREE, _TABLESPACE, _INTERNAL, _DEFAULT_COLLATION, _C_COLLATION = 2, 403, 1663, 12, 100, 950
_ALIGNMENTS: Final = {1: "c", 2: "s", 8: "d", 12: "d", 64: "c"}


def type_oid(type: SqlType) -> int:
    return (type.scale or 0) if type in OWN_TYPES.values() else type.oid


def _collation(type: SqlType) -> int:
    base = type.element or type
    return _C_COLLATION if base.name == "name" else _DEFAULT_COLLATION if base.category == "S" else 0


def _storage(prefix: str, type: SqlType) -> Row:
    width = -1 if type.element else 4 if type.enum else BUILTINS[type.name].width
    base = type.element or type
    wide = base.category == "T" or (not base.enum and BUILTINS[base.name].width in (8, 12))
    compact = type.name in ("numeric", "inet", "cidr")
    return {
        f"{prefix}len": width,
        f"{prefix}byval": width in (1, 2, 4, 8),
        f"{prefix}align": "d" if wide else "c" if type.name == "uuid" else _ALIGNMENTS.get(width, "i"),
        f"{prefix}storage": "p" if width != -1 else "m" if compact else "x",
        f"{prefix}collation": _collation(type),
    }


def _keyed(objects: Objects) -> tuple[set[int], set[int]]:
    """The tables that have an index, and those that a foreign key would give triggers."""
    foreign = [key for key in objects.constraints.values() if key.kind == "f"]
    linked = {table.oid for key in foreign for table in (key.table, key.backing.table)}
    return {index.table.oid for index in objects.indexes.values()}, linked


def _classes(names: Names) -> Iterator[Row]:
    indexed, linked = _keyed(names.objects)
    for found in names.objects.classes.values():
        yield {
            "oid": found.oid,
            "relname": found.name,
            "relnamespace": names.objects.schemas[found.schema],
            "relowner": OWNER,
            "relam": {"i": _BTREE, "v": 0}.get(found.kind, _HEAP),
            "reltuples": -1,
            "relhasindex": found.oid in indexed,
            "relhastriggers": found.oid in linked,
            "relpersistence": "p",
            "relkind": found.kind,
            "relnatts": len(found.columns),
            "relispopulated": True,
            "relreplident": "n" if found.kind in "iv" else "d",
        }


def _attributes(names: Names) -> Iterator[Row]:
    for found in names.objects.classes.values():
        for number, column in enumerate(found.columns, 1):
            yield _storage("att", column.type) | {
                "attrelid": found.oid,
                "attname": column.name,
                "atttypid": type_oid(column.type),
                "attstattarget": -1,
                "attnum": number,
                "attndims": int(column.type.element is not None),
                "attcacheoff": -1,
                "atttypmod": type_modifier(column.type),
                "attnotnull": not column.nullable and found.kind == "r",
                "attislocal": True,
            }


def _types(names: Names) -> Iterator[Row]:
    for oid, schema, name, type in names.objects.types.values():
        own = name in OWN_TYPES
        family = name if own else type.name
        yield (
            _storage("typ", type)
            | {column: procedures()[procedure_name(family, ending)] for column, ending in ENDINGS.items()}
            | {
                "oid": oid,
                "typname": name,
                "typnamespace": names.objects.schemas[schema],
                "typowner": OWNER,
                "typtype": {"E": "e", "R": "r", "P": "p", "X": "p"}.get(type.category, "b"),
                "typcategory": type.category,
                "typispreferred": name in PREFERRED,
                "typisdefined": True,
                "typdelim": ",",
                "typelem": type.element.oid if type.element else 0,
                "typarray": 0 if own or type.element else (type.enum or BUILTINS[name]).array_oid,
                "typtypmod": -1,
            }
        )


def _labels(names: Names) -> Iterator[Row]:
    enums = [found.type.enum for found in names.objects.types.values() if found.type.enum]
    labels = ((enum, *numbered) for enum in enums for numbered in enumerate(enum.labels, 1))
    for oid, (enum, position, label) in enumerate(labels, 2**29):
        yield {"oid": oid, "enumtypid": enum.oid, "enumsortorder": position, "enumlabel": label}


def _indexes(names: Names) -> Iterator[Row]:
    for own, table, unique, primary in names.objects.indexes.values():
        yield {
            **dict.fromkeys(("indimmediate", "indisvalid", "indisready", "indislive"), True),
            "indexrelid": own.oid,
            "indrelid": table.oid,
            "indnatts": len(own.columns),
            "indnkeyatts": len(own.columns),
            "indisunique": unique or primary,
            "indisprimary": primary,
            "indkey": table.numbers([column.name for column in own.columns]),
            "indcollation": [_collation(column.type) for column in own.columns],
            "indclass": [0] * len(own.columns),
            "indoption": [0] * len(own.columns),
        }


def _constraints(names: Names) -> Iterator[Row]:
    for oid, name, kind, table, columns, index, keys in names.objects.constraints.values():
        yield {
            **dict.fromkeys(("convalidated", "conislocal", "connoinherit"), True),
            "oid": oid,
            "conname": name,
            "connamespace": names.objects.schemas[table.schema],
            "contype": kind,
            "conrelid": table.oid,
            "conindid": index.own.oid,
            "confrelid": index.table.oid if keys else 0,
            "confupdtype": "a" if keys else " ",
            "confdeltype": "a" if keys else " ",
            "confmatchtype": "s" if keys else " ",
            "conkey": table.numbers(columns),
            "confkey": index.table.numbers(keys) or None,
        }


def _databases(names: Names) -> Iterator[Row]:
    objects = names.objects
    yield {
        "datcollate": objects.collation,
        "datctype": objects.collation,
        "oid": objects.database_oid,
        "datname": objects.database,
        "datdba": OWNER,
        "encoding": UTF8,
        "datlocprovider": "c",
        "datallowconn": True,
        "datconnlimit": -1,
        "dattablespace": _TABLESPACE,
    }


def _roles(names: Names) -> Iterator[Row]:
    powers = ("rolsuper", "rolcreaterole", "rolcreatedb", "rolreplication", "rolbypassrls")
    for name, oid in names.roles.items():
        own: Row = {"oid": oid, "rolname": name, "rolcanlogin": name == names.user, "rolconnlimit": -1}
        yield own | dict.fromkeys(powers, False) | {"rolinherit": True, "rolpassword": "********"}


def _users(names: Names) -> Iterator[Row]:
    own: Row = {"usename": names.user, "usesysid": names.roles[names.user], "passwd": "********"}
    yield own | dict.fromkeys(("usecreatedb", "usesuper", "userepl", "usebypassrls"), False)


def _settings(names: Names) -> Iterator[Row]:
    for key, entry in sorted(PARAMETERS.items()):
        yield {
            "boot_val": entry.default,
            "reset_val": entry.default,
            "name": entry.name,
            "setting": names.settings[key],
            "short_desc": entry.description,
            "category": "Louver",
            "context": "user" if entry.check else "internal",
            "vartype": "bool" if entry.default in ("on", "off") else "string",
            "source": "default" if names.settings[key] == entry.default else "session",
            "pending_restart": False,
        }


def _zones(_: Names) -> Iterator[Row]:
    for name in zone_names().values():
        now = datetime.now(ZoneInfo(name))
        offset = (now.utcoffset() or timedelta()).total_seconds()
        spelled = f"{'-' * (offset < 0)}{timedelta(seconds=abs(offset))!s:0>8}"
        yield {"name": name, "abbrev": now.tzname(), "utc_offset": spelled, "is_dst": bool(now.dst())}


def _own(names: Names, kinds: str) -> list[Class]:
    return [found for found in names.objects.own if found.kind in kinds]


def _tables(names: Names) -> Iterator[Row]:
    indexed, linked = _keyed(names.objects)
    for t in _own(names, "r"):
        row: Row = {"schemaname": t.schema, "tablename": t.name, "tableowner": OWNER_NAME, "hasrules": False}
        yield row | {"hasindexes": t.oid in indexed, "hastriggers": t.oid in linked, "rowsecurity": False}


def _views(kind: str, called: str) -> Rows:
    fixed: Row = {f"{called}owner": OWNER_NAME, "definition": VIEW_DEFINITION, "ispopulated": True}
    return lambda names: (
        fixed | {"schemaname": v.schema, f"{called}name": v.name} for v in _own(names, kind)
    )


def _index_list(names: Names) -> Iterator[Row]:
    for index in names.objects.indexes.values():
        row: Row = {
            "schemaname": index.own.schema,
            "tablename": index.table.name,
            "indexname": index.own.name,
        }
        yield row | {"indexdef": index_definition(names, index)}


def _activity_of_tables(names: Names) -> Iterator[Row]:
    """Every figure is NULL: each would tell of rows that the role may not see."""
    return ({"relid": t.oid, "schemaname": t.schema, "relname": t.name} for t in _own(names, "rm"))


def _collations(_: Names) -> Iterator[Row]:
    for oid, name in ((_DEFAULT_COLLATION, "default"), (_C_COLLATION, "C"), (951, "POSIX")):
        row: Row = {"oid": oid, "collname": name, "collnamespace": _CATALOG, "collowner": OWNER}
        yield row | {"collprovider": "cd"[name == "default"], "collisdeterministic": True, "collencoding": -1}


def _procedures(_: Names) -> Iterator[Row]:
    for name, oid in procedures().items():
        row: Row = {"oid": oid, "proname": name, "pronamespace": _CATALOG, "proowner": OWNER, "prosrc": name}
        yield row | {"prolang": _INTERNAL, "prokind": "f", "provolatile": "i", "proparallel": "s"}


ROWS: Final[dict[str, Rows]] = {
    "pg_am": lambda _: (
        {"oid": _HEAP, "amname": "heap", "amtype": "t"},
        {"oid": _BTREE, "amname": "btree", "amtype": "i"},
    ),
    "pg_attribute": _attributes,
    "pg_class": _classes,
    "pg_collation": _collations,
    "pg_constraint": _constraints,
    "pg_database": _databases,
    "pg_enum": _labels,
    "pg_index": _indexes,
    "pg_indexes": _index_list,
    "pg_language": lambda _: ({"oid": _INTERNAL, "lanname": "internal", "lanowner": OWNER},),
    "pg_matviews": _views("m", "matview"),
    "pg_namespace": lambda names: (
        {"oid": oid, "nspname": name, "nspowner": OWNER} for name, oid in names.objects.schemas.items()
    ),
    "pg_proc": _procedures,
    "pg_range": lambda _: (
        {"rngtypid": BUILTINS[name].oid, "rngsubtype": BUILTINS[of].oid} for name, of in RANGES.items()
    ),
    "pg_roles": _roles,
    "pg_settings": _settings,
    "pg_stat_all_tables": _activity_of_tables,
    "pg_stat_user_tables": _activity_of_tables,
    "pg_statio_user_tables": _activity_of_tables,
    "pg_tables": _tables,
    "pg_tablespace": lambda _: ({"oid": _TABLESPACE, "spcname": "pg_default", "spcowner": OWNER},),
    "pg_timezone_names": _zones,
    "pg_type": _types,
    "pg_user": _users,
    "pg_views": _views("v", "view"),
}
# The others are the same for every session of a role.
OF_THE_SESSION: Final = frozenset({"pg_roles", "pg_settings", "pg_timezone_names", "pg_user"})
