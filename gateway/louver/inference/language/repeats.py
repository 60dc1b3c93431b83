"""Finds again, anywhere in a call, the values that detection found somewhere in it, in linear time.

A name that was restored in one reply comes back in the next prompt, in words where it may be missed.
"""

import json
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Final

from louver.inference.language.readings import escaped
from louver.inference.language.scanning import Spans

_SHORTEST: Final = 3
# Longer values are found by their form, wherever they stand.
_LONGEST: Final = 120
# From this length on, a value is itself even with an ending: "Greta Lindqvists order".
_DISTINCT: Final = 10
_MOST_PROBES: Final = 300
# Scripts from Thai on are mostly written without spaces, so a word may start anywhere in them.
_LETTER: Final = r"[^\W\u0e00-\U0010ffff]"
_START: Final = re.compile(rf"(?<!{_LETTER})(?=(\S.{{{_SHORTEST - 1}}}))", re.DOTALL)
_GOES_ON: Final = re.compile(_LETTER)


class Repeats:
    def __init__(self, kinds: Mapping[str, str]) -> None:
        """`kinds` maps each value to its kind."""
        self._kinds = kinds
        self._values = [value for value in kinds if _SHORTEST <= len(value) <= _LONGEST]

    @cached_property
    def _lengths(self) -> dict[str, set[int]]:
        lengths: dict[str, set[int]] = {}
        for value in self._values:
            lengths.setdefault(value[:_SHORTEST], set()).add(len(value))
        return lengths

    def suspects(self, texts: list[str]) -> list[int]:
        """The positions of the texts that may hold one: a quick look, which mostly finds none."""
        if len(self._values) > _MOST_PROBES:
            return list(range(len(texts)))
        whole, probes = "\0".join(texts), self._values
        if "\\" in whole:
            probes = list({form for one in probes for form in (one, escaped(one), json.dumps(one)[1:-1])})
        if not (present := [probe for probe in probes if probe in whole]):
            return []
        return [at for at, text in enumerate(texts) if any(probe in text for probe in present)]

    def find_many(self, texts: list[str]) -> list[Spans]:
        return [
            [
                (start, start + length, kind)
                for head in _START.finditer(text)
                for length in self._lengths.get(head[1], ())
                if (start := head.start()) + length <= len(text)
                and (kind := self._kinds.get(text[start : start + length]))
                and (length >= _DISTINCT or not _GOES_ON.match(text, start + length))
            ]
            for text in texts
        ]
