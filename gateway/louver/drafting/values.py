"""What a column's sampled values are like. Only shares and kinds come out of here, and never a value."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Final

from louver.detection import NO_MODEL, Detector
from louver.drafting.words import folded, known_names, said, sorts_of
from louver_connectors.types import SqlType

_MOST_SHAPED: Final = 200
_TAGS: Final = {"iban": "bank_account"}
_LETTERS: Final = re.compile(r"[^\W\d_]+")
_PARTICLES: Final = frozenset(
    {"van", "von", "de", "der", "den", "da", "do", "dos", "di", "del", "la", "le", "al", "bin"}
)
_NAME_PART: Final = re.compile(r"[^\W\d_]+(?:['\u2019-][^\W\d_]+)*[.,]?")
_HAN_NAME: Final = re.compile(r"[\u4e00-\u9fff\uac00-\ud7a3]{1,3} ?[\u4e00-\u9fff\uac00-\ud7a3]{1,2}")
_YEAR: Final = re.compile(
    r"((?:19|20)\d\d)(?:[-/.]\d\d?[-/.]\d\d?(?:[ T].*)?|(?:0\d|1[0-2])[0-3]\d)"
    r"|\d\d?[-/. ]\w{1,9}[-/. ]((?:19|20)\d\d)"
)
_TIME_OF_DAY: Final = re.compile(r"(?<![:+\d-])(?!\d\d:00:00)\d\d:\d\d")
_UUID: Final = re.compile(r"(?i)[0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8}")
_JSON_KEY: Final = re.compile(r'"([^"\\]{1,40})"\s*:')
# Whole values that tell of their kind, which no detector of running text would go by.
_SHAPES: Final = {
    "location": re.compile(r"(?i)(?:point ?)?[(\[]?-?\d{1,3}\.\d{3,}[ ,;]+-?\d{1,3}\.\d{3,}[)\]]?"),
    "identifier": re.compile(r"(?i)(?:[0-9a-f]{2}[:-]){5}[0-9a-f]{2}|@\w{3,}|Mozilla/.*"),
    "credential": re.compile(r"\$(?:2[aby]|argon2\w*|[156])\$.*|(?:pbkdf2|scrypt)\S{20,}"),
    "health": re.compile(r"(?:A|B|AB|O|0)[+-]|[A-TV-Z]\d\d\.\d{1,3}"),
    "phone": re.compile(r"\+\d[\d ()./-]{7,18}|\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}|555-\d{4}"),
    "national_id": re.compile(r"\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|\d{8}-?[A-Z]|\d{6}[-+]\d{4}"),
    "card": re.compile(r"\d{4}(?:[ -]\d{4}){3}"),
    "email": re.compile(r"[^@\s]+@[^@\s]+\.\w+"),
}
_SEXES: Final = ({"m", "f"}, {"m", "w"}, {"m", "v"}, {"h", "f"}, {"m", "k"})


@dataclass(frozen=True)
class Profile:
    """Each share is of the distinct values. `kinds` has the share that holds each kind of personal data.

    `named` hold a known name, and `name_like` are written as names are. `long` have seven digits or more,
    and `round` numbers have a fraction or end in zeros. `handles` are like logins. `worded` hold no digit,
    and `latin` only letters of that script. `dense` values lie as close together as a counter's.
    `timed` dates have a time of day. `size` is the median of numbers, or of the years of dates.
    """

    count: int = 0
    distinct: int = 0
    kinds: dict[str, float] = field(default_factory=dict)
    named: float = 0
    name_like: float = 0
    prose: float = 0
    coded: float = 0
    handles: float = 0
    long: float = 0
    round: float = 0
    worded: float = 0
    latin: float = 0
    plain: float = 0
    timed: float = 0
    dates: bool = False
    lifetimes: bool = False
    numbers: bool = False
    dense: bool = False
    precise: bool = False
    uuids: bool = False
    size: float = 0

    @property
    def are_names(self) -> bool:
        return self.named >= 0.5 or (self.named >= 0.08 and self.name_like >= 0.85)

    @property
    def repeats(self) -> bool:
        """Whether it holds a few values many times over, as a status does."""
        return 0 < self.distinct <= min(self.count / 2, 60)


def profile(values: Sequence[str], type: SqlType) -> Profile:
    """`values` are in PostgreSQL's text form, with no NULL."""
    filled = [text for value in values if (text := value.strip())]
    if not (distinct := list(dict.fromkeys(filled))):
        return Profile()
    some = distinct[:: -(-len(distinct) // _MOST_SHAPED)]

    def share(test: Callable[[str], object]) -> float:
        return sum(map(bool, map(test, some))) / len(some)

    years = [int(found[1] or found[2]) for value in some if (found := _YEAR.fullmatch(value))]
    dates = type.category == "D" or len(years) > 0.8 * len(some)
    if dates:
        timed, size = share(_TIME_OF_DAY.search), median(years or [0])
        return Profile(
            len(filled), len(distinct), dates=True, lifetimes=_are_lifetimes(years), timed=timed, size=size
        )
    numbers = _numbers(some)
    whole = [int(number) for number in numbers if number.is_integer()]
    long = share(lambda value: sum(map(str.isdigit, value.partition(".")[0] if numbers else value)) > 6)
    if share(_UUID.fullmatch) > 0.9:
        return Profile(len(filled), len(distinct), uuids=True)
    texts = type.category not in "NB"
    return Profile(
        len(filled),
        len(distinct),
        _kinds(distinct) if texts or long else {},
        named=share(_holds_name) if texts else 0,
        name_like=share(_is_like_name) if texts else 0,
        prose=share(lambda value: value.count(" ") > 3 or len(value) > 60 or value[0] in "{[<"),
        coded=share(lambda value: re.fullmatch(r"[A-Z\d][A-Z\d_./ -]{0,24}", value)),
        handles=share(re.compile(r"[a-z][a-z._]{2,24}\d{0,4}").fullmatch),
        long=long,
        round=share(re.compile(r"\.|00$").search) if numbers else 0,
        worded=share(lambda value: not any(map(str.isdigit, value))),
        latin=share(lambda value: all(letter < "\u0250" for letter in value if letter.isalpha())),
        plain=share(lambda value: "plain value" in sorts_of(folded(value))),
        lifetimes=bool(whole) and min(whole) >= 1900 and max(whole) < 2100 and _are_lifetimes(whole),
        numbers=bool(numbers),
        dense=_is_dense(distinct),
        precise=bool(numbers)
        and max(map(abs, numbers)) <= 180
        and share(re.compile(r"\.\d{3}\d*[1-9]").search) > 0.6,
        size=median(map(abs, numbers)) if numbers else 0,
    )


def _numbers(values: Sequence[str]) -> list[float]:
    with suppress(ValueError):
        return [float(value) for value in values]
    return []


def _is_dense(values: Sequence[str]) -> bool:
    """Whether their digits lie as close together as a counter's, as in `INV-0017` and `INV-0018`."""
    digits = (re.sub(r"\D", "", value[:40]) for value in values)
    counted = sorted({int(number) for number in digits if number})
    return len(counted) > max(1, len(values) / 2) and median(b - a for a, b in pairwise(counted)) < 20


def _are_lifetimes(years: Sequence[int]) -> bool:
    """Whether dates lie as far back, and as far apart, as the births of grown people do."""
    return bool(years) and median(years) <= datetime.now(UTC).year - 20 and max(years) - min(years) >= 8


def _holds_name(value: str) -> bool:
    """In a sentence, only a known name with a capital counts."""
    words = _LETTERS.findall(value[:300])
    return any(folded(word) in known_names() for word in words if len(words) < 5 or word[0].isupper())


def _is_like_name(value: str) -> bool:
    parts = [part for part in value.split() if part not in _PARTICLES]
    return bool(_HAN_NAME.fullmatch(value)) or (
        2 <= len(parts) <= 4 and all(_NAME_PART.fullmatch(part) and not part[0].islower() for part in parts)
    )


@cache
def _detector() -> Detector:
    return Detector(ner=NO_MODEL)


def _telling_words(value: str) -> list[str]:
    """Its words, and all of them joined. Two Latin letters are left out: they are likelier a code."""
    words = _LETTERS.findall(folded(value))
    return [word for word in (*words, "".join(words)) if len(word) > 2 or not word.isascii()]


def _kinds(values: Sequence[str]) -> dict[str, float]:
    found: Counter[str] = Counter()
    for value, spans in zip(values, _detector().find_many(values), strict=True):
        kinds = {kind for kind, shape in _SHAPES.items() if shape.fullmatch(value)}
        kinds = kinds or {_TAGS.get(span.kind, span.kind) for span in spans}
        if value[0] in "{[":
            kinds |= {"free_text" for key in _JSON_KEY.findall(value) if said(key).personal}
        elif len(values) <= _MOST_SHAPED and len(value) < 60:
            telling = (sort for word in _telling_words(value) for sort in sorts_of(word))
            kinds |= {sort.removesuffix(" value") for sort in telling if sort.endswith(" value")} - {"plain"}
        found.update(kinds)
    letters = {value.lower() for value in values}
    if len(letters) <= 4 and any(pair <= letters for pair in _SEXES) and not letters & {"s", "l"}:
        found["demographic"] = len(values)
    return {kind: count / len(values) for kind, count in found.items()}
