"""Binds calls: functions, aggregates and window functions, with the clauses that they can carry."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, cast

from sqlglot import exp

from louver.errors import FORBIDDEN, NO_FUNCTION, SYNTAX, UNSUPPORTED, Refusal
from louver.sql.binding import coercion
from louver.sql.binding.coercion import condition, settle, unify
from louver.sql.binding.operators import call
from louver.sql.binding.ordering import WINDOWING, Bind, bind_window, comparable, sort_key
from louver.sql.binding.overloads import resolve, signatures
from louver.sql.binding.scope import Scope, expect, name_of, unsupported
from louver.sql.tree import Aggregate, Call, Constant, Expr, SortKey, Subquery, Window
from louver.sql.walk import outer_columns
from louver_connectors.types import (
    BOOL,
    BUILTINS,
    DATE,
    FLOAT8,
    INT4,
    TIME,
    TIMESTAMP,
    TIMESTAMPTZ,
    SqlType,
    array_of,
)

GROUPING = "42803"
WRONG_KIND = "42809"


_CLOCKS = {
    "current_date": DATE, "current_time": SqlType("timetz"), "current_timestamp": TIMESTAMPTZ,
    "localtime": TIME, "localtimestamp": TIMESTAMP,
}  # fmt: skip
_INTERVAL_FIELDS = ("years", "months", "weeks", "days", "hours", "mins", "secs")
_KEYWORD_CALLS = {
    exp.Extract: "extract", exp.Substring: "substring", exp.StrPosition: "position",
    exp.Overlay: "overlay", exp.AtTimeZone: "timezone", exp.Overlaps: "overlaps",
}  # fmt: skip
_AGGREGATING = ("SELECT", "HAVING", "window function calls", "window definitions")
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


def keyword_call_name(node: exp.Expr) -> str:
    """The function behind syntax such as `trim(leading FROM x)`; empty for anything else."""
    if isinstance(node, exp.Trim):
        return _TRIMS.get(str(node.args.get("position")).upper(), "btrim")
    return _KEYWORD_CALLS.get(cast(Any, type(node)), "")


def returns_set(value: object) -> bool:
    return (
        type(value) is Call and (known := signatures().get(value.name)) is not None and known[0].kind == "set"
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
        return Window(
            type_, name, converted, only, *bind_window(over, scope.within("window definitions"), bind)
        )
    if kind == "window":
        raise Refusal(WRONG_KIND, f"window function {name} requires an OVER clause")
    if ordered:
        keys = (SortKey(converted[-1], keys[0].descending, keys[0].nulls_first),)
        converted = converted[:-1]
    elif distinct:
        keys = tuple(_distinct_key(key, args, converted) for key in keys)
        converted = tuple(comparable(arg, "equality") for arg in converted)
    return _own(Aggregate(type_, name, converted, distinct, only, keys, ordered), scope)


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
