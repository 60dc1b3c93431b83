"""Text as a reader sees it, with the way back to the characters that were typed.

Accents and invisible characters are dropped. Full-width forms, other scripts' digits, and the many
spaces, dashes and apostrophes become their ASCII forms. Everything is found in this form.
"""

import codecs
import re
import unicodedata
from array import array
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Final

_BY_CATEGORY: Final = {"Mn": "", "Me": "", "Cf": "", "Zs": " ", "Zl": "\n", "Zp": "\n", "Pd": "-", "Cs": "?"}
# Unicode does not take these apart.
_BY_HAND: Final = dict(zip("øØłŁđĐðÐħĦ\u0131\u2018\u2019\u02bc“”\u2212", "oOlLdDdDhHi'''\"\"-", strict=True))
_BY_HAND.update({"ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "þ": "th", "Þ": "Th", "—": "—"})


class _Table(dict[int, str]):
    """For `str.translate`: works out each character when it is first met."""

    def __init__(self, rule: Callable[[str], str]) -> None:
        self._rule = rule

    def __missing__(self, code: int) -> str:
        if len(self) > 50_000:
            self.clear()
        self[code] = result = self._rule(chr(code))
        return result


def _folded(character: str) -> str:
    category = unicodedata.category(character)
    if (known := _BY_HAND.get(character, _BY_CATEGORY.get(category))) is not None:
        return known
    if category == "Nd":
        return str(unicodedata.decimal(character))
    # A footnote's ² or a ™ would run into the number or word before it.
    if category in ("No", "So", "Sk") or character in "ºª":
        return character
    parts = unicodedata.normalize("NFKD", character)
    bare = "".join(_BY_HAND.get(part, part) for part in parts if unicodedata.category(part) != "Mn")
    return unicodedata.normalize("NFC", bare)


_FOLDED: Final = _Table(_folded)
_BEYOND_ASCII: Final = re.compile(r"[^\0-\x7f][^\0-\x7f]*")
# Letters of alphabets keep their case. Scripts written without spaces must not run into a value.
_STAND_INS: Final = _Table(lambda letter: "Q" if letter.isupper() else "q" if letter.islower() else "\x7f")


def _stand_in(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return error.object[error.start : error.end].translate(_STAND_INS), error.end


codecs.register_error("louver.stand_in", _stand_in)


def as_ascii(text: str) -> bytes:
    """One byte for each character of a `Plain.text`, so that patterns run on bytes and offsets agree."""
    return text.encode("ascii", "louver.stand_in")


class Plain:
    def __init__(self, typed: str) -> None:
        self.typed = typed
        self.text = (
            typed if typed.isascii() else _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLDED), typed)
        )

    def source(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` was typed, with the accents of its last letter."""
        if self.text is self.typed:
            return start, end
        last = self._origin(end - 1) + 1
        while last < len(self.typed) and unicodedata.category(self.typed[last])[0] == "M":
            last += 1
        return self._origin(start), last

    def _origin(self, index: int) -> int:
        typed, starts, ends = self._moves
        if not (count := bisect_right(starts, index)):
            return index
        return typed[count - 1] + max(index - ends[count - 1] + 1, 0)

    @cached_property
    def _moves(self) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
        """The characters that became none or several: where each was typed, and starts and ends in `text`."""
        typed, starts, ends, shift = array("q"), array("q"), array("q"), 0
        for run in _BEYOND_ASCII.finditer(self.typed):
            for index, character in enumerate(run[0], run.start()):
                if (length := len(_FOLDED[ord(character)])) != 1:
                    typed.append(index)
                    starts.append(index + shift)
                    ends.append(index + shift + length)
                    shift += length - 1
        return typed, starts, ends
