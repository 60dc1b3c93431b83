"""Intervals, read in PostgreSQL's, SQL's and ISO 8601's forms."""

import re
from fractions import Fraction
from typing import Final, NamedTuple

from louver_connectors.inputs.calendar import HOUR, MINUTE
from louver_connectors.inputs.numbers import SPACE, bad_syntax
from louver_connectors.store import QueryFailed
from louver_connectors.values.times import DAY, SECOND, interval_text

# Every spelling of the units that intervals, `extract` and `date_trunc` share.
UNITS: Final = {
    spelling: unit
    for unit, spellings in {
        "microsecond": "us usec usecs usecond useconds microsecon",
        "millisecond": "ms msec msecs msecond mseconds millisecon",
        "second": "s sec secs",
        "minute": "m min mins",
        "hour": "h hr hrs",
        "day": "d",
        "week": "w",
        "month": "mon mons",
        "quarter": "qtr",
        "year": "y yr yrs",
        "decade": "dec decs",
        "century": "c cent centuries",
        "millennium": "mil mils millennia",
    }.items()
    for spelling in (unit, f"{unit}s", *spellings.split())
}
# What `extract` knows besides.
FIELDS: Final = (
    UNITS
    | {"j": "julian", "jd": "julian", "timezone_h": "timezone_hour", "timezone_m": "timezone_minute"}
    | {
        name: name
        for name in (
            "epoch",
            "dow",
            "doy",
            "isodow",
            "isoyear",
            "julian",
            "timezone",
            "timezone_hour",
            "timezone_minute",
        )
    }
)
UNIT_MICROS: Final = {"microsecond": 1, "millisecond": 1000, "second": SECOND, "minute": MINUTE, "hour": HOUR}
UNIT_MONTHS: Final = {"month": 1, "year": 12, "decade": 120, "century": 1200, "millennium": 12000}
_UNIT_DAYS: Final = {"day": 1, "week": 7}

_MAX_LENGTH: Final = 256
_AMOUNT: Final = r"(?:\d+\.?\d*|\.\d+)"
_TOKEN: Final = re.compile(
    rf"""[\s,@]*(?P<sign>[-+]?)\s*(?:
      (?P<clock>\d+:\d+(?::\d+)?(?:\.\d*)?)
    | (?P<years>\d+)-(?P<months>\d+)
    | (?P<amount>{_AMOUNT})\s*(?P<unit>[a-z]*)
    )[\s,]*""",
    re.VERBOSE | re.ASCII,
)
_ISO_UNITS: Final = ("year", "month", "week", "day", "hour", "minute", "second")
_ISO: Final = re.compile(
    "P(?=.){}{}{}{}(?:T{}{}{})?".format(*(f"(?:(-?{_AMOUNT}){letter})?" for letter in "YMWDHMS")), re.ASCII
)
_ISO_FIELDS: Final = re.compile(r"P(\d+)-(\d+)-()(\d+)(?:T(\d+):(\d+):(\d+\.?\d*))?", re.ASCII)


class Interval(NamedTuple):
    months: int
    days: int
    micros: int

    @property
    def text(self) -> str:
        if not (-(2**31) <= min(self[:2]) <= max(self[:2]) < 2**31 and -(2**63) <= self.micros < 2**63):
            raise QueryFailed("22008", "interval out of range")
        return interval_text(*self)


def read_interval(text: str) -> Interval:
    trimmed = text.strip(SPACE)
    too_big = QueryFailed("22015", f'interval field value out of range: "{text}"')
    if len(trimmed) > _MAX_LENGTH:
        raise bad_syntax("interval", text, "22007")
    if iso := _ISO.fullmatch(trimmed) or _ISO_FIELDS.fullmatch(trimmed):
        amounts = {unit: Fraction(part) for unit, part in zip(_ISO_UNITS, iso.groups(), strict=True) if part}
    else:
        try:
            amounts = _amounts(trimmed.lower())
        except OverflowError:
            raise too_big from None
        if not amounts:
            raise bad_syntax("interval", text, "22007")
    months = days = micros = 0
    # A fraction of a month spills into days and time; one of a year only into months.
    for unit, amount in amounts.items():
        if unit in UNIT_MICROS:
            micros += round(amount * UNIT_MICROS[unit])
        elif UNIT_MONTHS.get(unit, 1) > 1:
            months += round(amount * UNIT_MONTHS[unit])
        else:
            whole = int(amount) if unit == "month" else 0
            spilled = (amount - whole) * _UNIT_DAYS.get(unit, 30)
            months, days = months + whole, days + int(spilled)
            micros += round((spilled - int(spilled)) * DAY)
    counts = [days, *(int(amounts.get(unit, 0)) for unit in UNIT_MONTHS)]
    if max(map(abs, counts)) > 2**31 or abs(micros) > 2**63:
        raise too_big
    return Interval(months, days, micros)


def _amounts(text: str) -> dict[str, Fraction]:
    """How much of each unit; nothing if the text is malformed."""
    amounts: dict[str, Fraction] = {}
    direction = -1 if text.endswith("ago") else 1
    text, position = text.removesuffix("ago"), 0
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            return {}
        position = token.end()
        found: dict[str, Fraction | int]
        if clock := token["clock"]:
            parts: list[Fraction | int] = [Fraction(part) for part in clock.split(":")]
            hour, minute, second = [0, *parts] if "." in clock and len(parts) == 2 else [*parts, 0][:3]
            if minute > 59 or second >= 61:
                raise OverflowError
            found = {"hour": hour, "minute": minute, "second": second}
        elif token["years"]:
            if int(token["months"]) > 11:
                raise OverflowError
            found = {"month": int(token["years"]) * 12 + int(token["months"])}
        else:
            # A bare number counts days before a time, and seconds at the end.
            following = _TOKEN.match(text, position)
            before_time = following and (following["clock"] or UNITS.get(following["unit"]) == "hour")
            bare = "day" if before_time else "" if following else "second"
            if (unit := UNITS.get(token["unit"] or bare, "quarter")) == "quarter":
                return {}
            found = {unit: Fraction(token["amount"])}
        if found.keys() & amounts.keys():
            return {}
        amounts |= {
            unit: Fraction(amount) * direction * int(f"{token['sign']}1") for unit, amount in found.items()
        }
    return amounts
