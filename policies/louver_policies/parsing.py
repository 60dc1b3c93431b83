"""Turns a YAML file into nodes, in time and memory bounded by the limits below.

Errors give the line and never quote it, as it may hold a password.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import yaml

from louver_policies.nodes import Findings, Node
from louver_policies.problems import Place, PolicyError, Problem

MOST_DEPTH = 32
MOST_ALIASED_VALUES = 500_000

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})

# An event of either parser. Their classes have the same names and fields.
Event = Any
T = TypeVar("T")


def kind_of(event: Event) -> str:
    """`Scalar`, `Alias`, `MappingStart`, `SequenceEnd` and so on."""
    return type(event).__name__[:-5]


def parse(text: str, file: str, folder: Path, findings: Findings) -> Node:
    """Raises `PolicyError` where the rest of the file cannot be understood."""
    return from_events(text, file, lambda stream: _Composer(stream, file, folder, findings).document())


def from_events(text: str, file: str, build: Callable[[Iterator[Event]], T]) -> T:
    """What `build` makes of the text.

    libyaml is many times as fast, but turns down some valid YAML 1.2, such as `[::1, ::/0]`. ruamel then
    reads the text again, and its errors are the ones reported.
    """
    if yaml.__with_libyaml__:
        with suppress(yaml.YAMLError):
            return build(iter(yaml.CSafeLoader(text).get_event, None))
    from ruamel.yaml import YAML
    from ruamel.yaml.error import MarkedYAMLError
    from ruamel.yaml.reader import ReaderError

    try:
        return build(YAML(typ="safe", pure=True).parse(text))
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        message = "this line holds a control character; save the file as plain UTF-8 text"
    except MarkedYAMLError as error:
        line = error.problem_mark.line + 1
        message = f"not valid YAML: {error.problem}"
        if "\\t" in message:
            message = "not valid YAML: indent with spaces, not tabs"
        elif pasted := re.search(r"(?m)^ *\u00a0|:\u00a0", text):
            line = text.count("\n", 0, pasted.start()) + 1
            message = "not valid YAML: this line has a no-break space; type an ordinary space in its place"
        elif error.context_mark and error.context_mark.line + 1 != line:
            message += f" ({error.context} that starts on line {error.context_mark.line + 1})"
        else:
            message += "; put quotes around text that holds any of , : [ ] { } # * ' or starts with a symbol"
    except (AssertionError, ValueError, OverflowError):
        # The scanner raises these for an unknown %YAML version and for an escape beyond Unicode.
        line, message = 1, "not valid YAML: a %YAML directive or a \\U escape is out of range"
    raise PolicyError([Problem(Place(file, line), message)])


class _Composer:
    def __init__(self, stream: Iterator[Event], file: str, folder: Path, findings: Findings) -> None:
        self._stream = stream
        self._root = Node(None, Place(file, 1), folder, findings)
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = self._aliased = self._deepest = 0

    def document(self) -> Node:
        documents = []
        for event in self._stream:
            if kind_of(event) == "DocumentStart":
                node = self._value(next(self._stream), 0)
                if node.value is not None:
                    documents.append(node)
        if len(documents) > 1:
            documents[1].fail('a file holds one YAML document; remove the "---" above this line')
        return documents[0] if documents else self._root

    def _value(self, event: Event, depth: int, key: Node | None = None) -> Node:
        """The value of a key takes the key's place, which is where a reader looks for it."""
        place = key.place if key else Place(self._root.place.file, event.start_mark.line + 1)
        if (kind := kind_of(event)) == "Alias":
            return self._alias(event.anchor, depth, place)
        self._reach(depth, place)
        node = Node(None, place, self._root.folder, self._root.findings)
        before, outer_deepest, self._deepest = self._values, self._deepest, depth
        self._values += 1
        if kind == "Scalar":
            node.value = None if not event.style and event.value in _NULLS else event.value
            if "\0" in event.value or not _encodable(event.value):
                node.fail("text cannot hold a NUL character or half of a surrogate pair")
        elif kind == "SequenceStart":
            node.value = [self._value(item, depth + 1) for item in self._until_end()]
        else:
            node.value = self._mapping(depth + 1)
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            node.fail('YAML tags have no meaning here; put quotes around text that starts with "!"')
        if anchor := getattr(event, "anchor", None):
            self._anchors[anchor] = node, self._values - before, self._deepest - depth
        self._deepest = max(self._deepest, outer_deepest)
        return node

    def _until_end(self) -> Iterator[Event]:
        while not kind_of(event := next(self._stream)).endswith("End"):
            yield event

    def _mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for event in self._until_end():
            key = self._value(event, depth)
            if kind_of(event) == "Scalar":
                key.value = event.value
            name = key.text("a name as the key")
            node = self._value(next(self._stream), depth, key)
            if not name:
                key.fail("a key cannot be empty")
            elif name in entries:
                key.fail(f'repeated key "{name}"; it is also on line {entries[name].place.line}')
            else:
                entries[name] = node
        merge = entries.pop("<<", None)
        return _merged(merge, entries) if merge else entries

    def _alias(self, anchor: str, depth: int, place: Place) -> Node:
        if anchor not in self._anchors:
            message = (
                'this alias has no finished anchor above it; put quotes around text that starts with "*"'
            )
            raise PolicyError([Problem(place, message)])
        node, values, height = self._anchors[anchor]
        self._reach(depth + height, place)
        self._values += values
        self._aliased += values
        if self._aliased > MOST_ALIASED_VALUES:
            raise PolicyError([Problem(place, f"aliases repeat more than {MOST_ALIASED_VALUES:,} values")])
        return replace(node, place=place)

    def _reach(self, depth: int, place: Place) -> None:
        if depth > MOST_DEPTH:
            raise PolicyError([Problem(place, f"nested deeper than the limit of {MOST_DEPTH} levels")])
        self._deepest = max(self._deepest, depth)


def _merged(merge: Node, own: dict[str, Node]) -> dict[str, Node]:
    """YAML's `<<`, but where the order of the merged mappings would matter, that is a problem."""
    merged: dict[str, Node] = {}
    for part in merge.value if isinstance(merge.value, list) else [merge]:
        for name, node in part.entries().items():
            if merged.setdefault(name, node) is not node and name not in own:
                merge.fail(f'two merged mappings set "{name}"; set it here to say which is meant')
    return merged | own


def _encodable(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
