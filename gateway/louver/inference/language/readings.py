"""The ways that a model can read a text: through its escapes, and through the JSON that it holds.

Whatever is found in a reading is placed in the text as it was written, so that replacing it there
leaves valid JSON valid and everything else untouched.
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple

from louver.inference.language.vocabulary import WORDS

_ESCAPE: Final = re.compile(
    r'\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|["\\/bfnrt])'
)
_OPENING: Final = re.compile(r'\s*+[\[{"]')
_TOKEN: Final = re.compile(r'"((?:[^"\\]++|\\.)*+)"(\s*+:)?|-?([0-9]++)[-+.eE0-9]*+')
_DEEPEST: Final = 4
_LONGEST_KEY: Final = 40
# A long text is read in windows, so that its scan can be stopped and others get their turn. They
# overlap by more than the longest private key.
_WINDOW: Final = 128_000
_OVERLAP: Final = 16_000

FEWEST_DIGITS: Final = 6

Place = Callable[[int], int]


class Finding(NamedTuple):
    """It lies within `depth` JSON strings, one inside the other. A `number` needs quotes to be replaced."""

    start: int
    end: int
    kind: str
    depth: int
    number: bool


class Reading(NamedTuple):
    """`text` begins with `skip` characters that only say what it is: the key that it stands under."""

    text: str
    skip: int
    place: Place
    depth: int
    number: tuple[int, int] | None = None

    def finding(self, start: int, end: int, kind: str) -> Finding:
        if self.number:
            return Finding(*self.number, kind, self.depth, True)
        start, end = max(start - self.skip, 0), end - self.skip
        return Finding(self.place(start), self.place(end), kind, self.depth, False)


def unescaped(text: str) -> tuple[str, Place]:
    """`text` with JSON's escapes undone, and the way from an offset in that to one in `text`."""
    if "\\" not in text:
        return text, int
    offsets, lost = [], [0]

    def undo(escape: re.Match[str]) -> str:
        offsets.append(escape.start() - lost[-1])
        lost.append(lost[-1] + len(escape[0]) - 1)
        character: str = json.loads(f'"{escape[0]}"')
        return "\ufffd" if "\ud800" <= character <= "\udfff" else character

    return _ESCAPE.sub(undo, text), lambda offset: offset + lost[bisect_left(offsets, offset)]


def escaped(text: str) -> str:
    """As it stands within a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def readings(text: str, key: str, place: Place = int, depth: int = 0) -> Iterator[Reading]:
    if depth < _DEEPEST and _is_json(text):
        yield from _leaves(text, key, place, depth)
        return
    yield from _windows(text, key, place, depth)
    # Either may be meant: a line break in source code, or the folder C:\nancy.
    plain, within = unescaped(text)
    if len(plain) < len(text):
        yield from _windows(plain, key, _through(place, 0, within), depth)


def _is_json(text: str) -> bool:
    if not _OPENING.match(text):
        return False
    try:
        json.loads(text, parse_int=bool, strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _leaves(text: str, key: str, place: Place, depth: int) -> Iterator[Reading]:
    for token in _TOKEN.finditer(text):
        string, colon, digits = token.groups()
        if digits is None:
            plain, within = unescaped(string)
            if plain not in WORDS:
                inner = _through(place, token.start(1), within)
                yield from readings(plain, "" if colon else key, inner, depth + 1)
            if colon:
                key = plain if plain == "name" or plain not in WORDS else ""
        elif len(digits) >= FEWEST_DIGITS:
            label = _label(key)
            yield Reading(
                label + digits, len(label), place, depth, (place(token.start()), place(token.end()))
            )


def _windows(text: str, key: str, place: Place, depth: int) -> Iterator[Reading]:
    label = _label(key)
    yield Reading(label + text[: _WINDOW + _OVERLAP], len(label), place, depth)
    for start in range(_WINDOW, len(text) - _OVERLAP, _WINDOW):
        yield Reading(text[start : start + _WINDOW + _OVERLAP], 0, _through(place, start, int), depth)


def _label(key: str) -> str:
    return f"{key}: " if 0 < len(key) <= _LONGEST_KEY else ""


def _through(outer: Place, start: int, inner: Place) -> Place:
    return lambda offset: outer(start + inner(offset))
