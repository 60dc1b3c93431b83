"""Finds the exact values of a set that is held only as keyed hashes.

A value is found whole, whatever its case, accents and spacing. One that is a single everyday word,
such as Will or Rose, is found only as it is spelled, or no sentence would survive it.
"""

import secrets
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Final

import numpy as np
from numpy.typing import NDArray

from louver.detection.plain import Plain
from louver.detection.spans import Span, merged
from louver.detection.terms import PIECES
from louver.detection.words import WORDS

# Longer values are free text, which nobody types again exactly. Signs count as words.
MOST_WORDS: Final = 32
_FEWEST_DIGITS: Final = 5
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
    return len(words[0]) >= (_FEWEST_DIGITS if words[0].isdigit() else 2)


class Gathering:
    """Takes values a batch at a time, and keeps none of them."""

    def __init__(self) -> None:
        self.count = 0
        self._kinds: dict[str, int] = {}
        self._parts: list[tuple[Hashes, ...]] = []

    def add(self, kind: str, values: Iterable[str]) -> None:
        split = [words for value in values if _telling(words := PIECES.findall(Plain(value).text))]
        kinds = np.full(len(split), self._kinds.setdefault(kind, len(self._kinds)), np.uint64)
        lengths = np.array([1 << len(words) for words in split], np.uint64)
        firsts = _hashes(words[0].casefold() for words in split)
        self._parts.append((_hashes(map(_spelling, split)), kinds, firsts, lengths))
        self.count += len(split)

    def done(self) -> "KnownValues | None":
        if not self.count:
            return None
        values, kinds, firsts, lengths = map(np.concatenate, zip(*self._parts, strict=True))
        values, first_seen = np.unique(values, return_index=True)
        firsts, positions = np.unique(firsts, return_inverse=True)
        spans = np.zeros(len(firsts), np.uint64)
        np.bitwise_or.at(spans, positions, lengths)
        return KnownValues(values, kinds[first_seen].astype(np.uint16), list(self._kinds), firsts, spans)


class KnownValues:
    """`lengths` has, for each of the first words, a bit for each length that a value so begun has."""

    def __init__(
        self, values: Hashes, kinds: NDArray[np.uint16], names: Sequence[str], firsts: Hashes, lengths: Hashes
    ) -> None:
        self.version = blake2b(values.tobytes() + kinds.tobytes()).digest()
        self._values, self._kinds, self._names, self._firsts, self._lengths = (
            values,
            kinds,
            names,
            firsts,
            lengths,
        )

    def find(self, typed: str) -> list[Span]:
        plain = Plain(typed)
        matches = list(PIECES.finditer(plain.text))
        words = [match[0] for match in matches]
        runs = [
            (start, start + length)
            for start, row in _among(self._firsts, _hashes(map(str.casefold, words)))
            for lengths in (int(self._lengths[row]),)
            for length in range(1, min(lengths.bit_length(), len(words) - start + 1))
            if lengths >> length & 1
        ]
        found = _among(self._values, _hashes(_spelling(words[start:end]) for start, end in runs))
        return merged(
            Span(*plain.source(matches[start].start(), matches[end - 1].end()), self._names[self._kinds[row]])
            for (start, end), row in ((runs[run], row) for run, row in found)
        )


def _among(known: Hashes, asked: Hashes) -> list[tuple[int, int]]:
    """The position of each of `asked` that is known, with its position in `known`, which is sorted."""
    rows = np.searchsorted(known, asked).clip(max=len(known) - 1)
    hits = np.flatnonzero(known[rows] == asked)
    return list(zip(hits.tolist(), rows[hits].tolist(), strict=True))
