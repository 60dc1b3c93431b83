"""The text of arrays, records and ranges, as PostgreSQL writes it, to and from the text of their parts."""

import re
from collections.abc import Sequence
from typing import Final, NamedTuple

# What makes a part need quotes. Python's and Arrow's regular expressions read these alike.
ELEMENT_NEEDS_QUOTES: Final = r'^$|^[Nn][Uu][Ll][Ll]$|[{},"\\ \t\n\r\f\v]'
FIELD_NEEDS_QUOTES: Final = r'^$|[(),"\\ \t\n\r\f\v]'

_ARRAY_TOKEN: Final = re.compile(r'([{}])|"((?:[^"\\]++|\\.)*+)"|([^{},]+)', re.DOTALL)
_FIELD: Final = re.compile(r'(?:"((?:[^"\\]++|\\.|"")*+)"|([^,]*)),', re.DOTALL)
_ESCAPE: Final = re.compile(r'[\\"](.)', re.DOTALL)


class Array(NamedTuple):
    """`dimensions` pairs each one's length with its first index; the last varies fastest in `elements`."""

    dimensions: Sequence[tuple[int, int]]
    elements: Sequence[str | None]


def read_array(text: str) -> Array:
    bounds, brace, rest = text.partition("{")
    elements: list[str | None] = []
    lengths: dict[int, int] = {}
    counts = [0]
    for bracket, quoted, bare in _ARRAY_TOKEN.findall(brace + rest):
        if bracket == "}":
            count = counts.pop()
            lengths[len(counts)] = count
            continue
        counts[-1] += 1
        if bracket:
            counts.append(0)
        else:
            elements.append(None if bare == "NULL" else bare or _ESCAPE.sub(r"\1", quoted))
    firsts = [int(first) for first in re.findall(r"\[(-?\d+):", bounds)] or [1] * len(lengths)
    return Array([(lengths[at], first) for at, first in enumerate(firsts, 1)] if elements else [], elements)


def array_text(array: Array) -> str:
    dimensions, elements = array
    if not elements:
        return "{}"
    parts = ["NULL" if text is None else _quoted(text, ELEMENT_NEEDS_QUOTES, '\\"') for text in elements]
    for length, _ in reversed(dimensions):
        parts = ["{" + ",".join(parts[at : at + length]) + "}" for at in range(0, len(parts), length)]
    if all(first == 1 for _, first in dimensions):
        return parts[0]
    return "".join(f"[{first}:{first + length - 1}]" for length, first in dimensions) + "=" + parts[0]


def read_record(text: str) -> list[str | None]:
    """Also the two bounds of a range that is not empty."""
    matches = _FIELD.finditer(text[1:-1] + ",")
    return [(match[2] or None) if match[1] is None else _ESCAPE.sub(r"\1", match[1]) for match in matches]


def record_text(fields: Sequence[str | None], brackets: str = "()") -> str:
    parts = ("" if text is None else _quoted(text, FIELD_NEEDS_QUOTES, '""') for text in fields)
    return brackets[0] + ",".join(parts) + brackets[1]


def _quoted(text: str, needs_quotes: str, quote: str) -> str:
    if not re.search(needs_quotes, text):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', quote) + '"'
