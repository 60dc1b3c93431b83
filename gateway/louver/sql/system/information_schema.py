"""The rows of `information_schema`, which describe the role's own tables and no system relation."""

from collections.abc import Iterator
from typing import Final

from louver.sql.system.definitions import VIEW_DEFINITION
from louver.sql.system.names import Names
from louver.sql.system.objects import OWNER_NAME, Class, Constraint, Type
from louver.sql.system.pg_catalog import Row, Rows
from louver_connectors.types import SqlType

_BITS: Final = {"int2": 16, "int4": 32, "int8": 64, "float4": 24, "float8": 53}
_CONSTRAINTS: Final = {"p": "PRIMARY KEY", "u": "UNIQUE", "f": "FOREIGN KEY"}


def _named(names: Names, what: str, found: Class | Type) -> Row:
    return {
        f"{what}_catalog": names.objects.database,
        f"{what}_schema": found.schema,
        f"{what}_name": found.name,
    }


def _constraint(names: Names, constraint: Constraint) -> Row:
    return _named(names, "constraint", constraint.table) | {"constraint_name": constraint.name}


def _own(names: Names) -> list[Class]:
    """As in PostgreSQL, the standard's views know nothing of materialized ones."""
    return [table for table in names.objects.own if table.kind != "m"]


def _described(names: Names, type: SqlType) -> Row:
    row = _named(names, "udt", names.objects.types[type.oid])
    row["data_type"] = "ARRAY" if type.element else "USER-DEFINED" if type.enum else type.display
    if type.name in _BITS:
        whole = 0 if type.name.startswith("int") else None
        row |= {"numeric_precision": _BITS[type.name], "numeric_precision_radix": 2, "numeric_scale": whole}
    elif type.name == "numeric":
        scale = (type.scale or 0) if type.size else None
        row |= {"numeric_precision": type.size, "numeric_precision_radix": 10, "numeric_scale": scale}
    elif type.category in "DT":
        row["datetime_precision"] = 0 if type.name == "date" else 6 if type.size is None else type.size
    elif type.category in "SV" and type.name != "name":
        octets = None if type.category == "V" else type.size * 4 if type.size else 2**30
        row |= {"character_maximum_length": type.size, "character_octet_length": octets}
    return row


def _columns(names: Names) -> Iterator[Row]:
    fixed: Row = dict.fromkeys(("is_self_referencing", "is_identity", "identity_cycle", "is_updatable"), "NO")
    for table in _own(names):
        for position, column in enumerate(table.columns, 1):
            yield {
                **fixed,
                **_named(names, "table", table),
                **_described(names, column.type),
                "column_name": column.name,
                "ordinal_position": position,
                "dtd_identifier": position,
                "is_nullable": "YES" if column.nullable or table.kind == "v" else "NO",
                "is_generated": "NEVER",
            }


def _element_types(names: Names) -> Iterator[Row]:
    for table in _own(names):
        for position, column in enumerate(table.columns, 1):
            if element := column.type.element:
                row = _described(names, element)
                own: Row = {"object_type": "TABLE", "collection_type_identifier": position}
                own |= {key: row[key] for key in row if key.startswith(("udt", "data"))}
                yield own | _named(names, "object", table) | {"dtd_identifier": f"a{position}"}


def _tables(names: Names) -> Iterator[Row]:
    for table in _own(names):
        kind = "VIEW" if table.kind == "v" else "BASE TABLE"
        yield _named(names, "table", table) | {
            "table_type": kind,
            "is_insertable_into": "NO",
            "is_typed": "NO",
        }


def _views(names: Names) -> Iterator[Row]:
    abilities = (
        "updatable",
        "insertable_into",
        "trigger_updatable",
        "trigger_deletable",
        "trigger_insertable_into",
    )
    fixed: Row = {"view_definition": VIEW_DEFINITION, "check_option": "NONE"}
    fixed |= {f"is_{ability}": "NO" for ability in abilities}
    return (fixed | _named(names, "table", table) for table in _own(names) if table.kind == "v")


def _table_constraints(names: Names) -> Iterator[Row]:
    for constraint in names.objects.constraints.values():
        yield {
            **_constraint(names, constraint),
            **_named(names, "table", constraint.table),
            "constraint_type": _CONSTRAINTS[constraint.kind],
            "is_deferrable": "NO",
            "initially_deferred": "NO",
            "enforced": "YES",
            "nulls_distinct": "YES" if constraint.kind == "u" else None,
        }


def _key_columns(names: Names) -> Iterator[Row]:
    for constraint in names.objects.constraints.values():
        own = _constraint(names, constraint) | _named(names, "table", constraint.table)
        indexed = [column.name for column in constraint.backing.own.columns]
        for position, name in enumerate(constraint.columns):
            there = indexed.index(constraint.keys[position]) + 1 if constraint.keys else None
            yield own | {
                "column_name": name,
                "ordinal_position": position + 1,
                "position_in_unique_constraint": there,
            }


def _constrained_columns(names: Names) -> Iterator[Row]:
    for constraint in names.objects.constraints.values():
        own = _constraint(names, constraint) | _named(names, "table", constraint.backing.table)
        yield from (own | {"column_name": name} for name in constraint.keys or constraint.columns)


def _references(names: Names) -> Iterator[Row]:
    rules: Row = {"match_option": "NONE", "update_rule": "NO ACTION", "delete_rule": "NO ACTION"}
    for constraint in names.objects.constraints.values():
        if constraint.kind == "f":
            yield (
                rules
                | _constraint(names, constraint)
                | _named(names, "unique_constraint", constraint.backing.own)
            )


def _grant(names: Names, table: Class) -> Row:
    grant: Row = {"grantor": OWNER_NAME, "grantee": names.objects.role, "privilege_type": "SELECT"}
    return grant | _named(names, "table", table) | {"is_grantable": "NO", "with_hierarchy": "YES"}


def _grants(names: Names) -> Iterator[Row]:
    return (_grant(names, table) for table in _own(names))


ROWS: Final[dict[str, Rows]] = {
    "character_sets": lambda _: (
        {"character_set_name": "UTF8", "character_repertoire": "UCS", "form_of_use": "UTF8"},
    ),
    "column_privileges": lambda names: (
        _grant(names, table) | {"column_name": column.name}
        for table in _own(names)
        for column in table.columns
    ),
    "columns": _columns,
    "constraint_column_usage": _constrained_columns,
    "element_types": _element_types,
    "key_column_usage": _key_columns,
    "referential_constraints": _references,
    "role_table_grants": _grants,
    "schemata": lambda names: (
        {"catalog_name": names.objects.database, "schema_name": name, "schema_owner": OWNER_NAME}
        for name in names.objects.schemas
    ),
    "table_constraints": _table_constraints,
    "table_privileges": _grants,
    "tables": _tables,
    "views": _views,
}
