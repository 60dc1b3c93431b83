"""Moves set-returning functions out of a select list and into FROM, where every engine can run them.

SELECT a, unnest(b) FROM t    SELECT s.a, u FROM (SELECT a, b FROM t) AS s, unnest(s.b) AS u
"""

from msgspec.structs import replace

from louver.errors import UNSUPPORTED, Refusal
from louver.sql.binding.calls import returns_set
from louver.sql.staging import last_values, map_last_values, split_select
from louver.sql.tree import Call, Column, Expr, Join, Node, Query, Select, SortKey, TableFunction
from louver.sql.walk import new_id, substitute, walk
from louver_connectors.types import INT8


def _sets_in(values: tuple[Expr, ...]) -> list[Call]:
    """The innermost set-returning calls, each once."""
    found = [
        n for value in values for n in walk(value, subqueries=False) if type(n) is Call and returns_set(n)
    ]
    return list(dict.fromkeys(call for call in found if not _sets_in(call.args)))


def move_sets_to_from(select: Select) -> Select:
    while _sets_in(last_values(select)):
        for node in (node for value in last_values(select) for node in walk(value, subqueries=False)):
            if isinstance(node, Call) and node.name in ("case", "coalesce") and _sets_in(node.args):
                raise Refusal(UNSUPPORTED, f"set-returning functions are not allowed in {node.name.upper()}")
        # What a query groups by is computed before the grouping, and so are its sets.
        if not _sets_in(select.group or ()):
            select = split_select(select, lambda value: not _sets_in((value,)))
        select = _join_sets(select)
    return select


def _join_sets(select: Select) -> Select:
    calls = _sets_in(select.group or last_values(select))
    relation, width = new_id(), 0
    columns: dict[Node, Expr] = {}
    for call in calls:
        types = [type for _, type in call.type.fields] or [call.type]
        parts = tuple(Column(type, relation, width + index) for index, type in enumerate(types))
        columns[call] = Call(call.type, "row", parts) if call.type.fields else parts[0]
        width += len(types)

    def replacement(node: Node) -> Node | None:
        if (
            isinstance(node, Call)
            and node.name == "field"
            and isinstance(row := columns.get(node.args[0]), Call)
        ):
            return row.args[int(getattr(node.args[1], "text", 0))]
        return node if isinstance(node, Query) else columns.get(node)

    moved = map_last_values(select, lambda value: substitute(value, replacement))
    if select.group:
        moved = replace(moved, group=tuple(substitute(key, replacement) for key in select.group))
    # Rows that tie in the order keep the order of their set.
    ordered = bool(moved.order) and not (moved.distinct or moved.group or moved.with_ties)
    order = (*moved.order, SortKey(Column(INT8, relation, width))) if ordered else moved.order
    function = TableFunction(relation, tuple(calls), ordered)
    return replace(
        moved, source=Join("inner", moved.source, function) if moved.source else function, order=order
    )
