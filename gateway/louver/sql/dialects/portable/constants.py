"""Reading the constants in a tree."""

from louver.sql.literals import canonical
from louver.sql.tree import Constant, Expr
from louver.sql.walk import text_of
from louver_connectors.types import INTEGERS, TEXT


def number_of(value: Expr | None) -> int | None:
    text = text_of(value) if value and value.type.name in INTEGERS else None
    return None if text is None else int(text)


def in_canonical_form(node: Constant, timezone: str) -> Constant:
    if node.text is None or node.type == TEXT:
        return node
    text = canonical(node.text, node.type, timezone)
    return Constant(node.type, canonical(text, node.type, "UTC") if node.type.name == "timestamptz" else text)
