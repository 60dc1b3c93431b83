"""Puts the masked, filtered relation where each table stood, so that the user's SQL meets nothing else.

On the way, each condition that cannot fail moves next to the table that it is about, in its masked
form and through any barrier. There an index can serve it, and a fetch is no larger than it must be:

    FROM people p WHERE p.age = 30
    FROM (SELECT ... FROM people WHERE country = :country AND age - age % 10 = 30) p
"""

from collections.abc import Sequence
from itertools import filterfalse

from msgspec.structs import replace

from louver.sql.binding.operators import COMPARISONS
from louver.sql.failure import can_fail
from louver.sql.steps.defer_masks import holds_on_real_values
from louver.sql.steps.task import Task
from louver.sql.tree import (
    Call,
    Cast,
    Column,
    Constant,
    Derived,
    Expr,
    Join,
    Keyed,
    Parameter,
    Query,
    Relation,
    Select,
    Visible,
    Window,
)
from louver.sql.view import View
from louver.sql.walk import TRUE, N, conjoin, conjuncts, find, map_children, substitute, walk

_REJECT_NULL = COMPARISONS | {"in", "~~", "~~*", "is not null"}


def apply_masks(query: Query, task: Task) -> Query:
    return _Masking(task.view).below(query)


class _Masking:
    def __init__(self, view: View) -> None:
        self._view = view

    def below(self, node: N) -> N:
        if type(node) is Column:
            return node
        if not isinstance(node, Select) or node.source is None:
            return map_children(node, self.below)
        source, others = self._into(node.source, conjuncts(node.where))
        return replace(
            map_children(replace(node, source=None, where=conjoin(others)), self.below), source=source
        )

    def _into(self, node: Relation, conditions: Sequence[Expr]) -> tuple[Relation, list[Expr]]:
        """`node`, masked and with those of `conditions` that it can take applied; and the others."""
        if isinstance(node, Join):
            return self._into_join(node, conditions)
        if isinstance(node, Visible):
            return self._into_table(node, conditions)
        if isinstance(node, Derived) and isinstance(query := node.query, Select) and _is_plain(query):
            usable = {index for index, output in enumerate(query.outputs) if type(output) is Column}
            moved, conditions = _move(conditions, node.id, query.outputs, usable)
            node = replace(node, query=replace(query, where=conjoin([*conjuncts(query.where), *moved])))
        return self.below(node), list(conditions)

    def _into_table(self, node: Visible, conditions: Sequence[Expr]) -> tuple[Relation, list[Expr]]:
        table = self._view.tables[node.table]
        real = [self._view.stored.column(table.scan, name) for name in node.real]
        values = (*(column.value for column in table.columns), *filter(None, real))
        failing = {index for index, column in enumerate(table.columns) if column.may_fail}
        collated = {index for index, column in enumerate(table.columns) if column.collation_may_fail}
        usable = set(range(len(values))) - failing
        moved, others = _move(conditions, node.id, values, usable - collated)
        if collated:
            simple, rest = _move(list(filter(_compares_with_constants, others)), node.id, values, usable)
            moved, others = moved + simple, [*filterfalse(_compares_with_constants, others), *rest]
        select = Select(values or (TRUE,), table.scan, conjoin([*conjuncts(table.filter), *moved]))
        # A mask that can fail must not be tried on hidden rows, not even by a condition that cannot.
        barrier = bool(failing or collated) and table.hides_rows
        return Derived(node.id, select, barrier=barrier), others

    def _into_join(self, node: Join, conditions: Sequence[Expr]) -> tuple[Relation, list[Expr]]:
        where, on = list(conditions), conjuncts(node.on)
        sides = []
        for side, preserving in ((node.left, "left"), (node.right, "right")):
            kept_whole = node.kind in (preserving, "full")
            padded = node.kind not in (preserving, "inner")
            # Dropping a row on the padded side leaves NULLs, which only some conditions then drop too.
            offered = [part for part in where if _rejects_null(part)] if padded else where
            side, others = self._into(side, [*offered, *(() if kept_whole else on)])
            remain = set(map(id, others))
            where = where if padded else [part for part in where if id(part) in remain]
            on = on if kept_whole else [part for part in on if id(part) in remain]
            sides.append(side)
        condition = conjoin(map(self.below, on)) or (None if node.kind == "inner" else TRUE)
        return Join(node.kind, sides[0], sides[1], condition), where


def _is_plain(select: Select) -> bool:
    """Whether dropping a row of its input drops that row of its output, and changes nothing else."""
    if select.group is not None or select.distinct_on or select.limit or select.offset:
        return False
    return not any(find(value, Window, subqueries=False) for value in select.outputs)


def _move(
    conditions: Sequence[Expr], relation: int, values: Sequence[Expr], usable: set[int]
) -> tuple[list[Expr], list[Expr]]:
    """The safe conditions on only the `usable` columns of `relation`, over its `values`; and the others."""
    moved, others = [], []
    for part in conditions:
        nodes = walk(part)
        columns = [node for node in nodes if type(node) is Column]
        about = columns and all(column.relation == relation and column.index in usable for column in columns)
        if about and not any(isinstance(node, Query) for node in nodes) and not can_fail(part):
            placed = substitute(part, lambda node: values[node.index] if type(node) is Column else None)
            # One that looks inside a token would keep the table's joins from the store too.
            if not any(type(values[c.index]) is Keyed for c in columns) or holds_on_real_values(placed):
                moved.append(placed)
                continue
        others.append(part)
    return moved, others


def _compares_with_constants(condition: Expr) -> bool:
    return (
        isinstance(condition, Call)
        and condition.name in (*COMPARISONS, "in", "= any")
        and _is_column(condition.args[0])
        and all(isinstance(arg, Constant | Parameter) for arg in condition.args[1:])
    )


def _rejects_null(condition: Expr) -> bool:
    return isinstance(condition, Call) and condition.name in _REJECT_NULL and _is_column(condition.args[0])


def _is_column(value: Expr) -> bool:
    return type(value.operand if isinstance(value, Cast) else value) is Column
