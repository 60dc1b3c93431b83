"""`to_char`, `to_date` and `to_timestamp` for dates, times and intervals, in English."""

import math
import re
from datetime import timedelta, timezone
from functools import lru_cache
from typing import Final

from louver_connectors.duckdb.functions.number_formats import ordinal_suffix, roman
from louver_connectors.duckdb.functions.registry import function, unsupported
from louver_connectors.inputs import calendar
from louver_connectors.inputs.calendar import HOUR, JULIAN_EPOCH, MINUTE, MONTHS, WEEKDAYS
from louver_connectors.inputs.intervals import Interval
from louver_connectors.store import QueryFailed
from louver_connectors.values import times
from louver_connectors.values.times import DAY, SECOND

# Each numeric field's usual number of digits.
_WIDTHS: Final = {
    "HH24": 2, "HH12": 2, "HH": 2, "MI": 2, "SSSSS": 0, "SSSS": 0, "SS": 2, "MS": 3, "US": 6,
    **{f"FF{digits}": digits for digits in range(1, 7)},
    "YYYY": 4, "YYY": 3, "YY": 2, "Y": 1, "IYYY": 4, "IYY": 3, "IY": 2, "I": 1, "MM": 2, "DDD": 3, "IDDD": 3,
    "DD": 2, "D": 1, "ID": 1, "WW": 2, "IW": 2, "W": 1, "CC": 2, "J": 0, "Q": 1, "TZM": 2,
}  # fmt: skip
_NAMES: Final = {"MONTH": 9, "MON": 3, "DAY": 9, "DY": 3}
_WORDS: Final = (
    "AM",
    "PM",
    "A.M.",
    "P.M.",
    "BC",
    "AD",
    "B.C.",
    "A.D.",
    "RM",
    "TZ",
    "TZH",
    "OF",
    "Y,YYY",
    "FX",
)
_SPELLINGS: Final = [
    *(spelling for key in (*_WIDTHS, *_NAMES, *_WORDS) for spelling in (key, key.lower())),
    *(name.title() for name in _NAMES),
]
_TOKEN: Final = re.compile(
    rf"(FM|fm|TM|tm)?({'|'.join(map(re.escape, sorted(_SPELLINGS, key=len, reverse=True)))})(TH|th)?"
    r'|"((?:\\.|[^"])*+)"?|\\(")|FM|fm|(.)',
    re.DOTALL,
)

Fields = dict[str, int | str]


@lru_cache(maxsize=256)
def _tokens(template: str) -> list[tuple[bool, str, str, str]]:
    """Whether padding is dropped, the field as spelled, its ordinal suffix, and any text in its place."""
    return [
        (bool(fill), key, ordinal, re.sub(r"\\(.)", r"\1", quoted) + quote + other)
        for fill, key, ordinal, quoted, quote, other in _TOKEN.findall(template)
    ]


def _clock_fields(micros: int) -> Fields:
    sign = -1 if micros < 0 else 1
    seconds, fraction = divmod(abs(micros), SECOND)
    hour = seconds // 3600
    numbers = {"HH24": hour, "MI": seconds // 60 % 60, "SS": seconds % 60, "SSSS": seconds, "SSSSS": seconds}
    numbers |= {f"FF{n}": fraction // 10 ** (6 - n) for n in range(1, 7)} | {
        "MS": fraction // 1000,
        "US": fraction,
    }
    noon = "P" if sign * hour % 24 >= 12 and sign > 0 else "A"
    return {
        **{key: sign * value for key, value in numbers.items()},
        **dict.fromkeys(("HH", "HH12"), sign * (hour % 12) or 12),
        **dict.fromkeys(("AM", "PM"), f"{noon}M"),
        **dict.fromkeys(("A.M.", "P.M."), f"{noon}.M."),
    }


def _year_fields(letter: str, year: int) -> Fields:
    return {f"{letter}YYY"[:n]: int(math.fmod(year, 10**n)) if n < 4 else year for n in range(1, 5)}


def _date_fields(days: int) -> Fields:
    year, twin = times.civil(days)
    iso_year, week, weekday = twin.isocalendar()
    iso_year += year - twin.year
    shown, day_of_year = year if year > 0 else 1 - year, twin.timetuple().tm_yday
    month, day, era = MONTHS[twin.month - 1], WEEKDAYS[weekday % 7], "AD" if year > 0 else "BC"
    return {
        **_year_fields("Y", shown), **_year_fields("I", iso_year if iso_year > 0 else 1 - iso_year),
        "Y,YYY": f"{shown // 1000},{shown % 1000:03}", "CC": (shown + 99) // 100 * (1 if year > 0 else -1),
        "MM": twin.month, "MONTH": month, "MON": month[:3], "RM": roman(twin.month),
        "Q": (twin.month + 2) // 3,
        "DD": twin.day, "DDD": day_of_year, "IDDD": week * 7 - 7 + weekday, "J": days + JULIAN_EPOCH,
        "D": weekday % 7 + 1, "ID": weekday, "DAY": day, "DY": day[:3],
        "W": (twin.day + 6) // 7, "WW": (day_of_year + 6) // 7, "IW": week,
        "AD": era, "BC": era, "A.D.": ".".join(era) + ".", "B.C.": ".".join(era) + ".",
    }  # fmt: skip


def _formatted(fields: Fields, template: str) -> str | None:
    pieces = []
    for fill, key, ordinal, text in _tokens(template):
        name = key.upper()
        value = "" if name in ("", "FX") else fields.get(name)
        if value is None:
            raise QueryFailed("22007", "invalid format specification for an interval value")
        if isinstance(value, int):
            fixed = not fill or name in ("MS", "US", "TZM") or name.startswith("FF")
            text = f"{value:0{(_WIDTHS[name] + (value < 0 and name != 'DD')) * fixed}}"
            text += ordinal_suffix(value, ordinal)
        elif key:
            text = value.lower() if key.islower() else value if key.istitle() else value.upper()
            text = text.ljust(0 if fill else _NAMES.get(name, 4 * (name == "RM")))
        pieces.append(text)
    return "".join(pieces) if template else None


@function
def moment_to_char(moment: str, template: str, zone_name: str = "") -> str | None:
    if moment.endswith("infinity"):
        return None
    micros, offset, abbreviation = times.read_timestamp(moment), 0, ""
    if zone_name:
        zone = calendar.zone_named(zone_name)
        offset, abbreviation = calendar.offset_at(micros, zone), times.zoned(micros, zone).tzname() or ""
    days, clock = divmod(micros + offset, DAY)
    written = times.offset_text(int(offset / MINUTE) * 60)
    zone_fields: Fields = {
        "TZ": abbreviation,
        "OF": written,
        "TZH": written[:3],
        "TZM": abs(offset) // MINUTE % 60,
    }
    return _formatted(_date_fields(days) | _clock_fields(clock) | zone_fields, template)


@function
def interval_to_char(interval: Interval, template: str) -> str | None:
    years = int(interval.months / 12)
    fields: Fields = {
        "MM": interval.months - 12 * years,
        "DD": interval.days,
        "DDD": interval.months * 30 + interval.days,
    }
    return _formatted(fields | _year_fields("Y", years) | _clock_fields(interval.micros), template)


def _read_fields(text: str, template: str) -> dict[str, int]:
    tokens, position = _tokens(template), 0
    fields: dict[str, int] = {}
    for index, (fill, key, ordinal, literal) in enumerate(tokens):
        name, rest = key.upper(), text[position : position + 64]
        if not rest:
            break
        if not key or name == "FX":
            # A separator in the template matches any one separator, or none.
            position += (
                len(literal) if any(map(str.isalnum, literal)) else bool(literal) and not rest[0].isalnum()
            )
            continue
        blanks, rest = len(rest) - len(rest.lstrip()), rest.lstrip()
        if name in _WIDTHS or name == "TZH":
            crowded = not fill and index + 1 < len(tokens) and tokens[index + 1][1].upper() in _WIDTHS
            found = re.match(rf"[-+]?\d{{1,{_WIDTHS.get(name) or 2 if crowded else 18}}}", rest, re.ASCII)
            value = int(found[0]) if found else 0
            if found and name in ("MS", "US", *(f"FF{n}" for n in range(1, 7))):
                name, value = "US", int(found[0][:6].ljust(6, "0"))
            elif found and name in ("YY", "Y", "YYY") and len(found[0]) < 4:
                value += 2000 if value < 70 or 100 <= value < 520 else 1900 if value < 100 else 1000
            elif name == "TZH" and "-" in (rest[:1], text[position - 1 : position]):
                fields["west"], value = 1, abs(value)
        else:
            choices = _choices(name)
            found = re.match("|".join(map(re.escape, choices)), rest, re.IGNORECASE)
            value = choices.index(found[0].upper()) + 1 if found else 0
        if not found:
            raise QueryFailed(
                "22007", f'invalid value "{rest[: _WIDTHS.get(name) or _NAMES.get(name, 2)]}" for "{key}"'
            )
        position += blanks + found.end() + len(ordinal)
        fields[_SAME_FIELD.get(name, name)] = value
    return fields


_SAME_FIELD: Final = {
    "MONTH": "MM", "MON": "MM", "Y": "YYYY", "YY": "YYYY", "YYY": "YYYY", "HH": "HH12", "SSSSS": "SSSS",
    "PM": "AM", "A.M.": "AM", "P.M.": "AM", "BC": "AD", "A.D.": "AD", "B.C.": "AD",
}  # fmt: skip


def _choices(name: str) -> list[str]:
    if name in _NAMES:
        return [word[: _NAMES[name]].upper() for word in (MONTHS if name[0] == "M" else WEEKDAYS)]
    for pair in (["AM", "PM"], ["A.M.", "P.M."], ["AD", "BC"], ["A.D.", "B.C."]):
        if name in pair:
            return pair
    raise unsupported(f'reading the field "{name}"')


def _local_moment(text: str, fields: dict[str, int]) -> int:
    get = fields.get
    if stray := fields.keys() & {"CC", "W", "IYY", "IY", "I", "IDDD"}:
        raise unsupported(f'reading the field "{min(stray)}"')
    hour = get("HH24", 0)
    if "HH12" in fields or "AM" in fields:
        if not 1 <= (hour := get("HH12", hour)) <= 12:
            raise QueryFailed("22007", f'hour "{hour}" is invalid for the 12-hour clock')
        hour = hour % 12 + 12 * (get("AM") == 2)
    year = -get("YYYY", 0) if get("AD") == 2 else get("YYYY", 0)
    year += year < 0
    try:
        if not (0 <= hour < 24 and 0 <= get("MI", 0) < 60 and 0 <= get("SS", 0) < 60 and abs(year) < 294276):
            raise ValueError
        days = times.days_of(year, get("MM") or 1, get("DD") or 1)
        if "J" in fields:
            days = fields["J"] - JULIAN_EPOCH
        elif "IW" in fields:
            fourth = times.days_of(get("IYYY", 0), 1, 4)
            days = fourth - (fourth + 3) % 7 + 7 * fields["IW"] - 8 + get("ID", 1)
        elif "MM" not in fields:
            days += get("DDD", 7 * get("WW", 1) - 6) - 1
    except (ValueError, OverflowError):
        raise QueryFailed("22008", f'date/time field value out of range: "{text}"') from None
    return (
        days * DAY
        + hour * HOUR
        + get("MI", 0) * MINUTE
        + (get("SS", 0) + get("SSSS", 0)) * SECOND
        + get("US", 0)
    )


@function
def to_date(text: str, template: str) -> str:
    return times.date_text(_local_moment(text, _read_fields(text, template)) // DAY)


@function
def to_timestamp(text: str, template: str, zone_name: str) -> str:
    fields = _read_fields(text, template)
    offset = timedelta(hours=min(fields.get("TZH", 0), 15), minutes=fields.get("TZM", 0) % 60)
    zone = (
        timezone(-offset if "west" in fields else offset)
        if "TZH" in fields
        else calendar.zone_named(zone_name)
    )
    return times.timestamp_text(calendar.instant_of(_local_moment(text, fields), zone), "UTC")
