"""Gathers a policy's files into one set of sections.

Each name is defined once across all files, so nothing overrides anything and order cannot matter.
"""

from collections import deque
from pathlib import Path

from louver_policies.nodes import Findings, Node
from louver_policies.parsing import Unreadable, parse, read_text
from louver_policies.problems import Place, PolicyError, Problem

MOST_FILES = 1000

_PACKS = Path(__file__).with_name("packs")
_SECTIONS = ("sources", "tags", "roles", "budgets", "users", "models", "workers", "detection", "limits")

Sections = dict[str, dict[str, Node]]


def gather(path: Path, findings: Findings) -> Sections:
    """Raises `PolicyError` if a file cannot be read, as all that it defines would then seem unknown."""
    sections: Sections = {name: {} for name in _SECTIONS}
    unread: list[Problem] = []
    seen = set()
    waiting: deque[tuple[Path, str, Place | None]] = deque([(path, str(path), None)])
    while waiting:
        file, name, included_at = waiting.popleft()
        try:
            text = read_text(file)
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
        fields = document.fields("version", "include", *_SECTIONS, unavailable=("oidc",))
        if fields.get("version", "1").text("a version") != "1":
            fields["version"].fail("this version of Louver reads policies of version 1")
        for item in fields.get("include").items():
            if included := _included(item):
                waiting.append((*included, item.place))
        for section, defined in sections.items():
            for key, node in fields.get(section).entries().items():
                if (first := defined.setdefault(key, node)) is not node:
                    first.beside(key).fail(f'{section} cannot redefine "{key}", which {node.place} defines')
                    defined[key] = node
    if unread:
        raise PolicyError([*unread, *findings.problems])
    return sections


def _included(item: Node) -> tuple[Path, str] | None:
    name = item.name("a path or a pack")
    if name.startswith("pack:"):
        packs = {f"pack:{file.stem}": file for file in _PACKS.glob("*.yaml")}
        return (packs[name], name) if item.one_of(packs, "pack") else None
    if "*" in name:
        item.fail("including by pattern is not available in this version of Louver; name each file")
    return None if item.failed else (item.folder / name, str(item.folder / name))
