"""What SQLite lacks of PostgreSQL's behaviour, as functions named `louver_...` for the dialect to call.

A `numeric` is its exact text. Times are ISO text of a fixed width, in UTC. NULL in gives NULL out, and a
failure is a `QueryFailed`.
"""

import calendar
import datetime as dt
import hashlib
import math
import operator
import re
import sqlite3
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, Decimal
from typing import Any, Final

from louver_connectors.conditions import failure
from louver_connectors.decimals import EXACT, divided, rounded, sort_key, written
from louver_connectors.store import QueryFailed
from louver_connectors.values.numbers import float8_text

_NO_TIME: Final = dt.timedelta(0)


def _fail(sqlstate: str) -> Any:
    raise failure(sqlstate)


def _integer(value: int | float, bits: int) -> int:
    """SQLite turns an integer that overflows into a float."""
    if isinstance(value, int) and -(1 << bits - 1) <= value < 1 << bits - 1:
        return value
    raise OverflowError


def _timestamp(text: str) -> str | None:
    try:
        moment = dt.datetime.fromisoformat(text)
        return (moment.replace(tzinfo=None) - (moment.utcoffset() or _NO_TIME)).isoformat(" ", "microseconds")
    except (ValueError, OverflowError):
        return None


def _time(text: str) -> str | None:
    try:
        time = dt.time.fromisoformat(text)
    except ValueError:
        return None
    return None if time.tzinfo else time.isoformat("microseconds")


def _add_months(text: str, months: int) -> str:
    years, month = divmod(int(text[5:7]) - 1 + months, 12)
    if not 0 < (year := int(text[:4]) + years) <= dt.MAXYEAR:
        _fail("22008")
    day = min(int(text[8:10]), calendar.monthrange(year, month + 1)[1])
    return f"{year:04}-{month + 1:02}-{day:02}{text[10:]}"


def _add(text: str, **amount: int) -> str:
    try:
        return (dt.datetime.fromisoformat(text) + dt.timedelta(**amount)).isoformat(" ", "microseconds")
    except OverflowError:
        raise failure("22008") from None


def _floating(
    operation: Callable[[float, float], float], may_vanish: bool
) -> Callable[[float, float], float]:
    """SQLite would turn NaN into NULL, so that is an error too."""

    def compute(left: float, right: float) -> float:
        result = operation(left, right)
        lost = not math.isfinite(result) or (not result and left and right and not may_vanish)
        if math.isnan(result) or (lost and math.isfinite(left) and math.isfinite(right)):
            raise OverflowError
        return result

    return compute


def _float_total(total: float | None, largest: float | None) -> float | None:
    if largest is not None and (total is None or (math.isinf(total) and math.isfinite(largest))):
        raise OverflowError
    return total


def _constrained(value: Decimal, size: Decimal, scale: Decimal) -> Decimal:
    if (value := rounded(value, int(scale))) and value.adjusted() >= size - scale:
        raise OverflowError
    return value


def _divisor(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: operation(left, right or _fail("22012"))


def _numeric(operation: Callable[..., Decimal]) -> Callable[..., str]:
    return lambda *values: written(operation(*(Decimal(str(value)) for value in values)))


def _whole(operation: Callable[[float], int]) -> Callable[[float], float]:
    return lambda value: math.copysign(operation(value), value) if math.isfinite(value) else value


def _by_letter(change: Callable[[str], str]) -> Callable[[str], str]:
    """PostgreSQL changes case one character at a time, so `ß` has no capital, and `İ` gives `i`."""

    def letter(character: str) -> str:
        changed = change(character)
        return changed[0] if len(changed) == 1 or change is str.lower else character

    return lambda text: change(text) if text.isascii() else "".join(map(letter, text))


_FUNCTIONS: Final[dict[str, Callable[..., Any]]] = {
    "fail": _fail,
    "integer": _integer,
    "is_utf8": lambda data: data.decode(errors="ignore").encode() == data,
    "timestamp": _timestamp,
    "time": _time,
    "float_text": float8_text,
    "float": float,
    "float_add": _floating(operator.add, may_vanish=True),
    "float_subtract": _floating(operator.sub, may_vanish=True),
    "float_multiply": _floating(operator.mul, may_vanish=False),
    "float_divide": _floating(_divisor(operator.truediv), may_vanish=False),
    "add_months": _add_months,
    "add_days": lambda text, days: _add(text, days=days),
    "add_microseconds": lambda text, microseconds: _add(text, microseconds=microseconds),
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    "repeat": operator.mul,
    "split_part": lambda text, separator, part: "".join(text.split(separator, part)[part - 1 : part]),
    "md5": lambda text: hashlib.md5(text.encode(), usedforsecurity=False).hexdigest(),
    "upper": _by_letter(str.upper),
    "lower": _by_letter(str.lower),
    "reverse": lambda text: text[::-1],
    "floor": _whole(math.floor),
    "ceil": _whole(math.ceil),
    "trunc": _whole(math.trunc),
    "rint": _whole(round),
    "float_integer": lambda value, bits: _integer(round(value), bits),
    "sqrt": math.sqrt,
    "ln": math.log,
    "log10": math.log10,
    "exp": math.exp,
    "power": _floating(math.pow, may_vanish=False),
    "numeric": _numeric(lambda value: value),
    "add": _numeric(EXACT.add),
    "subtract": _numeric(EXACT.subtract),
    "multiply": _numeric(EXACT.multiply),
    "divide": _numeric(_divisor(divided)),
    "remainder": _numeric(_divisor(EXACT.remainder)),
    "round": _numeric(lambda value, scale: rounded(value, int(scale))),
    "round_down": _numeric(lambda value, scale: rounded(value, int(scale), ROUND_DOWN)),
    "round_floor": _numeric(lambda value: rounded(value, 0, ROUND_FLOOR)),
    "round_ceiling": _numeric(lambda value: rounded(value, 0, ROUND_CEILING)),
    "numeric_integer": lambda value, bits: _integer(int(rounded(Decimal(value), 0)), bits),
    "constrained": _numeric(_constrained),
    "rank": lambda text: sort_key(Decimal(text)),
    "ranked": lambda text: f"{sort_key(Decimal(text))} {text}",
    "unranked": lambda text: text.partition(" ")[2],
    "float_total": _float_total,
    "halves": lambda high, low, scale: written(EXACT.scaleb((high << 32) + low, -scale)),
}


class _Sum:
    def __init__(self) -> None:
        self._total: Decimal | None = None

    def step(self, value: str | None) -> None:
        if value is not None:
            self._total = EXACT.add(0 if self._total is None else self._total, Decimal(value))

    def finalize(self) -> str | None:
        return None if self._total is None else written(self._total)


def install(link: sqlite3.Connection, failed: Callable[[QueryFailed], None]) -> None:
    """SQLite drops a function's exception, so `failed` is told of it first."""

    def strict(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*values: Any) -> Any:
            try:
                return None if None in values and function is not _float_total else function(*values)
            except QueryFailed as error:
                failed(error)
                raise
            except OverflowError:
                failed(failure("22003"))
                raise

        return call

    for name, function in _FUNCTIONS.items():
        # A deterministic call on constants may be made ahead of the condition that guards it.
        link.create_function(f"louver_{name}", -1, strict(function), deterministic=name != "fail")
    link.create_aggregate("louver_sum", 1, _Sum)  # type: ignore[arg-type]
