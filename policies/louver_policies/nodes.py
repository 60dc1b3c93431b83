"""The values in a policy file, each with its place.

A scalar is text until its key says what it means, so YAML never guesses: `NO` is not false and
`01234` is not a number. Asking a value for what it is not records a problem and gives a harmless
stand-in, so that one load finds every problem. A policy with a problem is never returned.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TypeVar

from msgspec import Struct

from louver_policies.problems import Place, Problem
from louver_policies.reading import Reading

Word = TypeVar("Word", bound=str)

# Looking for a near miss costs time in the number of names, so a flood of problems gets none.
_MOST_SUGGESTIONS = 50
_MOST_CHOICES_LISTED = 12
_SHAPES: dict[type, str] = {str: "one value", list: "a list", dict: "a mapping", type(None): "nothing"}


@dataclass
class Findings:
    """What one load has found so far. Without `secrets`, it reads no environment variable."""

    problems: list[Problem]
    warnings: list[Problem]
    reading: Reading = field(default_factory=Reading)
    secrets: bool = True


@dataclass(eq=False, slots=True)
class Node:
    """`value` is None for YAML's null. Paths are relative to `folder`."""

    value: str | list[Node] | dict[str, Node] | None
    place: Place
    folder: Path
    findings: Findings
    failed: bool = False

    def fail(self, message: str) -> None:
        """Records only a value's first problem, as the others would follow from its stand-in."""
        if not self.failed:
            self.findings.problems.append(Problem(self.place, message))
        self.failed = True

    def warn(self, message: str) -> None:
        self.findings.warnings.append(Problem(self.place, message))

    def beside(self, value: str | None, failed: bool = False) -> Node:
        """Another value at this place: this one's key, or a default."""
        return Node(value, self.place, self.folder, self.findings, failed)

    def plain(self) -> object:
        """The value without its places, to compare with another."""
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def text(self, what: str) -> str:
        if isinstance(self.value, str):
            return self.value
        self._expected(what)
        return ""

    def name(self, what: str) -> str:
        """Text that is not blank."""
        text = self.text(what).strip()
        if not text:
            self.fail(f"expected {what}, but found nothing")
        return text

    def items(self) -> list[Node]:
        """A list. One value alone is a list of one."""
        if isinstance(self.value, dict):
            self._expected("a list, such as [a, b]")
        if isinstance(self.value, str):
            return [self]
        return self.value if isinstance(self.value, list) else []

    def entries(self) -> dict[str, Node]:
        """A mapping whose keys are the author's own names."""
        if isinstance(self.value, str | list):
            self._expected('a mapping of "key: value" pairs')
        return self.value if isinstance(self.value, dict) else {}

    def fields(self, *keys: str) -> Fields:
        """A mapping with fixed keys."""
        entries = self.entries()
        known = {}
        for key, node in entries.items():
            if key in keys:
                known[key] = node
            else:
                # What follows the colon may be a secret, so it is not repeated.
                stem, colon, _ = key.partition(":")
                if colon:
                    node.beside(key).fail(f'put a space after "{stem}:"')
                else:
                    node.beside(key).one_of(keys, "key")
                if (meant := _nearest(stem, keys)) and meant not in entries:
                    known[meant] = node.beside(None, failed=True) if colon else node
        return Fields(self, known)

    def one_of(self, names: Collection[Word], what: str) -> Word | None:
        """The name that this is, or None after recording that it is none of them."""
        text = self.name(f"the name of a {what}")
        if text in names:
            return text  # type: ignore[return-value]
        message = f'unknown {what} "{text}"'
        if len(self.findings.problems) < _MOST_SUGGESTIONS:
            if meant := _nearest(text, names):
                message += f'; did you mean "{meant}"?'
            elif 0 < len(names) <= _MOST_CHOICES_LISTED:
                message += f"; expected one of: {', '.join(sorted(names))}"
        self.fail(message)
        return None

    def each_of(self, names: Collection[str], what: str) -> dict[str, Node]:
        """The names in this list, in order, without those that are unknown."""
        return {name: item for item in self.items() if (name := item.one_of(names, what))}

    def _expected(self, what: str) -> None:
        self.fail(f"expected {what}, but found {_SHAPES[type(self.value)]}")


class Fields(Struct, frozen=True):
    """The keys that a mapping sets. Asking for one that it lacks is a problem."""

    node: Node
    known: dict[str, Node]

    def __contains__(self, key: str) -> bool:
        return key in self.known

    def __getitem__(self, key: str) -> Node:
        if key in self.known:
            return self.known[key]
        self.node.beside(key, self.node.failed).fail(f'missing key "{key}"')
        return self.node.beside(None, failed=True)

    def get(self, key: str, default: str | None = None) -> Node:
        return self.known.get(key) or self.node.beside(default)


def _nearest(text: str, names: Iterable[str]) -> str | None:
    folded = {name.lower(): name for name in sorted(names)}
    text = text.lower()[:200]
    # A table without its source, or a source without its tables.
    partial = [name for name in folded if name.endswith(f".{text}") or name == f"{text}.*"]
    matches = partial or get_close_matches(text, folded, n=1, cutoff=0.7)
    return folded[matches[0]] if matches else None
