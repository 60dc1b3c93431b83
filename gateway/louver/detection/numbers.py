"""Cards, IBANs and national ids: by checksum where the shape is telling, and else by a cue word."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Final

from stdnum import iban, numdb

from louver.detection.rules import Rule, after, before, compiled
from louver.detection.spans import Span

_DIGITS: Final = re.compile(rb"\d+")
_HEX: Final = b"0123456789abcdefABCDEF"
_DOUBLED: Final = bytes.maketrans(b"0123456789", b"0246813579")
_ISSUED: Final = re.compile(rb"[3-6]|2(?:[2-7]\d{14}$|131\d{11}$)|1800\d{11}$|8[12]\d{14}$|9792")
_CARD_CUE: Final = compiled(r"(?i)card|\b(cc|ccn|pan|visa|amex|maestro|credit|debit|karte|carte|tarjeta)\b")


def _luhn(digits: bytes) -> bool:
    """python-stdnum's takes ten times as long, and every long number comes here."""
    return (sum(digits[::-2]) + sum(digits[-2::-2].translate(_DOUBLED)) - 48 * len(digits)) % 10 == 0


def _cards(text: bytes, start: int, end: int) -> Iterator[Span]:
    """A run of digits may hold several cards, or a card between an order number and an expiry date."""
    whole = text[start:end].translate(None, b" ./_-\t\r\n")
    if len(whole) < 20 and not _inside_something(text, start, end):
        issued, sound = len(whole) > 12 and _ISSUED.match(whole), _luhn(whole)
        if issued and sound and len(whole) == end - start:
            yield Span(start, end, "card")
            return
        # A mistyped card gives away nearly as much as a right one.
        if (sound or (issued and len(whole) in (15, 16))) and _CARD_CUE.search(before(text, start)):
            yield Span(start, end, "card")
            return
    groups = [group.span() for group in _DIGITS.finditer(text, start, end)]
    for index, (first, stop) in enumerate(groups):
        if _inside_something(text, first, stop):
            continue
        digits, best = b"", 0
        singly = stop - first == 1
        for left, right in groups[index : index + 19]:
            digits += text[left:right]
            if len(digits) > 19 or (singly and right - left > 1):
                break
            expiry = best and right - left < 3 and not singly
            if len(digits) > 12 and not expiry and _ISSUED.match(digits) and _luhn(digits):
                best = right
            if right - left < 4 and not singly:
                break
        if best:
            yield Span(first, best, "card")


def _inside_something(text: bytes, start: int, end: int) -> bool:
    """Whether these digits are a fraction's, or part of a hash."""
    if end - start < 12:
        return False
    left, right = before(text, start, 16), after(text, end, 16)
    hexadecimal = len(left) - len(left.rstrip(_HEX)) + len(right) - len(right.lstrip(_HEX))
    return hexadecimal > 11 or (left[-1:] == b"." and left[-2:-1].isdigit())


@cache
def _iban_length(country: str) -> int:
    layout = numdb.get("iban").info(country)[0][1].get("bban")
    return 4 + sum(map(int, re.findall(r"\d+", layout))) if layout else 0


def _ibans(text: bytes, start: int, end: int) -> Iterator[Span]:
    length = _iban_length(text[start : start + 2].decode().upper())
    if length and (match := re.compile(rb"\w(?:[ -]?[^\W_]){%d}\b" % (length - 1)).match(text, start)):
        compact = match[0].translate(None, b" -").decode()
        if b"iban" in before(text, start).lower() or iban.is_valid(compact, check_country=False):
            yield Span(start, match.end(), "iban")


# By the name of its scheme in python-stdnum, the shape in which an id is written.
_SCHEMES: Final = {
    "us.ssn": r"\d{3}_\d\d_\d{4}",
    "ca.sin": r"\d{3}[_-]\d{3}[_-]\d{3}",
    "br.cpf": r"\d{3}\.\d{3}\.\d{3}-\d\d",
    "in_.aadhaar": r"[2-9]\d{3}_\d{4}_\d{4}",
    "it.codicefiscale": r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "fr.nir": r"[12]_\d\d_\d\d_\d[\dAB]_\d{3}_\d{3}_\d\d",
    "se.personnummer": r"(19|20)?\d{6}[-+]\d{4}",
    "fi.hetu": r"\d{6}[-+A]\d{3}[\dA-Y]",
    "ch.ssn": r"756\.\d{4}\.\d{4}\.\d\d",
    "be.nn": r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d",
    "cn.ric": r"[1-8]\d{5}(19|20)\d{9}[\dX]",
    "kr.rrn": r"\d{6}-[1-4]\d{6}",
    "in_.pan": r"[A-Z]{5}\d{4}[A-Z]",
    "mx.curp": r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",
    "es.dni": r"\d{8}-?[A-Z]",
    "es.nie": r"[XYZ]-?\d{7}-?[A-Z]",
}
_SHAPES: Final = {scheme: re.compile(shape.replace("_", " ")) for scheme, shape in _SCHEMES.items()}


def _checked_id(text: bytes, start: int, end: int) -> Iterator[Span]:
    number = text[start:end].decode().upper()
    schemes = (import_module(f"stdnum.{name}") for name, shape in _SHAPES.items() if shape.fullmatch(number))
    if _whole(text, start, end) and any(scheme.is_valid(number.replace(" ", "")) for scheme in schemes):
        yield Span(start, end, "national_id")


def _whole(text: bytes, start: int, end: int) -> bool:
    """Not a few groups out of a longer number."""
    left, right = text[max(start - 2, 0) : start], text[end : end + 2]
    return not (re.fullmatch(rb"\d[-. ]", left) or re.fullmatch(rb"[-. ]\d", right))


_ID_CUE: Final = r"""(?i)(\b|\x5f)(
    ssn|ss\#|social[_\x5f]?(security|insurance)
    |(national|tax|taxpayer|personal|citizen|state)[_\x5f]?(id|identity|identification|insurance)
    |passport|driv(er'?s?'?|ing)[_\x5f]?licen[cs]e|identity_card|id_card|nhs|nino|itin|aadhaa?r|cpf|dni|nie|bsn
    |pesel|nric|curp|personnummer|steuer-?id|codice_fiscale|medicare|(?-i:SIN|TIN|TFN|NIN|DL)
    )((\x5f|\b)[^\d\x00\n]{0,28})?\b([a-z]{1,5}-?)?\d([_./-]?\d|-?[a-z]{1,4}\d|[a-z]{1,2}\b){4,20}"""
_ID_VALUE: Final = re.compile(rb"(?i)\b(?:[a-z]{1,5}-?)?\d.*")


def _cued_id(text: bytes, start: int, end: int) -> Iterator[Span]:
    value = _ID_VALUE.search(text, start, end)
    if value and len(value[0]) >= 6 and not re.fullmatch(rb"\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d+", value[0]):
        yield Span(value.start(), end, "national_id")


CARDS: Final = Rule(r"\d(([_.\t/\x5f-]|__|_-_|\r?\n)?\d){11,}", _cards)
IBANS: Final = Rule(r"\b[A-Za-z]{2}\d\d[_-]?[A-Za-z\d]{4}", _ibans)
NATIONAL_IDS: Final = (
    # The United States' number has no checksum, and its shape is used for little else.
    Rule(r"\b\d{3}-\d\d-\d{4}\b", "national_id"),
    Rule(r"(?i)\b[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](\d{6}|_\d\d_\d\d_\d\d_)[A-D]\b", "national_id"),
    Rule(rf"(?i)\b({'|'.join(_SCHEMES.values())})\b", _checked_id),
    Rule(_ID_CUE, _cued_id),
)
