"""Lowers what is done with dates and times to steps on plain timestamps.

In UTC an instant and its local time are the `same`. Elsewhere only the step from an instant to local time
is offered: the other way, engines differ on the hours that a clock skips or repeats.
"""

import re
from collections.abc import Callable
from functools import reduce

from msgspec.structs import replace

from louver.sql.binding.coercion import coerce
from louver.sql.tree import Call, Cast, Constant, Expr
from louver.sql.walk import text_of
from louver_connectors.types import DATE, FLOAT8, INT4, INT8, TEXT, TIMESTAMP, TIMESTAMPTZ, SqlType
from louver_connectors.values.times import read_interval

MOMENTS = frozenset({"date", "timestamp", "timestamptz"})

_UTC = frozenset({"UTC", "ETC/UTC", "GMT", "ETC/GMT"})
_PLACE = re.compile(r"(Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific)/[A-Z][\w/-]+")
# Where each field of `to_char` is in a timestamp's text.
_FIELDS = {"YYYY": (1, 4), "MM": (6, 2), "DD": (9, 2), "HH24": (12, 2), "MI": (15, 2), "SS": (18, 2)}
_PATTERN = re.compile(r"(?:(?:YYYY|MM|DD|HH24|MI|SS)(?:[-/:. ]|$))+")


class Calendar:
    """Each step gives None where it leaves the node as it is."""

    def __init__(self, timezone: str) -> None:
        self._timezone = timezone
        self._utc = timezone.upper() in _UTC

    def _local(self, moment: Expr, zone: str | None = None) -> Expr | None:
        if moment.type.name != "timestamptz":
            return coerce(moment, TIMESTAMP) if moment.type.name in MOMENTS else None
        zone = zone or self._timezone
        if zone.upper() in _UTC:
            return Call(TIMESTAMP, "same", (moment,))
        return Call(TIMESTAMP, "in zone", (moment, Constant(TEXT, zone))) if _PLACE.fullmatch(zone) else None

    def cast(self, node: Cast) -> Expr | None:
        source, target = node.operand.type, node.type
        if source.name == target.name or target.size is not None or not (local := self._local(node.operand)):
            return None
        if target.name == "timestamptz":
            return Call(target, "same", (local,)) if self._utc else None
        if source.name != "timestamptz":
            return None
        if target.category == "S":
            return Call(target, "||", (Cast(TEXT, local), Constant(TEXT, "+00"))) if self._utc else None
        return local if target == TIMESTAMP else Cast(target, local)

    def clock(self, node: Call) -> Expr | None:
        now = Call(TIMESTAMPTZ, "now", ())
        return now if node.type == TIMESTAMPTZ else self.cast(Cast(node.type, now))

    def part(self, node: Call) -> Expr | None:
        unit, moment = (text_of(node.args[0]) or "").lower(), self._local(node.args[1])
        # PostgreSQL refuses these.
        clock_of_date = node.name == "extract" and node.args[1].type == DATE and unit in ("hour", "minute")
        if not moment or clock_of_date:
            return None
        type = SqlType("numeric", scale=0) if node.name == "extract" else FLOAT8
        return Cast(type, Call(INT4, f"extract {unit}", (moment,))) if unit.isalpha() else None

    def truncation(self, node: Call) -> Expr | None:
        unit, moment, *zones = node.args
        zone = text_of(zones[0]) if zones else self._timezone if moment.type.name == "timestamptz" else "UTC"
        name = (text_of(unit) or "").lower()
        if not name.isalpha() or (zone or "").upper() not in _UTC or not (local := self._local(moment, zone)):
            return None
        return Call(node.type, f"date_trunc {name}", (local,))

    def zoned(self, node: Call) -> Expr | None:
        zone, moment = text_of(node.args[0]), node.args[1]
        if not zone or node.args[0].type != TEXT:
            return None
        if moment.type.name == "timestamp":
            return Call(node.type, "same", (moment,)) if zone.upper() in _UTC else None
        return self._local(moment, zone)

    def formatted(self, node: Call) -> Expr | None:
        pattern, moment = text_of(node.args[1]) or "", self._local(node.args[0])
        if not moment or not _PATTERN.fullmatch(pattern) or pattern.endswith("\n"):
            return None

        def piece(word: str) -> Expr:
            place = (Constant(INT4, str(number)) for number in _FIELDS.get(word, ()))
            return (
                Call(TEXT, "substr", (Cast(TEXT, moment), *place))
                if word in _FIELDS
                else Constant(TEXT, word)
            )

        return reduce(lambda a, b: Call(TEXT, "||", (a, b)), map(piece, re.findall(r"\w+|\W", pattern)))

    def addition(self, node: Call) -> Expr | None:
        if len(node.args) == 1:
            return node.args[0] if node.name == "+" else None
        moment, amount = node.args
        if node.name == "+" and amount.type.name in MOMENTS:
            moment, amount = amount, moment
        if amount.type.name != "interval":
            return replace(node, args=(moment, amount))
        if not (text := text_of(amount)) or not (result := self._local(moment, "UTC")):
            return None
        months, days, microseconds = read_interval(text)
        if moment.type.name == "timestamptz" and not self._utc and (months or days):
            return None
        for unit, count in {"months": months, "days": days, "microseconds": microseconds}.items():
            if count:
                step = Constant(INT8, str(count if node.name == "+" else -count))
                result = Call(TIMESTAMP, f"add {unit}", (result, step))
        return Call(node.type, "same", (result,))


STEPS: dict[str, Callable[[Calendar, Call], Expr | None]] = {
    **dict.fromkeys(["transaction_timestamp", "statement_timestamp"], Calendar.clock),
    **dict.fromkeys(["current_date", "localtimestamp"], Calendar.clock),
    "extract": Calendar.part,
    "date_part": Calendar.part,
    "date_trunc": Calendar.truncation,
    "timezone": Calendar.zoned,
    "to_char": Calendar.formatted,
    "+": Calendar.addition,
    "-": Calendar.addition,
}
