"""The casts that statistics allow. A value that does not fit its new type becomes NULL."""

import math

from louver.sql.castable import CASTABLE, STRAY
from louver.sql.tree import Call, Cast, Constant, Expr
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import Safe, unknown
from louver.statistics.expressions.times import MOMENTS, on_calendar
from louver.statistics.terms import cases, compute, holds, only, unsupported, whole
from louver_connectors.types import BOOL, INT8, INTEGERS, NUMBERS, STRINGS, TEXT, SqlType


def unpadded(value: Expr) -> Expr:
    """A `character` as text, since two that differ in trailing spaces are equal and yet not alike."""
    if value.type.name != "bpchar":
        return value
    return (
        Constant(TEXT, value.text and value.text.rstrip(" "))
        if isinstance(value, Constant)
        else Cast(TEXT, value)
    )


def cast(value: Safe, source: SqlType, target: SqlType) -> Safe:
    expr = value.expr
    if source.name == "bool" and target.name in INTEGERS:
        digit = cases((expr, whole(1)), (holds("not", expr), whole(0)))
        return Safe(digit, 0, 1, 1, 0, declared=True)
    if source.name in INTEGERS and target.name == "bool":
        return Safe(holds("<>", expr, whole(0) if value.is_integer else 0))
    if source.name in STRINGS and target.name not in STRINGS:
        return _read(expr, target)
    if source.name in NUMBERS and target.name in NUMBERS:
        return _convert(value, source, target)
    if source.name in INTEGERS and target.name in STRINGS:
        return Safe(unpadded(Cast(target, maths.as_integer(value).expr)))
    if source.name in NUMBERS and target.name in STRINGS:
        # PostgreSQL prints these with no point and no exponent.
        if not ((source.scale == 0 or source.name == "float8") and value.scale == 0 and value.size < 1e15):
            raise unsupported(f"a cast from {source.display} to text", "Cast it to bigint first.")
        return cast(_convert(value, source, INT8), INT8, target)
    printable = source.name in (*STRINGS, *MOMENTS, "bool", "uuid", "enum", "time")
    if (printable and target.name in STRINGS) or (
        source.name in MOMENTS and target.name in (*MOMENTS, "time")
    ):
        return Safe(expr if source == target else unpadded(Cast(target, on_calendar(expr))))
    raise unsupported(f"a cast from {source.display} to {target.display}")


def _read(text: Expr, target: SqlType) -> Safe:
    """A cast from text."""
    text = Call(TEXT, "btrim", (text if text.type == TEXT else Cast(TEXT, text),))
    if target.name == "bool":
        word = Call(TEXT, "lower", (text,))
        words = {"true": "t true y yes on 1", "false": "f false n no off 0"}
        arms = (
            (holds("in", word, *(Constant(TEXT, w) for w in listed.split())), Constant(BOOL, truth))
            for truth, listed in words.items()
        )
        return Safe(cases(*arms))
    through = "int8" if target.name in INTEGERS else "float8" if target.name in NUMBERS else target.name
    if through not in CASTABLE:
        raise unsupported(f"a cast from text to {target.display}")
    # Some engines let `$` match before a last line break.
    valid = holds("~", text, Constant(TEXT, CASTABLE[through]))
    plain = holds("not", holds("~", text, Constant(TEXT, STRAY)))
    value = unknown(Cast(SqlType(through), only(holds("and", valid, plain), text)))
    return _convert(value, SqlType(through), target) if target.name in NUMBERS else value


def _convert(value: Safe, source: SqlType, target: SqlType) -> Safe:
    """A cast between numbers. One that changes no value is left out."""
    if target.name in INTEGERS:
        if source.name in INTEGERS and source.name <= target.name:
            return value
        exact = source.name == "numeric"
        return maths.as_integer(maths.rounded(value) if exact else maths.stepped("round", value), target)
    if (source.name, target.name) == ("float4", "numeric"):
        value = _six_digits(maths.tame(value))
    if target.name != "numeric" or target.size is None:
        return value
    limit = 10.0 ** min(target.size - (target.scale or 0), 30)
    return maths.within(maths.rounded(value, target.scale or 0), -limit, limit)


def _six_digits(value: Safe) -> Safe:
    """All that PostgreSQL keeps of a real in a numeric, so that a stored 0.1 equals 0.1."""
    size = compute("greatest", compute("abs", value.expr), 1 / maths.LARGEST)
    shift = compute("-", 5, compute("floor", compute("/", compute("ln", size), math.log(10))))
    # Only a power of ten that is whole is exact.
    up, down = (compute("power", 10, compute("greatest", n, 0)) for n in (shift, compute("*", shift, -1)))
    digits = compute("round", compute("/", compute("*", value.expr, up), down))
    low, high = (float(f"{end:.6g}") for end in (value.low, value.high))
    grain = min(value.grain, 1) * maths.PRECISION
    return Safe(compute("/", compute("*", digits, down), up), low, high, grain, declared=value.declared)
