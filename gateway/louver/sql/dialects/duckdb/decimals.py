"""Arithmetic on numerics of a fixed scale, in the narrowest DECIMAL that cannot overflow, as that is fastest."""

from typing import Final, NamedTuple

from louver.sql.dialects.duckdb.forms import Forms, Sql, is_decimal
from louver.sql.literals import canonical
from louver.sql.tree import Call, Cast, Constant, Expr
from louver_connectors.duckdb.holding import MAX_DIGITS
from louver_connectors.types import TEXT

_INTEGER_DIGITS: Final = {"int2": 5, "int4": 10, "int8": 19}
# DuckDB keeps a DECIMAL of up to this many digits in 64 bits, and does not widen a product beyond them.
_NARROW: Final = 18


class Decimal(NamedTuple):
    """`whole` bounds the digits before the point."""

    sql: str
    whole: int
    scale: int

    def widened(self) -> str:
        return f"CAST({self.sql} AS DECIMAL({MAX_DIGITS}, {self.scale}))"


def is_arithmetic(node: Expr) -> bool:
    """Whether `as_decimal` computes this call itself."""
    if not isinstance(node, Call) or len(node.args) != 2 or not (is_decimal(node.type) and is_decimal(node.args[0].type)):
        return False
    if node.name in ("round", "trunc"):
        return isinstance(node.args[1], Constant) and node.args[1].text is not None
    return node.name in ("+", "-", "*", "%", "mod") and is_decimal(node.args[1].type)


def as_decimal(writer: Forms, node: Expr) -> Decimal:
    """`node` is an integer, or a numeric that is held as a DECIMAL."""
    scale = node.type.scale or 0
    if isinstance(node, Cast) and node.operand.type.name in _INTEGER_DIGITS and node.type.size is None and not scale:
        node = node.operand
    if digits := _INTEGER_DIGITS.get(node.type.name):
        return Decimal(f"CAST({writer.expr(node)} AS DECIMAL({digits}, 0))", digits, 0)
    if isinstance(node, Constant) and node.text is not None:
        text = canonical(node.text, node.type)
        whole = min(len(text.lstrip("-").partition(".")[0]), MAX_DIGITS - scale)
        return Decimal(f"CAST('{text}' AS DECIMAL({whole + scale}, {scale}))", whole, scale)
    if not (isinstance(node, Call) and is_arithmetic(node)):
        return Decimal(writer.expr(node), (node.type.size or MAX_DIGITS) - scale, scale)
    left, other = as_decimal(writer, node.args[0]), node.args[1]
    if isinstance(other, Constant) and node.name in ("round", "trunc"):
        rounded = f"{node.name}({left.widened()}, {int(other.text or 0)})"
        return Decimal(f"CAST({rounded} AS DECIMAL({MAX_DIGITS}, {scale}))", MAX_DIGITS - scale, scale)
    right = as_decimal(writer, other)
    if node.name in ("%", "mod"):
        # DuckDB turns to floats where the two types together need more digits than it has.
        one, two = (side._replace(scale=scale).widened() for side in (left, right))
        return Decimal(f"({one} % {two})", MAX_DIGITS - scale, scale)
    whole = left.whole + right.whole if node.name == "*" else max(left.whole, right.whole) + 1
    return Decimal(f"({left.widened() if whole + scale > _NARROW else left.sql} {node.name} {right.sql})", whole, scale)


def decimal_float(writer: Forms, node: Expr) -> str:
    """DuckDB rounds correctly only where the digits fit a double, so others go through text."""
    value = as_decimal(writer, node)
    if value.whole + value.scale <= 15:
        return f"CAST({value.sql} AS DOUBLE)"

    def nearest(number: Sql) -> str:
        direct = f"CAST({number.text} AS DOUBLE)"
        return f"if(abs({direct}) < 1e{15 - value.scale}, {direct}, CAST(CAST({number.text} AS VARCHAR) AS DOUBLE))"

    return writer.let([Sql(TEXT, value.sql)], nearest)
