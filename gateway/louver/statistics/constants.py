"""Computes every expression that reads no row, before anything is charged.

A store may evaluate such an expression only when some row reaches it, so its error could tell of that
row. Here one that fails becomes NULL. What is left has constants that the later steps can read.
"""

from collections.abc import Sequence

from louver.sql.binding.calls import returns_set
from louver.sql.literals import canonical
from louver.sql.names import MARGIN
from louver.sql.tree import Call, Cast, Constant, Derived, Expr, Node, Query, Select
from louver.sql.walk import children, conjuncts, is_volatile, rewrite, substitute
from louver.statistics.terms import Ask, Row, Steps
from louver_connectors.store import QueryFailed

# Each failure costs a query, or a few, to find.
_MOST_FAILURES = 32


def fold_constants(query: Query, timezone: str) -> Steps[Query]:
    def spelled(node: Node) -> Node:
        if type(node) is Constant and node.text is not None and node.type.name not in ("unknown", "record"):
            return Constant(node.type, canonical(node.text, node.type, timezone))
        return node

    query = rewrite(query, spelled)
    found: dict[Expr, None] = {}
    _gather(query, found)
    if not found:
        return query
    texts = yield from _evaluate(list(found), [_MOST_FAILURES])
    values = {node: Constant(node.type, text) for node, text in zip(found, texts, strict=True)}
    return substitute(query, lambda node: values.get(node) if type(node) in (Call, Cast) else None)


def _gather(node: Node, found: dict[Expr, None]) -> bool:
    """Whether `node` reads no row. If it does, the largest parts of it that do not are `found`."""
    parts = [(child, _gather(child, found)) for child in children(node)]
    plain = isinstance(node, Cast) or (
        isinstance(node, Call) and node.name not in (MARGIN, "grouping") and not returns_set(node)
    )
    if type(node) is Constant or (
        plain and all(fixed for _, fixed in parts) and (parts or not is_volatile(node))
    ):
        return True
    for child, fixed in parts:
        if fixed and isinstance(child, Call | Cast) and child.type.name != "record":
            found[child] = None
    return False


def _evaluate(values: Sequence[Expr], retries: list[int]) -> Steps[Row]:
    try:
        return (yield Ask(Select(tuple(values))))[0]
    except QueryFailed as error:
        retries[0] -= 1
        if not error.sqlstate.startswith("22") or retries[0] < 0:
            raise
    if len(values) == 1:
        return (None,)
    half = len(values) // 2
    return (yield from _evaluate(values[:half], retries)) + (yield from _evaluate(values[half:], retries))


def is_probe(query: Query) -> bool:
    """Whether the text alone shows that there are no rows, as when a tool asks only for the columns."""
    if not isinstance(query, Select):
        return False
    if isinstance(query.limit, Constant) and query.limit.text == "0":
        return True
    never = any(isinstance(part, Constant) and part.text != "t" for part in conjuncts(query.where))
    return query.group != () and (
        never or (isinstance(query.source, Derived) and is_probe(query.source.query))
    )
