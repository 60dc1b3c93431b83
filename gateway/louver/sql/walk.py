"""Reading and rebuilding trees. A node's children are found from its fields' types, so none can be missed."""

from collections.abc import Callable, Iterable
from itertools import chain, count
from operator import is_
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from msgspec.structs import fields, replace

from louver.sql.tree import (
    Call,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Join,
    Node,
    Query,
    Relation,
    Select,
)
from louver_connectors.types import BOOL, SqlType

N = TypeVar("N", bound=Node)

TRUE = Constant(BOOL, "true")
FALSE = Constant(BOOL, "false")
_VOLATILE = frozenset({"random", "gen_random_uuid", "clock_timestamp"})

# Numbers for relations and CTEs. They never repeat in a process, so any two trees can be combined;
# the SQL that is written for a tree numbers them afresh.
new_id = count(1).__next__


class _Fields(dict[type[Node], tuple[tuple[str, int], ...]]):
    """For each kind of node, the fields that hold nodes, and how deep in tuples each holds them."""

    def __missing__(self, kind: type[Node]) -> tuple[tuple[str, int], ...]:
        found = []
        for field in fields(kind):
            inner, depth = field.type, 0
            while get_origin(inner) in (tuple, UnionType):
                inner, depth = get_args(inner)[0], depth + (get_origin(inner) is tuple)
            if isinstance(inner, type) and issubclass(inner, Node):
                found.append((field.name, depth))
        self[kind] = tuple(found)
        return self[kind]


_FIELDS = _Fields()


def children(node: Node) -> list[Node]:
    found: list[Node] = []
    for name, depth in _FIELDS[type(node)]:
        if value := getattr(node, name):
            found += (value,) if not depth else value if depth == 1 else chain.from_iterable(value)
    return found


def walk(node: Node, *, subqueries: bool = True) -> list[Node]:
    """Every node, parents first. Without `subqueries`, no query below `node` is entered."""
    nodes = [node]
    for current in nodes:
        # Most nodes that have children are calls, so those take a shorter way, here and in `map_children`.
        if type(current) is Call:
            nodes += current.args
        elif _FIELDS[type(current)]:
            below = children(current)
            nodes += below if subqueries else [child for child in below if not isinstance(child, Query)]
    return nodes


def find(node: Node, kind: type[N], *, subqueries: bool = True) -> list[N]:
    """The nodes of exactly this kind that a walk meets."""
    return [each for each in walk(node, subqueries=subqueries) if type(each) is kind]


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """`node` with `change` applied to each child; the very same object if none changed."""
    if type(node) is Call:
        call: Any = node
        args = tuple(map(change, call.args))
        return node if all(map(is_, call.args, args)) else replace(node, args=args)
    changed = {}
    for name, depth in _FIELDS[type(node)]:
        if (old := getattr(node, name)) and (
            new := _map(old, change, depth) if depth else change(old)
        ) is not old:
            changed[name] = new
    return replace(node, **changed) if changed else node


def _map(old: tuple[Any, ...], change: Callable[[Any], Node], depth: int) -> tuple[Any, ...]:
    new = tuple(map(change, old)) if depth == 1 else tuple(_map(row, change, 1) for row in old)
    return old if all(map(is_, old, new)) else new


def rewrite(node: N, change: Callable[[Any], Node]) -> N:
    """Applies `change` to every node, children first."""

    def visit(current: Node) -> Node:
        return change(map_children(current, visit) if _FIELDS[type(current)] else current)

    return cast(N, visit(node))


def substitute(node: N, replacement: Callable[[Any], Node | None]) -> N:
    """Replaces the outermost nodes for which `replacement` gives one, and does not look inside those."""

    def visit(current: Node) -> Node:
        return replacement(current) or (map_children(current, visit) if _FIELDS[type(current)] else current)

    return cast(N, visit(node))


def size_of(node: Node) -> int:
    """How many nodes a walk would meet, found without meeting any twice."""
    sizes: dict[int, int] = {}

    def size(part: Node) -> int:
        if id(part) not in sizes:
            sizes[id(part)] = 1 + sum(map(size, children(part)))
        return sizes[id(part)]

    return size(node)


def text_of(value: Expr | None) -> str | None:
    """The text of a constant; None for NULL, and for anything else."""
    return value.text if isinstance(value, Constant) else None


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


def columns_of(relation: int, types: Iterable[SqlType]) -> tuple[Column, ...]:
    return tuple(Column(type, relation, index) for index, type in enumerate(types))


def select_all(query: Query) -> Select:
    """`SELECT * FROM (query)`."""
    source = Derived(new_id(), query)
    return Select(columns_of(source.id, query.types), source)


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


def is_closed(query: Query) -> bool:
    """Whether `query` refers to nothing outside itself."""
    nodes = walk(query)
    defined = {node.id for node in nodes if type(node) is Cte}
    return all(node.cte in defined for node in nodes if type(node) is CteRef) and not outer_columns(query)


def is_volatile(node: Node) -> bool:
    """Whether evaluating `node` twice can give two values."""
    return any(type(part) is Call and part.name in _VOLATILE for part in walk(node))
