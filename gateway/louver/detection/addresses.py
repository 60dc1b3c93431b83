"""Street addresses, whole: from the house number through the unit, town and postcode.

RE2 finds an anchor, which is a street with its number, a unit, a box, or a phrase such as "lives at".
The address then grows from the anchor over what looks like more of it, for a bounded distance.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import Final

from louver.detection.rules import compiled
from louver.detection.spans import Span
from louver.detection.words import WORDS


def _any(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


# Kinds of street that follow its name: the first mean little else, and the second need their capital.
_ROAD: Final = _any(
    "street st avenue ave road rd boulevard blvd lane ln highway hwy parkway pkwy crescent terrace str"
)
_WAY: Final = _any(
    "Drive Dr Way Place Pl Court Ct Square Sq Circle Close Gardens Grove Hill Park Row Mews Walk Trail Plaza Loop"
    " Alley Quay Parade Wharf Heights Ridge Pike Turnpike Crossing Esplanade Broadway Green Rise View Cove"
)
# Those that come before its name, those that come between it and the number, and those joined to it.
_RUE: Final = _any(
    r"rue avenue av\.? avda\.? avenida boulevard bd chemin allee impasse quai viale piazza piazzale corso vicolo"
    r" strada calle carrer carrera camino paseo rua travessa praca largo estrada alameda ul\.? ulica aleja trg jalan"
)
_UTCA: Final = _any(
    r"strasse str\.? weg gasse platz allee u\. utca ut ter korut krt\. rkp\. gate vei vag cesta ulica sokak caddesi"
)
_GATAN: Final = _any(
    r"strasse str\. weg gasse platz allee damm ufer straat laan plein gracht kade dreef vej gade straede veien"
    " vegen gata gatan vagen grand katu tie kuja braut vegur"
)
_UNIT: Final = r"(?:apt|apartment|suite|ste|flat|unit)\b\.?"
_NUMBER: Final = r"\d{1,6}(?:-?[A-Za-z]|[-/]\d{1,4})?"
_NAME: Final = r"(?:[A-Za-z][A-Za-z'-]{0,24}\.?|\d{1,3}(?:st|nd|rd|th))"
_PROPER: Final = r"(?:[A-Z][A-Za-z'-]{0,24}\.?|\d{1,3}(?:st|nd|rd|th))"
_STATE: Final = _any(
    "A[BKLRZ] BC C[AOT] D[CE] FL GA HI I[ADLN] K[SY] LA M[ABDEINOST] N[BCDEHJMSVY] O[HKNR] PA QC RI S[CDK] T[NX] UT"
    " V[AT] W[AIVY]"
)
_POSTCODE: Final = r"[A-Z]{1,2}\d[A-Z\d]?_\d[ABD-HJLNP-UW-Z]{2}|[A-Z]\d[A-Z]_\d[A-Z]\d"

_STREETS: Final = compiled(
    rf"""\b(?:{_NUMBER},?_(?:{_NAME}_){{1,4}}(?i:{_ROAD})\b|{_NUMBER},?_(?:{_PROPER}_){{1,3}}(?:{_WAY}|{_WAY.upper()})\b
    |{_NUMBER}_(?:[a-z]{{3,20}}_){{1,2}}(?i:{_WAY})(?:,|\n|_(?i:{_UNIT}))|\d{{2,5}}_Broadway
    |{_NUMBER},?_(?i:{_RUE}|Via)_{_NAME}|(?:(?i:{_RUE})|Via|Plaza)_(?:{_NAME}_){{0,4}}{_NAME},?_{_NUMBER}\b
    |(?:{_NAME}_(?i:{_UTCA})|[A-Za-z-]{{3,24}}{_GATAN})_{_NUMBER}\b)"""
)
_PARTS: Final = compiled(
    rf"""\b(?:(?i:(?:p\.?_?o\.?_?box|post_?box|postfach|postbus)_\#?\d+|(?:psc|cmr|unit)_\d+,?_box_\d+
    |(?:us(?:s|ns|nv|cgc)_\w+\s)?[adf]po,?_a[aep]_\d{{5}}|{_UNIT}_?\#?\d{{1,5}}[a-z]?)
    |(?:{_PROPER}_){{0,2}}{_PROPER},?_{_STATE},?__?\d{{5}}(?:-\d{{4}})?|{_POSTCODE})\b"""
)
_CUES: Final = compiled(
    r"""(?i)\b(?:address(?:es)?(?:"?_?[:=]|_is:?|_to|_was|_with)?|(?:live[sd]?|living|reside[sd]?|located|situated|staying|arrived?|is|are)_(?:at|on)
    |(?:lived?|lives|living)_in|(?:move[sd]?|ship|shipped|deliver|delivered|mail|send|sent|return|taxi)(?:_\w+){0,3}_to)\s{1,4}"?"""
)

_GRAMMAR: Final = {word.encode() for word in WORDS["grammar"]} - {b"a", b"do", b"dr"}
_LINK: Final = _any(
    "de del della dei di da das do dos du des la las le les los el van von der den am an im na nad pod u v z y upon of"
)
_TOKEN: Final = re.compile(
    rb"([ ,\t\r\n>]{0,12})(#? ?\d{1,6}(?:[-/]\d{1,4}|[A-Za-z]{1,2}\d?)?|\(?[A-Za-z][\w'-]{0,30}\)?)(?![\w@:%/=(]|[.-]\w)(\.?)"
)
_SHORT: Final = re.compile(
    rf"(?i){_UNIT}|{_RUE}|{_UTCA}|st|ave|rd|dr|blvd|ln|ct|pl|sq|no|nr|fl|[a-z]".encode()
)
_LINKS: Final = re.compile(_LINK.encode())
_ZIP: Final = re.compile(rb" \d{5}\b")
_UNIT_BEFORE: Final = re.compile(rf"(?i)\b{_UNIT} #?$".encode())
_UNITS: Final = re.compile(f"(?i){_UNIT}".encode())
# Read backwards from the anchor: more of the street's name, if a number stands before it.
_BACK: Final = re.compile(
    rb"(?:[ ,\r\n>]{1,5}(?:(?:\.?[A-Za-z'-]{1,25} ){0,5}?)[a-zA-Z]?\d{1,6}(?![\w:/$-]|[.,]\d)){1,3}"
)
_NUMBERED: Final = re.compile(
    rb"(?:\d{1,6}[a-zA-Z]?,? ){1,2}(?:[A-Z]|[a-z'. -]{3,40}(?:\d|[,\n]))|[A-Z][A-Za-z'. -]{3,40} \d{1,4}[a-z]?\b(?![:/.-]\d)"
)
_TWO_NUMBERS: Final = compiled(
    rf"\b(?:\d{{2,6}}_(?:{_PROPER}_(?:{_LINK}_)?){{1,4}}\d{{1,4}}\.?(?:,?_|_?\r?\n[_>]*)|{_PROPER}_\d{{1,4}}[a-z]?,?\s\d{{4,5}}_)[A-Z][A-Za-z]"
)
_POSTCODE_VALUE: Final = compiled(rf"(?i)(?:\d{{4,6}}(?:-\d{{3,4}})?|\d{{2,3}}[_-]\d{{2,3}}|{_POSTCODE})\b")
_LABELLED: Final = compiled(
    rf"""(?i)\b(?:zip|(?:zip|post|postal)[_\x5f]?code)(?:"?_?[:=]|_is)?_?"?(?:\d{{4,6}}(?:-\d{{3,4}})?|\d{{2,3}}[_-]\d{{2,3}}|{_POSTCODE})\b"""
)
_CORNER: Final = compiled(r"(?i)\b(?:the_)?(?:corner|intersection)_of_(?:[\w.'-]+_){1,6}(?:and|&)_\w+")
_MEASURES: Final = re.compile(
    rb"(?i)\b(?:miles?|km|minutes?|hours?|days?|years?|percent|bytes?|bits?|lines?|times|[km]b)\b"
)
_REACH: Final = 160


def find(text: bytes, taken: Sequence[Span]) -> Iterator[Span]:
    """An address stops short of the `taken` spans, such as the phone number on its next line."""
    fences = [span for span in taken if span.kind != "phone" or not _NUMBERED.match(text, span.start)]
    starts = [span.start for span in fences]
    reached = 0
    for start, end, sure in sorted(_anchors(text)):
        if end <= reached:
            continue
        index = bisect(starts, start)
        floor = max(start - _REACH, fences[index - 1].end if index else 0)
        ceiling = min(end + _REACH, starts[index] if index < len(starts) else len(text))
        if floor > start:
            continue
        first = _grown_back(text, start, floor)
        last = _grown(text, end, ceiling, small=text[start:end].islower())
        if sure or first < start or start <= reached + 4 and reached:
            reached = last
            yield Span(first, last, "address")


def _anchors(text: bytes) -> Iterator[tuple[int, int, bool]]:
    """Each with whether it is an address by itself, as "Suite 5" is not."""
    for match in _STREETS.finditer(text):
        start, end = match.span()
        words = text[start:end].split()
        if _GRAMMAR.isdisjoint(words) and not _MEASURES.search(text, start, end):
            yield start, end - (text[end - 1] in b",\n"), True
        elif inner := _STREETS.search(text, start + len(words[0]), end):
            if _GRAMMAR.isdisjoint(inner[0].split()) and not _MEASURES.search(inner[0]):
                yield *inner.span(), True
    for match in _PARTS.finditer(text):
        start, end = match.span()
        yield start, end, not _UNITS.match(text, start) or text[start] in b"aA" or end - start > 16
    for match in _TWO_NUMBERS.finditer(text):
        start, end = match.span()
        yield start, start + len(text[start : end - 2].rstrip(b" ,>\r\n")), True
    for match in _LABELLED.finditer(text):
        yield match.start() + _POSTCODE_VALUE.search(match[0]).start(), match.end(), True
    for match in _CORNER.finditer(text):
        if not match[0].islower() and _GRAMMAR.isdisjoint(set(match[0].split()) - {b"the", b"of", b"and"}):
            yield *match.span(), True
    for match in _CUES.finditer(text):
        if found := _NUMBERED.match(text, match.end()):
            words = found[0].split()
            if _GRAMMAR.isdisjoint(set(words) - {b"and"}) and not _MEASURES.search(found[0]):
                yield found.start(), found.start() + len(found[0].rstrip(b" ,\n")), True


def _grown_back(text: bytes, start: int, floor: int) -> int:
    backwards = text[floor:start][::-1]
    if not (match := _BACK.match(backwards)):
        return start
    words = match[0][::-1].replace(b",", b" ").split()
    small = text[start : start + 30].islower()
    while any(
        word in _GRAMMAR or not (small or not word.islower() or _LINKS.fullmatch(word) or word.endswith(b"."))
        for word in words
    ):
        words = words[1:]
    while words and not words[0][:1].isdigit():
        words = words[1:]
    if not words:
        return start
    first = text.index(words[0], start - match.end())
    unit = _UNIT_BEFORE.search(text, max(first - 12, floor), first)
    return unit.start() if unit else first


def _grown(text: bytes, end: int, ceiling: int, small: bool) -> int:
    """`small` says that the writer uses no capitals, so any word but one of grammar may belong."""
    if text.startswith(b".", end) and _TOKEN.match(text, end + 1) and _goes_on(text, end):
        at = end + 1
    elif text[end : end + 1].isalpha():
        at = end = end + len(re.match(rb"[\w'-]*", text[end : end + 30])[0])
    else:
        at = end
    words = 0
    while (token := _TOKEN.match(text, at)) and token.end(2) <= ceiling:
        gap, word, dot = token.groups()
        lower = word.islower() and word[:1].isalpha()
        words = words + 1 if gap == b" " and not word.isdigit() else 1
        state = len(word) == 2 and (word.isupper() or _ZIP.match(text, token.end(2)))
        if word.lower() in _GRAMMAR and not state and not _LINKS.fullmatch(word):
            break
        if lower and not small and not (_LINKS.fullmatch(word) or _SHORT.fullmatch(word) or word == b"nan"):
            break
        if words > 5:
            break
        at = token.end()
        if not (lower and _LINKS.fullmatch(word)):
            end = token.end(2)
        if dot and not _goes_on(text, token.end(2)):
            break
    return end


def _goes_on(text: bytes, dot: int) -> bool:
    """Whether the full stop here ends an abbreviation or an ordinal, and not the sentence."""
    if re.match(rb"\.(?:,| ?\r?\n[ >,]| \d| (?i:apt|suite|unit|flat)\b)", text[dot : dot + 8]):
        return True
    word = text[max(dot - 8, 0) : dot].split()[-1]
    return (
        text.startswith(b".\n", dot)
        and (word.isdigit() and len(word) < 4 or bool(_SHORT.fullmatch(word)))
        or word in (b"St", b"Mt", b"Ft")
    )
