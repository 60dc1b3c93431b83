"""Arithmetic on numerics of a fixed scale, in the narrowest and so fastest DECIMAL that holds the result."""

from collections.abc import Sequence
from typing import Final

from louver.sql.dialects.duckdb.forms import Forms, Sql, check_constant, is_decimal
from louver.sql.literals import canonical
from louver.sql.tree import Call, Cast, Constant, Expr
from louver_connectors.duckdb.holding import MAX_DIGITS, NARROW_DIGITS
from louver_connectors.types import BOOL, INT4, NUMERIC, TEXT, SqlType

_INTEGER_DIGITS: Final = {"int2": 5, "int4": 10, "int8": 19}


def is_arithmetic(node: Expr) -> bool:
    """Whether `as_decimal` computes this call itself."""
    if (
        not isinstance(node, Call)
        or len(node.args) != 2
        or not (is_decimal(node.type) and is_decimal(node.args[0].type))
    ):
        return False
    if node.name in ("round", "trunc"):
        return isinstance(node.args[1], Constant) and node.args[1].text is not None
    return node.name in ("+", "-", "*", "%", "mod") and is_decimal(node.args[1].type)


def _integer(node: Expr) -> Expr | None:
    """The integer that `node` is, or is merely made a numeric from."""
    if isinstance(node, Cast) and node.type == SqlType("numeric", scale=0):
        node = node.operand
    return node if node.type.name in _INTEGER_DIGITS else None


def whole_digits(node: Expr) -> int:
    """At most how many digits stand before the point. Only a constant can claim more than a DECIMAL has."""
    room = (node.type.size or MAX_DIGITS) - (node.type.scale or 0)
    if integer := _integer(node):
        return _INTEGER_DIGITS[integer.type.name]
    if isinstance(node, Constant):
        return len(canonical(node.text or "0", node.type).lstrip("-").partition(".")[0])
    if isinstance(node, Call) and node.name in ("+", "-", "*") and is_arithmetic(node):
        left, right = map(whole_digits, node.args)
        return min(left + right if node.name == "*" else max(left, right) + 1, room)
    return room


def widened(sql: str, scale: int | None) -> str:
    return f"CAST({sql} AS DECIMAL({MAX_DIGITS}, {scale or 0}))"


def as_decimal(writer: Forms, node: Expr) -> str:
    """`node` is an integer, or a numeric that is held as a DECIMAL."""
    scale = node.type.scale or 0
    digits = min(whole_digits(node) + scale, MAX_DIGITS)
    if exact := _integer(node):
        return f"CAST({writer.expr(exact)} AS DECIMAL({digits}, 0))"
    if isinstance(node, Constant):
        check_constant(canonical(node.text or "0", node.type), node.type)
        return f"CAST({writer.text(node)} AS DECIMAL({digits}, {scale}))"
    if not (isinstance(node, Call) and is_arithmetic(node)):
        return writer.expr(node)
    left, other = as_decimal(writer, node.args[0]), node.args[1]
    wide = widened(left, node.args[0].type.scale)
    if isinstance(other, Constant) and node.name in ("round", "trunc"):
        return widened(f"{node.name}({wide}, {int(other.text or 0)})", scale)
    right = as_decimal(writer, other)
    if node.name in ("%", "mod"):
        # DuckDB turns to floats where the two types together need more digits than it has.
        return f"({widened(left, scale)} % {widened(right, scale)})"
    # DuckDB does not widen a product of two narrow numbers by itself.
    return f"({wide if digits > NARROW_DIGITS else left} {node.name} {right})"


def decimal_float(writer: Forms, node: Expr) -> str:
    """DuckDB rounds correctly only where the digits fit a double, so others go through text."""
    value, scale = as_decimal(writer, node), node.type.scale or 0
    if whole_digits(node) + scale <= 15 or writer.total:
        return f"CAST({value} AS DOUBLE)"

    def nearest(number: Sql) -> str:
        direct = f"CAST({number.text} AS DOUBLE)"
        return f"if(abs({direct}) < 1e{15 - scale}, {direct}, CAST(CAST({number.text} AS VARCHAR) AS DOUBLE))"

    return writer.let([Sql(TEXT, value)], nearest)


def at_one_scale(node: Expr) -> tuple[Expr, Expr] | None:
    """A numeric that picks among fixed scales, such as `coalesce(price, 0)`, as a value at the largest of
    them, and the scale that it really has. The scale means nothing where the value is NULL."""
    if (
        isinstance(node, Cast)
        and node.type == NUMERIC
        and node.operand.type.name in (*_INTEGER_DIGITS, "numeric")
    ):
        node = (
            node.operand
            if node.operand.type.name == "numeric"
            else Cast(SqlType("numeric", scale=0), node.operand)
        )
    elif isinstance(node, Constant) and (text := canonical(node.text or "0", node.type))[-1].isdigit():
        node = Constant(SqlType("numeric", scale=len(text.partition(".")[2])), node.text)
    if is_decimal(node.type):
        return node, Constant(INT4, str(node.type.scale))
    if (
        not isinstance(node, Call)
        or node.name not in ("case", "coalesce", "+", "-", "*")
        or len(node.args) < 2
    ):
        return None
    tests = node.args[:-1:2] if node.name == "case" else ()
    found = [at_one_scale(arg) for arg in ((*node.args[1::2], node.args[-1]) if tests else node.args)]
    if not all(found):
        return None
    values, scales = zip(*filter(None, found), strict=True)
    type = SqlType(
        "numeric", scale=(sum if node.name == "*" else max)([value.type.scale or 0 for value in values])
    )
    if not is_decimal(type):
        return None
    if node.name in ("+", "-", "*"):
        return Call(type, node.name, values), Call(INT4, "+" if node.name == "*" else "greatest", scales)
    tests = tests or tuple(Call(BOOL, "is not null", (value,)) for value in values[:-1])

    def case(type: SqlType, results: Sequence[Expr]) -> Expr:
        return Call(
            type, "case", (*(part for arm in zip(tests, results, strict=False) for part in arm), results[-1])
        )

    return case(type, [Cast(type, value) for value in values]), case(INT4, scales)
