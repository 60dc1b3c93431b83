"""Secrets that a policy takes from the environment or from files. No problem repeats one."""

import os

from louver_policies.nodes import Node
from louver_policies.reading import Unreadable


def secret(node: Node, what: str) -> str:
    """The text itself, or what the variable of `env:NAME` or the file of `file:PATH` holds.

    A load without secrets gives those as they are written, and then finds no fault with `node`.
    """
    text = node.name(what)
    if not text.startswith(("env:", "file:")):
        return text
    if not node.findings.secrets:
        node.failed = True
        return text
    if text.startswith("file:"):
        return _from_file(node, text.removeprefix("file:").strip(), what)
    name = text.removeprefix("env:").strip()
    value = os.environ.get(name, "").strip() if name and not node.failed else ""
    if not value:
        node.fail(f"the environment variable {name} is not set, or is empty; set it to {what}")
    return value


def _from_file(node: Node, name: str, what: str) -> str:
    try:
        if value := node.findings.reading.text(node.folder / name).strip():
            return value
        node.fail(f"{name} is empty; it must hold {what}")
    except Unreadable as error:
        node.fail(f"{name}, which must hold {what}, {error}")
    return ""
