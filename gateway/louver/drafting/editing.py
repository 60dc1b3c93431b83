"""Writes YAML, and adds to YAML that someone else wrote without changing a character of theirs."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final

from louver_policies.parsing import Event, from_events, kind_of

Keys = tuple[str, ...]

_PLAIN: Final = re.compile(r"[^\W\d][\w.]*", re.ASCII)
# Louver reads these as text, but other tools do not.
_RESERVED: Final = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})
_LINE: Final = re.compile(r"[^\r\n]*(?:\r\n|\r|\n|\Z)")
_COMMENT_COLUMN: Final = 44


@dataclass(frozen=True)
class Entry:
    """`value` is YAML already, or the entries of a mapping."""

    key: str
    value: "str | Sequence[Entry]"
    comment: str = ""


def scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _RESERVED:
        return text
    escaped = (c if c.isprintable() and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(escaped)}"'.replace("\\U00000022", '\\"').replace("\\U0000005c", "\\\\")


def lines(entries: Sequence[Entry], indent: int = 0, *, flow: bool = False) -> Iterator[str]:
    pad, comma = " " * indent, "," * flow
    for entry in entries:
        nested = () if isinstance(entry.value, str) else entry.value
        value = " {" * flow if nested else f" {entry.value or '{}'}{comma}"
        line = f"{pad}{scalar(entry.key)}:{value}"
        yield f"{line:<{_COMMENT_COLUMN - 2}}  # {entry.comment}" if entry.comment else line
        yield from lines(nested, indent + 2, flow=flow)
        yield from [f"{pad}}},"] if nested and flow else ()


@dataclass
class _Value:
    """`end` is the line and column after the last thing in it. `closed` is after its bracket.

    Nothing can be added to what is not `open`: it is no mapping, or an anchor shares it with other places.
    """

    end: tuple[int, int]
    indent: int
    open: bool
    flow: bool = False
    closed: tuple[int, int] | None = None
    inner: dict[str, "_Value"] = field(default_factory=dict)


class Document:
    """The text of one file that loads."""

    def __init__(self, text: str, name: str) -> None:
        self._lines: list[str] = _LINE.findall(text)
        self._break = found[0] if (found := re.search(r"\r\n|\r|\n", text)) else "\n"
        self._root = from_events(text, name, _root)

    def takes(self, path: Keys) -> bool:
        return self._nearest(path)[0].open

    def with_entries(self, additions: Mapping[Keys, Sequence[Entry]]) -> str:
        """Each goes at the end of the mapping at its path, which is made if it is missing."""
        wanted: dict[Keys, list[Entry]] = {}
        for path, entries in additions.items():
            depth = self._nearest(path)[1]
            for key in reversed(path[depth:]):
                entries = [Entry(key, entries)]
            wanted.setdefault(path[:depth], []).extend(entries)
        # Where two mappings end together, what the inner one gains comes first.
        inner_first = sorted(wanted, key=len, reverse=True)
        inserts = [one for path in inner_first for one in self._inserts(self._nearest(path)[0], wanted[path])]
        edited = self._lines.copy()
        if not edited[last := max(len(edited) - 2, 0)].endswith(("\n", "\r")):
            edited[last] += self._break
        for line, column, text in sorted(inserts, key=lambda insert: insert[:2])[::-1]:
            edited[line] = edited[line][:column] + text + edited[line][column:]
        return "".join(edited)

    def _nearest(self, path: Keys) -> tuple[_Value, int]:
        value, depth = self._root, 0
        while value.open and depth < len(path) and path[depth] in value.inner:
            value, depth = value.inner[path[depth]], depth + 1
        return value, depth

    def _inserts(self, mapping: _Value, entries: Sequence[Entry]) -> list[tuple[int, int, str]]:
        (line, column), indent = mapping.end, mapping.indent
        text = "".join(row + self._break for row in lines(entries, indent, flow=mapping.flow))
        if mapping.flow:
            rest, comma = self._lines[line][column:].strip(), "," * bool(mapping.inner)
            if rest.removeprefix(",").lstrip()[:1] not in ("", "#"):
                after = text if not rest.startswith(",") else re.sub(r",( *(#.*)?\s*)\Z", r"\1", text)
                return [(line, column, f"{comma}{self._break}{after}{' ' * indent}")]
            return [(line, column, comma * (not rest.startswith(","))), (line + 1, 0, text)]
        # A block of text ends at the start of the next line.
        line += column > 0
        while indent and re.match(rf" {{{indent},}}#", self._lines[line]):
            line += 1
        return [(line, 0, text)]


def _root(stream: Iterator[Event]) -> _Value:
    start = next(event for event in stream if kind_of(event) == "MappingStart")
    return _value(start, stream, 0, in_flow=False)


def _value(event: Event, stream: Iterator[Event], indent: int, *, in_flow: bool) -> _Value:
    kind, end = kind_of(event), (event.end_mark.line, event.end_mark.column)
    if not kind.endswith("Start"):
        empty = kind == "Scalar" and not (event.value or event.style or event.anchor or in_flow)
        return _Value(end, indent, open=empty)
    flow = bool(event.flow_style)
    value = _Value(end, indent or 2 * flow, kind == "MappingStart" and not event.anchor, flow)
    while not kind_of(child := next(stream)).endswith("End"):
        if kind == "MappingStart":
            value.indent = value.indent if flow else child.start_mark.column
            key, child = getattr(child, "value", ""), next(stream)
        inner = _value(child, stream, value.indent + 2, in_flow=flow)
        value.end = inner.closed or inner.end
        if kind == "MappingStart":
            value.inner[key] = inner
    # What is merged in would be replaced, not added to, by a key of the same name.
    for merged in ("columns", "tables", "sources", "tags") if "<<" in value.inner else ():
        value.inner.setdefault(merged, _Value(end, indent, open=False))
    value.closed = (child.end_mark.line, child.end_mark.column) if flow else None
    return value
