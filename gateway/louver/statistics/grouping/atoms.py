"""Lists the values that an expression can take, from the policy and the query's conditions alone.

An atom is a part of a key whose values can be listed: declared `values`, booleans, constants in IN or CASE,
fields of a date, and whole numbers or days in a range that is declared or asked for.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Final, NamedTuple

from msgspec.structs import replace

from louver.sql.tree import Call, Cast, Column, Constant, Expr, Node
from louver.sql.walk import children, text_of, walk
from louver.statistics.expressions.arithmetic import Safe
from louver.statistics.expressions.times import MOMENTS
from louver.statistics.expressions.totality import make_total
from louver.statistics.grouping.groups import Key, spelled
from louver.statistics.rows.tracking import Tracker
from louver_connectors.types import BOOL, INTEGERS, NUMBERS

# A range with more groups than this is likely to be mostly empty, so a threshold serves better.
MOST_IN_RANGE: Final = 4000
_MOST_STEPS: Final = 50_000
_DAY: Final = timedelta(days=1)
# Some clocks change by this much.
_HALF_HOUR: Final = timedelta(minutes=30)
_WHOLE: Final = frozenset({
    "floor", "ceil", "ceiling", "round", "trunc", "sign", "div", "width_bucket", "/", "%", "mod",
    "extract", "date_part",
})  # fmt: skip
_CYCLES: Final = frozenset({"quarter", "month", "week", "day", "doy", "dow", "isodow", "hour", "minute"})
_STEPS: Final = frozenset({"year", "isoyear", "decade", "quarter", "month", "week", "day", "hour"})
_DAILY: Final = (_STEPS | _CYCLES) - {"hour", "minute"}
_MIRRORED: Final = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Atom(NamedTuple):
    """A `closed` one is never NULL. `samples` only stand for the values between them."""

    values: Sequence[str | None]
    closed: bool = False
    ranged: bool = False
    samples: bool = False


def bare(value: Expr) -> Expr:
    """Without the casts that a comparison adds."""
    while (
        isinstance(value, Cast)
        and value.type.size is None
        and value.type.category == value.operand.type.category
    ):
        if value.type.name in ("date", *INTEGERS) and value.operand.type.name not in INTEGERS:
            break
        value = value.operand
    return value


def united(found: Iterable[Mapping[Expr, Atom]]) -> dict[Expr, Atom]:
    """Where one column is listed in several ways, the fullest list serves for all."""
    atoms: dict[Expr, Atom] = {}
    for expr, atom in (pair for some in found for pair in some.items()):
        atoms[expr] = max(atoms.get(expr, atom), atom, key=lambda one: (not one.samples, len(one.values)))
    return atoms


class Atoms:
    """Every row passes `conditions`."""

    def __init__(self, tracker: Tracker, conditions: Sequence[Expr]) -> None:
        self._tracker, self._conditions = tracker, conditions

    def of(self, value: Expr) -> dict[Expr, Atom] | None:
        """The atoms from which `value` is computed, or None if it needs more than atoms."""
        if isinstance(value, Constant):
            return {}
        if atom := self._listed(value) or self._stepped(value):
            return {value: atom}
        if not isinstance(value, Call | Cast):
            return None
        unit = (text_of(value.args[0]) or "").lower() if isinstance(value, Call) and value.args else ""
        if not (
            isinstance(value, Call)
            and value.name in ("extract", "date_part")
            and unit in _CYCLES - {"month", "quarter"}
        ):
            if found := self._sampled(value):
                return found
            inner = [self.of(child) for child in children(value) if isinstance(child, Expr)]
            if None not in inner:
                return united(some or {} for some in inner)
        return {value: atom} if (atom := self._whole(value)) else None

    def clamps(self, value: Node) -> tuple[str, ...]:
        """The ends to which a key clamps `value`, if any. Conditions see it as it is."""
        if not (isinstance(value, Column) and value.type.name in NUMBERS):
            return ()
        known = self._tracker.known.get(value)
        return known.between if known and known.between else ()

    def reads_clamped(self, value: Expr) -> bool:
        """Whether `value` is computed from such a column, so that a key and a condition may differ on it."""
        return not (isinstance(value, Column) or value.type == BOOL) and any(map(self.clamps, walk(value)))

    def _listed(self, value: Expr) -> Atom | None:
        lists = [
            texts
            for test in self._conditions
            if (found := choices_of(test))
            for own, texts in [found]
            if own == value and not self.reads_clamped(value)
        ]
        known = self._tracker.known.get(value) if isinstance(value, Column) else None
        closed = bool(lists) or bool(known and known.closed and not self._tracker.padded)
        if known and known.values:
            lists.insert(0, list(known.values))
        if lists:
            key = [Key(value, value.type, False)]
            others = [{spelled(key, (text,)) for text in texts} for texts in lists[1:]]
            texts = [text for text in lists[0] if all(spelled(key, (text,)) in other for other in others)]
            if ends := self.clamps(value):
                clamped = (text and sorted((*ends, text), key=float)[1] for text in texts)
                texts = list(dict.fromkeys(spelled(key, (text,))[0] for text in clamped))
            return Atom(texts, closed)
        if value.type == BOOL:
            return Atom(["f", "t"])
        if isinstance(value, Call) and value.name == "case":
            results = [*value.args[1::2], value.args[-1]]
            if all(isinstance(result, Constant) for result in results):
                return Atom([text for result in results if (text := text_of(result)) is not None])
        return None

    def _range(self, column: Column) -> list[tuple[str, str]]:
        """Each operator with the constant that the column stands to in that way."""
        between = self._tracker.known[column].between
        limits = [(">=", between[0]), ("<=", between[1])] if between else []
        for test in self._conditions:
            if isinstance(test, Call) and test.name in _MIRRORED:
                for name, (own, other) in ((test.name, test.args), (_MIRRORED[test.name], test.args[::-1])):
                    if bare(own) == column and (text := text_of(other)) is not None:
                        limits.append((name, text))
        return limits

    def _numbers(self, column: Column) -> tuple[float, float]:
        step = (
            1
            if column.type.name in INTEGERS
            else 10.0 ** -(6 if column.type.scale is None else column.type.scale)
        )
        limits = [(name, float(text)) for name, text in self._range(column) if math.isfinite(float(text))]
        lows = [end + step * (name == ">" and end % 1 == 0) for name, end in limits if name[0] == ">"]
        highs = [end - step * (name == "<" and end % 1 == 0) for name, end in limits if name[0] == "<"]
        least, most = map(float, self.clamps(column) or ("-inf", "inf"))
        return min(max(lows, default=-math.inf), most), max(min(highs, default=math.inf), least)

    def _ends(self, column: Column, step: timedelta) -> tuple[datetime, datetime] | None:
        """The first and the last moment of the column's range, unless they are too many steps apart."""
        # The clock shows some hours twice, so only a day is stepped by it.
        absolute = column.type.name == "timestamptz" and step < _DAY
        try:
            limits = [(name, datetime.fromisoformat(text)) for name, text in self._range(column)]
            limits = [(name, end if absolute else end.replace(tzinfo=None)) for name, end in limits]
            if absolute and not all(end.tzinfo for _, end in limits):
                return None
            tick = timedelta(microseconds=1)
            first = max(end + tick * (name == ">") for name, end in limits if name[0] == ">")
            last = min(end - tick * (name == "<") for name, end in limits if name[0] == "<")
        except (ValueError, OverflowError):
            return None
        return (first, last) if 0 <= (last - first) // step < _MOST_STEPS else None

    def _stepped(self, value: Expr) -> Atom | None:
        """A column that takes few values in its range."""
        if not isinstance(value, Column) or value not in self._tracker.known:
            return None
        step = self._tracker.known[value].step
        if value.type.name == "date" or isinstance(step, str):
            if (ends := self._ends(value, _DAY)) is None:
                return None
            days = (
                date.fromordinal(n).isoformat() for n in range(ends[0].toordinal(), ends[1].toordinal() + 1)
            )
            start = {"year": "-01-01", "month": "-01"}.get(str(step), "")
            clock = "" if value.type.name == "date" else " 00:00:00"
            return Atom([day + clock for day in days if day.endswith(start)], ranged=True)
        if value.type.name in INTEGERS or step:
            low, high = (end / float(step or 1) for end in self._numbers(value))
            if high - low < MOST_IN_RANGE:
                multiples = range(math.ceil(low - 1e-9), math.floor(high + 1e-9) + 1)
                return Atom([f"{n * Decimal(step or 1):f}" for n in multiples], ranged=True)
        return None

    def _sampled(self, value: Call | Cast) -> dict[Expr, Atom] | None:
        """A timestamp that is read no finer than by the day or the hour."""
        column, unit = _read_by(value) or (None, "")
        if column is None or unit not in _STEPS:
            return None
        step = _HALF_HOUR if unit == "hour" else _DAY
        if (ends := self._ends(column, step)) is None:
            return None
        first, last = ends
        # No clock skips noon.
        start = first.replace(hour=12) if step == _DAY else first
        inner = (start + step * n for n in range((last - first) // step + 2))
        moments = (first, *(moment for moment in inner if first < moment < last), last)
        return {column: Atom(list(map(str, moments)), ranged=True, samples=True)}

    def _whole(self, value: Call | Cast) -> Atom | None:
        """A whole number whose range follows from those of its columns."""

        def narrowed(part: Expr) -> Safe | None:
            if not isinstance(part, Column):
                return None
            safe = self._tracker.value(part)
            low, high = self._numbers(part) if part.type.name in NUMBERS else (-math.inf, math.inf)
            if not -1e30 < low <= high < 1e30:
                return safe
            return replace(safe, low=low, high=high, grain=1e-46, declared=True, between=None, vast=False)

        if isinstance(value, Call) and (
            value.name not in _WHOLE or (value.name in ("round", "trunc") and len(value.args) > 1)
        ):
            return None
        safe = make_total(value, narrowed, False) if value.type.name in NUMBERS else Safe(value)
        if safe.scale != 0 or not safe.declared or safe.high - safe.low >= MOST_IN_RANGE:
            return None
        return Atom([str(n) for n in range(math.ceil(safe.low), math.floor(safe.high) + 1)], ranged=True)


def _read_by(value: Call | Cast) -> tuple[Column, str] | None:
    """The timestamp of which `value` is a function, and the unit that it takes of it, if any."""
    operands = [
        bare(child)
        for child in children(value)
        if isinstance(child, Expr) and not isinstance(child, Constant)
    ]
    if (
        len(operands) != 1
        or not isinstance(column := operands[0], Column)
        or column.type.name not in MOMENTS - {"date"}
    ):
        return None
    unit = "day" if value.type.name == "date" else ""
    if isinstance(value, Call) and value.name in ("date_trunc", "extract", "date_part"):
        unit = (text_of(value.args[0]) or "").lower()
    elif (
        isinstance(value, Call)
        and value.name == "to_char"
        and not set(text_of(value.args[1]) or "H") - set("YMDQIWon-/ ")
    ):
        unit = "day" if "MI" not in (text_of(value.args[1]) or "") else ""
    return column, unit


def is_daily(value: Expr, column: Expr) -> bool:
    """Whether `value` is a function of that timestamp's day, so that a sample stands for all of its day."""
    found = _read_by(value) if isinstance(value, Call | Cast) else None
    return found is not None and found[0] == column and found[1] in _DAILY


def choices_of(test: Expr) -> tuple[Expr, list[str | None]] | None:
    """The value that a condition holds to a list of constants, and that list."""
    if not isinstance(test, Call):
        return None
    if test.name == "or":
        each = [found for arg in test.args if (found := choices_of(arg))]
        same = len(each) == len(test.args) and len({own for own, _ in each}) == 1
        return (each[0][0], [text for _, texts in each for text in texts]) if same else None
    args = test.args[::-1] if test.name == "=" and isinstance(test.args[0], Constant) else test.args
    if test.name not in ("=", "in") or not all(isinstance(arg, Constant) for arg in args[1:]):
        return None
    own = bare(args[0])
    fits = own.type.name == args[1].type.name or (
        own.type.category in "NS" and (own.type.name not in INTEGERS or args[1].type.name in INTEGERS)
    )
    return (own, [text for arg in args[1:] if (text := text_of(arg)) is not None]) if fits else None
