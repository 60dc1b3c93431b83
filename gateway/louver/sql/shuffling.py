"""Replaces an order of rows that may follow protected values by one that follows nothing.

The new order is that of a salted hash of each row, so it is the same on every run and paging works.
"""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from louver.sql.failure import can_fail
from louver.sql.staging import last_nodes, map_last_values
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Constant,
    Expr,
    Node,
    Parameter,
    Query,
    Select,
    SortKey,
    Window,
    With,
)
from louver.sql.walk import outer_columns, select_all, substitute
from louver_connectors.types import FLOAT8, FLOATS, INT8, INTEGERS, STRINGS, TEXT, SqlType

# Secret, but no key: the store that receives it holds the real values anyway.
SALT = Parameter(TEXT, "session", "order salt")

_COLLECTING = frozenset(
    {"array_agg", "string_agg", "json_agg", "jsonb_agg", "json_object_agg", "jsonb_object_agg"}
)
_POSITIONAL = frozenset({"row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"})
# What every engine can write as text.
_HASHED = STRINGS | INTEGERS | {"uuid", "date", "numeric"}
# Types whose values can be equal and yet look different, as 1.0 and 1.00 do, or 0 and -0.
_TWINNED = FLOATS | {"numeric", "interval", "bpchar", "jsonb", "numrange", "record"}
_RANDOM = SortKey(Call(FLOAT8, "random", ()))

# Whether the query may compute twins of a value: equal values that look different. Which of them a store
# keeps depends on the order of its rows.
Twinned = Callable[[Expr], bool]


def has_twins(type: SqlType) -> bool:
    type = type.element or type
    return type.name in _TWINNED and type.size is None and type.scale is None


def depends_on_order(select: Select, twinned: Twinned, sorts_aggregates: bool) -> bool:
    """Whether what a query computes can depend on the order of its input, even once it is `steadied`."""
    for node in last_nodes(select):
        by_rows = isinstance(node, Window) and (
            node.name in _POSITIONAL or (node.frame and node.frame.unit == "rows")
        )
        if by_rows or (isinstance(node, Aggregate | Window) and node.name in _COLLECTING):
            return True
        if isinstance(node, Aggregate | Window) and any(map(twinned, _sensitive(node))):
            sortable = isinstance(node, Aggregate) and not (node.distinct or node.within_group)
            if not (sortable and sorts_aggregates):
                return True
    keys = (*(select.group or ()), *(select.outputs if select.distinct else ()))
    # Where no sort key can be added, OFFSET cuts through ties in the order that they came in.
    cuts_ties = select.with_ties and select.offset
    return bool(select.distinct_on or cuts_ties) or any(map(twinned, keys))


def _sensitive(node: Aggregate | Window) -> Sequence[Expr]:
    """The values that an aggregate rounds as it goes, or of which it picks one among equals."""
    if node.name == "count":
        return ()
    if isinstance(node, Aggregate) and node.within_group:
        return [key.value for key in node.order]
    picks = node.name in ("min", "max") or (isinstance(node, Aggregate) and node.distinct)
    return [arg for arg in node.args if picks or arg.type.name in FLOATS]


def steadied(select: Select, twinned: Twinned) -> Select:
    """`select`, with each aggregate that could show the order of its input given an order of its own."""

    def steady(node: Node) -> Node | None:
        if type(node) is not Aggregate or node.distinct or node.within_group:
            return node if isinstance(node, Query) else None
        keys = _sensitive(node)
        if node.name in ("min", "max"):
            keys = [Cast(TEXT, key) for key in keys if twinned(key)]
        return replace(node, order=(*node.order, *map(SortKey, keys)))

    having = select.having and substitute(select.having, steady)
    return replace(map_last_values(select, lambda value: substitute(value, steady)), having=having)


def exhausted(query: Query) -> Query:
    """`query`, made to compute all its rows, so that their order does not decide whether it fails."""
    if isinstance(query, With):
        return With(query.ctes, exhausted(query.body))
    inner = query if isinstance(query, Select) and not query.distinct else _around(query, (), Select(()))
    return replace(inner, order=(*inner.order, _RANDOM), offset=inner.offset or Constant(INT8, "0"))


def shuffled(query: Query) -> Query:
    """`query`, with the rows that its own ORDER BY leaves tied in an order that tells nothing."""
    if isinstance(query, With):
        return With(query.ctes, shuffled(query.body))
    if isinstance(query, Select) and not (query.distinct or query.with_ties):
        return replace(query, order=(*query.order, *_keys(_identity(query))))
    if not isinstance(query, Select):
        return _around(query, (), Select(()))
    sorted_by = tuple(key.value for key in query.order if key.value not in query.outputs)
    inner = replace(query, outputs=(*query.outputs, *sorted_by))
    positions = [(inner.outputs.index(key.value), key) for key in query.order]
    if query.with_ties:
        return _around(inner, positions, Select(()), len(query.outputs))
    return _around(replace(inner, order=(), limit=None, offset=None), positions, query)


def _identity(select: Select) -> Sequence[Expr]:
    """Values that tell a query's rows apart."""
    if select.group is not None:
        return select.group if select.group and not select.grouping_sets else select.outputs
    # A sort key may be computed before a row filter, so what can fail gives way to the columns that it reads.
    return [
        part for value in select.outputs for part in (outer_columns(value) if can_fail(value) else [value])
    ]


def _around(
    inner: Query, order: Sequence[tuple[int, SortKey]], limits: Select, width: int | None = None
) -> Select:
    whole = select_all(inner)
    columns = whole.outputs
    keys = (*(replace(key, value=columns[position]) for position, key in order), *_keys(columns))
    return Select(columns[:width], whole.source, order=keys, limit=limits.limit, offset=limits.offset)


def _keys(values: Sequence[Expr]) -> tuple[SortKey, ...]:
    text: Expr = SALT
    for value in values[:64]:
        if value.type.name in _HASHED:
            shown = Call(
                TEXT, "||", (Constant(TEXT, ","), value if value.type == TEXT else Cast(TEXT, value))
            )
            text = Call(TEXT, "||", (text, Call(TEXT, "coalesce", (shown, Constant(TEXT, ";")))))
    others = [
        value for position, value in enumerate(values) if position >= 64 or value.type.name not in _HASHED
    ]
    # Rows with one hash differ only in the other values. Those of a type that no token has are sorted.
    sortable = [value for value in others if value.type.category in "BNDT" and value.type.name not in _HASHED]
    twins = any(has_twins(value.type) and value.type.name != "numeric" for value in values)
    last = [_RANDOM] if twins or len(sortable) < len(others) else []
    return (*map(SortKey, (Call(TEXT, "md5", (text,)), *sortable)), *last)
