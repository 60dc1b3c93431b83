"""Picks out the phrases that could be a name or a place, so that the model reads only around those."""

import re
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from louver.detection.spans import Span
from louver.detection.vocabulary import Sort, Vocabulary
from louver.detection.words import WORDS

_SMALL: Final = "a-z\u00c0-\u036f"
# A word, with O'Brien and McDonald whole, and camelCase in parts. An escaped line break is no letter.
_WORDS: Final = re.compile(
    rf"\\[nrt](?=[A-Z])|(?:[OoDd]'(?=[A-Za-z]{{3}})|(?:Ma?c|D[aeiu]|L[ae]|Van)(?=[A-Z][a-z]))?"
    rf"(?:[A-Z]{{2,40}}(?![a-z])|[A-Za-z][{_SMALL}]{{0,40}})|[^\W\d\0-\xbf]{{1,40}}"
)
_JOINED_BEFORE: Final = re.compile(r"(?a)(?<=[\w@$%\\`<])(?<!\\[nrt])|(?:(?<=\w\.)|(?<=/)|(?<=--))(?![A-Z])")
_JOINED_AFTER: Final = re.compile(r"(?a)[\w=`]|[(\[](?![A-Z\d])|[./][a-z_]|::")
_PARTICLES: Final = WORDS["particle"]
_SMALL_SUSPECTS: Final = (Sort.EITHER, Sort.PERSON, Sort.PLACE, Sort.LIKELY, Sort.UNKNOWN)
_INFLECTED: Final = ("ed", "ly", "s")
_LONGEST: Final = 8


class Word(NamedTuple):
    start: int
    end: int
    text: str
    sort: Sort
    in_code: bool  # part of an identifier, a path or a URL

    @property
    def capital(self) -> bool:
        return self.text[0].isupper() or self.text[2:3].isupper()

    @property
    def initial(self) -> bool:
        """Or a particle with a capital. "I" and "A" are initials only between other parts."""
        return self.link and self.capital and self.text not in ("I", "A")

    @property
    def link(self) -> bool:
        """An initial or a particle, which is part of a name only beside another part."""
        return (len(self.text) == 1 and self.text < "\u2e80") or self.text.lower() in _PARTICLES


def phrases(text: str, taken: Sequence[Span], vocabulary: Vocabulary) -> Iterator[list[Word]]:
    """Runs of words that have a capital, or that are not ordinary words, outside the `taken` spans."""
    edges = [0, *(edge for span in taken for edge in span[:2]), len(text)]
    for first, last in zip(edges[::2], edges[1::2], strict=True):
        run: list[Word] = []
        for word in _suspects(text, first, last, vocabulary):
            if run and not (len(run) < _LONGEST and _follows(text, run[-1], word)):
                yield run
                run = []
            run.append(word)
        if run:
            yield run


def _suspects(text: str, first: int, last: int, vocabulary: Vocabulary) -> Iterator[Word]:
    sort_of = vocabulary.sort
    surname_at = -1
    for match in _WORDS.finditer(text, first, last):
        word = match[0]
        sort = sort_of(word)
        ordinary = word.islower() and sort not in _SMALL_SUSPECTS and len(word) > 1 and word not in _PARTICLES
        # After a first name, "blackwood" is a surname, and "refunded" is not.
        if ordinary and not (
            sort is Sort.DERIVED and match.start() == surname_at and not word.endswith(_INFLECTED)
        ):
            continue
        start, end = match.span()
        if word[0] == "\\" or (sort is Sort.GRAMMAR and len(word) > 1 and word.lower() not in _PARTICLES):
            continue
        if len(word) < 3 and text[start - 1 : start] == "'" and text[start - 2 : start - 1].isalpha():
            continue
        in_code = word[0] < "\u0370" and (_JOINED_BEFORE.match(text, start) or _JOINED_AFTER.match(text, end))
        surname_at = end + 1 if sort is Sort.PERSON and not in_code else -1
        yield Word(start, end, word, sort, bool(in_code))


def _follows(text: str, left: Word, right: Word) -> bool:
    if right.start - left.end > 3:
        return False
    gap = text[left.end : right.start]
    if left.text in ("a", "an", "i") or right.text in ("a", "an", "i"):
        return False
    if gap in ("+", "%20"):
        return True
    if left.in_code or right.in_code:
        return gap in ("", "_", ".", "-") or (gap == " " and left.capital and right.capital)
    return gap in (" ", "  ", "-", "'") or (gap in (". ", ".") and (len(left.text) == 1 or left.text == "St"))
