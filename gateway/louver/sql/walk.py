"""Reading and rebuilding trees, whatever their nodes are."""

from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import Any, TypeVar, cast

from msgspec.structs import astuple

from louver.sql.tree import Call, Column, Constant, Expr, Join, Node, Query, Relation
from louver_connectors.types import BOOL

N = TypeVar("N", bound=Node)

TRUE = Constant(BOOL, "true")
FALSE = Constant(BOOL, "false")
_VOLATILE = frozenset({"random", "gen_random_uuid", "clock_timestamp"})

# Numbers for relations and CTEs. They never repeat in a process, so any two trees can be combined;
# the SQL that is written for a tree numbers them afresh.
new_id = count(1).__next__


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    if type(node) not in (Column, Constant):
        _collect(astuple(node), found)
    return found


def _collect(values: tuple[Any, ...], found: list[Node]) -> None:
    for value in values:
        if isinstance(value, Node):
            found.append(value)
        elif type(value) is tuple:
            _collect(value, found)


def walk(node: Node, *, subqueries: bool = True) -> Iterator[Node]:
    """Every node, parents first. Without `subqueries`, no query below `node` is entered."""
    stack = [node]
    while stack:
        current = stack.pop()
        yield current
        below = children(current)
        stack.extend(reversed(below if subqueries else [n for n in below if not isinstance(n, Query)]))


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """`node` with `change` applied to each child; the very same object if none changed."""
    if type(node) in (Column, Constant):
        return node
    before = astuple(node)
    after = _map(before, change)
    return node if after is before else type(node)(*after)


def _map(values: tuple[Any, ...], change: Callable[[Any], Node]) -> tuple[Any, ...]:
    changed: list[Any] | None = None
    for position, value in enumerate(values):
        new: Any
        if isinstance(value, Node):
            new = change(value)
        elif type(value) is tuple:
            new = _map(value, change)
        else:
            continue
        if new is not value:
            changed = changed or list(values)
            changed[position] = new
    return values if changed is None else tuple(changed)


def rewrite(node: N, change: Callable[[Any], Node]) -> N:
    """Applies `change` to every node, children first."""

    def visit(current: Node) -> Node:
        return change(map_children(current, visit))

    return cast(N, visit(node))


def substitute(node: N, replacement: Callable[[Any], Node | None]) -> N:
    """Replaces the outermost nodes for which `replacement` gives one, and does not look inside those."""

    def visit(current: Node) -> Node:
        return replacement(current) or map_children(current, visit)

    return cast(N, visit(node))


def conjuncts(condition: Expr | None) -> list[Expr]:
    if isinstance(condition, Call) and condition.name == "and":
        return [part for arg in condition.args for part in conjuncts(arg)]
    return [] if condition is None else [condition]


def conjoin(conditions: Iterable[Expr]) -> Expr | None:
    parts = tuple(conditions)
    return Call(BOOL, "and", parts) if len(parts) > 1 else parts[0] if parts else None


def leaves(source: Relation | None) -> list[Relation]:
    """The relations that a FROM clause joins."""
    if isinstance(source, Join):
        return leaves(source.left) + leaves(source.right)
    return [] if source is None else [source]


def id_of(relation: Relation) -> int:
    """The number of any relation but a join, which has none."""
    return cast(int, cast(Any, relation).id)


def outer_columns(node: Node) -> list[Column]:
    """The columns that `node` uses from relations that are not inside it, each once."""
    inside: set[int] = set()
    used: dict[Column, None] = {}
    for current in walk(node):
        if type(current) is Column:
            used[current] = None
        elif isinstance(current, Relation) and type(current) is not Join:
            inside.add(id_of(current))
    return [column for column in used if column.relation not in inside]


def is_volatile(node: Node) -> bool:
    """Whether evaluating `node` twice can give two values."""
    return any(type(part) is Call and part.name in _VOLATILE for part in walk(node))
