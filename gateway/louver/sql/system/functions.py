"""The catalog's functions. Each is plain Python over one role's objects, so none can reach a store.

Where PostgreSQL would tell of sizes, activity, comments or a store's own SQL, the answer is NULL.
"""

from collections.abc import Callable, Sequence
from decimal import ROUND_HALF_UP, Decimal
from itertools import product
from typing import Any, Final, NamedTuple

from louver.errors import BAD_VALUE, NO_COLUMN, Refusal
from louver.sql.system.definitions import VIEW_DEFINITION, constraint_definition, index_definition
from louver.sql.system.names import Names, name_parts, quote
from louver.sql.system.objects import Class
from louver.sql.system.parameters import parameter
from louver.sql.system.pg_catalog import UTF8
from louver.sql.system.procedures import procedures
from louver.sql.system.relations import REG_TYPES, type_written
from louver_connectors.types import SqlType
from louver_connectors.values.nested import read_array

Body = Callable[..., Any]

INNER: Final = "\0"


class Function(NamedTuple):
    """`key` names this one signature. Its `body` takes the names, then Python values, none of them None."""

    key: str
    parameters: tuple[SqlType, ...]
    result: SqlType
    body: Body


def _table(names: Names, table: str | int) -> Class | None:
    return names.objects.classes.get(names.oid_of("regclass", table) if isinstance(table, str) else table)


def _grants(asked: str, granted: str, others: str) -> bool:
    """Whether any of a list of privileges is held. None ever comes with the right to pass it on."""
    privileges = [" ".join(part.lower().split()) for part in asked.split(",")]
    for privilege in privileges:
        if privilege.removesuffix(" with grant option") not in (granted, *others.split()):
            raise Refusal(BAD_VALUE, f'unrecognized privilege type: "{privilege[:63]}"')
    return granted in privileges


def _table_privilege(names: Names, table: str | int, asked: str) -> bool | None:
    others = "insert update delete truncate references trigger"
    return _table(names, table) and _grants(asked, "select", others)


def _column_privilege(names: Names, table: str | int, column: str | int, asked: str) -> bool | None:
    if (found := _table(names, table)) is None:
        return None
    if isinstance(column, str) and all(own.name != column for own in found.columns):
        raise Refusal(NO_COLUMN, f'column "{column[:63]}" of relation "{found.name}" does not exist')
    if isinstance(column, int) and not 0 < column <= len(found.columns):
        return None
    return _grants(asked, "select", "insert update references")


def _schema_privilege(names: Names, schema: str | int, asked: str) -> bool | None:
    oid = names.oid_of("regnamespace", quote(schema)) if isinstance(schema, str) else schema
    return _grants(asked, "usage", "create") if oid in names.objects.schemas.values() else None


def _database_privilege(names: Names, database: str | int, asked: str) -> bool | None:
    if database in (names.objects.database, names.objects.database_oid):
        return _grants(asked, "connect", "create temporary temp")
    if isinstance(database, str):
        raise Refusal("3D000", f'database "{database[:63]}" does not exist')
    return None


def _is_own_role(names: Names, role: str | int) -> bool:
    oid = names.oid_of("regrole", quote(role)) if isinstance(role, str) else role
    return oid in (names.roles[names.user], names.roles[names.objects.role])


def _of_role(privilege: Body) -> Body:
    return lambda names, role, *rest: _is_own_role(names, role) and privilege(names, *rest)


def _index(names: Names, oid: int, column: int = 0, pretty: bool = False) -> str | None:
    if (index := names.objects.indexes.get(oid)) is None:
        return None
    if not column:
        return index_definition(names, index, pretty)
    return quote(index.own.columns[column - 1].name) if 0 < column <= len(index.own.columns) else ""


def _constraint(names: Names, oid: int, _: bool = False) -> str | None:
    return (found := names.objects.constraints.get(oid)) and constraint_definition(names, found)


def _view(names: Names, view: str | int, _: int = 0) -> str | None:
    return VIEW_DEFINITION if (found := _table(names, view)) and found.kind in "vm" else None


def _current_role(names: Names) -> str:
    """As in PostgreSQL, this is the user until a role is chosen."""
    return names.user if names.settings["role"] == "none" else names.objects.role


def _setting(names: Names, name: str, may_be_missing: bool = False) -> str | None:
    return names.settings.get(name.lower() if may_be_missing else parameter(name).name.lower())


def _identifier(_: Names, text: str) -> list[str]:
    if parts := name_parts(text):
        return parts
    raise Refusal(BAD_VALUE, f'string is not a valid identifier: "{text[:200]}"')


def _format_type(names: Names, oid: int, modifier: int | None) -> str:
    return names.type_name(oid, modifier) or ("???" if oid else "-")


def _size(_: Names, amount: str) -> str:
    value = Decimal(amount)
    if not value.is_finite() or abs(value) < 10240:
        return f"{amount} bytes"
    for unit in ("kB", "MB", "GB", "TB", "PB"):  # noqa: B007
        value /= 1024
        if abs(rounded := value.to_integral_value(ROUND_HALF_UP)) < 10240:
            break
    return f"{rounded:f} {unit}"


def _each(convert: Callable[[Names, str], object]) -> Body:
    """A function of one value, as one of an array."""
    return lambda names, array: [text and convert(names, text) for text in read_array(array).elements]


def _conversions(kind: str) -> list[tuple[str, str, Body]]:
    def read(names: Names, text: str) -> int:
        return names.oid_of(kind, text)

    def write(names: Names, oid: str | int) -> str:
        return names.name_of(kind, int(oid))

    return [
        (f"to_{kind}", f"text>{kind}", lambda names, text: names.find(kind, text)),
        (f"{INNER}read_{kind}", f"text>{kind}", read),
        (f"{INNER}read_{kind}", f"text[]>{kind}[]", _each(read)),
        (f"{INNER}write_{kind}", "oid>text", write),
        (f"{INNER}write_{kind}", "oid[]>text[]", _each(write)),
    ]


def _options(part: int) -> Body:
    return lambda _, options: [str(option).partition("=")[part] or None for option in read_array(options)[1]]


_PRIVILEGES: Final = (
    ("has_table_privilege has_any_column_privilege", "text oid", _table_privilege),
    ("has_column_privilege", "text,text oid,text text,int2 oid,int2", _column_privilege),
    ("has_schema_privilege", "text oid", _schema_privilege),
    ("has_database_privilege", "text oid", _database_privilege),
    ("pg_has_role", "text oid", lambda names, role, _: _is_own_role(names, role)),
)

# Names, then signatures as `arguments>result`, of which the first that fits is taken. A name that is
# `INNER` cannot be called from SQL.
_WRITTEN: Final[Sequence[tuple[str, str, Body]]] = (
    ("format_type", "oid,int4>text", _format_type),
    ("pg_get_indexdef", "oid>text oid,int4,bool>text", _index),
    ("pg_get_constraintdef", "oid>text oid,bool>text", _constraint),
    ("pg_get_viewdef", "text>text oid>text text,bool>text oid,bool>text oid,int4>text", _view),
    ("pg_get_expr", "text,oid>text text,oid,bool>text", lambda _, text, *rest: text),
    (
        "pg_get_userbyid",
        "oid>name",
        lambda n, oid: {o: name for name, o in n.roles.items()}.get(oid, f"unknown (OID={oid})"),
    ),
    ("pg_table_is_visible", "oid>bool", lambda n, oid: (c := n.objects.classes.get(oid)) and n.is_visible(c)),
    ("pg_type_is_visible", "oid>bool", lambda n, oid: (t := n.objects.types.get(oid)) and n.is_visible(t)),
    ("pg_function_is_visible", "oid>bool", lambda _, oid: oid in procedures().values() or None),
    ("pg_collation_is_visible", "oid>bool", lambda _, oid: oid in (100, 950, 951) or None),
    ("pg_encoding_to_char", "int4>name", lambda _, code: {0: "SQL_ASCII", UTF8: "UTF8"}.get(code, "")),
    (
        "pg_char_to_encoding",
        "name>int4",
        lambda _, name: {"sql_ascii": 0, "utf8": UTF8}.get(name.lower(), -1),
    ),
    ("current_user current_role user", ">name", _current_role),
    ("current_setting", "text>text text,bool>text", _setting),
    ("pg_backend_pid", ">int4", lambda names: names.settings["louver.connection"]),
    ("parse_ident", "text>text[]", _identifier),
    ("getdatabaseencoding", ">name", lambda _: "UTF8"),
    ("pg_client_encoding", ">name", lambda names: names.settings["client_encoding"]),
    ("pg_size_pretty", "numeric>text", _size),
    ("pg_tablespace_location", "oid>text", lambda *_: ""),
    ("pg_my_temp_schema", ">oid", lambda _: 0),
    ("pg_is_in_recovery", ">bool", lambda _: False),
    ("pg_is_other_temp_schema pg_relation_is_publishable", "oid>bool", lambda *_: False),
    ("pg_relation_is_updatable", "regclass,bool>int4", lambda *_: 0),
    ("pg_column_is_updatable", "regclass,int2,bool>bool", lambda *_: False),
    *((name, " ".join(f"{t},text>bool" for t in types.split()), body) for name, types, body in _PRIVILEGES),
    *(
        (name, " ".join(f"{r},{t},text>bool" for r in ("text", "oid") for t in types.split()), _of_role(body))
        for name, types, body in _PRIVILEGES
    ),
    *(entry for kind in REG_TYPES for entry in _conversions(kind)),
    (f"{INNER}option_names", "text[]>text[]", _options(0)),
    (f"{INNER}option_values", "text[]>text[]", _options(2)),
)
_ALWAYS_NULL: Final = {
    "obj_description shobj_description": "oid>text oid,name>text",
    "col_description": "oid,int4>text",
    "pg_get_triggerdef pg_get_ruledef": "oid>text oid,bool>text",
    "pg_get_partkeydef pg_get_partition_constraintdef pg_get_statisticsobjdef "
    "pg_get_functiondef pg_get_function_result pg_get_function_arguments pg_get_function_sqlbody "
    "pg_get_function_identity_arguments pg_get_statisticsobjdef_columns": "oid>text",
    "pg_get_serial_sequence": "text,text>text",
    "pg_relation_size": "regclass>int8 regclass,text>int8",
    "pg_table_size pg_indexes_size pg_total_relation_size": "regclass>int8",
    "pg_database_size pg_tablespace_size": "name>int8 oid>int8",
    "pg_stat_get_numscans pg_stat_get_live_tuples": "oid>int8",
    "pg_partition_root": "regclass>regclass",
    "pg_operator_is_visible pg_opclass_is_visible pg_opfamily_is_visible pg_conversion_is_visible "
    "pg_statistics_obj_is_visible pg_ts_config_is_visible pg_ts_dict_is_visible pg_ts_parser_is_visible "
    "pg_ts_template_is_visible": "oid>bool",
    "has_function_privilege has_sequence_privilege": "oid,text>bool",
    "inet_server_addr inet_client_addr": ">inet",
    "inet_server_port inet_client_port": ">int4",
}


def _by_name() -> dict[str, list[Function]]:
    table: dict[str, list[Function]] = {}
    for names, signatures, body in (
        *_WRITTEN,
        *((*entry, lambda *_: None) for entry in _ALWAYS_NULL.items()),
    ):
        for name, signature in product(names.split(), signatures.split()):
            parameters, _, result = signature.partition(">")
            types = tuple(type_written(type) for type in parameters.split(",") if type)
            key = f"{name.removeprefix(INNER)}({parameters})"
            table.setdefault(name, []).append(Function(key, types, type_written(result), body))
    return table


BY_NAME: Final = _by_name()
_BY_KEY: Final = {function.key: function for functions in BY_NAME.values() for function in functions}


def answer(names: Names, key: str, texts: Sequence[str | None]) -> Any:
    """Calls a function on arguments in their text form. Only `format_type` takes a NULL, as its second."""
    function = _BY_KEY[key]
    if None in (texts[:1] if function.body is _format_type else texts):
        return None
    return function.body(names, *map(_value, texts, function.parameters))


def _value(text: str | None, type: SqlType) -> str | int | None:
    if text is not None and type.name in ("oid", "int2", "int4"):
        return int(text)
    return text in ("t", "true") if type.name == "bool" else text
