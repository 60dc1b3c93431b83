"""Carries the collations of columns into the embedded engine, whose rows have none of their own.

SELECT c0 FROM fetch1 ORDER BY c0
SELECT c0 FROM fetch1 ORDER BY c0 COLLATE "C"
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from louver.sql.dialects.duckdb.forms import stated_collation
from louver.sql.dialects.writer import Untranslatable
from louver.sql.tree import (
    Aggregate,
    Call,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Keyed,
    Node,
    Query,
    Scan,
    Select,
    SetOperation,
    SortKey,
    Subquery,
    Window,
    With,
)
from louver.sql.walk import children, rewrite, walk
from louver_connectors.types import BOOL, STRINGS, TEXT

_ORDERING = frozenset({"<", "<=", ">", ">=", "min", "max", "greatest", "least"})


class _Collation(NamedTuple):
    name: str
    loose: bool = False


def state_collations(local: Query, fetched: Mapping[int, Query]) -> Query:
    """`fetched` gives the store's query behind each `Local` relation."""
    nodes = [node for query in (local, *fetched.values()) for node in walk(query)]
    scans = (node for node in nodes if type(node) is Scan)
    if not any(map(_is_collate, nodes)) and not any(c.collation for s in scans for c in s.table.columns):
        return local
    tracing = _Tracing(nodes, fetched)
    for node in walk(local):
        for found in map(tracing.of, _compared(node)):
            if found and found.loose:
                raise Untranslatable(f'a comparison in the nondeterministic collation "{found.name}"')

    def stated(values: tuple[Expr, ...]) -> tuple[Expr, ...]:
        # A COLLATE that the query states itself outranks a column's.
        if any(map(stated_collation, values)) or not (found := tracing.first(values)):
            return values
        name = Constant(TEXT, found.name)
        return tuple(Call(v.type, "collate", (v, name)) if v.type.name in STRINGS else v for v in values)

    def ordering(node: Node) -> Node:
        if type(node) is SortKey:
            return replace(node, value=stated((node.value,))[0])
        if isinstance(node, Call | Aggregate | Window) and node.name in _ORDERING:
            return replace(node, args=stated(node.args))
        return node

    return rewrite(local, ordering)


def _is_collate(node: Node) -> bool:
    return type(node) is Call and node.name == "collate"


def _outputs(query: Query) -> list[Sequence[Expr]]:
    """Those of each SELECT that gives the query rows."""
    if isinstance(query, SetOperation):
        return _outputs(query.left) + _outputs(query.right)
    if isinstance(query, With):
        return _outputs(query.body)
    return [query.outputs] if isinstance(query, Select) else []


def _compared(node: Node) -> Sequence[Expr]:
    """The values that this one node tests for equality or order."""
    match node:
        case Call(name=name) if name == "nullif" or (node.type == BOOL and not name.endswith(" null")):
            return node.args
        case Aggregate(distinct=True):
            return node.args
        case Window():
            return node.partition
        case Subquery(kind="any" | "all"):
            return [*node.operands, *(value for row in _outputs(node.query) for value in row)]
        case Select():
            return [*(node.group or ()), *(node.outputs if node.distinct else node.distinct_on)]
        case SetOperation() if not (node.all and node.operator == "union"):
            return [value for row in _outputs(node) for value in row]
    return ()


class _Tracing:
    def __init__(self, nodes: Sequence[Node], fetched: Mapping[int, Query]) -> None:
        self._scans = {node.id: node.table for node in nodes if type(node) is Scan}
        self._queries = {**{n.id: n.query for n in nodes if isinstance(n, Derived | Cte)}, **fetched}
        self._queries |= {node.id: self._queries[node.cte] for node in nodes if type(node) is CteRef}
        self._known: dict[Column, _Collation | None] = {}

    def of(self, value: Node) -> _Collation | None:
        """The collation of text, where it is not the source's."""
        if not isinstance(value, Expr) or value.type.name not in STRINGS:
            return None
        match value:
            case Call(name="collate", args=(_, Constant(text=str(name)))):
                return _Collation(name)
            case Column() if table := self._scans.get(value.relation):
                stored = table.columns[value.index]
                return _Collation(stored.collation, stored.loose) if stored.collation else None
            case Column() if query := self._queries.get(value.relation):
                if value not in self._known:
                    # A recursive query reads its own column.
                    self._known[value] = None
                    self._known[value] = self.first([row[value.index] for row in _outputs(query)])
                return self._known[value]
            case Subquery():
                return self.first([row[0] for row in _outputs(value.query)])
            case Keyed():
                # Masked values are equal only where their bytes are.
                return (found := self.of(value.operand)) and _Collation(found.name)
        return self.first(children(value))

    def first(self, values: Sequence[Node]) -> _Collation | None:
        return next(filter(None, map(self.of, values)), None)
