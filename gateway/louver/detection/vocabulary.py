"""What a cased model knows of a word by itself: its pieces, and what sort of word it is.

The vocabulary holds "omar" only as "Omar", so it serves as a dictionary, and restores the capitals that
a writer left out. Its embeddings put names near names and places near places, so a ridge regression on
a few examples sorts all its capitalised words, and the project keeps no list of people or towns.
"""

from collections.abc import Sequence
from enum import IntEnum, auto
from functools import lru_cache
from typing import Any, Final

import numpy as np

from louver.detection.words import WORDS

_FRAME: Final = ("[CLS]", "[SEP]", "It", "was", ".")
_MOST_PIECES: Final = 3
_ENDINGS: Final = WORDS["ending"]
_BEGINNINGS: Final = WORDS["beginning"]
# No name ends like this, however rare the word is.
_WORD_ENDINGS: Final = tuple(WORDS["word_ending"])


class Sort(IntEnum):
    GRAMMAR = auto()
    ORDINARY = auto()
    EITHER = auto()  # mark, rose, turkey
    PERSON = auto()
    PLACE = auto()
    LIKELY = auto()  # always has a capital, and is somewhat like a name or a place
    OTHER = auto()  # always has a capital: a brand, a language
    DERIVED = auto()  # not known, but built like a word: refunded, and also Harding
    UNKNOWN = auto()


class Vocabulary:
    def __init__(self, entries: Sequence[str], embeddings: Any) -> None:
        self._ranks = {entry: rank for rank, entry in enumerate(entries)}
        if not {*_FRAME, "[UNK]", "it"} <= self._ranks.keys():
            raise ValueError("its vocabulary is not a cased WordPiece vocabulary")
        self._likeness = self._likenesses(embeddings)
        self.pieces = lru_cache(50_000)(self._pieces)
        self.frame = [self._ranks[entry] for entry in _FRAME]
        self.sort = lru_cache(50_000)(self._sort)

    def _likenesses(self, embeddings: Any) -> dict[str, list[float]]:
        """How like a person's name and a place's each capitalised word is, from about 0 to about 1."""
        words = [word for word in self._ranks if word.istitle() and word.isalpha() and len(word) > 1]
        vectors = embeddings[[self._ranks[word] for word in words]].astype(np.float32)
        vectors -= vectors.mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        sorts = {word: sort for sort in ("person", "place", "other") for word in WORDS[sort]}
        examples = vectors[[word in sorts for word in words]]
        wanted = np.array([[sorts[w] == "person", sorts[w] == "place"] for w in words if w in sorts], float)
        mean = wanted.mean(axis=0)
        weights = np.linalg.solve(examples @ examples.T + 0.3 * np.eye(len(examples)), wanted - mean)
        likeness = vectors @ (examples.T @ weights).astype(np.float32) + mean
        return dict(zip(words, likeness.tolist(), strict=True))

    def _pieces(self, word: str) -> tuple[int, ...]:
        """The first few: a word's label is read off its first piece, and each piece costs as much."""
        found: list[int] = []
        mark = ""
        while word and len(found) < _MOST_PIECES:
            size = next((n for n in range(min(len(word), 20), 0, -1) if mark + word[:n] in self._ranks), 0)
            if not size:
                return tuple(found) or (self._ranks["[UNK]"],)
            found.append(self._ranks[mark + word[:size]])
            word, mark = word[size:], "##"
        return tuple(found)

    def _sort(self, word: str) -> Sort:
        lower = word.lower()
        if lower in WORDS["grammar"]:
            return Sort.GRAMMAR
        if lower in WORDS["either"]:
            return Sort.EITHER
        if lower in WORDS["ordinary"] or lower in WORDS["computing"] or len(lower) == 1:
            return Sort.ORDINARY
        likeness = self._likeness.get(word.capitalize()) or self._likeness.get(word)
        if lower in self._ranks:
            return Sort.EITHER if likeness and max(likeness) > 0.45 else Sort.ORDINARY
        if likeness:
            person, place = likeness
            if max(likeness) > 0.6 and len(word) > 2:
                return Sort.PERSON if person > place else Sort.PLACE
            return Sort.LIKELY if person + place > 0.35 else Sort.OTHER
        if lower.endswith(_WORD_ENDINGS) or (lower.isascii() and not set(lower) & set("aeiouy")):
            return Sort.ORDINARY
        return Sort.DERIVED if self._derived(lower, 2) else Sort.UNKNOWN

    def _derived(self, word: str, steps: int) -> bool:
        stems = [word[len(part) :] for part in _BEGINNINGS if word.startswith(part)]
        for ending in _ENDINGS:
            if word.endswith(ending) and len(stem := word[: -len(ending)]) > 2:
                stems.append(stem)
                if ending[0] in "aeiou":
                    stems += [stem + "e", stem[:-1] + {"i": "y", stem[-2]: ""}.get(stem[-1], stem[-1])]
        # A compound: brain and storm.
        stems += [word[cut:] for cut in range(4, len(word) - 3) if word[:cut] in self._ranks]
        stems = [stem for stem in stems if len(stem) > 3 or stem + "s" == word]
        return any(stem in self._ranks or (steps > 1 and self._derived(stem, steps - 1)) for stem in stems)
