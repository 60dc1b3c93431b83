"""Casts, with PostgreSQL's rounding, parsing and errors."""

from typing import Final

from msgspec.structs import replace

from louver.sql.dialects.duckdb.decimals import as_decimal, decimal_float
from louver.sql.dialects.duckdb.forms import Forms, Sql, is_decimal, python
from louver.sql.dialects.duckdb.templates import template_for, write
from louver.sql.dialects.writer import Untranslatable
from louver.sql.tree import Expr
from louver_connectors import inputs
from louver_connectors.duckdb.holding import NARROW_DIGITS, held_as
from louver_connectors.quoting import literal
from louver_connectors.types import FLOATS, INTEGERS, NUMBERS, NUMERIC, TEXT, SqlType

# Text that DuckDB, where it can read it at all, reads as PostgreSQL does.
_PLAIN: Final = {
    **dict.fromkeys(INTEGERS, r"-?\d+"),
    "float8": r"-?\d{1,30}(\.\d{1,30})?",
    "numeric": r"(0|-?[1-9]\d{0,17})(\.\d{1,30})?|-0\.\d{0,9}[1-9]\d{0,20}",
    "date": r"[1-9]\d{3}-\d\d-\d\d",
    "timestamp": r"[1-9]\d{3}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d{1,6})?",
    "uuid": "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "bool": "t|f|true|false",
}


def cast(writer: Forms, value: Expr, target: SqlType) -> str:
    source = value.type
    if source == target or (source.name, target.name) == ("record", "record"):
        return writer.expr(value)
    if source.element and (element := target.element):
        return _array(writer, value, source.element, element)
    if target.category == "S" or (target.name == "char" and source.category == "S"):
        return _string(writer, value, target)
    if source.name == "jsonb" and target.name in (*NUMBERS, "bool"):
        kind = "'boolean'" if target.name == "bool" else "'number'"
        scalar = python("jsonb_scalar", writer.expr(value), kind, literal(target.display))
        return cast(writer, Sql(TEXT if target.name == "bool" else NUMERIC, scalar), target)
    if source.category == "S" or source.name == "unknown":
        return _parsed(writer, value, target)
    if target.name == "numeric" and source.name not in FLOATS:
        return _numeric(writer, value, target)
    if target.name in FLOATS and source.name == "numeric":
        return (
            decimal_float(writer, value)
            if is_decimal(source) and target.name == "float8"
            else _parsed(writer, Sql(TEXT, writer.text(value)), target)
        )
    if source.name != target.name:
        if not template_for(f"as {target.name}", (source,)):
            raise Untranslatable(f"a cast from {source.display} to {target.display}")
        value = Sql(target.bare, write(writer, f"as {target.name}", [value], target.bare))
    if target == target.bare:
        return writer.expr(value)
    return _parsed(writer, Sql(TEXT, writer.text(value)), target)


def _array(writer: Forms, array: Expr, source: SqlType, target: SqlType) -> str:
    widens = (
        source.name in INTEGERS
        and target.name in ("numeric", "int8")
        and not target.size
        and not target.scale
    )
    if widens or (source.name == target.name == "numeric" and target == NUMERIC):
        return writer.expr(array)

    def converted(value: Sql) -> str:
        elements = writer.each(writer.list(value), source, lambda element: cast(writer, element, target))
        return python("reshaped", value.text, writer.array_of(elements, target))

    return writer.let([array], converted)


def _string(writer: Forms, value: Expr, target: SqlType) -> str:
    text = writer.expr(value) if value.type.name == target.name else write(writer, "as text", [value], TEXT)
    if target.name in ("name", "char"):
        limit = 63 if target.name == "name" else 1
        return writer.let(
            [Sql(TEXT, text)],
            lambda v: f"if(strlen({v.text}) > {limit}, {writer.read(v.text, target)}, {v.text})",
        )
    if target.size is None:
        return text
    return f"rpad({text}, {target.size}, ' ')" if target.name == "bpchar" else f"left({text}, {target.size})"


def _parsed(writer: Forms, text: Expr, target: SqlType) -> str:
    if not inputs.reads(target):
        raise Untranslatable(f"a cast from text to {target.display}")
    if target.name not in _PLAIN or (target != target.bare and not is_decimal(target)):
        return writer.read(writer.expr(text), target)

    def either(value: Sql) -> str:
        plain = f"if(regexp_full_match({value.text}, '{_PLAIN[target.name]}'), {value.text}, NULL)"
        narrow = held_as(replace(target, size=min(target.size or NARROW_DIGITS, NARROW_DIGITS)))
        fast = f"CAST(TRY_CAST({plain} AS {narrow}) AS {held_as(target)})"
        return f"coalesce({fast}, {writer.read(value.text, target)})"

    return writer.let([text], either)


def _numeric(writer: Forms, value: Expr, target: SqlType) -> str:
    source = value.type
    if source.name not in (*INTEGERS, "numeric"):
        raise Untranslatable(f"a cast from {source.display} to numeric")
    if target == NUMERIC:
        return writer.text(value)
    if is_decimal(target) and (source.name in INTEGERS or is_decimal(source)):
        return f"CAST({as_decimal(writer, value)} AS {held_as(target)})"
    return _parsed(writer, Sql(TEXT, writer.text(value)), target)
