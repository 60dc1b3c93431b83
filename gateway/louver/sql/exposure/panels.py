"""Recognises a dashboard's panel: one level of totals over groups that no key picks out.

    SELECT city, avg(salary) FROM people WHERE joined > '2027-01-01' GROUP BY city

A panel is asked again and again with other filters, so its groups of several rows are named by the
statement without its WHERE clauses, and by the exposed values that they show whole.
"""

from collections.abc import Sequence
from typing import Final

from louver.sql.exposure.marks import PICKING, Marks, collects
from louver.sql.exposure.uses import Uses, is_exposed
from louver.sql.lexing import lex
from louver.sql.tree import (
    Aggregate,
    Column,
    CteRef,
    Derived,
    Node,
    Query,
    Select,
    SetOperation,
    Subquery,
    TableFunction,
    Values,
    Visible,
    Window,
    With,
)
from louver.sql.walk import children, walk

_AFTER_WHERE: Final = frozenset({"group", "having", "window", "order", "limit", "offset", "fetch"})
_WHOLE_VALUES: Final = PICKING - {"count"} | {"percentile_cont"}


def panel_values(query: Query, uses: Uses) -> tuple[int, ...] | None:
    """For a panel, how many exposed values each of its outputs can show whole. Otherwise None."""
    levels = _down_to_groups(query, uses)
    if not levels or uses.aims:
        return None
    own = {id(node) for level in levels for node in (level, *walk(Select(level.outputs, order=level.order)))}
    if any(_blurs_groups(node) and id(node) not in own for node in uses.nodes):
        return None
    if collects([node for node in uses.nodes if isinstance(node, Aggregate | Window)], Marks()):
        return None
    inside = (each for node in uses.nodes if type(node) is Subquery for each in walk(node))
    if any(
        type(each) is CteRef or (type(each) is Visible and any(map(is_exposed, uses.columns[each.id])))
        for each in inside
    ):
        return None
    known: dict[int, int] = {}

    def values(node: Node) -> int:
        if id(node) not in known:
            if isinstance(node, Column):
                stored, source = uses.stored(node), uses.source(node)
                known[id(node)] = is_exposed(stored[1]) if stored else values(source) if source else 0
            else:
                hides = isinstance(node, Aggregate) and node.name not in _WHOLE_VALUES
                known[id(node)] = 0 if hides else sum(map(values, children(node)))
        return known[id(node)]

    return tuple(map(values, levels[0].outputs))


def _down_to_groups(query: Query, uses: Uses) -> list[Select]:
    """The query that groups, after those that only pass its rows on. Empty if there is no such one."""
    if isinstance(query, With):
        return _down_to_groups(query.body, uses)
    if not isinstance(query, Select) or query.distinct_on:
        return []
    if query.distinct:
        return [query] if query.group is None and all(type(v) is Column for v in query.outputs) else []
    if query.group is not None:
        return [query]
    if isinstance(query.source, Derived | CteRef):
        below = _down_to_groups(uses.query_of(query.source), uses)
        return below and [query, *below]
    return []


def _blurs_groups(node: Node) -> bool:
    """Whether it can number, pick or repeat the rows that are grouped."""
    if isinstance(node, Select):
        return bool(node.group or node.distinct or node.distinct_on or node.limit or node.offset)
    return isinstance(node, Window | SetOperation | TableFunction | Values)


def without_filters(sql: str, given: Sequence[str | None]) -> list[object]:
    """The words of a statement outside its WHERE clauses, with the values of its parameters."""
    lexemes, words = lex(sql), list[object]()
    depth, began = 0, None
    for at, (kind, text, _, _) in enumerate(lexemes):
        depth += (kind == "mark") * ((text == "(") - (text == ")"))
        if began is not None and (
            depth < began or (depth == began and kind == "word" and text in _AFTER_WHERE)
        ):
            began = None
        # After a parenthesis it is an aggregate's FILTER, which could aim each cell at a row of its own.
        if (
            began is None
            and (kind, text) == ("word", "where")
            and lexemes[at - 1].text not in ("(", ".", "as")
        ):
            began = depth
        if began is None:
            words.append([given[int(text.lstrip("$")) - 1]] if kind == "parameter" else text)
    return words
