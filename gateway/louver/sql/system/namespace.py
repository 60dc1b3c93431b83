"""Binds the catalog's relations, functions and casts. A function becomes a call that asks the gateway."""

from collections.abc import Sequence
from typing import Final

from louver.sql.binding.coercion import cast, coerce, converts, settle
from louver.sql.binding.scope import Named
from louver.sql.binding.typenames import internal_name
from louver.sql.literals import list_text
from louver.sql.respelling import TypeName
from louver.sql.system.functions import BY_NAME, INNER
from louver.sql.system.names import Names
from louver.sql.system.parameters import SERVER_VERSION, parameter
from louver.sql.system.pg_catalog import type_oid
from louver.sql.system.relations import OWN_TYPES, REG_TYPES, REGCLASS, REGTYPE, VECTORS, keywords, relations
from louver.sql.tree import Call, Cast, Constant, Expr, Local, Parameter
from louver.sql.walk import new_id
from louver_connectors.types import BOOL, INT4, NAME, OID, TEXT, SqlType, array_of

_KINDS: Final = {type: kind for kind, type in REG_TYPES.items()}
# Functions that list what no role has here, with the columns of their rows.
_NO_ROWS: Final = {
    "pg_partition_tree": {"relid": REGCLASS, "parentrelid": REGCLASS, "isleaf": BOOL, "level": INT4},
    "pg_available_extensions": {"name": NAME, "default_version": TEXT, "comment": TEXT},
}
_CATEGORIES: Final = {
    "U": "unreserved",
    "C": "unreserved (cannot be function or type name)",
    "T": "reserved (can be function or type name)",
    "R": "reserved",
}
# The domains of `information_schema`, and types that no value here has but that clients name.
_ALIASES: Final = {
    "sql_identifier": "name",
    "character_data": "varchar",
    "yes_or_no": "varchar",
    "cardinal_number": "int4",
    "pg_node_tree": "text",
    "aclitem": "text",
    "regoperator": "oid",
}


def is_vector(type: SqlType) -> bool:
    return type.element is not None and type.scale is not None


def spelled(value: Expr) -> Expr:
    """`value` as clients read it, if it has one of the catalog's own types."""
    if value.type in VECTORS.values():
        return Call(TEXT, "array_to_string", (value, Constant(TEXT, " ")))
    if isinstance(value, Call) and value.name == "row":
        fields = tuple(map(spelled, value.args))
        types = tuple((name, field.type) for (name, _), field in zip(value.type.fields, fields, strict=True))
        return value if fields == value.args else Call(SqlType("record", fields=types), "row", fields)
    kind = _KINDS.get(value.type.element or value.type)
    return ask(f"{INNER}write_{kind}", value) if kind else value


def looked_up(cast: Cast) -> Expr:
    """A cast from names to a `reg` type that the binder made by itself, as it does for an array."""
    kind, value = _KINDS.get(cast.type.element or cast.type), cast.operand
    text = array_of(TEXT) if cast.type.element else TEXT
    if kind and isinstance(value, Constant) and not (value.text or "0").isdigit():
        return ask(f"{INNER}read_{kind}", Constant(text, value.text))
    if kind and (value.type.element or value.type).category == "S":
        return ask(f"{INNER}read_{kind}", Cast(text, value))
    return cast


def ask(name: str, *args: Expr) -> Expr:
    fitting = (f for f in BY_NAME[name] if len(f.parameters) == len(args))
    function = next(f for f in fitting if all(map(converts, (arg.type for arg in args), f.parameters)))
    return Call(function.result, "ask", (Constant(TEXT, function.key), *args))


def _side_by_side(**arrays: Expr) -> Expr:
    """Records whose fields come from `arrays`. Erasing makes a call of each."""
    record = SqlType(
        "record", fields=tuple((name, array.type.element or array.type) for name, array in arrays.items())
    )
    return Call(record, "unnest", tuple(arrays.values()))


def _listed(type: SqlType, values: Sequence[str]) -> Expr:
    return Constant(array_of(type), list_text(values))


def _keywords() -> Expr:
    codes, bare = zip(*keywords().values(), strict=True)
    return _side_by_side(
        word=_listed(TEXT, list(keywords())),
        catcode=_listed(SqlType("char"), codes),
        barelabel=_listed(BOOL, ["ft"[can] for can in bare]),
        catdesc=_listed(TEXT, [_CATEGORIES[code] for code in codes]),
        baredesc=_listed(TEXT, ["can be bare label" if can else "requires AS" for can in bare]),
    )


class SystemNamespace:
    """Each method gives None for what is not the catalog's."""

    def __init__(self, names: Names) -> None:
        self._names = names

    def relation(self, schema: str, name: str) -> Named | None:
        if (found := relations().get((schema, name))) is None:
            return None
        types = tuple(type for _, type in (*found.columns, *found.unlisted))
        key = (0,) if found.columns[0][0] == "oid" else ()
        return Named(Local(new_id(), found.local_name, types), schema, found.columns, key, found.unlisted)

    def type(self, schema: str | None, name: str) -> SqlType | None:
        if schema in (None, "pg_catalog", "information_schema") and name in _ALIASES:
            return SqlType(_ALIASES[name])
        return self._names.type(schema, name)

    def function(self, schema: str | None, name: str, args: Sequence[Expr]) -> Expr | None:
        match schema or "pg_catalog", name, args:
            case "information_schema", "_pg_expandarray", [array] if array.type.element:
                return _side_by_side(x=array, n=Constant(INT4, None))
            case "information_schema", _, _:
                return None
            case "pg_catalog", "version", []:
                return Constant(TEXT, f"PostgreSQL {SERVER_VERSION} (Louver)")
            case "pg_catalog", "session_user", []:
                return Parameter(NAME, "session", "session_authorization")
            case "pg_catalog", "current_setting", [Constant(text=str(key))]:
                return Parameter(TEXT, "session", parameter(key).name.lower())
            case "pg_catalog", "current_database" | "current_catalog", []:
                return Constant(NAME, self._names.database)
            case "pg_catalog", "current_schema", []:
                return Constant(NAME, next(iter(self._names.chosen_path), None))
            case "pg_catalog", "current_schemas", [implicit] if converts(implicit.type, BOOL):
                paths = (self._names.path, self._names.chosen_path)
                return Call(
                    array_of(NAME), "case", (coerce(implicit, BOOL), *(_listed(NAME, p) for p in paths))
                )
            case "pg_catalog", "pg_get_keywords", []:
                return _keywords()
            case "pg_catalog", "pg_options_to_table", [options] if converts(options.type, array_of(TEXT)):
                options = coerce(options, array_of(TEXT))
                names, values = (ask(f"{INNER}option_{part}", options) for part in ("names", "values"))
                return _side_by_side(option_name=names, option_value=values)
            case "pg_catalog", "pg_partition_ancestors", [_]:
                return Call(REGCLASS, "unnest", (_listed(REGCLASS, ()),))
            case "pg_catalog", _, _ if name in _NO_ROWS:
                return _side_by_side(**{field: _listed(type, ()) for field, type in _NO_ROWS[name].items()})
            case "pg_catalog", "pg_typeof", [value]:
                # The value stays in the tree, as an aggregate in it decides how many rows there are.
                type = Constant(REGTYPE, str(type_oid(value.type)))
                return Call(REGTYPE, "case", (Call(BOOL, "is null", (settle(value),)), type, type))
            case "pg_catalog", _, [value] if name in REG_TYPES:
                return self._read(value, REG_TYPES[name])
            case "pg_catalog", _, _:
                return self._listed_function(name, args)
        return None

    def cast(self, value: Expr, to: TypeName) -> Expr | None:
        own = to.schema in (None, "pg_catalog") and OWN_TYPES.get(to.name)
        if own and to.name in REG_TYPES and not to.array:
            return self._read(value, own)
        if own and to.name in VECTORS and value.type.category in "SX":
            parts = Call(array_of(TEXT), "string_to_array", (coerce(value, TEXT), Constant(TEXT, " ")))
            return Cast(own, cast(parts, own.bare))
        if is_vector(value.type) and to.array and internal_name(to) in ("int2", "int4", "oid"):
            return Cast(SqlType("array", scale=0, element=SqlType(internal_name(to))), value)
        return Cast(OID, value) if value.type in _KINDS and to.name == "oid" and not to.array else None

    def _listed_function(self, name: str, args: Sequence[Expr]) -> Expr | None:
        for key, parameters, result, _ in BY_NAME.get(name, ()):
            if len(parameters) == len(args) and all(map(_fits, args, parameters)):
                converted = (
                    self._read(a, p) if p in _KINDS else cast(a, p)
                    for a, p in zip(args, parameters, strict=True)
                )
                return Call(result, "ask", (Constant(TEXT, key), *converted))
        return None

    def _read(self, value: Expr, type: SqlType) -> Expr:
        """A constant is looked up at once, so that it fails even if no row needs it."""
        kind = _KINDS[type]
        if isinstance(value, Constant) and value.type.category in "SX" and kind != "regrole":
            value = Constant(
                OID, value.text if value.text is None else str(self._names.oid_of(kind, value.text))
            )
        elif value.type.category in "SX":
            return ask(f"{INNER}read_{kind}", coerce(value, TEXT))
        return Cast(type, cast(value, OID))


def _fits(arg: Expr, parameter: SqlType) -> bool:
    if parameter in _KINDS and arg.type.category == "S":
        return True
    # Drivers write a column's number as a plain integer where PostgreSQL's own SQL has a smaller one.
    return converts(arg.type, INT4 if parameter.name == "int2" else parameter)
