"""Computes every expression that reads no row, before anything is charged.

A store may evaluate such an expression only when some row reaches it, so its error could tell of that
row. Here one that fails becomes NULL. The later steps then see plain constants, whose values they can use.
"""

from collections.abc import Sequence

from louver.sql.binding.calls import returns_set
from louver.sql.literals import canonical
from louver.sql.names import MARGIN
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Constant,
    Derived,
    Expr,
    Join,
    Local,
    Node,
    Query,
    Select,
    TableFunction,
    Values,
)
from louver.sql.walk import (
    FALSE,
    children,
    columns_of,
    conjuncts,
    find,
    is_volatile,
    new_id,
    outer_columns,
    rewrite,
    substitute,
)
from louver.statistics.expanding import aggregates_of, over_groups
from louver.statistics.rows.shapes import inner_conditions
from louver.statistics.terms import Ask, Held, Row, Steps, whole
from louver_connectors.store import QueryFailed
from louver_connectors.types import BOOL

# Each failure costs a query, or a few, to find.
_MOST_FAILURES = 32
_LONGEST_SERIES = 4000
_ONE_ROW = Held("one", (BOOL,), [("t",)])


def fold_constants(query: Query, timezone: str) -> Steps[Query]:
    def spelled(node: Node) -> Node:
        if type(node) is Constant and node.text is not None and node.type.name not in ("unknown", "record"):
            return Constant(node.type, canonical(node.text, node.type, timezone))
        return node

    query = rewrite(query, spelled)
    found: dict[Expr, None] = {}
    _gather(query, found)
    if not found:
        return (yield from _list_series(query))
    texts = yield from _evaluate(list(found), [_MOST_FAILURES])
    values = {node: Constant(node.type, text) for node, text in zip(found, texts, strict=True)}
    folded = substitute(query, lambda node: values.get(node) if type(node) in (Call, Cast) else None)
    return (yield from _list_series(folded))


def _list_series(query: Query) -> Steps[Query]:
    """With VALUES in place of each short series of constants in FROM, such as a range of dates."""
    lists: dict[Node, Node] = {}
    for series in find(query, TableFunction):
        types = tuple(call.type for call in series.calls)
        fixed = all(type(arg) is Constant for call in series.calls for arg in call.args)
        if fixed and not series.ordinality and all(type.name != "record" for type in types):
            # Beside a row that the gateway holds, the series is made by the gateway's own engine, which
            # stops at the limit. PostgreSQL would make all of it first.
            source = Join("inner", Local(new_id(), _ONE_ROW.name, _ONE_ROW.types), series)
            select = Select(columns_of(series.id, types), source, limit=whole(_LONGEST_SERIES + 1))
            rows = yield Ask(select, [_ONE_ROW])
            if 0 < len(rows) <= _LONGEST_SERIES:
                cells = tuple(tuple(map(Constant, types, row)) for row in rows)
                lists[series] = Derived(series.id, Values(cells, types))
    return substitute(query, lambda node: lists.get(node) if type(node) is TableFunction else None)


def _gather(node: Node, found: dict[Expr, None]) -> bool:
    """Whether `node` reads no row. If it does, the largest parts of it that do not are `found`."""
    parts = [(child, _gather(child, found)) for child in children(node)]
    plain = isinstance(node, Cast) or (
        isinstance(node, Call) and node.name not in (MARGIN, "grouping") and not returns_set(node)
    )
    if type(node) is Constant or (
        plain and all(fixed for _, fixed in parts) and (parts or not is_volatile(node))
    ):
        return True
    for child, fixed in parts:
        if fixed and isinstance(child, Call | Cast) and child.type.name != "record":
            found[child] = None
    return False


def _evaluate(values: Sequence[Expr], retries: list[int]) -> Steps[Row]:
    try:
        return (yield Ask(Select(tuple(values))))[0]
    except QueryFailed as error:
        retries[0] -= 1
        if not error.sqlstate.startswith("22") or retries[0] < 0:
            raise
    if len(values) == 1:
        return (None,)
    half = len(values) // 2
    return (yield from _evaluate(values[:half], retries)) + (yield from _evaluate(values[half:], retries))


def is_probe(query: Query) -> bool:
    """Whether the text alone shows that there are no rows, as when a tool asks only for the columns."""
    if not isinstance(query, Select):
        return False
    if isinstance(query.limit, Constant) and query.limit.text == "0":
        return True
    return _never(query.having) or (query.group != () and _reads_nothing(query))


def over_no_rows(select: Select) -> Select | None:
    """The exact answer of a query that aggregates, if its text shows that it reads no row."""
    if is_probe(select):
        return Select(tuple(Constant(type, None) for type in select.types), where=FALSE)
    if not _reads_nothing(select):
        return None
    aggregates = (each for each in aggregates_of(select) if isinstance(each, Aggregate))
    values: dict[Expr, Expr] = {a: Constant(a.type, "0" if a.name == "count" else None) for a in aggregates}
    constant = over_groups(select, None, values)
    # An aggregate in a subquery, or of an outer query's rows, may belong to another level than it seems.
    return None if outer_columns(constant) or outer_columns(select) else constant


def _reads_nothing(select: Select) -> bool:
    if any(map(_never, (select.where, *inner_conditions(select.source)))):
        return True
    return isinstance(select.source, Derived) and is_probe(select.source.query)


def _never(condition: Expr | None) -> bool:
    return any(isinstance(part, Constant) and part.text != "t" for part in conjuncts(condition))
