"""Rewrites a bound query so that no engine needs to know the catalog's own types."""

from typing import Any, Final

from msgspec.structs import replace

from louver.sql.system.namespace import ask, is_vector, looked_up, spelled
from louver.sql.tree import Aggregate, Call, Cast, Constant, Expr, Node, Query, Select, TableFunction, With
from louver.sql.walk import rewrite, select_all
from louver_connectors.types import INT4, SqlType, array_of

_ONE: Final = Constant(INT4, "1")
_GIVES_A_SUBSCRIPT: Final = ("array_lower", "array_upper", "array_position")
_TAKES_ANY_AS_TEXT: Final = ("||", "concat", "format", "quote_", "array_to_", "to_json", "row_to_", "json")


def erase(query: Query) -> Query:
    return rewrite(rewrite(_with_outputs_spelled(query), _by_meaning), _unmarked)


def plain(type: SqlType) -> SqlType:
    if type.element:
        return array_of(plain(type.element))
    if type.fields:
        return replace(type, fields=tuple((name, plain(field)) for name, field in type.fields))
    return type.bare if type.name == "oid" else type


def _with_outputs_spelled(query: Query) -> Query:
    if all(plain(type) == type for type in query.types):
        return query
    if isinstance(query, With):
        return replace(query, body=_with_outputs_spelled(query.body))
    select = query if isinstance(query, Select) else select_all(query)
    return replace(select, outputs=tuple(map(spelled, select.outputs)))


def _by_meaning(node: Node) -> Node:
    match node:
        case Cast(type, operand) if (type.element or type).category == "S" and not (
            type.element and is_vector(operand.type)
        ):
            if (text := spelled(operand)) is operand:
                return node
            return text if text.type == type else Cast(type, text)
        case Cast():
            return looked_up(node)
        case Aggregate(_, name, args) if name.startswith("json"):
            return replace(node, args=tuple(map(spelled, args)))
        case Call(_, "[]" | "[:]", (vector, *subscripts)) if is_vector(vector.type):
            # An open slice ends at the greatest integer.
            limit = Constant(INT4, str(2**31 - 2))
            moved = (
                Call(INT4, "+", (Call(INT4, "least", (s, limit)) if node.name == "[:]" else s, _ONE))
                for s in subscripts
            )
            return replace(node, args=(vector, *moved))
        case Call(_, name, (vector, *_)) if name in _GIVES_A_SUBSCRIPT and is_vector(vector.type):
            return Call(INT4, "-", (node, _ONE))
        case Call(_, "generate_subscripts", (vector, dimension)) if is_vector(vector.type):
            last = Call(INT4, "-", (Call(INT4, "array_length", (vector, dimension)), _ONE))
            return Call(INT4, "generate_series", (Constant(INT4, "0"), last))
        case Call(type, name, args) if name.startswith(_TAKES_ANY_AS_TEXT) and not type.element:
            whole = name.startswith("array_to_")
            return replace(
                node, args=tuple(arg if whole and is_vector(arg.type) else spelled(arg) for arg in args)
            )
        case Call(_, "parse_ident", (text,)):
            return ask("parse_ident", text)
        case TableFunction(_, calls):
            return replace(node, calls=tuple(part for call in calls for part in _unzipped(call)))
    return node


def _unzipped(call: Call) -> list[Call]:
    """A field that is no array is the position in the first one."""
    if call.name != "unnest" or len(call.args) == 1:
        return [call]
    positions = Call(INT4, "generate_subscripts", (call.args[0], _ONE))
    return [Call(a.type.element, "unnest", (a,)) if a.type.element else positions for a in call.args]


def _unmarked(node: Any) -> Any:
    if isinstance(node, Expr):
        if (type := plain(node.type)) == node.type and not isinstance(node, Cast):
            return node
        return (
            node.operand if isinstance(node, Cast) and node.operand.type == type else replace(node, type=type)
        )
    for field in {"types", "columns"}.intersection(node.__struct_fields__):
        node = replace(node, **{field: tuple(map(plain, getattr(node, field)))})
    return node
