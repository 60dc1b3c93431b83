"""What the guard needs to know of a statement. It is worked out once, and kept with the template."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from louver.sql.exposure.marks import Kind, Marks, as_text, collects
from louver.sql.exposure.panels import panel_values
from louver.sql.exposure.tracing import Tracing, Untraceable
from louver.sql.exposure.uses import Uses, is_exposed, is_personal
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Node,
    Parameter,
    Query,
    Select,
    Subquery,
    Visible,
    Window,
    With,
)
from louver.sql.view import View
from louver.sql.walk import (
    columns_of,
    conjuncts,
    find,
    is_volatile,
    new_id,
    outer_columns,
    rewrite,
    select_all,
    substitute,
    walk,
)
from louver_connectors.types import INTEGERS, TEXT

_TEXT_KEYS = frozenset({"text", "varchar", "uuid"})
_CLOCKS = ("now", "age", "statement_timestamp", "current_", "localtime", "ask")


class Exposure(Struct, frozen=True):
    """How to tell which rows an answer shows. `marks` are its last columns, which nobody may be shown.

    Each row shows `unnamed` more, and the whole answer `once` more. Where there is a `point`, that
    is the table and key of the only row. With `by_size`, nothing could be traced. Unless it is
    `steady`, running the statement again may show other rows although no data has changed. A
    panel has `values`: how many exposed values each of its columns can show whole.
    """

    marks: tuple[tuple[str, Kind], ...] = ()
    unnamed: int = 0
    once: int = 0
    point: tuple[str, Parameter] | None = None
    by_size: bool = False
    steady: bool = False
    values: tuple[int, ...] = ()


class Reading(Struct, frozen=True):
    """`query` is what must be run. With `quotes`, an error's text could hold an exposed value.

    `lists` is the table about people whose rows it lists, and `shows` says whether it uses a tagged
    column in clear. `tokens` is how many tokens it compares a column with.
    """

    query: Query
    exposure: Exposure | None = None
    quotes: bool = False
    lists: str | None = None
    shows: bool = False
    tokens: int = 0


def readings(query: Query, view: View) -> Iterator[Reading]:
    """Ways to read a query, each of which asks less of the store and counts more coarsely than the last."""
    uses, limits = Uses(query, view), view.role.limits
    tables = {node.id: view.tables[node.table] for node in uses.nodes if type(node) is Visible}
    shown = [table for id, table in tables.items() if any(map(is_exposed, uses.columns[id]))]
    personal = shown or [*filter(is_personal, tables.values())]
    sums_up = any(type(node) is Aggregate and not collects([node], Marks()) for node in uses.nodes)
    limited = any(each and each.new_rows for each in (limits, limits.per_role, limits.per_address))
    quotes = limited and any(
        type(node) is Column
        and node.relation in tables
        and is_exposed(tables[node.relation].columns[node.index])
        for node in uses.nodes
    )
    # Totals that a key picks out are a way to walk a table, but a dashboard may move along keys too.
    lists = personal[0].grant.rule.name if personal and (not sums_up or (shown and uses.aims)) else None
    tokens = 0 if sums_up else sum(_tokens(node, uses) for node in uses.nodes)
    plain = Reading(query, None, quotes, lists, bool(shown) and not sums_up, tokens)
    counted = limited and bool(shown)
    if counted or any(table.grant.rule.decoys for table in tables.values()):
        for keys in True, False:
            traced, exposure = _traced(query, view, uses, counted, keys)
            yield replace(plain, query=traced, exposure=exposure)
        if exposure and all(kind != "decoy" for _, kind in exposure.marks):
            yield replace(plain, exposure=Exposure(by_size=True))
    else:
        yield plain


def _traced(query: Query, view: View, uses: Uses, counted: bool, keys: bool) -> tuple[Query, Exposure | None]:
    values = panel_values(query, uses) if counted else None
    tracing = Tracing(view, uses, exposures=counted, keys=keys, panel=values is not None)
    try:
        traced, marks = tracing.query(query)
    except Untraceable:
        return query, Exposure(by_size=True)
    if not (marks.each or marks.unnamed or tracing.once):
        return query, None
    if not tracing.once and (point := _point(query, marks)):
        return query, Exposure(point=point)
    kinds = tuple((mark.table, mark.kind) for mark in marks.each)
    steady = not is_volatile(query) and not any(map(_may_vary, uses.nodes))
    exposure = Exposure(kinds, marks.unnamed, tracing.once, steady=steady, values=values or ())
    return _with_true_ctes(_with_texts(traced, marks)) if kinds else query, exposure


def _point(query: Query, marks: Marks) -> tuple[str, Parameter] | None:
    """A look-up by key names its row itself, so the store need not."""
    if not (isinstance(query, Select) and isinstance(query.source, Visible)) or marks.unnamed:
        return None
    for condition in conjuncts(query.where) if len(marks.each) == 1 else ():
        match condition:
            case Call(name="=", args=(column, Parameter(origin="client" | "literal") as key)):
                (table, _, value), types = marks.each[0], {column.type.name, key.type.name}
                whole = column.operand if isinstance(column, Cast) and types == {"text"} else column
                if (types <= INTEGERS and value == column) or (
                    types | {whole.type.name} <= _TEXT_KEYS and value == as_text([whole])
                ):
                    return table, key
    return None


def _with_texts(query: Query, marks: Marks) -> Query:
    """`query`, with its marks written as text."""
    if isinstance(query, With):
        return With(query.ctes, _with_texts(query.body, marks))
    if not isinstance(query, Select):
        query = select_all(query)
    own = len(query.outputs) - len(marks.each)
    marks = marks.at(query.outputs[own:])
    query = replace(query, outputs=(*query.outputs[:own], *(mark.text for mark in marks.each)))
    hashes = any(mark.kind == "key" and mark.value.type == TEXT for mark in marks.each)
    return _after_limit(query, own) if hashes and query.order and query.limit else query


def _after_limit(select: Select, own: int) -> Select:
    """Hashes keys only after the LIMIT: an engine may compute every row's outputs before it sorts."""
    texts = select.outputs[own:]
    if select.group is not None or any(
        isinstance(n, Window | Subquery) for text in texts for n in walk(text)
    ):
        return select
    parts = dict.fromkeys(column for text in texts for column in outer_columns(text))
    inner = (*select.outputs[:own], *(key.value for key in select.order), *parts)
    source = Derived(new_id(), replace(select, outputs=inner))
    columns = columns_of(source.id, source.query.types)
    order = tuple(
        replace(key, value=column) for key, column in zip(select.order, columns[own:], strict=False)
    )
    moved: dict[Node, Node] = dict(zip(parts, columns[own + len(order) :], strict=True))
    return Select((*columns[:own], *(substitute(text, moved.get) for text in texts)), source, order=order)


def _with_true_ctes(query: Query) -> Query:
    """A WITH query that has gained marks has more columns, so each reference to it must list them."""
    types = {cte.id: cte.query.types for cte in find(query, Cte)}
    if not types:
        return query
    return rewrite(query, lambda node: replace(node, types=types[node.cte]) if type(node) is CteRef else node)


def _may_vary(node: Node) -> bool:
    match node:
        case Select():
            return bool(node.limit or node.offset or node.distinct_on)
        case Parameter():
            return node.origin == "session"
    return isinstance(node, Call) and node.name.startswith(_CLOCKS)


def _tokens(node: Node, uses: Uses) -> int:
    if not (isinstance(node, Call) and node.name in ("=", "in", "= any")):
        return 0
    keyed = any((stored := uses.stored(arg)) and stored[1].keyed for arg in node.args[:2])
    return sum(map(_is_given, node.args)) if keyed else 0


def _is_given(value: Expr) -> bool:
    return isinstance(value.operand if isinstance(value, Cast) else value, Constant | Parameter)
