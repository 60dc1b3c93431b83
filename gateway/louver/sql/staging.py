"""Splits one SELECT into two, so that its last steps can run apart from its first."""

from collections.abc import Callable

from msgspec.structs import replace

from louver.sql.tree import Aggregate, Call, Column, Constant, Derived, Expr, Keyed, Node, Query, Select
from louver.sql.walk import (
    TRUE,
    N,
    conjoin,
    conjuncts,
    id_of,
    leaves,
    new_id,
    outer_columns,
    substitute,
    walk,
)


def last_values(select: Select) -> tuple[Expr, ...]:
    """What a SELECT computes once its rows are joined, filtered and grouped."""
    return (*select.outputs, *select.distinct_on, *(key.value for key in select.order))


def last_nodes(select: Select) -> list[Node]:
    """The nodes of its `last_values` and of its HAVING, without those of subqueries."""
    values = filter(None, (*last_values(select), select.having))
    return [node for value in values for node in walk(value, subqueries=False)]


def map_last_values(select: Select, change: Callable[[Expr], Expr]) -> Select:
    return replace(
        select,
        outputs=tuple(map(change, select.outputs)),
        distinct_on=tuple(map(change, select.distinct_on)),
        order=tuple(replace(key, value=change(key.value)) for key in select.order),
    )


class Stage:
    """Collects the values that an inner query must compute for an outer one."""

    def __init__(self, select: Select, inside: Callable[[Expr], bool]) -> None:
        self._id = new_id()
        self._inside = inside
        self._relations = {id_of(leaf) for leaf in leaves(select.source)}
        self._keys = set(select.group or ())
        self._columns: dict[Expr, Column] = {}

    def reference(self, value: Expr) -> Column:
        return self._columns.setdefault(value, Column(value.type, self._id, len(self._columns)))

    def after_grouping(self, value: Expr) -> Expr:
        """`value` over the inner query's groups, with its largest parts that are `inside` computed there."""

        def replacement(node: Node) -> Node | None:
            if isinstance(node, Query):
                return self.before_grouping(node)
            if not isinstance(node, Expr) or isinstance(node, Constant):
                return None
            grouping = isinstance(node, Aggregate) or (isinstance(node, Call) and node.name == "grouping")
            needed = grouping or node in self._keys or self._is_column(node)
            return self.reference(node) if needed or self._inside(node) else None

        return substitute(value, replacement)

    def before_grouping(self, node: N) -> N:
        """`node` with each of the inner query's own columns passed out to it."""
        return substitute(node, lambda part: self.reference(part) if self._is_column(part) else None)

    def _is_column(self, node: Node) -> bool:
        """What a keyed mask applies to is never passed out without it."""
        column = next(iter(outer_columns(node)), None) if type(node) is Keyed else node
        return type(column) is Column and column.relation in self._relations

    def source(self, inner: Select) -> Derived:
        return Derived(self._id, replace(inner, outputs=tuple(self._columns) or (TRUE,)))


def split_select(select: Select, inside: Callable[[Expr], bool]) -> Select:
    """An equal query that reads from one that only joins, filters, groups and computes what is `inside`."""
    stage = Stage(select, inside)
    outer = map_last_values(select, stage.after_grouping)
    inner = Select((), select.source, select.where, select.group, select.grouping_sets, select.having)
    return replace(outer, source=stage.source(inner), where=None, group=None, grouping_sets=None, having=None)


def split_conditions(select: Select, inside: Callable[[Expr], bool]) -> tuple[Select, Derived]:
    """An equal query, and its one source, which only joins and applies the conditions that are `inside`."""
    stage = Stage(select, inside)
    parts = [(part, inside(part)) for part in conjuncts(select.where)]
    outer = replace(select, source=None, where=conjoin(part for part, within in parts if not within))
    outer = stage.before_grouping(outer)
    source = stage.source(Select((), select.source, conjoin(part for part, within in parts if within)))
    return replace(outer, source=source), source
