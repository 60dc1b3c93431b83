"""Keeps whatever can fail away from rows that the role may not see.

A store may evaluate a user's condition before a row filter, and an error would then show a hidden
row, or that it exists. A barrier forbids that, but also hides the user's conditions from indexes. So
there is none unless something can fail, and it goes as high as it can, over the joins and the
conditions that cannot:

    FROM a, b WHERE a.id = b.id AND a.id = 1 AND b.x::int > 0
    FROM BARRIER (SELECT ... FROM a, b WHERE a.id = b.id AND a.id = 1) WHERE x::int > 0

Where that is not possible, each table that hides rows gets a barrier of its own.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from louver.sql.binding.operators import COMPARISONS
from louver.sql.binding.overloads import is_operator
from louver.sql.dialects import writer_for
from louver.sql.failure import is_safe
from louver.sql.staging import last_nodes, last_values, split_conditions
from louver.sql.steps.task import Task
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Constant,
    Derived,
    Expr,
    Node,
    Query,
    Select,
    SortKey,
    Visible,
    Window,
    With,
)
from louver.sql.view import View
from louver.sql.walk import (
    N,
    columns_of,
    conjuncts,
    find,
    id_of,
    leaves,
    map_children,
    new_id,
    outer_columns,
    rewrite,
    walk,
)
from louver_connectors.types import BOOL, INT4


def add_barriers(query: Query, task: Task) -> Query:
    fencing = _Fencing(task.view)
    if task.purpose == "totals" or not (fencing.hides_rows(query) and fencing.fails(query)):
        return query
    query = rewrite(query, _without_estimate) if task.view.dialect == "postgres" else query
    return fencing.query(query, exposed=False, last=True)


def _without_estimate(node: Node) -> Node:
    """Wraps an operator that can fail in a cast, where PostgreSQL does not estimate it.

    To estimate a condition, it would try the operator on common values of the whole table, barrier or not.
    """
    if type(node) is not Call or node.type != BOOL or not is_operator(node.name):
        return node
    if node.name.split()[0] in COMPARISONS or is_safe(node):
        return node
    return Call(BOOL, ">", (Cast(INT4, node), Constant(INT4, "0")))


class _Fencing:
    """`exposed` says that something around a node can fail, and `last` that it is the outermost query."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._keeps_order_of_steps = writer_for(view.dialect).keeps_order_of_steps

    def hides_rows(self, node: Node) -> bool:
        return any(self._view.tables[each.table].hides_rows for each in find(node, Visible))

    def fails(self, node: Node) -> bool:
        tables = self._view.tables
        return any(
            any(c.may_fail or c.collation_may_fail for c in tables[part.table].columns)
            if type(part) is Visible
            else not is_safe(part)
            for part in walk(node)
        )

    def query(self, node: Query, exposed: bool, last: bool = False) -> Query:
        if isinstance(node, Select):
            return self._select(node, exposed, last)
        return self._below(node, exposed or (isinstance(node, With) and self.fails(node)))

    def _below(self, node: N, exposed: bool) -> N:
        return map_children(node, lambda child: self._any(child, exposed))

    def _any(self, node: Node, exposed: bool) -> Node:
        if isinstance(node, Query):
            return self.query(node, exposed)
        if isinstance(node, Visible) and exposed and (table := self._view.tables[node.table]).hides_rows:
            inner = replace(node, id=new_id())
            real = filter(None, (self._view.stored.column(table.scan, name) for name in node.real))
            types = (*(column.type for column in table.columns), *(column.type for column in real))
            return Derived(node.id, Select(columns_of(inner.id, types), inner), barrier=True)
        return self._below(node, exposed)

    def _select(self, node: Select, exposed: bool, last: bool) -> Query:
        source_fails = node.source is not None and self.fails(node.source)
        failing = set(filter(self.fails, conjuncts(node.where)))
        if not (source_fails or failing or any(map(self.fails, self._early(node, last)))):
            return self._below(node, exposed)
        own = {id_of(leaf) for leaf in leaves(node.source)}

        def stays_inside(part: Expr) -> bool:
            # Only PostgreSQL lets a subquery in FROM refer to an outer query.
            return part not in failing and (
                self._keeps_order_of_steps or all(c.relation in own for c in outer_columns(part))
            )

        outside = [part for part in conjuncts(node.where) if not stays_inside(part)]
        joins_outside = any(len({c.relation for c in outer_columns(part)} & own) > 1 for part in outside)
        if source_fails or joins_outside or node.source is None or not self.hides_rows(node.source):
            return self._below(node, exposed=True)
        outer, inner = split_conditions(node, stays_inside)
        outer = self._below(replace(outer, source=None), exposed=True)
        return replace(
            outer, source=replace(inner, query=self._below(inner.query, exposed=False), barrier=True)
        )

    def _early(self, node: Select, last: bool) -> list[Expr]:
        """Besides its conditions, what the engine might compute before all of a query's filters."""
        having = [node.having] if node.having else []
        if self._keeps_order_of_steps and (last or node.group is not None):
            return [*having, *_sort_keys(node)]
        return [*having, *(node.group or ()), *last_values(node)]


def _sort_keys(select: Select) -> list[Expr]:
    """What ungrouped rows may be sorted by. A parallel plan may sort a table before filtering it."""
    parts = last_nodes(select)
    if select.group is not None:
        # Over all rows, `max(x)` may be found by sorting on `x`.
        extremes = () if select.group else ("min", "max")
        aggregates = (part for part in parts if type(part) is Aggregate)
        sorting = (part for part in aggregates if part.distinct or part.order or part.name in extremes)
        return [*select.group, *(key for part in sorting for key in (*part.args, *_values(part.order)))]
    windows = (part for part in parts if type(part) is Window)
    return [
        *(select.outputs if select.distinct else select.distinct_on),
        *_values(select.order),
        *(key for window in windows for key in (*window.partition, *_values(window.order))),
    ]


def _values(keys: Sequence[SortKey]) -> list[Expr]:
    return [key.value for key in keys]
