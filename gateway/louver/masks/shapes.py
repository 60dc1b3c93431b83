"""The shape of a text, which its token shares. Tokens are released, so nothing here may ever change.

Every character belongs to one alphabet, and a token has a character of the same alphabet in the same
place. Each ASCII character that is neither a letter nor a digit is an alphabet by itself, so it stays.
Alphabets are fixed ranges of code points: they do not follow Unicode's versions.
"""

import re
from bisect import bisect_left
from collections.abc import Callable
from functools import cache, lru_cache
from math import prod
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Final

from louver.masks.ff1 import SMALLEST_DOMAIN

FILLER: Final = "q"
MARK: Final = "_"

_SCRIPTS: Final = {
    "Latin with accents": ((0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x17F)),
    "Greek": ((0x391, 0x3A1), (0x3A3, 0x3CE)),
    "Cyrillic": ((0x400, 0x45F),),
    "Hebrew": ((0x5D0, 0x5EA),),
    "Arabic": ((0x621, 0x63A), (0x641, 0x64A)),
    "kana": ((0x3041, 0x3096), (0x30A1, 0x30FA)),
    "Han": ((0x4E00, 0x9FFF),),
    "Hangul": ((0xAC00, 0xD7A3),),
}
_PREFIXES: Final = re.compile(f"^(?:{FILLER}++{MARK})++")
_REMEMBERED: Final = 1 << 13


def _spelled(*ranges: tuple[int, int]) -> str:
    return "".join(["".join(map(chr, range(first, last + 1))) for first, last in ranges])


@cache
def _first_plane() -> list[str]:
    scripts = [_spelled(*ranges) for ranges in _SCRIPTS.values()]
    others = _spelled((0x80, 0xD7FF), (0xE000, 0xFFFF)).translate(dict.fromkeys(map(ord, "".join(scripts))))
    return [*scripts, others]


@cache
def _other_planes() -> str:
    return _spelled((0x10000, 0x10FFFF))


def _alphabet(character: str) -> str:
    if character > "\uffff":
        return _other_planes()
    alphabets = (digits, ascii_uppercase, ascii_lowercase) if character.isascii() else _first_plane()
    return next((alphabet for alphabet in alphabets if character in alphabet), character)


class _Translation(dict[int, str]):
    """A table for `str.translate` that fills itself."""

    def __init__(self, translate: Callable[[str], str]) -> None:
        self._translate = translate

    def __missing__(self, code: int) -> str:
        if len(self) > _REMEMBERED:
            self.clear()
        self[code] = result = self._translate(chr(code))
        return result


_TO_FIRST: Final = _Translation(lambda character: _alphabet(character)[0])
_TO_POSITION: Final = _Translation(lambda character: chr(bisect_left(_alphabet(character), character)))
_alphabet_from = cache(_alphabet)


def shape_of(text: str) -> str:
    """The first of all texts with this one's shape, such as `Aaa-000`."""
    return text.translate(_TO_FIRST)


def places_of_secrets(shape: str) -> list[int]:
    """Where the characters stand that a token replaces."""
    return [place for place, first in enumerate(shape) if len(_alphabet_from(first)) > 1]


class Numbering:
    """Numbers the texts of one shape in order. Its cost grows with the square of their length."""

    def __init__(self, shape: str) -> None:
        self._alphabets = list(map(_alphabet_from, reversed(shape)))
        self._radices = list(map(len, reversed(self._alphabets)))
        self.size = prod(self._radices)

    def number(self, text: str) -> int:
        number = 0
        for radix, position in zip(self._radices, map(ord, text.translate(_TO_POSITION)), strict=True):
            number = number * radix + position
        return number

    def text(self, number: int) -> str:
        backwards = ""
        for alphabet, radix in zip(self._alphabets, reversed(self._radices), strict=True):
            backwards += alphabet[number % radix]
            number //= radix
        return backwards[::-1]


_remembered = lru_cache(_REMEMBERED)(Numbering)


def numbering(shape: str) -> Numbering:
    return _remembered(shape) if len(shape) <= 64 else Numbering(shape)


def _size(text: str) -> int:
    """How many texts have this one's shape, counted only until there are enough."""
    size = 1
    for first in shape_of(text):
        size *= len(_alphabet_from(first))
        if size >= SMALLEST_DOMAIN:
            break
    return size


def prefix_for(size: int) -> str:
    """What goes before a text whose shape has only `size` members."""
    fillers = 1
    while size * 26**fillers < SMALLEST_DOMAIN:
        fillers += 1
    return FILLER * fillers + MARK


def lengthened(text: str) -> str:
    """The text, behind a prefix if its shape is too rare for FF1. Different texts stay different, since
    one that already looks like the result of this gets a prefix too."""
    if _size(_PREFIXES.sub("", text) if text.startswith(FILLER) else text) >= SMALLEST_DOMAIN:
        return text
    return prefix_for(_size(text)) + text


def shortened(text: str) -> str:
    """Undoes `lengthened`, on any text that it gives."""
    return text if lengthened(text) == text else text.partition(MARK)[2]
