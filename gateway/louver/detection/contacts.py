"""Emails, phone numbers, IP addresses and dates of birth."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Final

from louver.detection.rules import Rule, after, before, compiled
from louver.detection.spans import Span

_AT: Final = r"(@|%40|_?[\[(]at[\])]_?)"
_DOT: Final = r"(\.|_?[\[(]dot[\])]_?)"
_NOT_DOMAINS: Final = (b".png", b".jpg", b".svg", b".gif", b".webp", b".js", b".css", b".service")


def _email(text: bytes, start: int, end: int) -> Iterator[Span]:
    escaped = text[start - 1 : start] == b"\\" and text[start] in b"nrt"
    password = text[start - 1 : start] == b":" and b"://" in before(text, start).rpartition(b" ")[2]
    if not password and not text.endswith(_NOT_DOMAINS, start, end):
        yield Span(start + escaped, end, "email")


_PHONE_CUE: Final = compiled(r"""(?i)phone|mobil|(\b|\x5f)(tel|ph|mob|telefon\w*
    |cell|fax|call\w*|dial\w*|ring|text|sms
    |whatsapp|contact\w*|reach\w*|messag\w+|answering|landline|hotline|desk|office
    |(my|his|her|your|their|home|work)_number)(\b|\x5f)""")
_PHONE_LABEL: Final = re.compile(rb"(?i)[ (-]{1,2}(?:office|fax|mobile|home|work|cell)\b")
_PHONE_SHAPE: Final = re.compile(
    rb"""(?x)\+[1-9] | 00[1-9]\d{0,2}[ .-] | \(\d{2,5}\)[ -]?\d{2,5}[ .-]?\d{2}
    | (?:1[ .-]?)?\(?\d{3}\)?([ .-])\d{3}[ .-]\d{4}(?!\d|[ .-]\d) | 0[1-9]\d{0,3}[ ./-]\d{2}[\d .-]{4,9}$"""
)
_NOT_PHONE: Final = re.compile(
    rb"(?:19|20)\d\d([-./])[01]?\d\1[0-3]?\d\b|[0-3]?\d([-./])[0-3]?\d\2(?:19|20)\d\d\b"
    rb"|\+?\d+\.\d+$|\d{1,3}(?:\.\d{1,3}){3}$|(?:19|20)\d\d-(?:19|20)\d\d$|(?:\d[ .]){3}"
)
_NANP: Final = re.compile(rb"\(?\b\d{3}(?:\) ?|[.-])\d{3}[.-]\d{4}\b")
_PHONE_PARTS: Final = re.compile(rb"(?:\D{0,3}\d){7,15}(?!\d)")


def _phones(text: bytes, start: int, end: int) -> Iterator[Span]:
    """Numbering plans are not consulted: a number that is mistyped or newly issued is personal too."""
    number = text[start:end].partition(b"e")[0].partition(b"x")[0].rstrip()
    count = len(number.translate(None, b" ()+./-"))
    if number.isdigit() and count > 13:
        return
    if count > 15:
        found = list(_NANP.finditer(text, start, end))
        if not found and number[0] in b"+(":
            found = list(_PHONE_PARTS.finditer(text, start, end))
        yield from (Span(*match.span(), "phone") for match in found)
        return
    left = text[start - 1 : start]
    glued = (left.isalnum() and number[0] not in b"+(") or (left == b"_" and count < 9)
    if glued or text[end : end + 1].isalnum() or _NOT_PHONE.match(number):
        return
    if (
        (count > 7 and _PHONE_SHAPE.match(number))
        or _PHONE_CUE.search(before(text, start))
        or _PHONE_LABEL.match(after(text, end))
    ):
        yield Span(start + (number[0] == ord("(") and b")" not in number), end, "phone")
    elif count > 10 and (match := _NANP.search(text, start, end)):
        yield Span(*match.span(), "phone")


def _ipv4(text: bytes, start: int, end: int) -> Iterator[Span]:
    parts = text[start:end].split(b".")
    if len(parts) == 4 and all(len(part) < 4 and int(part) < 256 for part in parts):
        nobody = int(parts[0]) in (0, 127, 255)
        if not nobody and not before(text, start, 10).lower().endswith((b"version ", b"section ", b"==")):
            yield Span(start, end, "ip")


def _ipv6(text: bytes, start: int, end: int) -> Iterator[Span]:
    if text[start - 1 : start].isalnum() or text[end : end + 1].isalnum() or not 8 < end - start < 47:
        return
    written = text[start:end].decode()
    written = written if written.endswith("::") else written.rstrip(":")
    try:
        ipaddress.IPv6Address(written)
    except ValueError:
        return
    yield Span(start, start + len(written), "ip")


_MONTH: Final = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY: Final = r"\d\d?(st|nd|rd|th|\.)?"
_DATE: Final = rf"""(?i)\b(\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(19|20)\d{{6}}
    |{_DAY}[_-]?(of_)?{_MONTH}(,?[_-]?\d{{4}}|[_-]\d\d)?
    |{_MONTH}_(the_)?{_DAY}(,?_\d{{4}})?|{_MONTH},?_\d{{4}})(T[\d:]{{8}}Z?)?\b"""
_BIRTH_DATE: Final = compiled(_DATE)
_BIRTH_DATE_FIRST: Final = compiled(rf"{_DATE}_(\(|(is|was)_\w+_)(date_of_)?$")


def _birth_date(text: bytes, start: int, end: int) -> Iterator[Span]:
    if (match := _BIRTH_DATE.search(after(text, end, 64))) and match.start() < 36:
        yield Span(end + match.start(), end + match.end(), "birth_date")
    elif match := _BIRTH_DATE_FIRST.search(lead := before(text, start)):
        first = start - len(lead) + match.start()
        yield Span(first, first + _BIRTH_DATE.match(match[0]).end(), "birth_date")


CONTACTS: Final = (
    Rule(rf"\w([\w.%+-]|'\w)*{_AT}[A-Za-z\d-]+({_DOT}[A-Za-z\d-]+)*{_DOT}[A-Za-z]{{2,}}", _email),
    Rule(r"(\(?\+_?|\()?\d(([_./-]|_?\(|\)[_.-]?)?\d){6,}(_?(x|ext\.?_?)\d{1,6})?", _phones),
    Rule(r"\b\d{1,3}(\.\d+){3,}\b", _ipv4),
    Rule(r"[\da-fA-F]{0,4}(:[\da-fA-F]{0,4}){3,}(\.\d{1,3}){0,3}|[\da-fA-F]{4}::[\da-fA-F]{1,4}", _ipv6),
    Rule(
        r"(?i)birth|(\b|\x5f)(born|dob|d\.o\.b|b-?day|geboren|geburtsdatum|naissance|nacimiento)(\b|\x5f)",
        _birth_date,
    ),
)
