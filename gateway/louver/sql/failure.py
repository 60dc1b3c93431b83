"""Which expressions can raise an error. Whatever is not listed here as safe is taken to be able to.

An error tells the user something of the row that caused it, so only what cannot fail may be
evaluated on rows that a filter has yet to drop.
"""

import re

from louver.sql.binding.operators import COMPARISONS
from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
    Column,
    Constant,
    Cte,
    Expr,
    Node,
    Select,
    Subquery,
    TableFunction,
    Window,
)
from louver.sql.walk import text_of, walk
from louver_connectors.types import FLOATS, STRINGS, SqlType

_LOGIC = frozenset(
    {"and", "or", "not", "is null", "is not null", "is true", "is false", "case", "coalesce", "grouping"}
)
_COMPARING = COMPARISONS | {"is distinct from", "in", "= any", "<> all", "nullif", "greatest", "least"}
_ON_TEXT = frozenset(
    {
        "lower",
        "upper",
        "length",
        "char_length",
        "btrim",
        "ltrim",
        "rtrim",
        "left",
        "right",
        "starts_with",
        "strpos",
        "position",
        "md5",
    }
)
_LIKE = frozenset({"~~", "!~~", "~~*", "!~~*"})
# Matching takes a level of the store's stack for each `%`.
_LONGEST_PATTERN = 1000
# Whether records and arrays can be compared is found out only when two of them meet.
_INCOMPARABLE = frozenset({"record", "json", "jsonpath", "xml"})
_CLOCKS = frozenset({"now", "current_date", "localtimestamp"})
_COUNTING = frozenset(
    {"count", "min", "max", "bool_and", "bool_or", "every", "row_number", "rank", "dense_rank"}
)
_WIDENING = frozenset({("int2", "int4"), ("int2", "int8"), ("int4", "int8"), ("float4", "float8")})
_DIGITS = {"int2": 5, "int4": 10, "int8": 19}
# The least precision of any engine's exact numbers, and room in it for a sum over 10^10 rows.
_EXACT_DIGITS, _SUM_DIGITS = 38, 10
_MODEST_TIME = re.compile(r"[12][0-9]{3}-[01][0-9]-[0-3][0-9][ T0-9:.+Z-]*")
_MODEST_INTERVAL = re.compile(
    r"-?[0-9]{1,2} years?|-?[0-9]{1,3} (months?|weeks?)|-?[0-9]{1,4} (days?|hours?|minutes?|seconds?)"
)
_UNITS = frozenset({"year", "quarter", "month", "week", "day"})


def can_fail(node: Node) -> bool:
    return not all(map(is_safe, walk(node)))


def is_safe(node: Node) -> bool:
    """Whether this one node succeeds on any values that its children give."""
    if isinstance(node, Expr) and _may_not_compare(node.type):
        return False
    match node:
        case Column() | Constant():
            return True
        case Call():
            return _safe_call(node)
        case Cast():
            return _safe_cast(node)
        case Aggregate() | Window():
            sums = (
                node.name in ("sum", "avg")
                and (_digits(node.args[0]) or _EXACT_DIGITS) + _SUM_DIGITS <= _EXACT_DIGITS
            )
            return (sums or node.name in _COUNTING) and not (isinstance(node, Window) and node.frame)
        case Subquery(kind="scalar", query=query):
            return isinstance(query, Select) and _gives_one_row(query)
        case Subquery():
            return node.kind == "exists" or (node.kind != "array" and node.operator in COMPARISONS)
        case Select():
            return all(
                count is None or (text_of(count) or "").isdigit() for count in (node.limit, node.offset)
            )
        case Cte():
            return not node.recursive
    return not isinstance(node, TableFunction)


def _may_not_compare(type: SqlType) -> bool:
    return type.element.name in _INCOMPARABLE if type.element else type.name == "record"


def _gives_one_row(query: Select) -> bool:
    """At most, that is."""
    one_group = query.group == () and query.grouping_sets is None
    return one_group or (text_of(query.limit) == "1" and not query.with_ties)


def _is_count(value: Expr) -> bool:
    return value.type.name == "int4" and (text_of(value) or "").isdigit()


def _safe_call(node: Call) -> bool:
    name, args = node.name, node.args
    if name in _LOGIC or name in _CLOCKS:
        return True
    if name in _COMPARING:
        # Comparing a date with a time converts it.
        kinds = {(arg.type.element or arg.type).name for arg in args}
        return len(kinds) == 1 or args[0].type.category != "D" or all(map(_is_modest, args[1:]))
    if name in _ON_TEXT:
        return all(arg.type.name in STRINGS or _is_count(arg) for arg in args)
    if name in _LIKE:
        pattern = text_of(args[1]) if args[1].type.name == "text" else None
        return pattern is not None and len(pattern) <= _LONGEST_PATTERN and not pattern.endswith("\\")
    if name in ("substring", "substr"):
        return args[0].type.name == "text" and all(map(_is_count, args[1:]))
    if name == "extract":
        # DuckDB has no year for an infinite date.
        return text_of(args[0]) in _UNITS - {"year"} and args[1].type.name in ("date", "timestamp")
    if name == "array":
        return not any(arg.type.element for arg in args)
    if node.type.category == "N" and name in ("+", "-", "*"):
        most = _EXACT_DIGITS if node.type.name == "numeric" else _DIGITS.get(node.type.name, 0) - 1
        return (_digits(node) or most + 1) <= most
    return _is_modest(node)


def _safe_cast(node: Cast) -> bool:
    source, target = node.operand.type, node.type
    if target.size is not None:
        return source.name in STRINGS and target.name in STRINGS
    if target.name in STRINGS:
        return source.name in STRINGS or source.name in _DIGITS or source.name in ("uuid", "enum")
    if target.name == "numeric" or target.name in FLOATS:
        return source.name == target.name or (_digits(node.operand) or _EXACT_DIGITS) < _EXACT_DIGITS
    return (source.name, target.name) in _WIDENING or _is_modest(node)


def _digits(value: Expr) -> int | None:
    """At most how many digits an exact number has."""
    match value:
        case Constant(text=str(text)) if value.type.name == "numeric" or value.type.name in _DIGITS:
            return len(text) if re.fullmatch(r"-?[0-9.]+", text) else None
        case Cast(operand=operand) if value.type.name == "numeric" and value.type.size is None:
            return _digits(operand)
        case Call(name="+" | "-" | "*", args=args) if value.type.name not in FLOATS:
            sizes = [size for size in map(_digits, args) if size]
            decimals = 0 if value.name == "*" else 1 + (value.type.scale or 0)
            return (
                (sum(sizes) if value.name == "*" else max(sizes)) + decimals
                if len(sizes) == len(args)
                else None
            )
    if value.type.name == "numeric":
        return value.type.size and max(value.type.size, value.type.scale or 0)
    return _DIGITS.get(value.type.name)


def _is_modest(value: Expr, steps: int = 4) -> bool:
    """Whether a value is a date near ours, or a step too short to carry one off the calendar."""
    match value:
        case Constant(text=str(text)):
            if value.type.name == "int4":
                return len(text) < 5
            return bool((_MODEST_INTERVAL if value.type.name == "interval" else _MODEST_TIME).fullmatch(text))
        case Call(name=name) if name in _CLOCKS:
            return True
        case _ if not steps or value.type.name not in ("date", "timestamp", "timestamptz"):
            return False
        case Cast(operand=operand):
            return operand.type.category == "D" and _is_modest(operand, steps - 1)
        case Call(name="+" | "-", args=args):
            return all(_is_modest(arg, steps - 1) for arg in args)
        case Call(name="date_trunc", args=(unit, moment)):
            return text_of(unit) in _UNITS and _is_modest(moment, steps - 1)
    return False
