"""Arithmetic that cannot fail on any store, whatever a row holds.

It is done in double precision, where the only errors are overflow, underflow and an argument outside
a function's domain. Each value carries a range and a grain, and an operand that these cannot clear is
guarded: it becomes NULL where the operation would fail. The guard is always on the operand, never
around the operation, so no reordering or constant folding can separate the two.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Final

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from louver.sql.tree import Call, Cast, Constant, Expr
from louver.statistics.terms import NO_NUMBER, cases, compute, holds, only, real, whole
from louver_connectors.types import FLOAT8, INT8, INTEGERS, NUMERIC, SqlType

# A number from a row counts as NULL above this size, and as zero below its inverse.
LARGEST: Final = 1e30
# Operands stay within this and its inverse, so that no product or quotient leaves double precision.
_ROOM: Final = 1e140
PRECISION: Final = 2.0**-53
INTEGER_LIMITS: Final = {"int2": 2.0**15, "int4": 2.0**31, "int8": 2.0**63}
_MOST_DECIMALS: Final = 9


class Safe(Struct, frozen=True):
    """An expression that cannot fail, and what is known of its values from the plan alone.

    A number is within `low` and `high`, which are infinite if it may be NaN, and is a multiple of a
    power of two no less than `grain`. `declared` says that the range comes from the policy or from
    constants. `between` is a range that it has yet to be clamped to. `scale` is its number of
    decimals in exact arithmetic, from which it has perhaps `drifted`. `vast` marks a numeric that
    may not fit double precision, or be NaN.
    """

    expr: Expr
    low: float = -math.inf
    high: float = math.inf
    grain: float = 0
    scale: int | None = None
    drifted: bool = False
    declared: bool = False
    between: tuple[float, float] | None = None
    vast: bool = False

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    @property
    def is_integer(self) -> bool:
        return self.expr.type.name in INTEGERS


def unknown(expr: Expr, vast: bool = True) -> Safe:
    """Any value of its type. Only where numerics are `vast` can they pass their declared size."""
    type = expr.type
    if limit := INTEGER_LIMITS.get(type.name):
        return Safe(expr, -limit, limit, 1, 0)
    if type.name != "numeric":
        return Safe(expr)
    if vast or type.size is None or type.scale is None:
        return Safe(expr, scale=type.scale, vast=vast)
    limit = 10.0 ** (type.size - type.scale)
    return Safe(expr, -limit, limit, 10.0**-type.scale * PRECISION, type.scale)


def constant(node: Constant) -> Safe:
    if node.text is None:
        return Safe(node, 0, 0, 1, 0, declared=True)
    exact = Decimal(node.text)
    if not exact.is_finite() or (exact and abs(exact.adjusted()) > 100):
        return Safe(node)
    if node.type.name == "float4":
        return number(float(np.float32(node.text)))
    value, scale = float(exact), max(0, -int(exact.normalize().as_tuple().exponent))
    grain = abs(value) * PRECISION if scale else 1
    return Safe(node, value, value, grain, scale if scale <= _MOST_DECIMALS else None, declared=True)


def number(value: float) -> Safe:
    return constant(real(value))


def as_double(value: Safe) -> Expr:
    """Not clamped, and perhaps NaN: fit to be compared, not to compute with."""
    expr = value.expr
    if isinstance(expr, Constant):
        given = math.nan if expr.text is None else float(expr.text)
        return (
            NO_NUMBER if math.isnan(given) else real(min(max(given, -1e300), 1e300) * (abs(given) > 1e-300))
        )
    if value.vast and (expr.type.size is None or expr.type.size > 100):
        size, zero = Call(expr.type, "abs", (expr,)), Constant(expr.type, "0")
        small, large = (holds("<", size, Constant(NUMERIC, text)) for text in ("1e-100", "1e100"))
        expr = cases((small, zero), (large, expr))
    return expr if expr.type == FLOAT8 else Cast(FLOAT8, expr)


def tame(value: Safe, largest: float = LARGEST) -> Safe:
    """`value` in double precision, clamped to what the policy declares, and fit to be an operand."""
    expr = as_double(value)
    if value.vast and (typed := unknown(value.expr, vast=False)).size < LARGEST:
        expr = compute("nullif", expr, Constant(FLOAT8, "NaN"))
        value = replace(typed, between=value.between)
    if value.size <= _ROOM and value.grain >= 1 / _ROOM and not value.between:
        return replace(value, expr=expr)
    if isinstance(expr, Constant):
        return number(0) if abs(float(expr.text or 1)) < 1 else constant(NO_NUMBER)
    low, high = value.between or (max(value.low, -largest), min(value.high, largest))
    arms: list[tuple[Expr, Expr | float]] = []
    grain = value.grain
    if value.between:
        arms += [(holds("<", expr, low), low), (holds(">", expr, high), high)]
        grain = min(grain or 1, number(low).grain, number(high).grain)
    if value.grain < 1 / _ROOM:
        exact = value.scale is not None and not value.drifted and value.scale < 30
        grain = (10.0 ** -(value.scale or 0) if exact else 1 / LARGEST) * PRECISION
        arms += [] if exact else [(holds("<", compute("abs", expr), 1 / LARGEST), 0)]
        low, high = (low, high) if exact or value.between else (min(low, 0), max(high, 0))
    guarded = cases(*arms, (holds("<=", compute("abs", expr), largest), expr))
    declared = bool(value.between) or (value.declared and value.size <= largest)
    scale = _widest([value, *map(number, value.between or ())])
    return Safe(guarded, low, high, grain, scale, value.drifted, declared)


def settled(value: Safe, decimals: int | None = None) -> Safe:
    """Undoes the drift of decimal arithmetic, before a step that a last bit could tip."""
    scale = decimals if value.scale is None else value.scale
    if not value.drifted or not scale or scale > _MOST_DECIMALS:
        return value
    value = tame(value)
    steps = compute("floor", compute("+", compute("*", value.expr, 10**scale), 0.5))
    low, high = (round(end, scale) for end in (value.low, value.high))
    return Safe(
        compute("/", steps, 10**scale), low, high, 10.0**-scale * PRECISION, scale, False, value.declared
    )


def within(value: Safe, low: float, high: float) -> Safe:
    """NULL outside the range."""
    value = tame(value)
    tests = [holds(">=", value.expr, low)] * (value.low < low) + [holds("<=", value.expr, high)] * (
        value.high > high
    )
    if not tests:
        return value
    if len(tests) > 1 and low == -high:
        tests = [holds("<=", compute("abs", value.expr), high)]
    guarded = only(holds("and", *tests) if len(tests) > 1 else tests[0], value.expr)
    return replace(
        value, expr=guarded, low=min(max(value.low, low), high), high=max(min(value.high, high), low)
    )


def as_integer(value: Safe, type: SqlType = INT8) -> Safe:
    """A whole number as an integer of `type`, and NULL if it does not fit."""
    limit = INTEGER_LIMITS[type.name]
    if not value.is_integer or value.between or value.expr.type.name > type.name:
        value = within(value, -limit + limit // 2**40 + 1, limit - limit // 2**40 - 1)
    expr = value.expr
    if isinstance(expr, Constant):
        return replace(value, expr=Constant(type, expr.text and str(int(Decimal(expr.text)))))
    return replace(value, expr=expr if expr.type == type else Cast(type, expr), grain=1, scale=0)


def _widest(values: Sequence[Safe]) -> int | None:
    scales = [value.scale for value in values if value.scale is not None]
    return max(scales) if len(scales) == len(values) else None


def result_of(
    expr: Expr, ends: Sequence[float], grain: float, scale: int | None, args: Sequence[Safe]
) -> Safe:
    """`expr`, an operation on `args` whose values lie between the least and the greatest of `ends`."""
    declared = all(arg.declared for arg in args)
    return Safe(expr, min(ends), max(ends), grain, scale, scale != 0, declared)


def either(expr: Expr, choices: Sequence[Safe]) -> Safe:
    """`expr`, whose value is that of one of `choices`."""
    choices = [one for one in choices if one.expr != Constant(one.expr.type, None)] or choices
    ends = [end for one in choices for end in (one.low, one.high)]
    result = result_of(expr, ends, min(one.grain for one in choices), _widest(choices), choices)
    return replace(result, drifted=any(one.drifted for one in choices))


def add(one: Safe, other: Safe, name: str = "+") -> Safe:
    one, other = tame(one), tame(other)
    low, high = (other.low, other.high) if name == "+" else (-other.high, -other.low)
    expr, grain = compute(name, one.expr, other.expr), min(one.grain, other.grain)
    return result_of(expr, (one.low + low, one.high + high), grain, _widest([one, other]), (one, other))


def subtract(one: Safe, other: Safe | None = None) -> Safe:
    return add(one, other, "-") if other else add(number(0), one, "-")


def multiply(one: Safe, other: Safe) -> Safe:
    one, other = tame(one), tame(other)
    ends = [a * b for a in (one.low, one.high) for b in (other.low, other.high)]
    scale = None if one.scale is None or other.scale is None else one.scale + other.scale
    return result_of(compute("*", one.expr, other.expr), ends, one.grain * other.grain, scale, (one, other))


def divide(one: Safe, other: Safe) -> Safe:
    one, other = tame(one), tame(other)
    grain = one.grain / max(other.size, 1) * PRECISION
    if other.low > 0 or other.high < 0:
        ends = [a / b for a in (one.low, one.high) for b in (other.low, other.high)]
        # A range can be off by a rounding, so only a constant is trusted not to be zero.
        divisor = other.expr if isinstance(other.expr, Constant) else compute("nullif", other.expr, 0)
        sure = isinstance(other.expr, Constant) or min(abs(other.low), abs(other.high)) > other.size * 1e-9
        if sure:
            return result_of(compute("/", one.expr, divisor), ends, grain, None, (one, other))
    size = one.size / other.grain
    quotient = compute("/", one.expr, compute("nullif", other.expr, 0))
    return Safe(quotient, -size, size, grain, drifted=True)


def divide_whole(one: Safe, other: Safe, name: str = "/") -> Safe:
    """Integer division or its remainder."""
    one, other = as_integer(one), as_integer(other)
    dividend, divisor = one.expr, other.expr
    if not isinstance(divisor, Constant) or other.low <= 0:
        divisor = Call(INT8, "nullif", (divisor, whole(0)))
        # The least integer has no opposite.
        dividend = Call(INT8, "nullif", (dividend, whole(-(2**63)))) if one.size >= 2**63 else dividend
    ends: Sequence[float]
    if name == "%":
        ends = (max(min(one.low, 0), 1 - other.size), min(max(one.high, 0), other.size - 1))
    elif other.low > 0:
        ends = [math.trunc(a / b) for a in (one.low, one.high) for b in (other.low, other.high)]
    else:
        ends = (-one.size, one.size)
    result = result_of(Call(INT8, name, (dividend, divisor)), ends, 1, 0, (one, other))
    return replace(result, declared=other.declared) if name == "%" else result


def remainder(one: Safe, other: Safe) -> Safe:
    rest = subtract(one, multiply(stepped("trunc", divide(one, other)), other))
    return replace(rest, scale=_widest([one, other]))


_STEPS: Final[dict[str, Callable[[float], float]]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,
    "sign": lambda value: (value > 0) - (value < 0),
}


def stepped(name: str, value: Safe) -> Safe:
    value = tame(settled(value, _MOST_DECIMALS))
    if value.scale == 0 and name != "sign":
        return value
    ends = [float(_STEPS[name](end)) for end in (value.low, value.high)]
    return result_of(compute(name, value.expr), ends, 1, 0, [value])


def rounded(value: Safe, decimals: int = 0, name: str = "round") -> Safe:
    """As for numeric: halves go away from zero."""
    value, unit = tame(value), number(10.0 ** min(abs(decimals), 30))
    shifted = (multiply if decimals > 0 else divide)(value, unit) if decimals else value
    if name == "round" and shifted.scale != 0:
        half = cases((holds("<", value.expr, 0), -0.5), otherwise=0.5)
        shifted = add(shifted, Safe(half, 0.5 if value.low >= 0 else -0.5, 0.5, 0.5, 1, declared=True))
    steps = stepped("trunc", shifted)
    back = (divide if decimals > 0 else multiply)(steps, unit) if decimals else steps
    return replace(back, scale=max(decimals, 0), drifted=False)


def absolute(value: Safe) -> Safe:
    value = tame(value)
    return replace(
        value, expr=compute("abs", value.expr), low=max(value.low, -value.high, 0), high=value.size
    )
