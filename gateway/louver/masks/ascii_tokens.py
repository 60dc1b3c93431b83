"""Tokens of a whole column of short ASCII texts at once. They equal what `TextTokens.one` gives singly."""

from functools import cache
from typing import Final

import numpy as np
import pyarrow as pa

from louver.masks.aes import Counts, Octets, Words
from louver.masks.ff1 import MOST_BITS, MOST_DIGITS, SMALLEST_DOMAIN, Ff1, Tweaks, to_words
from louver.masks.rows import Flags, from_rows, lengths_of, to_rows

LONGEST: Final = 64

# Numbers are built from groups of four characters, in limbs of 32 bits. Every step then stays below
# 2^53, so it is exact in floats, which numpy divides several times faster than integers.
_GROUP: Final = 4
_LIMB: Final = 2.0**32
# The four digits of each number below 10,000, a byte each, in one word.
_QUADS: Final = np.indices((10,) * 4, np.uint8).reshape(4, -1).T.copy().view(np.uint32)[:, 0]


@cache
def _domains() -> tuple[Counts, Counts, Words]:
    """By counts of letters and digits: a shape's size as far as it matters, its bits, and its last number."""
    sizes = [26**letters * 10**digits for letters in range(LONGEST + 1) for digits in range(LONGEST + 1)]
    return (
        np.array([min(size, SMALLEST_DOMAIN) for size in sizes]),
        np.array([(size - 1).bit_length() for size in sizes]),
        to_words(*((size - 1) % 2**MOST_BITS for size in sizes)),
    )


def _count(chosen: Flags) -> Counts:
    """How many are chosen in each row."""
    words = chosen.view(np.uint64)
    total = words[:, 0].copy()
    for column in words.T[1:]:
        total += column
    # Each byte now holds a count, and the product has their sum in its highest byte.
    counts: Counts = (total * 0x0101010101010101 >> 56).view(np.int64)
    return counts


class AsciiRows:
    """`tokens` cannot take the rows that `too_large` or `not_ascii` marks."""

    def __init__(self, values: pa.StringArray) -> None:
        self.lengths = lengths_of(values)
        self.octets = to_rows(values, self.lengths)
        as_digit, as_letter = self.octets - ord("0"), (self.octets | 0x20) - ord("a")
        self._digits, self._letters = as_digit < 10, as_letter < 26
        self._positions = as_digit * self._digits.view(np.uint8) + as_letter * self._letters.view(np.uint8)
        self.digit_counts, self._letter_counts = _count(self._digits), _count(self._letters)
        self._domain = self._letter_counts * (LONGEST + 1) + self.digit_counts
        self.sizes, self._bits = (table.take(self._domain) for table in _domains()[:2])
        self.too_large = self._bits > MOST_BITS
        self.not_ascii = _count(self.octets > 0x7F) > 0

    def tokens(self, ff1: Ff1, back: bool = False) -> pa.StringArray:
        shapes = self.octets - self._positions
        # Each count of digits alone is one kind, and all that has letters or more digits is kind 0.
        kinds = self.digit_counts * ((self._letter_counts == 0) & (self.digit_counts <= MOST_DIGITS))
        present = np.flatnonzero(np.bincount(kinds))
        for kind in present:
            rows = np.flatnonzero(kinds == kind) if len(present) > 1 else slice(None)
            tweaks = Tweaks(shapes[rows], self.lengths[rows])
            shapes[rows] += (
                self._decimal(ff1, rows, int(kind), tweaks, back)
                if kind
                else self._mixed(ff1, rows, tweaks, back)
            )
        return from_rows(shapes, self.lengths)

    def _decimal(self, ff1: Ff1, rows: Counts | slice, length: int, tweaks: Tweaks, back: bool) -> Octets:
        positions, digits = self._positions[rows], self._digits[rows]
        places: tuple[slice, Counts | slice] | Flags = digits
        if (tweaks.rows[1:] == tweaks.rows[:-1]).all() and np.ptp(tweaks.lengths) == 0:
            tweaks = Tweaks(tweaks.rows[:1], tweaks.lengths[:1])
            places = slice(None), slice(length) if digits[0, :length].all() else np.flatnonzero(digits[0])
        quads = -(-length // 4)
        aligned = np.zeros((len(positions), 4 * quads), np.uint8)
        aligned[:, -length:] = positions[places].reshape(-1, length)
        # Four digits in the bytes of one word become their number in two steps.
        packed = aligned.view("<u4")
        packed = (packed * 10 + (packed >> 8)) & 0x00FF00FF
        packed = (packed * 100 + (packed >> 16)) & 0xFFFF
        numbers = packed[:, 0].astype(np.uint64)
        for quad in packed.T[1:]:
            numbers = numbers * 10_000 + quad
        numbers = ff1.digits_many(numbers, length, tweaks, back)
        for quad in aligned.view(np.uint32).T[::-1]:
            higher = numbers // 10_000
            quad[:] = _QUADS.take((numbers - higher * 10_000).view(np.int64))
            numbers = higher
        result: Octets = np.zeros_like(positions)
        result[places] = aligned[:, -length:].ravel() if places is digits else aligned[:, -length:]
        return result

    def _mixed(self, ff1: Ff1, rows: Counts | slice, tweaks: Tweaks, back: bool) -> Octets:
        width = -(-int(tweaks.lengths.max()) // _GROUP) * _GROUP
        radices = 1 + 9 * self._digits[rows].view(np.uint8) + 25 * self._letters[rows].view(np.uint8)
        radices, positions = (
            np.ascontiguousarray(each[:, :width].T).reshape(width // _GROUP, _GROUP, -1)
            for each in (radices, self._positions[rows])
        )
        bits = self._bits[rows]
        count = 2 * -(-int(bits.max()) // 64)
        sizes = [radix.prod(axis=0, dtype=np.float32).astype(np.float64) for radix in radices]
        # How many limbs the groups so far can fill.
        filled = [min(count, -(-19 * groups // 32)) for groups in range(1, len(sizes) + 1)]

        limbs = np.zeros((count, len(bits)))
        carry, scratch = np.empty((2, len(bits)))
        for radix, position, size, used in zip(radices, positions, sizes, filled, strict=True):
            group = position[0].astype(np.float32)
            for place in range(1, _GROUP):
                group = group * radix[place] + position[place]
            carry[:] = group
            for limb in limbs[::-1][:used]:
                limb *= size
                limb += carry
                np.floor(np.multiply(limb, 1 / _LIMB, out=carry), out=carry)
                limb -= np.multiply(carry, _LIMB, out=scratch)

        whole = limbs.astype(np.int64).view(np.uint64)
        last = _domains()[2].take(self._domain[rows], axis=1)
        numbers = ff1.permute_many(whole[::2] << np.uint64(32) | whole[1::2], last, bits, tweaks, back)
        limbs[::2], limbs[1::2] = (numbers >> 32).view(np.int64), (numbers & 0xFFFFFFFF).view(np.int64)

        for radix, position, size, used in reversed(
            list(zip(radices, positions, sizes, filled, strict=True))
        ):
            carry[:] = 0
            for limb in limbs[-used:]:
                carry *= _LIMB
                carry += limb
                np.floor(np.divide(carry, size, out=limb), out=limb)
                carry -= np.multiply(limb, size, out=scratch)
            group = carry.astype(np.float32)
            for place in range(_GROUP - 1, 0, -1):
                higher = np.floor(group / radix[place])
                position[place] = group - higher * radix[place]
                group = higher
            position[0] = group
        result = np.zeros_like(tweaks.rows)
        result[:, :width] = positions.reshape(width, -1).T
        return result
