"""The functions of dates and times that statistics allow.

A moment outside the years 1000 to 8999 is NULL as an operand, and no step is longer than 900 years, so no
result leaves any store's calendar.
"""

import re
from collections.abc import Callable, Sequence
from typing import Final
from zoneinfo import available_timezones

from msgspec.structs import replace

from louver.sql.tree import Call, Cast, Constant, Expr
from louver.sql.walk import text_of
from louver.statistics.expressions import arithmetic as maths
from louver.statistics.expressions.arithmetic import Safe, number, unknown
from louver.statistics.terms import compute, holds, only
from louver_connectors.types import DATE, FLOAT8, INT4, TEXT

MOMENTS: Final = frozenset({"date", "timestamp", "timestamptz"})
# Fields of a date, with the range of those that have one.
_FIELDS: Final[dict[str, tuple[int, int] | None]] = {
    "quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day": (1, 31), "doy": (1, 366), "dow": (0, 6),
    "isodow": (1, 7), "hour": (0, 23), "minute": (0, 59),
    **dict.fromkeys(("year", "isoyear", "decade", "century", "second", "epoch")),
}  # fmt: skip
_CLOCK: Final = frozenset({"hour", "minute", "second"})
_NO_UNITS: Final = frozenset({"doy", "dow", "isodow", "isoyear", "epoch"})
_FIELDS_OF: Final = {
    "date": _FIELDS.keys() - _CLOCK,
    "timestamp": _FIELDS.keys(),
    "timestamptz": _FIELDS.keys(),
    "time": _CLOCK | {"epoch"},
    "interval": _CLOCK | {"year", "month", "day", "epoch"},
}
_MODEST_INTERVAL: Final = re.compile(
    r"([+-]?[1-4]?\d?\d years? ?)?([+-]?\d+ mons? ?)?([+-]?\d{1,5} days? ?)?([+-]?\d{2,6}:[\d:.]+)?"
)
_STRIDE: Final = re.compile(r"[1-9]\d{0,4} days?|\d{2,4}:\d\d:\d\d")
# The intervals that a number from a row may multiply, in seconds.
UNITS: Final = {
    "00:00:01": 1, "00:01:00": 60, "01:00:00": 3600, "1 day": 86_400, "7 days": 604_800,
    "1 mon": 2_629_800, "1 year": 31_557_600,
}  # fmt: skip
_MOST_SECONDS: Final = 1.5e10
_MOST_DAYS: Final = 300_000
_CALENDAR_DAYS: Final = 3_000_000
# Whether a call cannot fail, from its arguments, once its moments are on the calendar.
_HARMLESS: Final[dict[str, Callable[..., object]]] = {
    "timezone": lambda *args: _is_moment(args[-1]) and text_of(args[0]) in available_timezones(),
    "to_char": lambda value, form: _is_moment(value) and len(text_of(form) or "") in range(1, 64),
    "date_bin": lambda stride, *_: _STRIDE.fullmatch(text := text_of(stride) or "") and text.strip("0:"),
    "justify_hours": lambda value: _is_multiple(value),
    **dict.fromkeys(("age", "date"), lambda *values: all(map(_is_moment, values))),
}


def on_calendar(value: Expr) -> Expr:
    """NULL for a moment so far off that a step from it could leave some store's calendar."""
    if value.type.name not in MOMENTS or _is_guarded(value):
        return value
    if isinstance(value, Constant):
        return value if re.fullmatch(r"[1-8]\d{3}-[^B]*", value.text or "") else Constant(value.type, None)
    return _guarded(value)


def _guarded(moment: Expr) -> Expr:
    first, last = (Constant(moment.type.bare, f"{year}-01-01") for year in (1000, 9000))
    return only(holds("and", holds(">=", moment, first), holds("<", moment, last)), moment)


def _is_guarded(moment: Expr) -> bool:
    """A guard triples its operand, so none is added over steps that keep a moment within those years."""
    match moment:
        case Cast(operand=inner):
            return _is_moment(inner) and _is_guarded(inner)
        case Call(name="date_trunc", args=(_, inner)):
            return _unit(moment) not in ("week", "century") and _is_guarded(inner)
        case Call(name="case", args=(_, inner, _)):
            return moment == _guarded(inner)
    return False


def on_times(node: Call, args: Sequence[Safe]) -> Safe | None:
    """None if the function is not allowed, or not with these arguments."""
    if rewrite := _REWRITES.get(node.name):
        return rewrite(node, args)
    if node.name in _HARMLESS and _HARMLESS[node.name](*node.args):
        return unknown(replace(node, args=tuple(on_calendar(arg.expr) for arg in args)))
    return None


def _is_moment(value: Expr) -> bool:
    return value.type.name in MOMENTS


def _is_multiple(value: Expr) -> bool:
    return isinstance(value, Call) and value.name == "*" and value.type.name == "interval"


def _unit(node: Call) -> str:
    return (text_of(node.args[0]) or "").lower().removesuffix("s")


def _field(node: Call, args: Sequence[Safe]) -> Safe | None:
    if (unit := _unit(node)) not in _FIELDS_OF.get(node.args[1].type.name, ()):
        return None
    field = replace(node, args=(Constant(TEXT, unit), on_calendar(args[1].expr)))
    exact = None if unit in ("second", "epoch") else 0
    ends = _FIELDS[unit] if _is_moment(node.args[1]) else None
    low, high = ends or ((-1e10, 1e10) if exact == 0 else (-1e18, 1e18))
    # A whole field is the same from date_part, and needs no detour through numeric.
    field = replace(field, type=FLOAT8, name="date_part") if exact == 0 else field
    expr = field if field.type == FLOAT8 else Cast(FLOAT8, field)
    return Safe(expr, low, high, 1 if exact == 0 else 1e-24, exact, declared=bool(ends))


def _truncated(node: Call, args: Sequence[Safe]) -> Safe | None:
    if len(args) != 2 or not _is_moment(node.args[1]) or _unit(node) not in _FIELDS.keys() - _NO_UNITS:
        return None
    return unknown(replace(node, args=(Constant(TEXT, _unit(node)), on_calendar(args[1].expr))))


def _shifted(node: Call, args: Sequence[Safe]) -> Safe | None:
    """The difference of two moments, or a moment moved by days or an interval."""

    def operand(given: Expr, value: Safe) -> Expr | None:
        if given.type.name == "int4":
            return _whole(value, -_MOST_DAYS, _MOST_DAYS)
        if given.type.name == "interval" and isinstance(given, Constant):
            return given if _MODEST_INTERVAL.fullmatch(given.text or "") else Constant(given.type, None)
        return on_calendar(value.expr) if _is_moment(given) or _is_multiple(given) else None

    operands = tuple(filter(None, map(operand, node.args, args)))
    if len(operands) != 2 or not any(map(_is_moment, node.args)):
        return None
    moved = replace(node, args=operands)
    return Safe(moved, -_CALENDAR_DAYS, _CALENDAR_DAYS, 1, 0) if moved.type == INT4 else Safe(moved)


def _multiple(node: Call, args: Sequence[Safe]) -> Safe | None:
    """A number times one of the `UNITS`."""
    count, unit = sorted(args, key=lambda arg: arg.expr.type.name == "interval")
    if not _is_multiple(node) or (seconds := UNITS.get(text_of(unit.expr) or "")) is None:
        return None
    most = _MOST_SECONDS / seconds
    return Safe(replace(node, args=(maths.within(count, -most, most).expr, unit.expr)))


def _from_epoch(node: Call, args: Sequence[Safe]) -> Safe | None:
    return Safe(replace(node, args=(maths.within(args[0], -3e10, 2.2e11).expr,))) if len(args) == 1 else None


def _made_date(node: Call, args: Sequence[Safe]) -> Safe:
    """The first of the month, moved on to the day if the month has it."""
    year, month, day = args
    first = replace(node, args=(_whole(year, 1000, 8999), _whole(month, 1, 12), Constant(INT4, "1")))
    if text_of(day.expr) == "1":
        return Safe(first)
    date = Call(DATE, "+", (first, _whole(maths.subtract(day, number(1)), 0, 30)))
    reached = compute("date_part", Constant(TEXT, "day"), date)
    return Safe(only(holds("=", reached, maths.tame(day).expr), date))


def _whole(value: Safe, low: int, high: int) -> Expr:
    return maths.as_integer(maths.within(value, low, high), INT4).expr


_REWRITES: Final[dict[str, Callable[[Call, Sequence[Safe]], Safe | None]]] = {
    **dict.fromkeys(("extract", "date_part"), _field),
    **dict.fromkeys(("+", "-"), _shifted),
    "*": _multiple,
    "date_trunc": _truncated,
    "to_timestamp": _from_epoch,
    "make_date": _made_date,
}
