"""The anchors of street addresses: a street with its number, a box, a postcode, what follows "lives at"."""

import re
from collections.abc import Iterator
from typing import Final

from louver.detection.rules import Rule, Rules, compiled
from louver.detection.spans import Span
from louver.detection.words import WORDS

# The kind of an anchor that is no address by itself, as "Suite 5" is not.
PART: Final = "part"
GRAMMAR: Final = {word.encode() for word in WORDS["grammar"]} - {b"a", b"do", b"dr"}


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# Kinds of street that follow its name: the first mean little else, and the second need their capital.
_ROAD: Final = _any(
    "street st str avenue ave road rd boulevard blvd lane ln highway hwy parkway pkwy crescent terrace"
)
_WAY: Final = _any(
    """Drive Dr Way Place Pl Court Ct Square Sq Circle Close Gardens Grove Hill Park Row Mews Walk Trail Plaza
    Loop Alley Quay Parade Wharf Heights Ridge Pike Turnpike Crossing Esplanade Broadway Green Rise Cove"""
)
# Those that come before its name, those that come between it and the number, and those joined to it.
_RUE: Final = _any(
    r"""rue avenue av\.? avda\.? avenida boulevard bd chemin allee impasse quai viale piazza piazzale corso
    vicolo strada calle carrer carrera camino paseo rua travessa praca largo estrada alameda ul\.? ulica aleja
    trg jalan"""
)
_UTCA: Final = _any(
    r"strasse str\.? weg gasse platz allee u\. utca ut ter korut krt\. vei vag cesta ulica sokak caddesi"
)
_GATAN: Final = _any(
    r"""strasse str\. weg gasse platz allee damm ufer straat laan plein gracht kade dreef vej gade straede
    veien vegen gata gatan vagen katu ntie kuja braut vegur"""
)
UNIT: Final = r"(?:apt|apartment|suite|ste|flat|unit)\b\.?"
LINK: Final = _any(
    "de del della dei di da das do dos du des la las le les los el van von der den am im na nad pod upon of"
)
ABBREVIATION: Final = rf"{UNIT}|{_RUE}|{_UTCA}|st|ave|rd|dr|blvd|ln|ct|pl|sq|no|nr|fl|[a-z]"

_NUMBER: Final = r"\d{1,6}(?:-?[A-Za-z]|[-/]\d{1,4})?"
_NAME: Final = r"(?:[A-Za-z][A-Za-z'-]{0,24}\.?|\d{1,3}(?:st|nd|rd|th))"
_PROPER: Final = r"(?:[A-Z][A-Za-z'-]{0,24}\.?|\d{1,3}(?:st|nd|rd|th))"
_STATE: Final = _any(
    """A[KLRZ] C[AOT] D[CE] FL GA HI I[ADLN] K[SY] LA M[ADEINOST] N[CDEHJMVY] O[HKR] PA RI S[CD] T[NX] UT
    V[AT] W[AIVY]"""
)
_LETTERED_CODE: Final = r"[A-Z]{1,2}\d[A-Z\d]?_\d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z]_\d[A-Z]\d"
_POSTCODE: Final = rf"(?i)(\d{{4,6}}(-\d{{3,4}})?|\d{{2,3}}[_-]\d{{2,3}}|{_LETTERED_CODE})\b"
_STREET: Final = rf"""\b(
    {_NUMBER},?_({_NAME}_){{1,4}}(?i:{_ROAD})\b | {_NUMBER},?_({_PROPER}_){{1,3}}({_WAY}|{_WAY.upper()})\b
    | {_NUMBER}_([a-z]{{3,20}}_){{1,2}}(?i:{_WAY})(,|\n|_(?i:{UNIT})) | \d{{2,5}}_Broadway
    | {_NUMBER},?_(?i:{_RUE})_{_NAME} | ((?i:{_RUE})|Via|Plaza)_({_NAME}_){{0,4}}{_NAME},?_{_NUMBER}\b
    | ({_NAME}_(?i:{_UTCA})|[A-Za-z-]{{3,24}}{_GATAN})_{_NUMBER}\b)"""
_ANY_STREET, _ANY_POSTCODE = compiled(_STREET), compiled(_POSTCODE)
# A street of no known kind, which takes a cue.
NUMBERED: Final = re.compile(
    rb"""(?x)(?:\d{1,6}[a-zA-Z]?,?\ ){1,2}(?:[A-Z][\w'-]{0,30}|[a-z'.\ -]{3,40}(?:\d+|(?=[,\n])))
    |[A-Z][A-Za-z'.\ -]{3,40}\ \d{1,4}[a-z]?\b(?![:/.-]\d)"""
)
_NOT_IN_NAMES: Final = (GRAMMAR - {b"and"}) | {
    word.encode() + plural for word in WORDS["measure"] for plural in (b"", b"s")
}


def _street(text: bytes, start: int, end: int) -> Iterator[Span]:
    """A phrase such as "5 miles down the road" is none, but a shorter match within it may be."""
    words = text[start:end].split()
    if _NOT_IN_NAMES.isdisjoint(words) and words[1] not in (b"lane", b"way"):
        yield Span(start, end - (text[end - 1] in b",\n"), "address")
    elif inner := _ANY_STREET.search(text, start + len(words[0]), end):
        yield from _street(text, *inner.span())


def _before_town(text: bytes, start: int, end: int) -> Iterator[Span]:
    yield Span(start, start + len(text[start : end - 2].rstrip(b" ,>\r\n")), "address")


def _labelled(text: bytes, start: int, end: int) -> Iterator[Span]:
    yield Span(_ANY_POSTCODE.search(text, start, end).start(), end, "address")


def _corner(text: bytes, start: int, end: int) -> Iterator[Span]:
    names = text[start:end].partition(b" of ")[2]
    if not names.islower() and _NOT_IN_NAMES.isdisjoint(names.split()):
        yield Span(start, end, "address")


def _cued(text: bytes, _: int, end: int) -> Iterator[Span]:
    if (street := NUMBERED.match(text, end)) and _NOT_IN_NAMES.isdisjoint(street[0].lower().split()):
        yield Span(*street.span(), "address")


ANCHORS: Final = Rules(
    Rule(_STREET, _street),
    Rule(
        rf"""\b((?i:(p\.?_?o\.?_?box|post_?box|postfach|postbus)_\#?\d+ | (psc|cmr|unit)_\d+,?_box_\d+
        | (us(s|ns|nv|cgc)_\w+\s)?[adf]po,?_a[aep]_\d{{5}} | (apt\.?|apartment)_?\#?\d{{1,5}}[a-z]?)
        | ({_PROPER}_){{0,2}}{_PROPER},?_{_STATE},?__?\d{{5}}(-\d{{4}})? | {_LETTERED_CODE})\b""",
        "address",
    ),
    Rule(r"(?i)\b(suite|ste\.?|flat|unit)_?\#?\d{1,5}[a-z]?\b", PART),
    # A name between two numbers and then a town, or a name and its number and then a postcode.
    Rule(
        rf"""\b(\d{{2,6}}_({_PROPER}_({LINK}_)?){{1,4}}\d{{1,4}}\.?(,_|_?\r?\n[_>]*)
        | {_PROPER}_\d{{1,4}}[a-z]?,?\s\d{{4,5}}_)[A-Z][A-Za-z]""",
        _before_town,
    ),
    Rule(rf"""(?i)\b(zip|(zip|post|postal)[_\x5f]?code)("?_?[:=]|_is)?_?"?{_POSTCODE}""", _labelled),
    Rule(r"\b([Tt]he_)?([Cc]orner|[Ii]ntersection)_of_([\w.'-]+_){1,6}(and|&)_\w+", _corner),
    Rule(
        r"""(?i)\b(address(es)?("?_?[:=]|_is:?|_to|_was|_with) | (lived?|lives|living)_in | (is|are)_at
        | (live[sd]?|living|reside[sd]?|located|situated|staying|arrived?)_(at|on)
        | (move[sd]?|ship|shipped|deliver|delivered|mail|send|sent|return)(_\w+){0,3}_to)\s{1,4}"?""",
        _cued,
    ),
)
