"""Finds the exact values of a set that is held only as keyed hashes.

A value is found whole, whatever its case, accents and spacing, and a longer one whatever signs part
its words. One that is a single everyday word, such as Will or Rose, is found only as it is spelled, or
no sentence would survive it.
"""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from louver.detection.plain import Plain
from louver.detection.spans import Span
from louver.detection.terms import PIECES
from louver.detection.words import WORDS

# Longer values are free text, which nobody types again exactly. Signs count as words.
MOST_WORDS: Final = 32
_FEWEST_DIGITS: Final = 5
# Without its signs, a value shorter than this is too easily something else.
_FEWEST_LETTERS: Final = 7
_EVERYDAY: Final = frozenset().union(
    *(WORDS[sort] for sort in ("grammar", "ordinary", "computing", "either"))
)
_KEYED: Final = blake2b(key=secrets.token_bytes(32), digest_size=8)

Hashes = NDArray[np.uint64]


def _hashes(texts: Iterable[str]) -> Hashes:
    digests = bytearray()
    for text in texts:
        hasher = _KEYED.copy()
        hasher.update(text.encode(errors="replace"))
        digests += hasher.digest()
    return np.frombuffer(digests, np.uint64)


def _spelling(words: Sequence[str]) -> str:
    folded = " ".join(words).casefold()
    return words[0] if len(words) == 1 and (len(folded) < 3 or folded in _EVERYDAY) else folded


def _telling(words: Sequence[str]) -> bool:
    if len(words) != 1:
        return 1 < len(words) <= MOST_WORDS
    # One row that holds "no" or "user" would otherwise take that word out of every prompt.
    if words[0] in _EVERYDAY and words[0] not in WORDS["either"]:
        return False
    return len(words[0]) >= (_FEWEST_DIGITS if words[0].isdigit() else 2)


def _forms(pieces: list[str]) -> Iterator[list[str]]:
    """A value as it is stored, without its signs, run together, and with the surname first."""
    yield pieces
    words = [piece for piece in pieces if piece.isalnum()]
    if len(pieces) > 1 and len(joined := "".join(words)) >= _FEWEST_LETTERS:
        if len(words) < len(pieces):
            yield words
        if len(words) > 1:
            yield [joined]
        if len(words) == 2 and joined.isalpha():
            yield words[::-1]


class Gathering:
    """Takes values a batch at a time, and keeps none of them."""

    def __init__(self) -> None:
        self.count = 0
        self._kinds: dict[str, int] = {}
        self._parts: list[tuple[Hashes, ...]] = []

    def add(self, kinds: Iterable[str], values: Iterable[str]) -> None:
        """Each of `values` is of all these kinds."""
        stored = [words for value in values if _telling(words := PIECES.findall(Plain(value).text))]
        split = [form for words in stored for form in _forms(words)]
        lengths = np.array([1 << len(words) for words in split], np.uint64)
        hashes, firsts = _hashes(map(_spelling, split)), _hashes(words[0].casefold() for words in split)
        for kind in kinds:
            numbers = np.full(len(split), self._kinds.setdefault(kind, len(self._kinds)), np.uint64)
            self._parts.append((hashes, numbers, firsts, lengths))
        self.count += len(stored)

    def done(self) -> "KnownValues | None":
        if not self.count:
            return None
        values, kinds, firsts, lengths = map(np.concatenate, zip(*self._parts, strict=True))
        order = np.lexsort((kinds, values))
        values, kinds = values[order], kinds[order].astype(np.uint16)
        distinct = np.r_[True, (values[1:] != values[:-1]) | (kinds[1:] != kinds[:-1])]
        firsts, positions = np.unique(firsts, return_inverse=True)
        spans = np.zeros(len(firsts), np.uint64)
        np.bitwise_or.at(spans, positions, lengths)
        return KnownValues(values[distinct], kinds[distinct], list(self._kinds), firsts, spans)


class KnownValues:
    """`values` are sorted, and hold a value once for each of its `kinds`, which index `names`.

    `firsts` are the values' first words. Bit n of `lengths` says that a value of n words begins so.
    """

    def __init__(
        self, values: Hashes, kinds: NDArray[np.uint16], names: Sequence[str], firsts: Hashes, lengths: Hashes
    ) -> None:
        self.version = blake2b(values.tobytes() + kinds.tobytes()).digest()
        self._values, self._kinds, self._names = values, kinds, names
        self._firsts, self._lengths = firsts, lengths

    def find_many(self, texts: Sequence[str]) -> list[list[Span]]:
        """They may overlap: which of them count depends on what else is found, and on the policy."""
        plains = [Plain(text) for text in texts]
        splits = [split for position, plain in enumerate(plains) for split in _splits(position, plain.text)]
        # All texts go through each numpy call together, as its overhead outweighs its work on a short one.
        starts = [(split, start) for split in splits for start in range(len(split.words))]
        firsts = _hashes(word[0].casefold() for split in splits for word in split.words)
        runs = [
            (split, split.words[start : start + length])
            for at, row in _among(self._firsts, firsts)
            for (split, start), lengths in [(starts[at], int(self._lengths[row]))]
            for length in range(1, min(lengths.bit_length(), len(split.words) - start + 1))
            if lengths >> length & 1
        ]
        found: list[set[Span]] = [set() for _ in texts]
        for at, row in _among(self._values, _hashes(_spelling([word[0] for word in run]) for _, run in runs)):
            split, run = runs[at]
            if sum(len(word[0]) for word in run) >= split.fewest_letters:
                where = plains[split.position].source(run[0].start(), run[-1].end())
                found[split.position].add(Span(*where, self._names[self._kinds[row]]))
        return [sorted(spans) for spans in found]


class _Split(NamedTuple):
    """The text at `position` as words. A value found among them needs at least `fewest_letters`."""

    position: int
    words: list[re.Match[str]]
    fewest_letters: int


def _splits(position: int, text: str) -> Iterator[_Split]:
    """With its signs as words, and without them if it has any."""
    pieces = list(PIECES.finditer(text))
    yield _Split(position, pieces, 0)
    spaced = PIECES.finditer(text.replace("%20", "   ")) if "%20" in text else pieces
    if len(words := [word for word in spaced if word[0].isalnum()]) < len(pieces):
        yield _Split(position, words, _FEWEST_LETTERS)


def _among(known: Hashes, asked: Hashes) -> list[tuple[int, int]]:
    """Each pair of positions at which `asked` and `known`, which is sorted, hold the same hash."""
    starts = known.searchsorted(asked)
    hits = np.flatnonzero(known.take(starts, mode="clip") == asked)
    ends = known.searchsorted(asked[hits], "right")
    return [
        (hit, row)
        for hit, end in zip(hits.tolist(), ends.tolist(), strict=True)
        for row in range(starts[hit], end)
    ]
