"""Gathers a policy's files into one set of sections.

Each name is defined once across all files, so nothing overrides anything and order cannot matter.
Only a source may be spread over several files, and then each of its tables and keys is defined once.
"""

from collections import deque
from dataclasses import replace
from pathlib import Path

from louver_policies.nodes import Findings, Node
from louver_policies.parsing import parse
from louver_policies.problems import Place, PolicyError, Problem
from louver_policies.reading import MOST_FILES, Unreadable, matches

_PACKS = Path(__file__).with_name("packs")
_SECTIONS = (
    "oidc",
    "sources",
    "tags",
    "roles",
    "budgets",
    "users",
    "models",
    "workers",
    "detection",
    "limits",
    "guard",
)

Sections = dict[str, dict[str, Node]]


def gather(path: Path, findings: Findings) -> Sections:
    """Raises `PolicyError` if a file cannot be read, as all that it defines would then seem unknown."""
    sections: Sections = {name: {} for name in _SECTIONS}
    unread: list[Problem] = []
    seen, followed = set(), set()
    parts: dict[str, list[Node]] = {}
    waiting: deque[tuple[Path, str, Place | None]] = deque([(path, str(path), None)])
    while waiting:
        file, name, included_at = waiting.popleft()
        try:
            text = findings.reading.text(file)
            if file.resolve() in seen:
                continue
            seen.add(file.resolve())
            if len(seen) > MOST_FILES:
                waiting.clear()
                raise Unreadable(f"is past the limit of {MOST_FILES:,} files in one policy")
            document = parse(text, name, file.parent, findings)
        except Unreadable as error:
            unread.append(Problem(included_at or Place(name, 1), f"{name} {error}"))
            continue
        except PolicyError as error:
            unread += error.problems
            continue
        if document.value is None and not included_at:
            document.fail('the policy is empty; it starts with "version: 1"')
        fields = document.fields("version", "include", *_SECTIONS)
        if fields.get("version", "1").text("a version") != "1":
            fields["version"].fail("this version of Louver reads policies of version 1")
        for item in fields.get("include").items():
            if (asked := (file.parent, str(item.value))) not in followed:
                followed.add(asked)
                waiting += ((*included, item.place) for included in _included(item))
        for section, defined in sections.items():
            for key, node in fields.get(section).entries().items():
                if section == "sources":
                    parts.setdefault(key, []).append(node)
                else:
                    _define(defined, key, node, section)
    if unread:
        raise PolicyError([*unread, *findings.problems])
    sections["sources"] = {name: _whole_source(name, nodes) for name, nodes in parts.items()}
    return sections


def _define(defined: dict[str, Node], key: str, node: Node, where: str) -> None:
    if (first := defined.setdefault(key, node)) is not node:
        first.beside(key).fail(f'{where} cannot redefine "{key}", which {node.place} defines')
        defined[key] = node


def _whole_source(name: str, parts: list[Node]) -> Node:
    """It takes the place of the part that has its URL."""
    keys: dict[str, Node] = {}
    tables: dict[str, Node] = {}
    for part in parts:
        for key, node in part.entries().items():
            if key == "tables":
                for table, entry in node.entries().items():
                    _define(tables, table, entry, f"source {name}")
                keys[key] = replace(node, value=tables)
            else:
                _define(keys, key, node, f"source {name}")
    return replace(next((part for part in parts if "url" in part.entries()), parts[0]), value=keys)


def packs() -> dict[str, Path]:
    return {f"pack:{file.stem}": file for file in _PACKS.glob("*.yaml")}


def _included(item: Node) -> list[tuple[Path, str]]:
    """Each file, with the name that problems give it."""
    name = item.name("a path or a pack")
    if name.startswith("pack:"):
        return [(packs()[name], name)] if item.one_of(packs(), "pack") else []
    files: tuple[Path, ...] = (item.folder / name,)
    if "*" in name:
        patterns, key = item.findings.reading.patterns, (item.folder, name)
        files = patterns.setdefault(key, matches(*key))
        if not files:
            item.fail(f"no file matches {item.folder / name}")
    return [] if item.failed else [(file, str(file)) for file in files]
