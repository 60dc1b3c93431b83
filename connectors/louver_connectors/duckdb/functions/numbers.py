"""`numeric` of any size and scale, with the number of decimals that PostgreSQL gives each result."""

import math
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_UP, Context, Decimal
from functools import reduce
from typing import Final

from louver_connectors import decimals
from louver_connectors.decimals import MAX_SCALE, SIGNIFICANT_DIGITS
from louver_connectors.duckdb.functions.registry import check_size, function, invalid
from louver_connectors.duckdb.holding import MAX_DIGITS
from louver_connectors.inputs.numbers import (
    MAX_DECIMALS,
    MAX_WHOLE_DIGITS,
    numeric_overflow,
    numeric_text,
    single,
)
from louver_connectors.store import QueryFailed

# Infinity minus infinity is NaN, as in PostgreSQL, and no error.
EXACT: Final = decimals.EXACT.copy()
EXACT.clear_traps()

_ROUGH: Final = Context(prec=20)
_NAN: Final = Decimal("NaN")


def _scale(value: Decimal) -> int:
    return decimals.scale_of(value) if value.is_finite() else 0


def _rounded(value: Decimal, scale: int, rounding: str = ROUND_HALF_UP) -> Decimal:
    scale = max(-MAX_WHOLE_DIGITS, min(scale, MAX_DECIMALS))
    return decimals.rounded(value, scale, rounding) if value.is_finite() else value


def _divisor(dividend: Decimal, divisor: Decimal) -> Decimal:
    if not divisor and not dividend.is_nan():
        raise QueryFailed("22012", "division by zero")
    return divisor


@function
def add(one: Decimal, other: Decimal) -> Decimal:
    return EXACT.add(one, other)


@function
def subtract(one: Decimal, other: Decimal) -> Decimal:
    return EXACT.subtract(one, other)


@function
def multiply(one: Decimal, other: Decimal) -> Decimal:
    product = EXACT.multiply(one, other)
    return _rounded(product, MAX_DECIMALS) if _scale(product) > MAX_DECIMALS else product


@function
def divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    if _divisor(dividend, divisor).is_finite() and dividend.is_finite():
        return decimals.divided(dividend, divisor)
    return EXACT.divide_int(dividend, divisor)


@function
def div(dividend: Decimal, divisor: Decimal) -> Decimal:
    return EXACT.divide_int(dividend, _divisor(dividend, divisor))


@function
def mod(dividend: Decimal, divisor: Decimal) -> Decimal:
    return EXACT.remainder(dividend, _divisor(dividend, divisor))


@function
def round_(value: Decimal, scale: int = 0) -> Decimal:
    return _rounded(value, scale)


@function
def trunc(value: Decimal, scale: int = 0) -> Decimal:
    return _rounded(value, scale, ROUND_DOWN)


@function
def ceil(value: Decimal) -> Decimal:
    return _rounded(value, 0, ROUND_CEILING)


@function
def floor(value: Decimal) -> Decimal:
    return _rounded(value, 0, ROUND_FLOOR)


@function
def sign(value: Decimal) -> Decimal:
    return EXACT.compare(value, 0)


@function
def scale(value: Decimal) -> int | None:
    return _scale(value) if value.is_finite() else None


@function
def min_scale(value: Decimal) -> int | None:
    return scale(EXACT.normalize(value))


@function
def gcd(one: Decimal, other: Decimal) -> Decimal:
    if not (one.is_finite() and other.is_finite()):
        return _NAN
    places = max(_scale(one), _scale(other))
    return EXACT.scaleb(math.gcd(*(int(EXACT.scaleb(value, places)) for value in (one, other))), -places)


@function
def lcm(one: Decimal, other: Decimal) -> Decimal:
    common = gcd(one, other)
    return _rounded(common and EXACT.abs(multiply(div(one, common), other)), _scale(common))


@function
def factorial(count: int) -> Decimal:
    if count < 0:
        raise QueryFailed("22003", "factorial of a negative number is undefined")
    if count > 32177:
        raise numeric_overflow()
    return reduce(EXACT.multiply, range(2, count + 1), Decimal(1))


def _precise(whole_digits: int, *operands: Decimal, places: int | None = None) -> tuple[Context, int]:
    """Where to work out an inexact result of about that size, and how many of its decimals to keep."""
    places = SIGNIFICANT_DIGITS - whole_digits if places is None else places
    places = min(max(places, *map(_scale, operands), 0), MAX_SCALE)
    return Context(prec=max(whole_digits, 0) + places + 12, traps=[]), places


@function
def sqrt(value: Decimal) -> Decimal:
    if value.is_signed() and value:
        raise QueryFailed("2201F", "cannot take square root of a negative number")
    context, places = _precise((value.adjusted() // 4 if value else 0) * 2 + 1, value)
    return _rounded(context.sqrt(value), places)


@function
def exp(value: Decimal) -> Decimal:
    if not value.is_finite():
        return _ROUGH.exp(value)
    if value >= 6000:
        raise numeric_overflow()
    context, places = _precise(int(max(float(value), -6000) * math.log10(math.e)), value)
    return _rounded(context.exp(value), places)


def _logarithm_size(value: Decimal) -> int:
    """The place of the first digit of ln(value), as PostgreSQL estimates it."""
    if not value.is_nan() and value <= 0:
        raise QueryFailed("2201E", f"cannot take logarithm of {'a negative number' if value else 'zero'}")
    if not value.is_finite() or value == 1:
        return 0
    if Decimal("0.9") <= value <= Decimal("1.1"):
        return subtract(value, Decimal(1)).adjusted()
    return int(math.log10(abs(_ROUGH.ln(_ROUGH.plus(value)))))


@function
def ln(value: Decimal) -> Decimal:
    context, places = _precise(_logarithm_size(value), value)
    return _rounded(context.ln(value), places)


@function
def log(base: Decimal, value: Decimal) -> Decimal:
    if base.is_nan() or value.is_nan():
        return _NAN
    context, places = _precise(-_logarithm_size(base) + _logarithm_size(value), base, value)
    if base.is_infinite():
        return _NAN if value.is_infinite() else Decimal(0)
    return (
        _rounded(context.divide(context.ln(value), _divisor(value, context.ln(base))), places)
        if value.is_finite()
        else value
    )


@function
def power(base: Decimal, exponent: Decimal) -> Decimal:
    if base.is_nan() or exponent.is_nan():
        return Decimal(1) if base == 1 or not exponent else _NAN
    whole = exponent == exponent.to_integral_value()
    if not base and exponent < 0:
        raise QueryFailed("2201F", "zero raised to a negative power is undefined")
    if base < 0 and not whole:
        raise QueryFailed("2201F", "a negative number raised to a non-integer power yields a complex result")
    if base.is_infinite() or exponent.is_infinite():
        base = base.copy_abs() if exponent.is_infinite() else base
        return Decimal(1) if base == 1 or not exponent else _ROUGH.power(base, exponent)
    size = float(_ROUGH.multiply(_ROUGH.log10(base.copy_abs()), exponent)) if base else 0
    small = whole and exponent.copy_abs() < 2**31
    if size > (MAX_WHOLE_DIGITS if small else 2605):
        raise numeric_overflow()
    digits = int(max(size, -2 * MAX_SCALE))
    context, places = (
        _precise(digits, base, places=SIGNIFICANT_DIGITS)
        if small or not base
        else _precise(digits, base, exponent)
    )
    return _rounded(
        context.power(base if small else context.plus(base), exponent) if exponent else Decimal(1), places
    )


@function
def width_bucket(value: Decimal, low: Decimal, high: Decimal, count: int) -> int:
    problems = {
        "count must be greater than zero": count <= 0,
        "operand, lower bound, and upper bound cannot be NaN": value.is_nan()
        or low.is_nan()
        or high.is_nan(),
        "lower and upper bounds must be finite": low.is_infinite() or high.is_infinite(),
        "lower bound cannot equal upper bound": low == high,
    }
    if problem := next((problem for problem, found in problems.items() if found), None):
        raise QueryFailed("2201G", problem)
    bucket = EXACT.divide_int(EXACT.multiply(subtract(value, low), count), subtract(high, low))
    return 0 if bucket.is_signed() and value != low else int(min(bucket, Decimal(count))) + 1


@function
def float_numeric(value: float, digits: int) -> Decimal:
    return Decimal(f"{single(value) if digits == 6 else value:.{digits}g}")


@function
def decimal_bound(value: Decimal, operator: str, places: int) -> Decimal:
    """The DECIMAL of that scale that compares as `value` does. The largest stands for any beyond it."""
    largest = EXACT.scaleb(10**MAX_DIGITS - 1, -places)
    bound = _rounded(value, places, ROUND_CEILING if operator in ("<", ">=") else ROUND_FLOOR)
    if value.is_nan() or (operator in ("=", "<>") and bound != value):
        return largest
    return max(min(bound, largest), largest.copy_negate())


@function
def sum_(places: int | None, *parts: str | None) -> Decimal | None:
    """Each part holds numbers between commas. With `places`, any further decimals are zeros."""
    values = [Decimal(text) for part in parts if part for text in part.split(",")]
    if not values:
        return None
    total = reduce(EXACT.add, values)
    return total if places is None else _rounded(total, places)


@function
def spread(name: str, count: int, total: Decimal, squares: Decimal) -> Decimal | None:
    """The variance or standard deviation that `name` asks for."""
    degrees = count if name.endswith("_pop") else count - 1
    if degrees <= 0:
        return None
    numerator = subtract(EXACT.multiply(squares, count), multiply(total, total))
    if not numerator.is_finite() or numerator <= 0:
        return Decimal(0) if numerator.is_finite() else _NAN
    variance = divide(numerator, Decimal(count * degrees))
    context, places = _precise(variance.adjusted(), variance, places=0)
    return _rounded(context.sqrt(variance), places) if name.startswith("stddev") else variance


@function
def spread_of(name: str, joined: str) -> Decimal | None:
    values = [Decimal(text) for text in joined.split(",")]
    return spread(name, len(values), reduce(add, values), reduce(add, map(multiply, values, values)))


@function
def numeric_series(start: Decimal, stop: Decimal, step: Decimal = Decimal(1)) -> list[str]:
    for name, value in (("start value", start), ("stop value", stop), ("step size", step)):
        if not value.is_finite():
            raise invalid(f"{name} cannot be {'NaN' if value.is_nan() else 'infinity'}")
    if not step:
        raise invalid("step size cannot equal zero")
    steps = div(subtract(stop, start), step)
    count = 0 if steps.is_signed() and start != stop else int(steps) + 1
    check_size(count * (64 + len(str(start)) + len(str(step))))
    return [numeric_text(EXACT.fma(step, n, start) if n else start) for n in range(count)]


@function
def in_degrees(name: str, value: float, other: float = 0) -> float:
    """`sind` and its kin, which are exact wherever the true result is a simple number."""
    plain = name.removesuffix("d")
    if math.isnan(value) or math.isnan(other):
        return math.nan
    if (abs(value) > 1 and plain in ("asin", "acos")) or (math.isinf(value) and name[0] != "a"):
        raise QueryFailed("22003", "input is out of range")
    if name[0] == "a":
        angle = math.degrees(math.atan2(value, other) if plain == "atan2" else getattr(math, plain)(value))
        return float(round(angle)) if abs(angle - round(angle)) < 1e-13 < abs(angle) else angle
    value = math.fmod(value, 360)
    sine, cosine = (side(math.radians(value)) for side in (math.sin, math.cos))
    if value % 30 == 0:
        sine, cosine = (half if abs(x - (half := round(2 * x) / 2)) < 1e-9 else x for x in (sine, cosine))
    top, bottom = {"sin": (sine, 1), "cos": (cosine, 1), "tan": (sine, cosine), "cot": (cosine, sine)}[plain]
    if not bottom:
        return math.copysign(math.inf, top)
    return float(round(top / bottom)) if value % 45 == 0 and plain in ("tan", "cot") else top / bottom
