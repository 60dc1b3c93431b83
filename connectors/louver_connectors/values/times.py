"""Dates, times and intervals between numbers and the text that PostgreSQL writes (ISO, `postgres`).

Days and microseconds count from 1970. As in DuckDB, infinity is the largest number that fits and
minus infinity its negative. The readers take PostgreSQL's output, not all that it accepts as input.
"""

import re
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Final
from zoneinfo import ZoneInfo

SECOND: Final = 1_000_000
DAY: Final = 86_400 * SECOND
ENDLESS_DAYS: Final = 2**31 - 1
ENDLESS_MICROS: Final = 2**63 - 1
# PostgreSQL's binary forms count from the year 2000.
DAYS_TO_2000: Final = 10_957

_EPOCH: Final = date(1970, 1, 1).toordinal()
# The calendar repeats every 400 years, which brings any date within the years that Python has.
_ERA: Final = 146_097
_DATE: Final = r"(\d{4,})-(\d\d)-(\d\d)"
_CLOCK: Final = r"(\d+):(\d\d):(\d\d)(?:\.(\d{1,6}))?"
_OFFSET: Final = r"([+-])(\d\d)(?::(\d\d))?(?::(\d\d))?"
_MOMENT: Final = re.compile(f"{_DATE}(?: {_CLOCK}(?:{_OFFSET})?)?( BC)?")
_TIME: Final = re.compile(f"{_CLOCK}(?:{_OFFSET})?")
_INTERVAL: Final = re.compile(
    rf"(?:([+-]?\d+) years? ?)?(?:([+-]?\d+) mons? ?)?(?:([+-]?\d+) days? ?)?(?:([+-]?){_CLOCK})?"
)


def days_of(year: int, month: int, day: int) -> int:
    """Year 0 is 1 BC. Raises ValueError for a day that does not exist."""
    eras, year_of_era = divmod(year - 1, 400)
    return date(year_of_era + 1, month, day).toordinal() + eras * _ERA - _EPOCH


def civil(days: int) -> tuple[int, date]:
    """The year, and a date with the same place in the calendar."""
    eras, ordinal = divmod(days + _EPOCH - 1, _ERA)
    twin = date.fromordinal(ordinal + 1)
    return twin.year + 400 * eras, twin


def twin_moment(micros: int) -> datetime:
    """A moment within Python's range to which every zone applies the same rules."""
    era = _ERA * DAY
    if not -2 * era < micros < 3 * era:
        micros = micros % era + (2 * era if micros > 0 else -2 * era)
    return datetime(1970, 1, 1) + timedelta(microseconds=micros)


def zoned(instant: int, zone: tzinfo) -> datetime:
    return zone.fromutc(twin_moment(instant).replace(tzinfo=zone))


def date_text(days: int, clock: str = "") -> str:
    if abs(days) == ENDLESS_DAYS:
        return "infinity" if days > 0 else "-infinity"
    year, day = civil(days)
    return f"{year if year > 0 else 1 - year:04}-{day.month:02}-{day.day:02}{clock}{' BC' * (year <= 0)}"


def time_text(micros: int) -> str:
    seconds, fraction = divmod(micros, SECOND)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:06}".rstrip("0") if fraction else clock


def offset_text(seconds: int) -> str:
    clock = time_text(abs(seconds) * SECOND).removesuffix(":00").removesuffix(":00")
    return ("-" if seconds < 0 else "+") + clock


def timestamp_text(micros: int, timezone: str | None = None) -> str:
    if abs(micros) == ENDLESS_MICROS:
        return "infinity" if micros > 0 else "-infinity"
    offset = utc_offset(micros // SECOND, timezone) if timezone else 0
    days, time = divmod(micros + offset * SECOND, DAY)
    return date_text(days, f" {time_text(time)}{offset_text(offset) if timezone else ''}")


@lru_cache(maxsize=1 << 16)
def utc_offset(seconds: int, timezone: str) -> int:
    """Seconds east of Greenwich at that moment."""
    offset = zoned(seconds * SECOND, ZoneInfo(timezone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def interval_text(months: int, days: int, micros: int) -> str:
    years = int(months / 12)
    parts, after_negative = [], False
    for amount, unit in ((years, "year"), (months - 12 * years, "mon"), (days, "day")):
        if amount:
            parts.append(f"{'+' * (after_negative and amount > 0)}{amount} {unit}{'s' * (amount != 1)}")
            after_negative = amount < 0
    if micros or not parts:
        parts.append(("-" if micros < 0 else "+" * after_negative) + time_text(abs(micros)))
    return " ".join(parts)


def read_date(text: str) -> int:
    if text.endswith("infinity"):
        return -ENDLESS_DAYS if text[0] == "-" else ENDLESS_DAYS
    return read_timestamp(text) // DAY


def read_timestamp(text: str) -> int:
    """With an offset, the moment in UTC."""
    if text.endswith("infinity"):
        return -ENDLESS_MICROS if text[0] == "-" else ENDLESS_MICROS
    year, month, day, *clock, before_christ = _fields(_MOMENT, text)
    days = days_of(1 - int(year) if before_christ else int(year), int(month), int(day))
    return days * DAY + _micros(*clock[:4]) - _offset(*clock[4:]) * SECOND


def read_time(text: str) -> tuple[int, int]:
    """Microseconds since midnight, and the offset in seconds."""
    fields = _fields(_TIME, text)
    return _micros(*fields[:4]), _offset(*fields[4:])


def read_interval(text: str) -> tuple[int, int, int]:
    years, months, days, sign, *clock = _fields(_INTERVAL, text)
    micros = _micros(*clock)
    return 12 * int(years or 0) + int(months or 0), int(days or 0), -micros if sign == "-" else micros


def _fields(pattern: re.Pattern[str], text: str) -> tuple[str, ...]:
    if not (match := pattern.fullmatch(text)):
        raise ValueError("not as PostgreSQL writes it")
    return match.groups("")


def _micros(hours: str, minutes: str, seconds: str, fraction: str = "") -> int:
    whole = int(hours or 0) * 3600 + int(minutes or 0) * 60 + int(seconds or 0)
    return whole * SECOND + int(fraction.ljust(6, "0"))


def _offset(sign: str, hours: str, minutes: str, seconds: str) -> int:
    return _micros(hours, minutes, seconds) // (-SECOND if sign == "-" else SECOND)
