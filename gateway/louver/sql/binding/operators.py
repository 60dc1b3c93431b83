"""Operators and the predicates built on them, over values that are bound already."""

from collections.abc import Sequence
from typing import Literal, cast

from louver.errors import SYNTAX, TOO_DEEP, UNSUPPORTED, Refusal
from louver.sql.binding.coercion import MISMATCH, alike, coerce, common_base, is_row, settle
from louver.sql.binding.overloads import resolve
from louver.sql.binding.scope import MAX_DEPTH, Statement
from louver.sql.tree import Call, Cast, Column, Constant, Derived, Expr, Query, Select, Subquery
from louver.sql.walk import columns_of, find, new_id
from louver_connectors.types import BOOL, TEXT, SqlType, array_of

COMPARISONS = frozenset({"=", "<>", "<", "<=", ">", ">="})


def call(name: str, *args: Expr) -> Call:
    """A function or operator that returns one value."""
    _, type, converted = resolve(name, args)
    return Call(type, name, converted)


def connect(name: Literal["and", "or"], parts: Sequence[Expr]) -> Expr:
    return parts[0] if len(parts) == 1 else Call(BOOL, name, tuple(parts))


def negate(value: Expr) -> Expr:
    return Call(BOOL, "not", (value,))


def _pairs(left: Expr, right: Expr) -> list[tuple[Expr, Expr]] | None:
    """The fields of two rows written out, which are compared one by one."""
    if not (is_row(left) and is_row(right)):
        return None
    ones, others = cast(Call, left).args, cast(Call, right).args
    if len(ones) != len(others):
        raise Refusal(SYNTAX, "unequal number of entries in row expressions")
    return list(zip(ones, others, strict=True)) or None


def operate(name: str, left: Expr, right: Expr, statement: Statement) -> Expr:
    if name not in COMPARISONS or (pairs := _pairs(left, right)) is None:
        return call(name, left, right)
    if name in ("=", "<>"):
        return connect("and" if name == "=" else "or", [call(name, *pair) for pair in pairs])
    if len(pairs) > MAX_DEPTH:
        raise Refusal(TOO_DEEP, f"rows of more than {MAX_DEPTH} fields can be tested only for equality")
    statement.repeat(left)
    statement.repeat(right)
    result: Expr = call(name, *pairs[-1])
    for pair in reversed(pairs[:-1]):
        result = connect("or", [call(name[0], *pair), connect("and", [call("=", *pair), result])])
    return result


def distinct_from(left: Expr, right: Expr) -> Expr:
    if Constant(SqlType("unknown"), None) in (left, right) and not (is_row(left) or is_row(right)):
        return Call(BOOL, "is not null", (settle(left if right == Constant(right.type, None) else right),))
    pairs = _pairs(left, right) or [(left, right)]
    return connect("or", [Call(BOOL, "is distinct from", call("=", *pair).args) for pair in pairs])


def among(value: Expr, choices: Sequence[Expr], statement: Statement) -> Expr:
    """`value IN (choices)`."""
    type = common_base([value.type, *(choice.type for choice in choices)])
    varying = any(find(choice, Column) for choice in choices)
    if len(choices) == 1 or varying or isinstance(type, tuple) or type.name == "record" or type.element:
        statement.repeat(value, len(choices) - 1, once="IN")
        return connect("or", [operate("=", value, choice, statement) for choice in choices])
    left, right = call("=", value, coerce(choices[0], type)).args
    if not alike(left.type, right.type) and right.type.category != "N":
        left = coerce(left, type)
    return Call(BOOL, "in", (left, *(coerce(coerce(choice, type), right.type) for choice in choices)))


def like(name: str, value: Expr, pattern: Expr, escape: Expr | None) -> Expr:
    if escape is None or escape == Constant(escape.type, "\\"):
        return call(name, value, pattern)
    if (
        isinstance(pattern, Constant)
        and isinstance(escape, Constant)
        and None not in (pattern.text, escape.text)
    ):
        if len(escape.text or "") > 1:
            raise Refusal("22025", "invalid escape string", "Escape string must be empty or one character.")
        return call(name, value, Constant(pattern.type, _with_backslash(pattern.text or "", escape.text)))
    return call(name, value, call("like_escape", pattern, escape))


def _with_backslash(pattern: str, escape: str | None) -> str:
    written, escaped = [], False
    for character in pattern:
        escapes = character == escape and not escaped
        written.append("\\" if escapes else "\\\\" if character == "\\" and not escaped else character)
        escaped = escapes
    return "".join(written)


def over_array(name: str, quantifier: str, value: Expr, array: Expr) -> Expr:
    """`value = ANY (array)` and its kin."""
    if array.type.name != "unknown" and not array.type.element:
        raise Refusal("42809", "op ANY/ALL (array) requires array on right side")
    test = call(name, value, Constant(array.type.element or array.type, None))
    if test.type != BOOL:
        raise Refusal("42809", "op ANY/ALL (array) requires operator to yield boolean")
    return Call(BOOL, f"{name} {quantifier}", (test.args[0], _array_as(array, test.args[1].type)))


def _array_as(array: Expr, element: SqlType) -> Expr:
    if isinstance(array, Call) and array.name == "array" and not any(arg.type.element for arg in array.args):
        elements = tuple(coerce(arg, element) for arg in array.args)
        if len({arg.type for arg in elements}) == 1:
            return Call(array_of(elements[0].type), "array", elements)
    return coerce(array, array_of(element))


def over_query(name: str, quantifier: Literal["any", "all"], value: Expr, query: Query) -> Expr:
    """`value = ANY (query)` and its kin."""
    operands = cast(Call, value).args if is_row(value) else (value,)
    if len(operands) != len(query.types):
        amount = "many" if len(operands) < len(query.types) else "few"
        raise Refusal(SYNTAX, f"subquery has too {amount} columns")
    relation = new_id()
    columns = columns_of(relation, query.types)
    tests = [call(name, operand, column) for operand, column in zip(operands, columns, strict=True)]
    if any(test.type != BOOL for test in tests):
        raise Refusal(MISMATCH, "row comparison operator must yield type boolean")
    if len(tests) > 1 and name not in COMPARISONS:
        raise Refusal(UNSUPPORTED, f"could not determine interpretation of row comparison operator {name}")
    if any(isinstance(test.args[1], Cast) for test in tests):
        query = Select(tuple(test.args[1] for test in tests), Derived(relation, query))
    return Subquery(BOOL, quantifier, query, tuple(test.args[0] for test in tests), name)


def similar(value: Expr, pattern: Expr, escape: Expr | None) -> Expr:
    return call("~", value, call("similar_to_escape", coerce(pattern, TEXT), *([escape] if escape else [])))
