"""Binds calls: functions, aggregates and window functions, with the clauses that they can carry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from difflib import get_close_matches
from typing import Any, Literal, cast

from sqlglot import exp

from louver.errors import FORBIDDEN, NO_FUNCTION, SYNTAX, UNSUPPORTED, Refusal
from louver.sql.binding import coercion
from louver.sql.binding.coercion import coerce, condition, settle, unify
from louver.sql.binding.operators import call
from louver.sql.binding.overloads import resolve, signatures
from louver.sql.binding.scope import Scope, expect, name_of, unsupported
from louver.sql.tree import Aggregate, Bound, Call, Constant, Expr, Frame, SortKey, Subquery, Window
from louver.sql.walk import outer_columns
from louver_connectors.types import (
    BOOL,
    BUILTINS,
    DATE,
    FLOAT8,
    FLOATS,
    INT4,
    INT8,
    INTEGERS,
    INTERVAL,
    NUMERIC,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    SqlType,
    array_of,
)

GROUPING = "42803"
WINDOWING = "42P20"
WRONG_KIND = "42809"

Bind = Callable[[exp.Expr, Scope], Expr]

_CLOCKS = {
    "current_date": DATE, "current_time": SqlType("timetz"), "current_timestamp": TIMESTAMPTZ,
    "localtime": TIME, "localtimestamp": TIMESTAMP,
}  # fmt: skip
_INTERVAL_FIELDS = ("years", "months", "weeks", "days", "hours", "mins", "secs")
_UNORDERED = frozenset({"json", "xml", "jsonpath"})
_KEYWORD_CALLS = {
    exp.Extract: "extract", exp.Substring: "substring", exp.StrPosition: "position",
    exp.Overlay: "overlay", exp.AtTimeZone: "timezone", exp.Overlaps: "overlaps",
}  # fmt: skip
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}
# Functions that reach past the rows: files, other servers, the server's state, SQL given as text.
REACHING = (
    "pg_", "lo_", "dblink", "read_", "query_to_", "table_to_", "cursor_to_", "schema_to_", "database_to_",
    "set_config", "nextval", "setval", "txid_", "ts_stat", "glob", "load_file", "sleep", "getenv",
)  # fmt: skip


def _wrappers(node: exp.Expr) -> tuple[exp.Expr, dict[type[exp.Expr], exp.Expr]]:
    """A call without the schema, OVER, FILTER and WITHIN GROUP around it, and those by their kind."""
    found: dict[type[exp.Expr], exp.Expr] = {}
    while type(node) in (exp.Dot, exp.Window, exp.Filter, exp.WithinGroup) and type(node) not in found:
        found[type(node)] = node
        node = node.expression if type(node) is exp.Dot else node.this
    return node, found


def is_call(node: exp.Expr) -> bool:
    return type(_wrappers(node)[0]) is exp.Anonymous


def function_name(node: exp.Expr) -> tuple[str | None, str]:
    """The schema and name of a call; an empty name for anything else."""
    function, wrappers = _wrappers(node)
    if type(function) is not exp.Anonymous:
        return None, ""
    schema = wrappers[exp.Dot].this if exp.Dot in wrappers else None
    return (schema.name or "?" if schema else None), name_of(function.this)


def keyword_call_name(node: exp.Expr) -> str | None:
    if isinstance(node, exp.Trim):
        return _TRIMS.get(str(node.args.get("position")).upper(), "btrim")
    return _KEYWORD_CALLS.get(cast(Any, type(node)))


def returns_set(value: object) -> bool:
    return (
        type(value) is Call and (known := signatures().get(value.name)) is not None and known[0].kind == "set"
    )


def comparable(value: Expr, purpose: str) -> Expr:
    """`value`, if rows can be sorted or grouped by it."""
    if (value.type.element or value.type).name in _UNORDERED:
        raise Refusal(NO_FUNCTION, f"could not identify an {purpose} operator for type {value.type.display}")
    return settle(value)


def sort_key(node: exp.Expr, value: Expr) -> SortKey:
    expect(node, "this", "desc", "nulls_first")
    return SortKey(
        comparable(value, "ordering"), bool(node.args.get("desc")), bool(node.args.get("nulls_first"))
    )


def bind_call(node: exp.Expr, scope: Scope, bind: Bind) -> Expr:
    function, wrappers = _wrappers(node)
    schema, name = function_name(node)
    if not name:
        raise unsupported(function)
    over, within = wrappers.get(exp.Window), wrappers.get(exp.WithinGroup)
    nodes, distinct, order = _arguments(function.expressions)
    plain = not (distinct or order or set(wrappers) - {exp.Dot})
    if name in ("exists", "array") and plain and len(nodes) == 1:
        return _subquery(name, nodes[0], scope)
    # PostgreSQL has no median(x), but analysts write it, and it can mean only one thing.
    median = name == "median" and len(nodes) == 1 and not (schema or distinct or order or within or over)
    name = "percentile_cont" if median else name
    known = signatures().get(name) if schema in (None, "pg_catalog") else None
    aggregates = known is not None and known[0].kind in ("aggregate", "ordered") and not over
    inner = scope.within(
        "window function calls" if over else "aggregate function calls" if aggregates else scope.clause
    )
    if (aggregates or name == "grouping") and scope.clause not in _AGGREGATING:
        raise Refusal(GROUPING, f"aggregate functions are not allowed in {scope.clause}")
    if over and scope.clause != "SELECT":
        code = GROUPING if scope.clause == "aggregate function calls" else WINDOWING
        raise Refusal(code, f"window functions are not allowed in {scope.clause}")
    if name == "count" and len(nodes) == 1 and type(nodes[0]) is exp.Star:
        nodes = []
    elif name == "count" and not nodes:
        raise Refusal(WRONG_KIND, "count(*) must be used to call a parameterless aggregate function")
    if known is None and name.startswith(REACHING) and any(isinstance(n, exp.Kwarg) for n in nodes):
        raise _unknown(name, [])
    args = (
        _named_arguments(nodes, inner, bind) if name == "make_interval" else [bind(n, inner) for n in nodes]
    )
    if known is None:
        special = _special(schema, name, args) or scope.statement.namespace.function(schema, name, args)
        if special is None or not plain:
            raise _unknown(f"{schema}.{name}" if schema not in (None, "pg_catalog") else name, args)
        return special

    order_node = within.expression if within else order
    keys = tuple(
        sort_key(key, bind(key.this, inner)) for key in (order_node.expressions if order_node else ())
    )
    if median:
        args, keys = [Constant(FLOAT8, "0.5")], (SortKey(comparable(args[0], "ordering")),)
    ordered = median or bool(within)
    kind, type_, converted = resolve(name, [*args, *(key.value for key in keys if ordered)])
    filter_node = wrappers[exp.Filter].expression.this if exp.Filter in wrappers else None
    only = condition(bind(filter_node, scope.within("FILTER")), "FILTER") if filter_node else None
    if (kind == "ordered") != ordered:
        raise Refusal(WRONG_KIND, f"WITHIN GROUP is {'not allowed' if within else 'required'} for {name}")
    if kind in ("call", "set"):
        if not plain:
            raise Refusal(WRONG_KIND, f"{name} is not an aggregate function")
        if kind == "set" and scope.clause not in ("SELECT", "FROM"):
            raise Refusal(UNSUPPORTED, f"set-returning functions are not allowed in {scope.clause}")
        return Call(type_, name, converted)
    if over:
        if distinct or keys or (only and kind == "window"):
            raise Refusal(UNSUPPORTED, "DISTINCT and ORDER BY are not implemented for window functions")
        return Window(type_, name, converted, only, *_window(over, scope.within("window definitions"), bind))
    if kind == "window":
        raise Refusal(WRONG_KIND, f"window function {name} requires an OVER clause")
    if ordered:
        keys = (SortKey(converted[-1], keys[0].descending, keys[0].nulls_first),)
        converted = converted[:-1]
    elif distinct:
        keys = tuple(_distinct_key(key, args, converted) for key in keys)
        converted = tuple(comparable(arg, "equality") for arg in converted)
    return _own(Aggregate(type_, name, converted, distinct, only, keys, ordered), scope)


_AGGREGATING = ("SELECT", "HAVING", "window function calls", "window definitions")


def _arguments(nodes: Sequence[exp.Expr]) -> tuple[list[exp.Expr], bool, exp.Expr | None]:
    """A call's arguments, whether they are DISTINCT, and their ORDER BY, which sqlglot hangs on the last."""
    arguments, order = list(nodes), None
    if arguments and isinstance(arguments[-1], exp.Order):
        order = arguments.pop()
        expect(order, "this", "expressions")
        arguments.append(order.this)
    if len(arguments) == 1 and isinstance(arguments[0], exp.Distinct):
        expect(arguments[0], "expressions")
        return arguments[0].expressions, True, order
    return arguments, False, order


def _named_arguments(nodes: Sequence[exp.Expr], scope: Scope, bind: Bind) -> list[Expr]:
    args: list[Expr] = [Constant(INT4, "0")] * len(_INTERVAL_FIELDS)
    for position, node in enumerate(nodes):
        named = isinstance(node, exp.Kwarg)
        if (node.this.name not in _INTERVAL_FIELDS) if named else position >= len(args):
            raise Refusal(NO_FUNCTION, f"make_interval takes {', '.join(_INTERVAL_FIELDS)}")
        args[_INTERVAL_FIELDS.index(node.this.name) if named else position] = bind(
            node.expression if named else node, scope
        )
    return args


def _distinct_key(key: SortKey, args: Sequence[Expr], converted: Sequence[Expr]) -> SortKey:
    for arg, passed in zip(args, converted, strict=True):
        if key.value in (arg, passed):
            return SortKey(passed, key.descending, key.nulls_first)
    raise Refusal("42P10", "in an aggregate with DISTINCT, ORDER BY expressions must appear in argument list")


def _own(aggregate: Aggregate, scope: Scope) -> Aggregate:
    """An aggregate over nothing but an outer query's columns would belong to that query."""
    if scope.parent and (used := outer_columns(aggregate)):
        here = {
            c.relation for entry in scope.entries for _, value in entry.columns for c in outer_columns(value)
        }
        if not any(column.relation in here for column in used):
            raise Refusal(UNSUPPORTED, "a subquery cannot aggregate only the columns of an outer query")
    return aggregate


def _subquery(name: str, node: exp.Expr, scope: Scope) -> Expr:
    query = scope.statement.bind_query(node, scope).query
    if name == "exists":
        return Subquery(BOOL, "exists", query)
    if len(query.types) != 1:
        raise Refusal(SYNTAX, "subquery must return only one column")
    return Subquery(array_of(query.types[0]), "array", query)


def _special(schema: str | None, name: str, args: Sequence[Expr]) -> Expr | None:
    """What is written like a call but is no function."""
    if schema not in (None, "pg_catalog"):
        return None
    if name in ("coalesce", "greatest", "least") and args:
        type, values = unify(args, name.upper())
        return Call(
            type, name, values if name == "coalesce" else tuple(comparable(v, "ordering") for v in values)
        )
    if name == "nullif" and len(args) == 2:
        left, right = call("=", *args).args
        return Call(left.type, name, (left, right))
    if name == "grouping" and args:
        return Call(INT4, name, tuple(map(settle, args)))
    if name in _CLOCKS and len(args) <= (name != "current_date"):
        now = Call(_CLOCKS[name], "now" if name == "current_timestamp" else name, ())
        digits = args[0].text if args and isinstance(args[0], Constant) else None
        return (
            coercion.cast(now, SqlType(now.type.name, min(int(digits), 6)))
            if digits and digits.isdigit()
            else now
        )
    if name in BUILTINS and name not in ("unknown", "record") and len(args) == 1:
        return coercion.cast(args[0], SqlType(name))
    return None


def _unknown(name: str, args: Sequence[Expr]) -> Refusal:
    if name.startswith(REACHING):
        return Refusal(
            FORBIDDEN, f"permission denied for function {name}", "Only functions of their arguments run."
        )
    close = get_close_matches(name, signatures(), 1, 0.8)
    hint = f"Did you mean {close[0]}?" if close else "Louver runs only the built-in functions that it lists."
    return Refusal(
        NO_FUNCTION, f"function {name}({', '.join(a.type.display for a in args)}) does not exist", hint
    )


def _window(
    node: exp.Expr, scope: Scope, bind: Bind
) -> tuple[tuple[Expr, ...], tuple[SortKey, ...], Frame | None]:
    parts: dict[str, Any] = {}
    for _ in range(len(scope.windows) + 1):
        expect(node, "this", "partition_by", "order", "spec", "alias", "over")
        parts = {key: value for key, value in node.args.items() if value} | parts
        if not (base := node.args.get("alias")):
            break
        if base.name not in scope.windows:
            raise Refusal("42704", f'window "{base.name}" does not exist')
        node = scope.windows[base.name]
    partition = tuple(comparable(bind(key, scope), "equality") for key in parts.get("partition_by", ()))
    order = tuple(
        sort_key(key, bind(key.this, scope))
        for key in (parts["order"].expressions if "order" in parts else ())
    )
    for value in (*partition, *(key.value for key in order)):
        scope.statement.repeat(value)
    return partition, order, _frame(parts["spec"], order, scope, bind) if "spec" in parts else None


def _frame(spec: exp.Expr, order: Sequence[SortKey], scope: Scope, bind: Bind) -> Frame:
    unit = cast(Literal["rows", "range", "groups"], spec.text("kind").lower() or spec.args["kind"].lower())

    def bound(value: exp.Expr | str | None, side: str | None) -> Bound:
        if value is None or value == "CURRENT ROW":
            return Bound("current row")
        if side is None:
            raise Refusal(SYNTAX, "a window frame's end needs PRECEDING or FOLLOWING")
        direction: Literal["preceding", "following"] = "preceding" if side == "preceding" else "following"
        if isinstance(value, str):
            return Bound(direction)
        offset = bind(value, scope.within("window frames"))
        if outer_columns(offset):
            raise Refusal("42P10", f"argument of {unit.upper()} must not contain variables")
        return Bound(
            direction, _range_offset(offset, order) if unit == "range" else coercion.cast(offset, INT8)
        )

    start, end = (bound(spec.args.get(end), spec.args.get(f"{end}_side")) for end in ("start", "end"))
    sides = ("preceding", "current row", "following")
    if (
        sides.index(start.side) > sides.index(end.side)
        or Bound("following") == start
        or Bound("preceding") == end
    ):
        raise Refusal(WINDOWING, "a window frame cannot start after its end")
    if unit == "groups" and not order:
        raise Refusal(WINDOWING, "GROUPS mode requires an ORDER BY clause")
    exclude = spec.text("exclude").lower()
    return Frame(unit, start, end, None if exclude in ("", "no others") else cast(Any, exclude))


def _range_offset(offset: Expr, order: Sequence[SortKey]) -> Expr:
    if len(order) != 1:
        raise Refusal(WINDOWING, "RANGE with offset PRECEDING/FOLLOWING requires exactly one ORDER BY column")
    key = order[0].value.type
    type = INT8 if key.name in INTEGERS else FLOAT8 if key.name in FLOATS else NUMERIC
    type = INTERVAL if key.category in "DT" else type
    if key.category not in "NDT" or not coercion.converts(offset.type, type):
        raise Refusal(
            UNSUPPORTED, f"RANGE with an offset of {offset.type.display} is not supported for {key.display}"
        )
    return coerce(offset, type)
