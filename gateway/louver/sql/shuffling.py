"""Replaces an order of rows that may follow protected values by one that follows nothing.

The new order is that of a salted hash of each row, so it is the same on every run and paging works.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from louver.sql.failure import can_fail
from louver.sql.staging import last_values
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Derived,
    Expr,
    Parameter,
    Query,
    Select,
    SortKey,
    Window,
    With,
)
from louver.sql.walk import new_id, outer_columns, walk
from louver_connectors.types import FLOAT8, INTEGERS, STRINGS, TEXT

# Secret, but no key: the store that receives it holds the real values anyway.
SALT = Parameter(TEXT, "session", "order salt")

_COLLECTING = frozenset(
    {"array_agg", "string_agg", "json_agg", "jsonb_agg", "json_object_agg", "jsonb_object_agg"}
)
_POSITIONAL = frozenset({"row_number", "ntile", "lag", "lead", "first_value", "last_value", "nth_value"})
# What every engine can write as text.
_HASHED = STRINGS | INTEGERS | {"uuid", "date", "numeric"}


def depends_on_order(select: Select) -> bool:
    """Whether the values that a query computes can depend on the order of its input."""
    values = (*last_values(select), *([select.having] if select.having else ()))
    for node in (node for value in values for node in walk(value, subqueries=False)):
        by_rows = isinstance(node, Window) and (
            node.name in _POSITIONAL or (node.frame and node.frame.unit == "rows")
        )
        if by_rows or (isinstance(node, Aggregate | Window) and node.name in _COLLECTING):
            return True
    return bool(select.distinct_on)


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
        # OFFSET would cut through ties, in their hidden order.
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
    source = Derived(new_id(), inner)
    columns = tuple(Column(type, source.id, index) for index, type in enumerate(inner.types))
    keys = (*(replace(key, value=columns[position]) for position, key in order), *_keys(columns))
    return Select(columns[:width], source, order=keys, limit=limits.limit, offset=limits.offset)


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
    last = [Call(FLOAT8, "random", ())] if len(sortable) < len(others) else []
    return tuple(SortKey(value) for value in (Call(TEXT, "md5", (text,)), *sortable, *last))
