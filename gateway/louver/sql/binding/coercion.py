"""PostgreSQL's rules for converting between types ("Type Conversion" in its manual)."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from louver.errors import Refusal
from louver.sql.tree import Call, Cast, Constant, Expr, Parameter
from louver_connectors.types import (
    BOOL,
    INT4,
    INT8,
    INTEGERS,
    NUMBERS,
    NUMERIC,
    TEXT,
    UNKNOWN,
    SqlType,
    array_of,
)

MISMATCH = "42804"


def _pairs(targets: dict[str, str]) -> frozenset[tuple[str, str]]:
    return frozenset((source, target) for source, names in targets.items() for target in names.split())


_IMPLICIT = _pairs({
    "int2": "int4 int8 oid float4 float8 numeric", "int4": "int8 oid float4 float8 numeric",
    "int8": "oid float4 float8 numeric", "numeric": "float4 float8", "float4": "float8",
    "char": "text", "name": "text", "text": "name bpchar varchar", "bpchar": "name text varchar",
    "varchar": "name text bpchar", "date": "timestamp timestamptz", "timestamp": "timestamptz",
    "time": "interval timetz", "cidr": "inet", "bit": "varbit", "varbit": "bit",
})  # fmt: skip
# Any type can also be cast to text and back.
_EXPLICIT = _pairs({
    "bool": "int4", "char": "int4", "int4": "bool char int2 money bit", "int8": "int2 int4 money bit",
    "oid": "int4 int8", "float4": "int2 int4 int8 numeric", "float8": "int2 int4 int8 float4 numeric",
    "numeric": "int2 int4 int8 money", "money": "numeric", "bit": "int4 int8", "inet": "cidr",
    "timestamp": "date time", "timestamptz": "date time timestamp timetz", "interval": "time",
    "timetz": "time", "json": "jsonb", "jsonb": "json bool int2 int4 int8 float4 float8 numeric",
})  # fmt: skip
PREFERRED = frozenset({"bool", "text", "oid", "float8", "inet", "timestamptz", "interval", "varbit"})
_DECIMAL = re.compile(r"\s*[+-]?(?=\.?[0-9])[0-9]*\.?([0-9]*)(?:[eE]([+-]?[0-9]{1,4}))?\s*")


def number(text: str) -> Constant:
    """A constant as PostgreSQL types it: the smallest of integer, bigint and numeric that holds it."""
    if len(text) < 21 and text.removeprefix("-").isdigit() and -(2**63) <= int(text) < 2**63:
        return Constant(INT4 if -(2**31) <= int(text) < 2**31 else INT8, str(int(text)))
    return Constant(_numeric_of(text), text)


def _numeric_of(text: str) -> SqlType:
    match = _DECIMAL.fullmatch(text)
    return SqlType("numeric", scale=max(0, len(match[1]) - int(match[2] or 0))) if match else NUMERIC


def alike(one: SqlType, other: SqlType) -> bool:
    """Whether two types are the same but for length, precision and a record's fields."""
    if one.element and other.element:
        return alike(one.element, other.element)
    return one.name == other.name and one.enum == other.enum


def converts(source: SqlType, target: SqlType) -> bool:
    """Whether a value of `source` may be used as a `target` without a cast being asked for."""
    if source.element and target.element:
        return converts(source.element, target.element)
    return source.name == "unknown" or alike(source, target) or (source.name, target.name) in _IMPLICIT


def coerce(value: Expr, target: SqlType) -> Expr:
    """`value` as a `target` of any length or scale, to which it must convert."""
    source = value.type
    if alike(source, target):
        return value
    target = target.bare
    if target.name == "numeric" and source.name in INTEGERS:
        target = SqlType("numeric", scale=0)
    elif target.name == "numeric" and isinstance(value, Constant) and value.text is not None:
        target = _numeric_of(value.text)
    # A constant's text is valid input for each wider number, and for whatever an untyped one becomes.
    written = isinstance(value, Constant) or (isinstance(value, Parameter) and value.origin == "literal")
    widens = written and source.name in NUMBERS and (source.name, target.name) in _IMPLICIT
    if source.name == "unknown" or (widens and source.name != "float4" and target.name in NUMBERS):
        return replace(value, type=target)
    return Cast(target, value)


def cast(value: Expr, target: SqlType) -> Expr:
    """`value::target`."""
    source = value.type
    if not _casts(source, target):
        raise Refusal("42846", f"cannot cast type {source.display} to {target.display}")
    converted = coerce(value, target)
    if target == target.bare or converted.type == target:
        return converted
    return _recast(value, converted, target)


def _recast(value: Expr, converted: Expr, target: SqlType) -> Cast:
    """One cast of `value` to `target`, in place of any that `coerce` put around it to give `converted`."""
    return Cast(target, value if type(converted) is Cast else converted)


def _casts(source: SqlType, target: SqlType) -> bool:
    if source.element and target.element:
        return _casts(source.element, target.element)
    through_text = "S" in (source.category, target.category) and target.name != "record"
    return through_text or converts(source, target) or (source.name, target.name) in _EXPLICIT


def exactly(value: Expr, target: SqlType) -> Expr:
    """`value` as one of several alternatives whose common type is `target`, so that their scales agree."""
    converted = coerce(value, target)
    if _scale(converted.type) == _scale(target):
        return converted
    if isinstance(converted, Constant):
        return Constant(target, converted.text)
    return _recast(value, converted, target)


def _scale(type: SqlType) -> int | None:
    return (type.element or type).scale


def settle(value: Expr) -> Expr:
    """A value whose type nothing has decided is text."""
    return coerce(value, TEXT) if value.type.name == "unknown" else value


def condition(value: Expr, clause: str) -> Expr:
    if not converts(value.type, BOOL):
        raise Refusal(MISMATCH, f"argument of {clause} must be type boolean, not type {value.type.display}")
    return coerce(value, BOOL)


def common_base(types: Sequence[SqlType]) -> SqlType | tuple[SqlType, SqlType]:
    """The type to which all of `types` convert, or two of them that have none."""
    best = UNKNOWN
    for type in types:
        if best.name == "unknown":
            best = type
        elif type.name != "unknown" and type.category != best.category:
            return best, type
        elif best.name not in PREFERRED and converts(best, type) and not converts(type, best):
            best = type
    best = TEXT if best.name == "unknown" else best.bare
    return next(((best, type) for type in types if not converts(type, best)), best)


def common_type(values: Sequence[Expr], construct: str) -> SqlType:
    """The type of a CASE, a UNION or the like over `values`. It keeps a length or scale that all share."""
    base = common_base([value.type for value in values])
    if isinstance(base, tuple):
        raise Refusal(
            MISMATCH, f"{construct} types {base[0].display} and {base[1].display} cannot be matched"
        )
    if base.name == "record" and len({tuple(t.bare for _, t in v.type.fields) for v in values} - {()}) > 1:
        raise Refusal(MISMATCH, f"{construct} has records of different columns")
    types = {coerce(value, base).type for value in values}
    if len(types) == 1:
        return types.pop()
    scales = {_scale(coerce(value, base).type) for value in values if not is_null(value)}
    if len(scales) == 1 and (scale := scales.pop()) is not None:
        scaled = replace(base.element or base, scale=scale)
        return array_of(scaled) if base.element else scaled
    return base


def unify(values: Sequence[Expr], construct: str) -> tuple[SqlType, tuple[Expr, ...]]:
    type = common_type(values, construct)
    return type, tuple(exactly(value, type) for value in values)


def is_null(value: Expr) -> bool:
    return isinstance(value, Constant) and value.text is None


def is_row(value: Expr) -> bool:
    return isinstance(value, Call) and value.name == "row"
