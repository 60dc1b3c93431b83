"""The shape of a text, which its token shares. Tokens are released, so nothing here may ever change.

Every character belongs to one alphabet, and a token has a character of the same alphabet in the same
place. Each ASCII character that is neither a letter nor a digit is an alphabet by itself, so it stays.
Alphabets are fixed ranges of code points: they do not follow Unicode's versions.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from functools import cache, lru_cache
from math import prod
from typing import Final

from louver.masks.ff1 import SMALLEST_DOMAIN

Alphabet = Sequence[int]
# A character, as its alphabet and its position there.
Letter = tuple[Alphabet, int]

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
_PREFIXES: Final = re.compile(f"(?:{FILLER}++{MARK})*+")


@cache
def _alphabets() -> list[Alphabet]:
    scripts = [
        array("H", (code for first, last in ranges for code in range(first, last + 1)))
        for ranges in _SCRIPTS.values()
    ]
    others = set(range(0x80, 0x10000)).difference(range(0xD800, 0xE000), *scripts)
    return [*scripts, array("H", sorted(others)), range(0x10000, 0x110000)]


@lru_cache(maxsize=1 << 14)
def letter(character: str) -> Letter:
    code = ord(character)
    for alphabet in (range(48, 58), range(65, 91), range(97, 123)) if code < 0x80 else _alphabets():
        position = bisect_left(alphabet, code)
        if position < len(alphabet) and alphabet[position] == code:
            return alphabet, position
    return (code,), 0


def shape_of(letters: Sequence[Letter]) -> bytes:
    """The first of all texts with this shape, such as `Aaa-000`."""
    return "".join([chr(alphabet[0]) for alphabet, _ in letters]).encode()


def to_number(letters: Sequence[Letter]) -> tuple[int, int]:
    """The text's position among all of its shape, and how many those are."""
    number, size = 0, 1
    for alphabet, position in letters:
        radix = len(alphabet)
        number = number * radix + position
        size *= radix
    return number, size


def from_number(number: int, like: Sequence[Letter]) -> str:
    codes = []
    for alphabet, _ in reversed(like):
        number, position = divmod(number, len(alphabet))
        codes.append(alphabet[position])
    return "".join(map(chr, reversed(codes)))


def _size(text: str) -> int:
    """How many texts have this one's shape, counted only until there are enough."""
    size = 1
    for start in range(0, len(text), 8):
        size *= prod([len(letter(character)[0]) for character in text[start : start + 8]])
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
    prefixes = _PREFIXES.match(text)
    if _size(text[prefixes.end() :] if prefixes else text) >= SMALLEST_DOMAIN:
        return text
    return prefix_for(_size(text)) + text


def shortened(text: str) -> str:
    """Undoes `lengthened`, on any text that it gives."""
    return text if lengthened(text) == text else text.partition(MARK)[2]
