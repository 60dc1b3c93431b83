"""The name that PostgreSQL gives a column that has no alias."""

from sqlglot import exp

from louver.sql.binding import calls
from louver.sql.binding.expressions import type_spelled
from louver.sql.binding.scope import Scope, name_of
from louver.sql.binding.typenames import internal_name

_FIXED = {exp.Array: "array", exp.Tuple: "row"}


def heading(node: exp.Expr, scope: Scope) -> str:
    if name := _own_name(node, scope):
        return name
    while isinstance(node, exp.Paren | exp.Collate | exp.Bracket):
        node = node.this
    if isinstance(node, exp.Cast):
        return internal_name(type_spelled(node.args["to"], scope))
    return "case" if isinstance(node, exp.Case) else "?column?"


def _own_name(node: exp.Expr | None, scope: Scope) -> str | None:
    """A name that the value keeps through a cast or a CASE."""
    match node:
        case None:
            return None
        case exp.Column():
            return name_of(node.args["table"] if isinstance(node.this, exp.Star) else node.this)
        case exp.Paren() | exp.Cast() | exp.Collate() | exp.Bracket():
            return _own_name(node.this, scope)
        case exp.Case():
            return _own_name(node.args.get("default"), scope)
        case exp.Dot() if isinstance(node.expression, exp.Identifier):
            return node.expression.name
    fixed = next((name for kind, name in _FIXED.items() if isinstance(node, kind)), None)
    called = calls.function_name(node)[1] or calls.keyword_call_name(node)
    return fixed or called or scope.statement.subquery_names.get(id(node))
