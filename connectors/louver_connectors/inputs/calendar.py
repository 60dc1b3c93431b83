"""The names of months, weekdays and time zones, and the way between a local time and its instant.

Instants and local times are microseconds since 1970.
"""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache, lru_cache
from typing import Final
from zoneinfo import ZoneInfo, available_timezones

from louver_connectors.store import QueryFailed
from louver_connectors.values.times import SECOND, twin_moment, zoned

MINUTE: Final = 60 * SECOND
HOUR: Final = 60 * MINUTE
JULIAN_EPOCH: Final = 2440588
MONTHS: Final = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
WEEKDAYS: Final = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")

# The common ones of PostgreSQL's abbreviations, by hours east. Each is a fixed offset, even in summer.
ABBREVIATIONS: Final = {
    name: timezone(timedelta(hours=hours))
    for hours, names in {
        -10: "hst", -9: "akst", -8: "pst akdt", -7: "mst pdt", -6: "cst mdt", -5: "est cdt", -4: "ast edt",
        -3: "adt brt", 0: "z zulu ut utc uct gmt wet", 1: "cet met mez bst west wat",
        2: "cest mest mesz eet ist sast", 3: "eest msk eat", 5: "pkt", 8: "hkt awst", 9: "jst kst",
        9.5: "acst", 10: "aest", 11: "aedt", 12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


@lru_cache(maxsize=256)
def zone_named(name: str) -> tzinfo:
    """A zone of the tz database, or a POSIX one such as `UTC+3`, whose sign points west."""
    if known := _zone_names().get(name.lower()):
        return ZoneInfo(known)
    if found := re.fullmatch(r"(?:[A-Za-z]*|<[^>]*>)([-+]?)([01]?\d|2[0-3])(?::([0-5]\d))?", name):
        return timezone(
            timedelta(hours=int(found[2]), minutes=int(found[3] or 0)) * (1 if found[1] == "-" else -1)
        )
    raise QueryFailed("22023", f'time zone "{name}" not recognized')


def zone_written(name: str) -> tzinfo:
    """In a value, unlike in a setting, an abbreviation comes before a zone of the same name."""
    return ABBREVIATIONS.get(name.lower()) or zone_named(name)


def _offset(moment: datetime) -> int:
    return (moment.utcoffset() or timedelta()) // timedelta(microseconds=1)


def offset_at(instant: int, zone: tzinfo) -> int:
    return _offset(zoned(instant, zone))


def instant_of(local: int, zone: tzinfo) -> int:
    """A time that a change of clocks skips or repeats is read as the later of its two instants."""
    return local - min(_offset(twin_moment(local).replace(tzinfo=zone, fold=fold)) for fold in (0, 1))
