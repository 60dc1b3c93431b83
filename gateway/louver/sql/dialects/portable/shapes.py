"""Gives queries the shapes that every engine reads alike. Each rewrite keeps rows, order and errors."""

from msgspec.structs import replace

from louver.sql.dialects.writer import Untranslatable
from louver.sql.staging import Stage, last_values, map_last_values
from louver.sql.tree import (
    Aggregate,
    Column,
    Derived,
    Expr,
    Node,
    Query,
    Select,
    Subquery,
    Window,
)
from louver.sql.walk import new_id, rewrite, walk
from louver_connectors.types import INT8

_HEED_ORDER = frozenset(
    {"string_agg", "row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"}
)


def reshape(query: Query) -> Query:
    return rewrite(query, _reshape_select)


def contains(values: tuple[Expr, ...], *kinds: type[Node]) -> bool:
    return any(isinstance(node, kinds) for value in values for node in walk(value, subqueries=False))


def _reshape_select(node: Node) -> Node:
    if not isinstance(node, Select):
        return node
    return _sort_after_distinct(_compute_after_grouping(_keep_inner_order(node)))


def _keep_inner_order(select: Select) -> Select:
    """PostgreSQL hands on a subquery's rows in their order; other engines drop an inner ORDER BY."""
    source = select.source
    if not (isinstance(source, Derived) and isinstance(inner := source.query, Select) and inner.order):
        return select
    for value in last_values(select):
        for node in walk(value, subqueries=False):
            if isinstance(node, Window | Aggregate) and not node.order and node.name in _HEED_ORDER:
                raise Untranslatable(f"{node.name} over a sorted subquery")
    if select.order or select.distinct or select.group is not None:
        return select
    values = tuple(key.value for key in inner.order)
    order = tuple(
        replace(key, value=Column(key.value.type, source.id, position))
        for position, key in enumerate(inner.order, len(inner.outputs))
    )
    cut = inner.limit or inner.offset
    inner = replace(inner, outputs=inner.outputs + values, order=inner.order if cut else ())
    return replace(select, source=replace(source, query=inner), order=order)


def _compute_after_grouping(select: Select) -> Select:
    """Engines differ in which expressions they accept as a group's key again, so keys get names."""
    if select.group is None:
        return select
    values = last_values(select)
    plain_keys = all(type(key) is Column for key in select.group)
    groups = select.group or contains(select.outputs, Aggregate)
    if groups and plain_keys and not select.having and not contains(values, Window, Subquery):
        return select
    stage = Stage(select, lambda _: False)
    if not select.group:
        # Only an aggregate makes all rows one group.
        stage.reference(Aggregate(INT8, "count", ()))
    outer = map_last_values(select, stage.after_grouping)
    where = select.having and stage.after_grouping(select.having)
    source = stage.source(Select((), select.source, select.where, select.group, select.grouping_sets))
    return replace(outer, source=source, where=where, group=None, grouping_sets=None, having=None)


def _sort_after_distinct(select: Select) -> Select:
    if not (select.distinct and select.order):
        return select
    relation = new_id()
    columns = [Column(value.type, relation, position) for position, value in enumerate(select.outputs)]
    named = dict(zip(select.outputs, columns, strict=True))
    if any(key.value not in named for key in select.order):
        raise Untranslatable("DISTINCT sorted by what it does not return")
    inner = replace(select, order=(), limit=None, offset=None, with_ties=False)
    return Select(
        tuple(columns),
        Derived(relation, inner),
        order=tuple(replace(key, value=named[key.value]) for key in select.order),
        limit=select.limit,
        offset=select.offset,
        with_ties=select.with_ties,
    )
