"""From a type's spelling to the type."""

from louver.errors import BAD_VALUE, SYNTAX, UNSUPPORTED, Refusal
from louver.sql.binding.scope import Namespace
from louver.sql.respelling import TypeName
from louver_connectors.types import BUILTINS, SqlType, array_of

_SPELLINGS = {
    "int": "int4", "integer": "int4", "smallint": "int2", "bigint": "int8", "real": "float4",
    "float": "float8", "double precision": "float8", "decimal": "numeric", "dec": "numeric",
    "boolean": "bool", "char": "bpchar", "character": "bpchar", "nchar": "bpchar",
    "char varying": "varchar", "character varying": "varchar", "bit varying": "varbit",
}  # fmt: skip
_LENGTHS = {
    "varchar": (1, 10485760), "bpchar": (1, 10485760), "bit": (1, 83886080), "varbit": (1, 83886080),
    "numeric": (1, 1000), "time": (0, 6), "timetz": (0, 6), "timestamp": (0, 6), "timestamptz": (0, 6),
    "interval": (0, 6),
}  # fmt: skip


def internal_name(spelled: TypeName) -> str:
    """The name that PostgreSQL's catalog has for the type, which also heads a cast's column."""
    if spelled.name == "float" and spelled.modifiers and spelled.modifiers[0] <= 24:
        return "float4"
    return spelled.name if spelled.quoted else _SPELLINGS.get(spelled.name, spelled.name)


def type_named(spelled: TypeName, namespace: Namespace) -> SqlType:
    name, modifiers = internal_name(spelled), () if spelled.name == "float" else spelled.modifiers
    builtin = spelled.schema in (None, "pg_catalog")
    type: SqlType | None
    if builtin and name.removeprefix("_") in BUILTINS and name.removeprefix("_") not in ("unknown", "record"):
        type = array_of(SqlType(name[1:])) if name.startswith("_") else SqlType(name)
    elif (type := namespace.type(spelled.schema, name)) is None:
        raise Refusal("42704", f'type "{name}" does not exist')
    if not modifiers and not spelled.quoted and spelled.name in ("char", "character", "nchar", "bit"):
        modifiers = (1,)
    if modifiers:
        type = _sized(type, modifiers)
    return array_of(type) if spelled.array else type


def _sized(type: SqlType, modifiers: tuple[int, ...]) -> SqlType:
    if type.name not in _LENGTHS or len(modifiers) > 1 + (type.name == "numeric"):
        raise Refusal(SYNTAX, f'type modifier is not allowed for type "{type.name}"')
    least, most = _LENGTHS[type.name]
    size, scale = (*modifiers, 0)[:2]
    if not least <= size <= most:
        raise Refusal(BAD_VALUE, f"the size of {type.display} must be between {least} and {most}")
    if not 0 <= scale <= size:
        raise Refusal(UNSUPPORTED, "a numeric's scale must be between 0 and its precision")
    return SqlType(type.name, size, scale if type.name == "numeric" else None)
