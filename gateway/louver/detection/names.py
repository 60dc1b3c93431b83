"""Names and places.

The model costs a thousand times what a pattern does, so it gets only what is in doubt. A phrase that
is plainly a name (Greta Lindqvist, Mr Okoro) or plainly not is settled by its words and the words
before it. For the rest the model reads a few words on each side, with missing capitals restored.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Final, NamedTuple

from louver.detection.model import Chances, Model, Window
from louver.detection.phrases import Word, phrases
from louver.detection.rules import BREAK
from louver.detection.spans import Span
from louver.detection.vocabulary import Sort, Vocabulary

_IS: Final = r"""(?:["']?\s?[:=]\s{0,4}["']?|\s(?:is|was)\s|'s\s)"""
# What follows these is a name, whatever it looks like.
_INTRODUCED: Final = re.compile(
    rf"""(?ix)(?:\b(?:mrs?|mx|dr|prof|herr|frau|mme|sra)\.?\ |(?<!\d\ )\bms\.\ ?|(?-i:\b(?:Ms|Miss)\ )
    |(?:\b(?:my|his|her)\ |(?:first|last|given|family|middle|maiden|full|sur)[\ _-]?)name{_IS})\Z"""
)
# What follows these often is a name or a place.
_HINTED: Final = re.compile(
    rf"""(?ix)(?:(?:name|author|customer|patient|owner|contact|user|from|to|cc|attn|city|town|by)(?:{_IS}|\?\s)
    |\b(?:i'?m|i\ am|this\ is|it's|dear|hi|hello|hey|thanks|regards|sincerely|cheers|named|called|call\ me|ask|tell
    |met|meet|says|said|wife|husband|son|daughter|friend|colleague|brother|sister|boss|lives?\ in),?\s{{1,2}})\Z"""
)
_DETERMINED: Final = re.compile(
    r"(?i)(?:\b(?:an?|the|this|that|its|your|each|any|no|of\ the)\ |[=*+|&(\[{<>#-]\ ?)\Z"
)
_OPERATOR: Final = re.compile(r" ?[=*+|<>{}\[\]);]|-[a-z]")
_COMPANY: Final = re.compile(r"(?i),? (?:inc|ltd|llc|llp|plc|gmbh|corp|corporation|technologies|software)\b")
_TOKENS: Final = re.compile(r"[^\W_]+|[^\s_]|\n")
_BEFORE, _AFTER = 3, 2
_NAMELIKE: Final = (Sort.PERSON, Sort.UNKNOWN, Sort.LIKELY, Sort.EITHER, Sort.DERIVED, Sort.PLACE)
_RARE: Final = (Sort.PERSON, Sort.UNKNOWN, Sort.LIKELY, Sort.PLACE)


class _Doubt(NamedTuple):
    words: list[Word]
    bar: float  # the chance of being a name or a place at which a word is masked


def find(text: str, taken: Sequence[Span], model: Model, deadline: float) -> list[Span]:
    found: list[Span] = []
    doubts: list[_Doubt] = []
    left: list[list[Word]] = []
    for phrase in phrases(text, taken, model.vocabulary):
        left.append(phrase)
        verdict = _judged(text, phrase)
        if isinstance(verdict, _Doubt):
            doubts.append(verdict)
        elif verdict:
            found.append(verdict)
    windows = [_window(text, doubt.words, model.vocabulary) for doubt in doubts]
    for doubt, chances in zip(doubts, model.chances(windows, deadline), strict=True):
        found += _decided(doubt, chances)
    return found + list(_repeated(text, left, found))


def _judged(text: str, phrase: list[Word]) -> Span | _Doubt | None:
    words = _trimmed(phrase)
    if not words:
        return None
    if any(word.in_code for word in words) and not (
        len(words) > 1 and " " in text[words[0].end : words[-1].start]
    ):
        return _in_code(words)
    start, end = words[0].start, words[-1].end
    lead = text[max(start - 24, 0) : start].rpartition(BREAK)[2]
    parts = [word for word in words if not word.link]
    sorts = {word.sort for word in parts}
    capitals = all(word.capital for word in parts)
    whole = Span(start, end, "name")
    if _INTRODUCED.search(lead) and (sorts.issubset(_NAMELIKE) or (capitals and len(parts) < 4)):
        return whole
    hinted = bool(_HINTED.search(lead))
    if max(parts[0].text) > "\u036f":
        return whole if _foreign_name(text, words, lead, hinted) else None
    if sorts == {Sort.PLACE}:
        return Span(start, end, "place")
    if sorts.issubset(_NAMELIKE) and not _COMPANY.match(text, end):
        if Sort.PERSON in sorts and (capitals or len(parts) > 1 or end - start > 3):
            return whole
        if capitals and len(words) > 1 and not sorts.isdisjoint(_RARE) and not text[start:end].isupper():
            return whole
    return _doubted(text, words, lead, hinted)


def _trimmed(phrase: list[Word]) -> list[Word]:
    """Without links that link nothing, and without "will" in "Ann will"."""
    capitals = any(word.capital and word.sort in _RARE for word in phrase)
    kept = [
        index
        for index, word in enumerate(phrase)
        if not word.link and (word.capital or word.in_code or not capitals or word.sort is Sort.PERSON)
    ]
    if not kept:
        return []
    first, last = kept[0], kept[-1]
    while (
        first and phrase[first - 1].link and (phrase[first - 1].capital or phrase[first - 1].text in _LEADING)
    ):
        first -= 1
    while last > first and phrase[last].text in ("will", "may"):
        last -= 1
    if last + 1 < len(phrase) and phrase[last + 1].link and phrase[last + 1].capital:
        last += 1
    return phrase[first : last + 1]


_LEADING: Final = ("van", "von", "de", "der", "den", "al", "el", "da", "di", "la", "le", "san")


def _in_code(words: list[Word]) -> Span | None:
    """In an identifier or a path only a well-known name counts, with the rare words beside it."""
    for rare, group in groupby(words, lambda word: word.sort in _RARE):
        run = list(group)
        if rare and any(word.sort is Sort.PERSON and len(word.text) > 3 for word in run):
            return Span(run[0].start, run[-1].end, "name")
    return None


def _foreign_name(text: str, words: list[Word], lead: str, hinted: bool) -> bool:
    """The model cannot read other scripts. A few such words amid Latin ones are taken for a name."""
    around = lead[-6:] + text[words[-1].end : words[-1].end + 6].partition(BREAK)[0]
    island = not any(letter.isalpha() and letter > "\u036f" for letter in around)
    if words[0].capital:
        return island or len(words) > 1
    return island and len(words) < 4 and (hinted or (words[0].text.islower() and len(words[0].text) > 3))


def _doubted(text: str, words: list[Word], lead: str, hinted: bool) -> _Doubt | None:
    sorts = {word.sort for word in words if not word.link}
    written = text[words[0].start : words[-1].end]
    lone = len(words) == 1
    if sorts.isdisjoint(_NAMELIKE):
        # United Kingdom and New Year are told apart by the model; a heading's words are not worth it.
        return (
            _Doubt(words, 0.8)
            if 1 < len(words) < 4 and written.istitle() or (hinted and written.istitle())
            else None
        )
    if hinted:
        return _Doubt(words, 0.3 if sorts != {Sort.EITHER} else 0.7)
    if written.isupper():
        return _Doubt(words, 0.5) if len(written) > 4 and not sorts.isdisjoint(_RARE) else None
    if not written.islower():
        return _Doubt(words, 0.15 if not sorts.isdisjoint(_RARE) else 0.6)
    if sorts == {Sort.EITHER}:
        return None if lone or _DETERMINED.search(lead) else _Doubt(words, 0.95)
    if lone and (len(written) < 4 or _DETERMINED.search(lead) or _OPERATOR.match(text, words[-1].end)):
        return None
    return _Doubt(words, 0.6)


def _window(text: str, words: list[Word], vocabulary: Vocabulary) -> Window:
    start, end = words[0].start, words[-1].end
    lead = _TOKENS.findall(text[max(start - 40, 0) : start].rpartition(BREAK)[2])[-_BEFORE:]
    trail = _TOKENS.findall(text[end : end + 40].partition(BREAK)[0])[:_AFTER]

    def context(tokens: list[str]) -> list[int]:
        return [vocabulary.pieces(_cased(token, vocabulary))[0] for token in tokens]

    window = Window([vocabulary.opening, *context(lead)], [])
    for word in words:
        window.asked.append(len(window.pieces))
        small = word.link and len(word.text) > 1
        mixed = word.capital and not word.text.isupper()
        window.pieces.extend(vocabulary.pieces(word.text if small or mixed else word.text.capitalize()))
    window.pieces.extend([*context(trail), vocabulary.closing])
    return window


def _cased(token: str, vocabulary: Vocabulary) -> str:
    if token == "\n":
        return "."
    proper = token == "i" or vocabulary.sort(token) in (Sort.PERSON, Sort.PLACE, Sort.OTHER)
    return token.capitalize() if proper else token.lower() if token[1:].isupper() else token


def _decided(doubt: _Doubt, chances: list[Chances]) -> Iterator[Span]:
    """A word that the model marks brings along the rare words and links beside it."""
    marked = {
        word: chance
        for word, chance in zip(doubt.words, chances, strict=True)
        if word.sort is Sort.PERSON or (not word.link and chance.person + chance.place > doubt.bar)
    }
    for joins, group in groupby(doubt.words, lambda word: word in marked or word.link or word.sort in _RARE):
        run = list(group)
        if joins and (own := [marked[word] for word in run if word in marked]):
            run = _trimmed(run) or run
            place = sum(chance.place - chance.person for chance in own) > 0
            yield Span(run[0].start, run[-1].end, "place" if place else "name")


def _repeated(text: str, every: list[list[Word]], found: list[Span]) -> Iterator[Span]:
    """A word that is part of a name once is one wherever its text has it."""
    breaks = [match.start() for match in re.finditer(BREAK, text)]
    kinds = {
        (bisect(breaks, span.start), token): span.kind
        for span in found
        for token in _TOKENS.findall(text[span.start : span.end])
    }
    for phrase in every:
        which = bisect(breaks, phrase[0].start)
        for word in phrase:
            telling = word.sort in _RARE or (word.capital and word.sort in _NAMELIKE)
            if telling and not word.link and not word.in_code and (kind := kinds.get((which, word.text))):
                yield Span(word.start, word.end, kind)
