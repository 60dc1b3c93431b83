"""Dates, times and timestamps, read as PostgreSQL reads them under `DateStyle = 'ISO, MDY'`."""

import re
import time
from datetime import UTC, timedelta, timezone, tzinfo
from typing import Final

from louver_connectors.inputs import calendar
from louver_connectors.inputs.calendar import HOUR, JULIAN_EPOCH, MINUTE
from louver_connectors.inputs.numbers import SPACE, bad_syntax
from louver_connectors.store import QueryFailed
from louver_connectors.types import SqlType
from louver_connectors.values import times
from louver_connectors.values.times import DAY, SECOND

INFINITIES: Final = ("infinity", "-infinity")
FIRST_DAY: Final = -JULIAN_EPOCH
_LAST_DAY: Final = times.days_of(5874897, 12, 31)
END_OF_TIME: Final = times.days_of(294277, 1, 1) * DAY
_MAX_LENGTH: Final = 128

_MONTHS: Final = {
    spelling: number
    for number, name in enumerate(calendar.MONTHS, 1)
    for spelling in (name.lower(), name[:3].lower())
} | {"sept": 9}
_IGNORED: Final = {"at", "on", "t", "ad", "tues", "weds", "thur", "thurs"} | {
    spelling.lower() for name in calendar.WEEKDAYS for spelling in (name, name[:3])
}
_RELATIVE_DAYS: Final = {"yesterday": -1, "today": 0, "tomorrow": 1}
_MONTH: Final = "|".join(sorted(_MONTHS, reverse=True))
_TOKEN: Final = re.compile(
    rf"""[\s,]*(?:
      (?P<clock>\d+:\d+(?::\d*)?(?:\.\d*)?)
    | (?P<date>(?:\d+|{_MONTH})(?P<mark>[-/.])(?:\d+|{_MONTH})(?P=mark)(?:\d+|{_MONTH})|\d+[-/]\d+)
    | (?P<offset>[-+]\s*\d+(?::\d+){{0,2}})
    | (?P<number>\d+(?:\.\d*)?)
    | (?P<julian>j\d+)
    | (?P<zone>[a-z]+/[-+\w/]+|[a-z]{{3,}}[-+]\d[\d:]*)
    | (?P<word>[a-z]+)\.?
    )[\s,]*""",
    re.VERBOSE | re.ASCII,
)


class _Malformed(Exception):
    pass


class _Fields:
    """What a text says. Raises ValueError for a field that is out of range."""

    def __init__(self, text: str, session: tzinfo, *, time_only: bool) -> None:
        self._text, self._session, self._time_only = text, session, time_only
        self._parts: list[str] = []
        self._words: set[str] = set()
        self.days: int | None = None
        self.clock: int | None = None
        self.zone: tzinfo | None = None
        position, lowered = 0, text.lower()
        while position < len(lowered):
            if len(text) > _MAX_LENGTH or not (token := _TOKEN.match(lowered, position)):
                raise _Malformed
            getattr(self, f"_read_{token.lastgroup}")(token[str(token.lastgroup)])
            position = token.end()
        if self._parts:
            self._assemble()
        if self.clock is not None and self._words & {"am", "pm"}:
            if self.clock >= 13 * HOUR:
                raise ValueError
            self.clock = self.clock % (12 * HOUR) + 12 * HOUR * ("pm" in self._words)

    def _read_clock(self, token: str) -> None:
        if self.clock is not None:
            raise _Malformed
        whole, point, fraction = token.partition(".")
        parts = [int(part or 0) for part in whole.split(":")]
        hour, minute, second = [0, *parts] if point and len(parts) == 2 else [*parts, 0][:3]
        self.clock = hour * HOUR + minute * MINUTE + second * SECOND + round(float(f"0.{fraction}") * SECOND)
        if minute > 59 or second > 60 or self.clock > DAY:
            raise ValueError

    def _read_date(self, token: str) -> None:
        if self._parts:
            raise _Malformed
        self._parts = re.split("[-/.]", token)

    def _read_offset(self, token: str) -> None:
        digits = token[1:].strip()
        parts = digits.split(":") if ":" in digits or len(digits) < 3 else [digits[:-2], digits[-2:]]
        hours, minutes, seconds = [*map(int, parts), 0, 0][:3]
        if hours > 15 or minutes > 59 or seconds > 59:
            raise QueryFailed("22009", f'time zone displacement out of range: "{self._text}"')
        self._place(timezone(timedelta(seconds=hours * 3600 + minutes * 60 + seconds) * int(f"{token[0]}1")))

    def _read_number(self, token: str) -> None:
        whole, point, fraction = token.partition(".")
        dated = len(self._parts) >= 3 or self.days is not None
        if (dated or self._time_only) and len(whole) in (4, 6):
            self._read_clock(f"{whole[:2]}:{whole[2:4]}:{whole[4:] or 0}.{fraction}")
        elif dated or self._time_only or (point and len(fraction) != 3):
            raise _Malformed
        elif point:
            self.days = times.days_of(int(whole), 1, 1) + int(fraction) - 1
        elif len(whole) >= 6 and not self._parts:
            self._parts = [
                whole[:-4].zfill(3) if len(whole) > 6 else str(_century(whole[:2])),
                whole[-4:-2],
                whole[-2:],
            ]
        else:
            self._parts.append(whole)

    def _read_julian(self, token: str) -> None:
        self.days = int(token[1:]) - JULIAN_EPOCH

    def _read_zone(self, token: str) -> None:
        # Until it has a month and a day, PostgreSQL takes such a word for a date.
        if not (self._time_only or len(self._parts) > 1 or self.days is not None):
            raise _Malformed
        self._place(calendar.zone_named(token))

    def _read_word(self, word: str) -> None:
        now = time.time_ns() // 1000
        if word in _MONTHS:
            self._parts.append(word)
        elif word in _RELATIVE_DAYS or word == "now":
            days, clock = divmod(now + calendar.offset_at(now, self._session), DAY)
            self.days = days + _RELATIVE_DAYS.get(word, 0)
            self.clock = clock if word == "now" else self.clock
        elif word == "epoch" and not self._time_only:
            self.days, self.zone = 0, UTC
        elif word == "allballs":
            self.clock, self.zone = 0, UTC
        elif word in ("am", "pm", "bc") or word in _IGNORED:
            self._words.add(word)
        else:
            try:
                self._place(calendar.zone_written(word))
            except QueryFailed:
                raise _Malformed from None

    def _place(self, zone: tzinfo) -> None:
        if self.zone:
            raise _Malformed
        self.zone = zone

    def _assemble(self) -> None:
        numbers = [part for part in self._parts if part.isdigit()]
        if len(self._parts) != 3 or len(numbers) < 2 or self.days is not None:
            raise _Malformed
        if len(numbers) == 2:
            month = next(_MONTHS[part] for part in self._parts if part in _MONTHS)
            year, day = numbers if len(numbers[0]) > 2 else numbers[::-1]
        elif len(numbers[0]) > 2:
            year, month, day = numbers[0], int(numbers[1]), numbers[2]
        else:
            month, day, year = int(numbers[0]), numbers[1], numbers[2]
        before_christ = "bc" in self._words
        if not (number := int(year) if before_christ else _century(year)):
            raise ValueError
        self.days = times.days_of(1 - number if before_christ else number, month, int(day))


def _century(year: str) -> int:
    return int(year) if len(year) > 2 else int(year) + (2000 if int(year) < 70 else 1900)


def read_moment(text: str, type: SqlType, zone: tzinfo) -> int:
    """Microseconds: since midnight for a time, and otherwise since 1970. `text` is no infinity."""
    try:
        fields = _Fields(text, zone, time_only=type.name == "time")
        if (fields.clock if type.name == "time" else fields.days) is None:
            raise _Malformed
    except _Malformed:
        raise bad_syntax(type.display.removesuffix(" without time zone"), text, "22007") from None
    except (ValueError, OverflowError):
        raise QueryFailed("22008", f'date/time field value out of range: "{text}"') from None
    days, clock = fields.days or 0, fields.clock or 0
    if type.name == "time":
        return clock
    if type.name == "date":
        if not FIRST_DAY <= days <= _LAST_DAY:
            raise QueryFailed("22008", f'date out of range: "{text}"')
        return days * DAY
    micros = days * DAY + clock
    if type.name == "timestamptz":
        micros = calendar.instant_of(micros, fields.zone or zone)
    if not FIRST_DAY * DAY <= micros < END_OF_TIME:
        raise QueryFailed("22008", f'timestamp out of range: "{text}"')
    return micros


def to_precision(micros: int, digits: int | None) -> int:
    """Rounds halves away from zero."""
    step: int = 10 ** (6 - min(6 if digits is None else digits, 6))
    return (abs(micros) + step // 2) // step * step * (-1 if micros < 0 else 1)


def canonical_moment(text: str, type: SqlType, timezone: str) -> str:
    if type.name != "time" and (word := text.strip(SPACE).lower()) in INFINITIES:
        return word
    zone = calendar.zone_named(timezone)
    micros = read_moment(text, type, zone)
    if type.name == "date":
        return times.date_text(micros // DAY)
    if type.name == "time":
        return times.time_text(to_precision(micros, type.size))
    # PostgreSQL counts from 2000, so that is where halves round away from.
    origin = times.DAYS_TO_2000 * DAY
    micros = origin + to_precision(micros - origin, type.size)
    return times.timestamp_text(micros, timezone if type.name == "timestamptz" else None)
