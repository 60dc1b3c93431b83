"""What a cased model's WordPiece vocabulary says of a word: its pieces, and whether it is an ordinary word.

The vocabulary is in order of frequency and holds "omar" only as "Omar", so it serves as a dictionary
and as a guide to the capitals that a writer left out.
"""

from collections.abc import Sequence
from enum import Enum
from functools import lru_cache
from typing import Final

_MOST_PIECES: Final = 4
_ENDINGS: Final = (
    *("s", "es", "ed", "ing", "ly", "er", "ers", "or", "ors", "est", "able", "ible", "ment", "ness", "less"),
    *("ful", "al", "ally", "ity", "ize", "ise", "ion", "ation", "ive", "ic", "ous", "ance", "ence", "ist"),
)
_BEGINNINGS: Final = (
    "un",
    "re",
    "pre",
    "non",
    "sub",
    "dis",
    "mis",
    "over",
    "under",
    "multi",
    "auto",
    "inter",
)
# No name ends like this, however rare the word is.
_WORD_ENDINGS: Final = (
    *("tion", "tions", "sion", "sions", "ment", "ments", "ness", "able", "ible", "ized", "izes", "izing"),
    *("ated", "ates", "ating", "ility", "ities", "ally", "ously", "ical", "ology", "ified", "ifier"),
)


class Usage(Enum):
    WORD = "an ordinary word"
    EITHER = "a word that is more often a name, such as smith"
    PROPER = "known only with a capital"
    UNKNOWN = "not known at all"


class Vocabulary:
    def __init__(self, entries: Sequence[str]) -> None:
        self._ranks = {entry: rank for rank, entry in enumerate(entries)}
        if not {"[CLS]", "[SEP]", "[UNK]", "The", "the"} <= self._ranks.keys():
            raise ValueError("its vocabulary is not a cased WordPiece vocabulary")
        self.opening, self.closing = self._ranks["[CLS]"], self._ranks["[SEP]"]
        self.pieces = lru_cache(50_000)(self._pieces)
        self.usage = lru_cache(50_000)(self._usage)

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

    def _usage(self, lower: str) -> Usage:
        small, capital = self._ranks.get(lower), self._ranks.get(lower.capitalize())
        if small is not None:
            return Usage.EITHER if capital is not None and capital < small else Usage.WORD
        if capital is not None:
            return Usage.PROPER
        return Usage.WORD if lower.endswith(_WORD_ENDINGS) or self._derived(lower, 2) else Usage.UNKNOWN

    def _derived(self, word: str, steps: int) -> bool:
        stems = [word[len(part) :] for part in _BEGINNINGS if word.startswith(part)]
        for ending in _ENDINGS:
            if word.endswith(ending) and len(stem := word[: -len(ending)]) > 2:
                stems.append(stem)
                if ending[0] in "aeiou":
                    stems += [stem + "e", stem[:-1] + {"i": "y", stem[-2]: ""}.get(stem[-1], stem[-1])]
        stems = [stem for stem in stems if len(stem) > 3]
        return any(stem in self._ranks or (steps > 1 and self._derived(stem, steps - 1)) for stem in stems)
