"""Picks out the phrases that could be a name or a place, so that the model reads only around those."""

import re
from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from louver.detection.spans import Span
from louver.detection.vocabulary import Sort, Vocabulary

# A word, with O'Brien and McDonald whole, and camelCase in parts. An escaped line break is no letter.
_WORDS: Final = re.compile(
    r"\\[nrt](?=[A-Z])|(?:[OoDd]'(?=[^\W\d_]{3})|(?:Ma?c|D[aeiu]|L[ae]|Van)(?=[A-Z][a-z]))?"
    r"(?:[A-Z]{2,40}(?![^\W\d_A-Z])|[^\W\d_][^\W\d_A-Z]{0,40})"
)
_JOINED_BEFORE: Final = re.compile(r"(?<=[\w@$%\\`<])|(?<=\w\.)(?![A-Z])|(?<=/)(?![A-Z])|(?<=--)(?![A-Z])")
_JOINED_AFTER: Final = re.compile(r"[\w=`]|[(\[](?![A-Z\d])|[./][a-z_]|::")
_UNSPACED: Final = "\u0e00-\u0e7f\u3040-\u9fff\uac00-\ud7af"
_SCRIPTS: Final = re.compile(f"(?<=[{_UNSPACED}])(?=[A-Za-z])|(?<=[A-Za-z])(?=[{_UNSPACED}])")
PARTICLES: Final = frozenset(
    "af al av bin bint da dal das de del dela della dem den der des di do dos du el ibn la las le los na nad op"
    " san te ten ter u upon van von y zu".split()
)
_SMALL_SUSPECTS: Final = (Sort.EITHER, Sort.PERSON, Sort.PLACE, Sort.LIKELY, Sort.UNKNOWN)
_LONGEST: Final = 8


class Word(NamedTuple):
    start: int
    end: int
    text: str
    sort: Sort
    in_code: bool  # part of an identifier, a path or a URL

    @property
    def capital(self) -> bool:
        return self.text[0].isupper()

    @property
    def link(self) -> bool:
        """An initial or a particle, which is part of a name only beside another part."""
        return len(self.text) == 1 or self.text.lower() in PARTICLES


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
    for match in _WORDS.finditer(text, first, last):
        word = match[0]
        sort = sort_of(word)
        if word[0] == "\\" or not (
            word[0].isupper() or sort in _SMALL_SUSPECTS or len(word) == 1 or word in PARTICLES
        ):
            continue
        start, end = match.span()
        if (
            sort is Sort.GRAMMAR
            and word not in PARTICLES
            and not (len(word) == 1 and text.startswith(".", end))
        ):
            continue
        if text[start - 1 : start] == "'" and len(word) < 3 and text[start - 2 : start - 1].isalpha():
            continue
        escaped = text[max(start - 2, 0) : start - 1] == "\\"
        before = _JOINED_BEFORE.match(text, start) and not escaped and not _SCRIPTS.match(text, start)
        after = _JOINED_AFTER.match(text, end) and not _SCRIPTS.match(text, end)
        yield Word(start, end, word, sort, bool(before or after))


def _follows(text: str, left: Word, right: Word) -> bool:
    if right.start - left.end > 2:
        return False
    gap = text[left.end : right.start]
    if left.in_code or right.in_code:
        return gap in ("", "_", ".", "-", "+") or (gap == " " and left.capital and right.capital)
    return gap in (" ", "  ", "-", "'") or (gap in (". ", ".") and (len(left.text) == 1 or left.text == "St"))
