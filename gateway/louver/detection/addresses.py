"""Street addresses, whole: from the house number through the unit, town and postcode.

An address grows from its anchor over what looks like more of it, for a bounded distance each way.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from typing import Final

from louver.detection.spans import Span
from louver.detection.streets import ABBREVIATION, ANCHORS, GRAMMAR, LINK, NUMBERED, PART, UNIT

_REACH: Final = 160
# A gap, a number or a word that is neither a label nor part of something else, and a full stop.
_TOKEN: Final = re.compile(
    rb"""(?x)([ ,\t\r\n>]{1,12})((?:\#\ ?)?\d{1,6}(?:[-/]\d{1,4}|[A-Za-z]{1,2}\d?)?
    |\(?[A-Za-z][\w'-]{0,30}\)?)
    (?![\w@:%/=(]|[.-]\w)(\.?)"""
)
_ABBREVIATION: Final = re.compile(f"(?i){ABBREVIATION}".encode())
_LINK: Final = re.compile(LINK.encode())
_ZIP: Final = re.compile(rb" \d{5}\b")
_MORE: Final = re.compile(rf"(?i)\.(?:,| ?\r?\n[ >,]| \d| {UNIT})".encode())
# These two read backwards from the anchor: more of the street's name, if a number stands before it; a unit.
_NUMBER_BEFORE: Final = re.compile(
    rb"(?:[ ,\r\n>]{1,5}(?:\.?[A-Za-z'-]{1,25} ){0,5}?[a-zA-Z]?\d{1,6}(?![\w:/$-]|[.,]\d)){1,3}"
)
_UNIT_BEFORE: Final = re.compile(rb"(?i)#? \.?(?:tpa|tnemtrapa|etius|talf|tinu)\b")


def find(text: bytes, taken: Sequence[Span]) -> Iterator[Span]:
    """An address stops short of the sorted `taken` spans, such as the phone number on its next line."""
    # A unit's number and a house's, side by side, pass for a phone number.
    fences = [span for span in taken if span.kind != "phone" or not NUMBERED.match(text, span.start)]
    starts = [span.start for span in fences]
    reached = 0
    for start, end, kind in sorted(ANCHORS.find(text)):
        if end <= reached:
            continue
        index = bisect(starts, start)
        floor = max(start - _REACH, fences[index - 1].end if index else 0)
        ceiling = min(end + _REACH, starts[index] if index < len(starts) else len(text))
        if floor > start:
            continue
        small = text[start:end].islower()
        first = start - _grown_back(text[max(floor, reached) : start], small)
        if kind != PART or first < start:
            reached = _grown(text, end, ceiling, small)
            yield Span(first, reached, "address")


def _grown_back(lead: bytes, small: bool) -> int:
    """How much of the end of `lead` belongs. `small` says that the writer uses no capitals."""
    backwards, length = lead[::-1], 0
    if match := _NUMBER_BEFORE.match(backwards):
        rest = lead[-match.end() :]
        for word in reversed(rest.replace(b",", b" ").replace(b">", b" ").split()):
            rest = rest[: rest.rindex(word)]
            if word[:1].isdigit():
                length = match.end() - len(rest)
            elif word in GRAMMAR or (word.islower() and not small and not _joins(word)):
                break
    unit = _UNIT_BEFORE.match(backwards, length)
    return unit.end() if unit else length


def _grown(text: bytes, end: int, ceiling: int, small: bool) -> int:
    at = end + (text[end : end + 1] == b"." and _goes_on(text, end))
    words, complete = 0, False
    while (token := _TOKEN.match(text, at, ceiling + 2)) and (stop := token.end(2)) <= ceiling:
        gap, word, dot = token.groups()
        number = word.isdigit()
        # The next line of a list or a table is another address.
        if complete and number and b"\n" in gap:
            break
        complete = complete or gap == b"," or (number and len(word) > 4)
        words = words + 1 if gap == b" " and not number else 1
        lower = word.islower() and word[0] > ord("9")
        link = lower and _LINK.fullmatch(word)
        if not link and not number:
            grammar = word.lower() in GRAMMAR
            state = grammar and len(word) == 2 and (word.isupper() or _ZIP.match(text, stop))
            if words > 5 or (grammar and not state) or (lower and not small and not _joins(word)):
                break
        at, end = token.end(), end if link else stop
        if dot and not _goes_on(text, stop):
            break
    return end


def _joins(word: bytes) -> bool:
    """Whether an address with capitals may still have this word in small letters."""
    return bool(_LINK.fullmatch(word) or _ABBREVIATION.fullmatch(word) or word.endswith(b"."))


def _goes_on(text: bytes, dot: int) -> bool:
    """Whether the full stop here ends an abbreviation or an ordinal, and not the sentence."""
    word = text[max(dot - 8, 0) : dot].rpartition(b" ")[2]
    shortened = (word.isdigit() and len(word) < 4) or _ABBREVIATION.fullmatch(word)
    return bool(
        _MORE.match(text, dot) or (shortened and text.startswith(b".\n", dot)) or word in (b"St", b"Mt")
    )
