"""The arithmetic of intervals and time zones, where DuckDB's differs from PostgreSQL's."""

import math

from louver_connectors.duckdb.functions.registry import function, invalid
from louver_connectors.inputs import calendar
from louver_connectors.inputs.calendar import HOUR, MINUTE
from louver_connectors.inputs.intervals import FIELDS, UNIT_MICROS, UNIT_MONTHS, Interval
from louver_connectors.store import QueryFailed
from louver_connectors.values import times
from louver_connectors.values.times import DAY, ENDLESS_MICROS, SECOND


def _toward_zero(value: int, step: int) -> int:
    return abs(value) // step * (1 if value > 0 else -1)


@function
def unit(spelled: str, type_name: str, supported: str) -> str:
    """The one of the `supported` units, which stand between spaces, that `spelled` names."""
    lowered = spelled.lower()
    if not (name := FIELDS.get(lowered)):
        raise invalid(f'unit "{lowered}" not recognized for type {type_name}')
    if name not in supported.split():
        raise QueryFailed("0A000", f'unit "{lowered}" not supported for type {type_name}')
    return name


@function
def interval_of(months: int, days: int, micros: int) -> Interval:
    return Interval(months, days, micros)


def _spilled(months: float, days: float, micros: float) -> Interval:
    """Fractions of months become days, and fractions of days become time."""
    if not math.isfinite(months + days + micros):
        raise QueryFailed("22008", "interval out of range")
    month_days = round(math.modf(months)[0] * 30, 6)
    seconds = round((math.modf(days)[0] + month_days - int(month_days)) * 86400, 6)
    carried = int(seconds / 86400)
    return Interval(
        int(months),
        int(days) + carried + int(month_days),
        round(micros + (seconds - carried * 86400) * SECOND),
    )


@function
def interval_times(interval: Interval, factor: float) -> Interval:
    return _spilled(*(part * factor for part in interval))


@function
def interval_divided(interval: Interval, divisor: float) -> Interval:
    if not divisor:
        raise QueryFailed("22012", "division by zero")
    return _spilled(*(part / divisor for part in interval))


def _carry(high: int, low: int, step: int) -> tuple[int, int]:
    """Moves whole steps from `low` to `high`, and leaves both with one sign."""
    total = high * step + low
    return _toward_zero(total, step), total - _toward_zero(total, step) * step


@function
def justify_hours(interval: Interval) -> Interval:
    return Interval(interval.months, *_carry(interval.days, interval.micros, DAY))


@function
def justify_days(interval: Interval) -> Interval:
    return Interval(*_carry(interval.months, interval.days, 30), interval.micros)


@function
def justify_interval(interval: Interval) -> Interval:
    return justify_days(justify_hours(Interval(0, interval.months * 30 + interval.days, interval.micros)))


@function
def interval_trunc(spelled: str, interval: Interval) -> Interval:
    months = UNIT_MONTHS | {"quarter": 3}
    name = unit(spelled, "interval", " ".join([*months, "day", *UNIT_MICROS]))
    if name in months:
        return Interval(_toward_zero(interval.months, months[name]) * months[name], 0, 0)
    step = UNIT_MICROS.get(name, 2**64)
    return interval._replace(micros=_toward_zero(interval.micros, step) * step)


@function
def make_interval(
    years: int, months: int, weeks: int, days: int, hours: int, minutes: int, seconds: float
) -> Interval:
    return Interval(
        12 * years + months,
        7 * weeks + days,
        hours * HOUR + minutes * MINUTE + _spilled(0, 0, seconds * SECOND).micros,
    )


@function
def make_date(year: int, month: int, day: int) -> str:
    try:
        if year:
            return times.date_text(times.days_of(year + (year < 0), month, day))
    except ValueError:
        pass
    raise QueryFailed("22008", f"date field value out of range: {year}-{month:02}-{day:02}")


@function
def make_time(hour: int, minute: int, second: float) -> str:
    if hour >= 0 and 0 <= minute < 60 and 0 <= second <= 60:
        micros = hour * HOUR + minute * MINUTE + round(second * SECOND)
        if micros <= DAY:
            return times.time_text(micros)
    raise QueryFailed("22008", f"time field value out of range: {hour}:{minute:02}:{second:02g}")


@function
def instant_text(micros: int, timezone: str) -> str:
    return times.timestamp_text(micros, timezone)


@function
def zone_name(written: str) -> str:
    """What DuckDB calls the zone. It counts an offset eastwards."""
    zone = calendar.zone_written(written)
    offset = zone.utcoffset(None)
    return str(zone) if offset is None else f"GMT{times.offset_text(int(offset.total_seconds()))}"


@function
def age(later: str, earlier: str) -> Interval:
    """The difference of two timestamps, field by field. Days are borrowed from the earlier one's month."""
    moments = [times.read_timestamp(text) for text in (later, earlier)]
    if ENDLESS_MICROS in map(abs, moments):
        raise QueryFailed("22008", "timestamp out of range")
    (first_days, first_time), (last_days, last_time) = (divmod(moment, DAY) for moment in sorted(moments))
    (first_year, first), (last_year, last) = times.civil(first_days), times.civil(last_days)
    borrowed, micros = divmod(last_time - first_time, DAY)
    months, days = 12 * (last_year - first_year) + last.month - first.month, last.day - first.day + borrowed
    if days < 0:
        following = times.days_of(first_year + first.month // 12, first.month % 12 + 1, 1)
        months, days = months - 1, days + following - times.days_of(first_year, first.month, 1)
    sign = -1 if moments[0] < moments[1] else 1
    return Interval(sign * months, sign * days, sign * micros)


@function
def interval_sum(joined: str) -> Interval:
    return Interval(*map(sum, zip(*map(times.read_interval, joined.split(",")), strict=True)))
