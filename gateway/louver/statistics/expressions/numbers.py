"""The functions of numbers that statistics allow. Each guards its operands as `arithmetic` does."""

import math
from collections.abc import Callable
from functools import partial
from typing import Final

from msgspec.structs import replace

from louver.sql.tree import Call
from louver.sql.walk import text_of
from louver.statistics.expressions.arithmetic import (
    LARGEST,
    PRECISION,
    Safe,
    absolute,
    add,
    divide,
    divide_whole,
    multiply,
    number,
    remainder,
    result_of,
    rounded,
    stepped,
    subtract,
    tame,
    within,
)
from louver.statistics.terms import cases, compute, holds, only, real
from louver_connectors.types import INTEGERS

_EXPONENT: Final = math.log(LARGEST)


def _rising(name: str, function: Callable[[float], float], operand: Safe, grain: float) -> Safe:
    ends = (function(operand.low), function(operand.high))
    return result_of(compute(name, operand.expr), ends, grain, None, [operand])


def _from(value: Safe, least: float) -> Safe:
    """Always guarded, as a rounding could take a value just below its range."""
    value = tame(value)
    guarded = only(holds(">=", value.expr, least), value.expr)
    return replace(value, expr=guarded, low=max(value.low, least), high=max(value.high, least))


def root(value: Safe) -> Safe:
    operand = _from(value, 0)
    return _rising("sqrt", math.sqrt, operand, math.sqrt(operand.grain) * PRECISION)


def logarithm(value: Safe, base: Safe | None = None) -> Safe:
    natural = _rising("ln", math.log, _from(value, 1 / LARGEST), PRECISION**2)
    return divide(natural, logarithm(base)) if base else natural


def exponential(value: Safe) -> Safe:
    value = within(value, -math.inf, _EXPONENT)
    floored = cases((holds("<", value.expr, -_EXPONENT), -_EXPONENT), otherwise=value.expr)
    operand = replace(value, expr=floored, low=max(value.low, -_EXPONENT), high=max(value.high, -_EXPONENT))
    return _rising("exp", math.exp, operand, PRECISION / LARGEST)


def power(base: Safe, exponent: Safe) -> Safe:
    base, exponent = tame(base), tame(exponent)
    if exponent.expr == real(2):
        return absolute(multiply(base, base))
    x, y = base.expr, exponent.expr
    modest = holds("<=", absolute(multiply(logarithm(absolute(base)), exponent)).expr, _EXPONENT)
    defined = holds("or", holds(">", x, 0), holds("=", y, compute("floor", y)))
    zero = holds("and", holds("=", x, 0), holds(">=", y, 0))
    guarded = only(holds("or", holds("and", modest, defined), zero), x)
    return Safe(
        compute("power", guarded, y), -2 * LARGEST, 2 * LARGEST, PRECISION / LARGEST / 2, drifted=True
    )


def bucket(value: Safe, low: Safe, high: Safe, count: Safe) -> Safe:
    """`width_bucket`."""
    count = within(count, 1, 2**31 - 2)
    inside = stepped("floor", divide(multiply(subtract(value, low), count), subtract(high, low))).expr
    ends = (holds("<", inside, 0), -1), (holds(">=", inside, count.expr), count.expr)
    expr = compute("+", cases(*ends, otherwise=inside), 1)
    return Safe(expr, 0, count.high + 1, 1, 0, declared=count.declared)


def _circular(name: str, value: Safe) -> Safe:
    operand = tame(value).expr
    if name in ("asin", "acos"):
        operand = only(holds("<=", compute("abs", operand), 1), operand)
    size = 1 if name in ("sin", "cos") else 4
    return Safe(compute(name, operand), -size, size, drifted=True)


_ON_NUMBERS: Final[dict[str, Callable[..., Safe]]] = {
    "+": lambda one, other=None: add(one, other) if other else one,
    "-": subtract,
    "*": multiply,
    "/": divide,
    "div": lambda one, other: stepped("trunc", divide(one, other)),
    "ceiling": partial(stepped, "ceil"),
    "ln": logarithm,
    "exp": exponential,
    "radians": lambda angle: multiply(angle, number(math.pi / 180)),
    "degrees": lambda angle: multiply(angle, number(180 / math.pi)),
    **{name: partial(_circular, name) for name in ("sin", "cos", "asin", "acos", "atan")},
    "width_bucket": bucket,
    **{name: partial(stepped, name) for name in ("floor", "ceil", "trunc", "round", "sign")},
    **dict.fromkeys(("%", "mod"), remainder),
    **dict.fromkeys(("abs", "@"), absolute),
    **dict.fromkeys(("sqrt", "|/"), root),
    **dict.fromkeys(("power", "pow", "^"), power),
    **dict.fromkeys(("log", "log10"), lambda *args: logarithm(args[-1], (number(10), *args)[-2])),
}


def on_numbers(node: Call, args: list[Safe]) -> Safe | None:
    """None if the function is not allowed."""
    name = node.name
    if node.type.name in INTEGERS and name in ("/", "%", "mod"):
        return divide_whole(args[0], args[1], "/" if name == "/" else "%")
    if node.type.name == "numeric" and name in ("round", "trunc"):
        decimals = text_of(args[1].expr) if len(args) > 1 else "0"
        return rounded(args[0], int(decimals), name) if decimals else None
    return _ON_NUMBERS[name](*args) if name in _ON_NUMBERS else None
