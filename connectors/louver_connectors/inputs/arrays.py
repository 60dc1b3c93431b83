"""Arrays as users write them, which is looser than how PostgreSQL prints them."""

import re
from typing import Final

from louver_connectors.store import QueryFailed
from louver_connectors.values.nested import Array

_MAX_DIMENSIONS: Final = 6
_BOUNDS: Final = re.compile(r"\s*((?:\[-?\d{1,10}:-?\d{1,10}\])+)=", re.ASCII)
_TOKEN: Final = re.compile(
    r'\s*+(?:([{},])|"((?:[^"\\]++|\\.)*+)"|((?:\s*+(?:[^\s{},"\\]++|\\.))++))\s*+', re.ASCII | re.DOTALL
)
_ESCAPE: Final = re.compile(r"\\(.)", re.DOTALL)
# What each token may follow. An element is `e`, and the start of the text is `^`.
_FOLLOWS: Final = {"{": "^{,", "}": "{}e", ",": "}e", "e": "{,"}


def read_array(text: str) -> Array:
    malformed = QueryFailed("22P02", f'malformed array literal: "{text}"')
    position = bounds.end() if (bounds := _BOUNDS.match(text)) else 0
    elements: list[str | None] = []
    counts, previous, depths = [0], "^", set()
    lengths: dict[int, int] = {}
    while position < len(text):
        if not (token := _TOKEN.match(text, position)) or (len(counts) == 1 and previous != "^"):
            raise malformed
        position, (mark, quoted, bare) = token.end(), token.groups()
        if previous not in _FOLLOWS[mark or "e"]:
            raise malformed
        previous = mark or "e"
        counts[-1] += previous in "{e"
        if mark == "{":
            counts.append(0)
            if len(counts) > _MAX_DIMENSIONS + 1:
                raise QueryFailed("54000", "number of array dimensions (7) exceeds the maximum allowed (6)")
        elif mark == "}":
            if lengths.setdefault(len(counts) - 1, counts[-1]) != counts.pop():
                raise malformed
        elif not mark:
            depths.add(len(counts) - 1)
            elements.append(None if bare and bare.lower() == "null" else _ESCAPE.sub(r"\1", bare or quoted))
    dimensions = [(length, 1) for _, length in sorted(lengths.items())]
    ends = re.findall(r"(-?\d+):(-?\d+)", bounds[1]) if bounds else []
    stated = [(int(last) - int(first) + 1, int(first)) for first, last in ends] or dimensions
    if (
        len(counts) > 1
        or not lengths
        or depths - {len(lengths)}
        or [n for n, _ in stated] != [n for n, _ in dimensions]
    ):
        raise malformed
    return Array(stated if elements else [], elements)
