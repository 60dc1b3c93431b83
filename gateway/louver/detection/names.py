"""Finds names and places.

The model costs a thousand times what a pattern does, so it gets only what is in doubt. A phrase that
is plainly a name (Greta Lindqvist, Mr Okoro) or plainly not is settled by its words and the words
before it. For the rest the model reads a few words on each side, with missing capitals restored.
"""

import re
from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile
from typing import Final, NamedTuple

from louver.detection import cues
from louver.detection.model import Chances, Model, Window
from louver.detection.phrases import Word, phrases
from louver.detection.rules import BREAK
from louver.detection.spans import Span
from louver.detection.vocabulary import Sort, Vocabulary
from louver.detection.words import WORDS

_TOKENS: Final = re.compile(r"[^\W_]+|[^\s_]|\n")
# Words of context on each side. A word that is masked unless the model is sure of the opposite needs fewer.
_CONTEXT, _LITTLE_CONTEXT = (3, 2), (2, 1)
_LOWEST_BAR: Final = 0.03
_RARE: Final = frozenset({Sort.PERSON, Sort.PLACE, Sort.LIKELY, Sort.UNKNOWN})
_NAMELIKE: Final = _RARE | {Sort.EITHER, Sort.DERIVED}
_SAINTS: Final = ("san", "santa", "sao", "los", "las")
_LEADING: Final = ("van", "von", "de", "der", "den", "al", "el", "da", "di", "la", "le", "san")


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
        if isinstance(verdict, Span):
            found.append(verdict)
        else:
            found += _within(text, phrase)
    windows = [_window(text, doubt, model.vocabulary) for doubt in doubts]
    for doubt, chances in zip(doubts, model.chances(windows, deadline), strict=True):
        found += _decided(text, doubt, chances)
    found += [*_listed(text, left, found), *_continued(text, found)]
    return found + list(_repeated(text, left, found))


def _judged(text: str, phrase: list[Word]) -> Span | _Doubt | None:
    words = _trimmed(phrase)
    if not words:
        return None
    start, end = words[0].start, words[-1].end
    written = text[start:end]
    if any(word.in_code for word in words) and not re.search(" |%20", written):
        return _in_code(text, words)
    lead = cues.lead(text, start)
    parts = [word for word in words if not word.link]
    sorts = {word.sort for word in parts}
    capitals = all(word.capital for word in parts)
    name, place = Span(start, end, "name"), Span(start, end, "place")
    if cues.INTRODUCES.search(lead) and (sorts <= _NAMELIKE or (capitals and len(parts) < 4)):
        return name
    if max(written) > "\u036f":
        return name if _foreign_name(text, words, lead) else None
    if sorts == {Sort.PLACE} or (sorts & _RARE and cues.NAMES_PLACE.search(lead)):
        return place
    if sorts <= _NAMELIKE and not cues.COMPANY.match(text, end):
        if Sort.PERSON in sorts and (capitals or len(written) > 3):
            return place if words[0].text.lower() in _SAINTS else name
        if capitals and sorts & _RARE and not written.isupper():
            several = len(words) > 1 and (
                Sort.DERIVED not in sorts or not cues.is_technical(text, start, end)
            )
            reached = cues.REACHES.search(lead) and not cues.is_technical(text, start, end)
            if several or reached or cues.ADDRESSED.match(text, end):
                return name
    bar = _bar(text, words, sorts, lead)
    return _Doubt(words, bar) if bar else None


def _within(text: str, phrase: list[Word]) -> Iterator[Span]:
    """What is plainly a name alone is one after a heading's capitals too: "Report Greta Lindqvist"."""
    last = list(takewhile(lambda word: word.sort in _RARE and not word.in_code, reversed(phrase)))[::-1]
    if 1 < len(last) < len(phrase) and isinstance(verdict := _judged(text, last), Span):
        yield verdict


def _trimmed(phrase: list[Word]) -> list[Word]:
    """Without links that link nothing, and without "will" in "Ann will"."""
    capitals = any(word.capital and word.sort in _RARE for word in phrase)
    kept = [
        index
        for index, word in enumerate(phrase)
        if not word.link
        and (word.capital or word.in_code or not capitals or word.sort in _RARE or word.sort is Sort.DERIVED)
        and not (index and word.text in ("will", "may"))
    ]
    if not kept:
        return []
    first, last = kept[0], kept[-1]
    while first and (phrase[first - 1].initial or phrase[first - 1].text in _LEADING):
        first -= 1
    while last + 1 < len(phrase) and phrase[last + 1].initial:
        last += 1
    return phrase[first : last + 1]


def _in_code(text: str, words: list[Word]) -> Span | _Doubt | None:
    """In an identifier or a path a well-known name counts, and the model is asked about two rare words."""
    for rare, group in groupby(words, lambda word: word.sort in _RARE):
        run = list(group)
        start, end = run[0].start, run[-1].end
        if not rare or re.match("[A-Z]{2}", text[end : end + 2]):  # MariaDB
            continue
        if any(word.sort is Sort.PERSON and len(word.text) > 3 for word in run):
            return Span(start, end, "name")
        if len(run) == len(words) and cues.HINTS.search(cues.lead(text, start)):
            return _Doubt(run, 0.8)
        if (
            len(run) == 2
            and min(len(word.text) for word in run) > 3
            and not cues.is_technical(text, start, end)
        ):
            return _Doubt(run, 0.95)
    return None


def _foreign_name(text: str, words: list[Word], lead: str) -> bool:
    """The model cannot read other scripts. A few such words amid Latin ones are taken for a name."""
    beside = cues.around(text, words[0].start, words[-1].end, 6)
    island = not any(letter.isalpha() and letter > "\u036f" for letter in beside)
    if words[0].capital:
        return island or len(words) > 1 or lead.rstrip(" ,")[-1:].isalpha()
    small = words[0].text.islower() and len(words[0].text) > 3
    return island and len(words) < 4 and (small or bool(cues.HINTS.search(lead)))


def _bar(text: str, words: list[Word], sorts: set[Sort], lead: str) -> float | None:
    """How sure the model must be; None if the phrase is not worth asking about."""
    start, end = words[0].start, words[-1].end
    written, rare, lone = text[start:end], bool(sorts & _RARE), len(words) == 1
    hinted = cues.HINTS.search(lead)
    if words[-1].text.lower() in WORDS["company"] and Sort.PERSON not in sorts:
        return None
    if not sorts & _NAMELIKE:
        # United Kingdom and New Year are told apart by the model; a long heading is not worth it.
        worth = written.istitle() and (hinted or 1 < len(words) < 4)
        return (0.5 if hinted else 0.8) if worth and not cues.is_technical(text, start, end) else None
    if hinted and not (written.isupper() and len(written) < 4):
        return 0.3 if rare else 0.5
    if written.isupper():
        return 0.3 if rare and len(written) > 3 and not cues.is_technical(text, start, end) else None
    if not written.islower():
        if cues.is_technical(text, start, end):
            return None if lone and not rare else 0.85
        # A sentence's first word has its capital anyway, and before "the" it is a verb.
        if lone and cues.OPENS.search(lead) and cues.trail(text, end).strip():
            return 0.95 if cues.OBJECT.match(text, end) else 0.2 if rare else 0.7
        return _LOWEST_BAR if rare else 0.5
    if (lone or not rare) and (
        len(written) < 4 or cues.DETERMINES.search(lead) or cues.OPERATOR.match(text, end)
    ):
        return None
    if not rare:
        return None if lone else 0.95
    if cues.is_technical(text, start, end):
        return 0.97 if " " in written and cues.ADMITS.search(lead) else None
    if not lone or cues.around(text, start, end, 60).islower():
        return 0.5 if not lone or sorts != {Sort.UNKNOWN} else 0.85
    return 0.85 if cues.ADMITS.search(lead) else None


def _window(text: str, doubt: _Doubt, vocabulary: Vocabulary) -> Window:
    words, end = doubt.words, doubt.words[-1].end
    before, after = _LITTLE_CONTEXT if doubt.bar == _LOWEST_BAR else _CONTEXT
    lead = _TOKENS.findall(cues.lead(text, words[0].start))[-before:]
    trail = _TOKENS.findall(cues.trail(text, end))[:after]

    def context(tokens: list[str]) -> list[int]:
        return [vocabulary.pieces(_cased(token, vocabulary))[0] for token in tokens]

    window = Window(context(lead), [])
    for word in words:
        window.asked.append(len(window.pieces))
        small = word.link and len(word.text) > 1
        mixed = word.capital and not word.text.isupper()
        window.pieces.extend(vocabulary.pieces(word.text if small or mixed else word.text.capitalize()))
    window.pieces.extend(context(trail))
    return window


def _cased(token: str, vocabulary: Vocabulary) -> str:
    if token == "\n":
        return "."
    proper = token == "i" or vocabulary.sort(token) in (Sort.PERSON, Sort.PLACE, Sort.OTHER)
    return token.capitalize() if proper else token.lower() if token[1:].isupper() else token


def _decided(text: str, doubt: _Doubt, chances: list[Chances]) -> Iterator[Span]:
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
            # A policy may let places through, so the model's word alone does not make one.
            place = sum(chance.place - chance.person for chance in own) > 0 and (
                any(word.sort in (Sort.PLACE, Sort.ORDINARY) for word in run)
                or cues.LOCATES.search(cues.lead(text, run[0].start))
            )
            yield Span(run[0].start, run[-1].end, "place" if place else "name")


def _continued(text: str, found: list[Span]) -> Iterator[Span]:
    """The postcode after a place, and the rest of Min-jun."""
    for span in found:
        if span.kind == "place" and (match := cues.POSTCODE.match(text, span.end)):
            yield Span(*match.span(1), "address")
        elif span.kind == "name" and (match := cues.SYLLABLE.match(text, span.end)):
            yield span._replace(end=match.end())


def _listed(text: str, every: list[list[Word]], found: list[Span]) -> Iterator[Span]:
    """What could be a name is one if it stands in a list with one: "DOE, JANE" and "Park and Okoro"."""
    starts, ends = ({span[edge] for span in found if span.kind == "name"} for edge in (0, 1))
    known = {span.start for span in found}
    for word, *others in every:
        if (
            not others
            and word.capital
            and word.sort in _NAMELIKE
            and not word.in_code
            and word.start not in known
        ):
            for gap in (", ", " and ", " & "):
                follows = word.start - len(gap) in ends and text.endswith(gap, 0, word.start)
                if follows or (word.end + len(gap) in starts and text.startswith(gap, word.end)):
                    yield Span(word.start, word.end, "name")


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
