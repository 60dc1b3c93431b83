"""A policy's lists of words and phrases, found whole whatever their case, accents and spacing."""

import re
from collections.abc import Iterable, Iterator
from typing import Final

from louver.detection.plain import Plain

# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
PIECES: Final = re.compile(r"[^\W_\u0e00-\u0e7f\u3040-\u9fff]+|\S")


class Terms:
    def __init__(self, terms: Iterable[str]) -> None:
        self._terms = {tuple(PIECES.findall(Plain(term).text.casefold())) for term in terms} - {()}
        self._lengths: dict[str, set[int]] = {}
        for term in self._terms:
            self._lengths.setdefault(term[0], set()).add(len(term))

    def find(self, text: str) -> Iterator[tuple[int, int]]:
        """Every occurrence in a `Plain.text`, in order of their starts."""
        matches = list(PIECES.finditer(text)) if self._terms else []
        words = tuple(match[0].casefold() for match in matches)
        for index, word in enumerate(words):
            for length in self._lengths.get(word, ()):
                if index + length <= len(words) and words[index : index + length] in self._terms:
                    yield matches[index].start(), matches[index + length - 1].end()
