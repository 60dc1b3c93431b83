"""Secrets that a policy takes from the environment. No problem repeats one."""

import os

from louver_policies.nodes import Node


def secret(node: Node, what: str) -> str:
    """The text itself, or for `env:NAME` that variable's value.

    A load without secrets gives `env:NAME` itself, and then finds no fault with `node`.
    """
    text = node.name(what)
    if not text.startswith("env:"):
        return text
    if not node.findings.secrets:
        node.failed = True
        return text
    name = text.removeprefix("env:").strip()
    value = os.environ.get(name, "").strip() if name and not node.failed else ""
    if not value:
        node.fail(f"the environment variable {name} is not set, or is empty; set it to {what}")
    return value
