"""Binds expressions: one function for each kind of node that sqlglot gives, and a refusal for any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

from sqlglot import exp

from louver.errors import NO_COLUMN, SYNTAX, TOO_DEEP, UNSUPPORTED, Refusal
from louver.sql.binding import calls, operators
from louver.sql.binding.coercion import MISMATCH, cast, condition, is_row, number, settle, unify
from louver.sql.binding.operators import COMPARISONS, call, connect, negate, operate
from louver.sql.binding.scope import MAX_DEPTH, Entry, Scope, expect, name_of, unsupported
from louver.sql.binding.typenames import type_named
from louver.sql.respelling import ATTRIBUTE, OPERATOR, PREFIX, SUBSCRIPT, TYPE, TypeName
from louver.sql.tree import Call, Constant, Expr, Parameter, Subquery
from louver.sql.walk import FALSE, TRUE
from louver_connectors.types import BOOL, INT4, NUMBERS, NUMERIC, TEXT, UNKNOWN, SqlType, array_of

_SIGNS: dict[type[exp.Expr], str] = {
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.Add: "+",
    exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.Pow: "^", exp.Like: "~~", exp.ILike: "~~*",
}  # fmt: skip
_QUANTIFIERS: dict[str, Literal["any", "all"]] = {"any": "any", "some": "any", "all": "all"}
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)


def bind_expr(node: exp.Expr, scope: Scope) -> Expr:
    statement = scope.statement
    statement.depth += 1
    if statement.depth > MAX_DEPTH:
        raise Refusal(TOO_DEEP, f"an expression is more than {MAX_DEPTH} operators deep")
    binder = _BINDERS.get(type(node))
    if binder is None:
        raise unsupported(node)
    bound = binder(node, scope)
    statement.depth -= 1
    return bound


def _marked(node: exp.Expr, mark: str) -> str | None:
    name = node.name if type(node) is exp.Column else ""
    return name.removeprefix(mark) if name.startswith(mark) else None


def _parts(node: exp.Column) -> list[str]:
    expect(node, "this", "table", "db", "catalog")
    return [name_of(part) for part in node.parts]


def _column(node: exp.Column, scope: Scope) -> Expr:
    *qualifiers, name = _parts(node)
    if isinstance(node.this, exp.Star):
        return _whole_row(scope.required_entry(qualifiers), scope)
    if name.startswith(ATTRIBUTE) and scope.statement.placeholder:
        return scope.statement.placeholder(name.removeprefix(ATTRIBUTE))
    if name.startswith("\0"):
        raise Refusal(SYNTAX, f'syntax error at or near "{name[2:]}"', "Put parentheses around the operand.")
    if qualifiers:
        return scope.qualified_column(qualifiers, name)
    if (found := scope.column(name)) is not None:
        return found
    if entry := scope.entry([name]):
        return _whole_row(entry, scope)
    raise Refusal(NO_COLUMN, f'column "{name}" does not exist')


def _whole_row(entry: Entry, scope: Scope) -> Expr:
    if entry.scalar:
        return entry.columns[0][1]
    scope.statement.grow(sum(1 + scope.statement.size(value) for _, value in entry.columns))
    type = SqlType("record", fields=tuple((name, value.type) for name, value in entry.columns))
    row = Call(type, "row", tuple(value for _, value in entry.columns))
    if not entry.nullable:
        return row
    if entry.present is None:
        scope.statement.used_whole.add(entry.alias)
    return Call(type, "case", (entry.present or TRUE, row, Constant(type, None)))


def starred(node: exp.Expr, scope: Scope) -> Sequence[tuple[str, Expr]] | None:
    """The columns that `*`, `table.*` or `(record).*` stands for; None for any other expression."""
    columns: Sequence[tuple[str, Expr]]
    if isinstance(node, exp.Star):
        expect(node)
        if not scope.entries:
            raise Refusal(SYNTAX, "SELECT * with no tables specified is not valid")
        columns = [column for entry in scope.entries if entry.unqualified for column in entry.columns]
    elif isinstance(node, exp.Column) and isinstance(node.this, exp.Star):
        expect(node.this)
        columns = scope.required_entry(_parts(node)[:-1]).columns
    elif isinstance(node, exp.Dot) and isinstance(node.expression, exp.Star):
        record = bind_expr(node.this, scope)
        scope.statement.repeat(record, len(record.type.fields))
        columns = [(name, _field(record, name)) for name, _ in record.type.fields or (("*", TEXT),)]
    else:
        return None
    scope.statement.grow(sum(1 + scope.statement.size(value) for _, value in columns))
    return columns


def _field(record: Expr, name: str) -> Expr:
    for position, (field, type) in enumerate(record.type.fields):
        if field == name:
            if isinstance(record, Call) and is_row(record):
                return record.args[position]
            return Call(type, "field", (record, Constant(INT4, str(position))))
    if record.type.name != "record":
        raise Refusal("42809", f"column notation .{name} applied to type {record.type.display}")
    raise Refusal(NO_COLUMN, f'could not identify column "{name}" in record data type')


def row_of(nodes: Sequence[exp.Expr], scope: Scope, *, compared: bool = False) -> Expr:
    values: list[Expr] = []
    for node in nodes:
        columns = starred(node, scope)
        values += [bind_expr(node, scope)] if columns is None else [value for _, value in columns]
    fields = tuple(values if compared else map(settle, values))
    return Call(
        SqlType("record", fields=tuple((f"f{i + 1}", v.type) for i, v in enumerate(fields))), "row", fields
    )


def _dot(node: exp.Dot, scope: Scope) -> Expr:
    if calls.is_call(node):
        return _call(node, scope)
    if not isinstance(node.expression, exp.Identifier):
        raise unsupported("*")
    return _field(bind_expr(node.this, scope), node.expression.name)


def _literal(node: exp.Literal, scope: Scope) -> Expr:
    return Constant(UNKNOWN, node.this) if node.is_string else number(node.this)


def _compared(node: exp.Expr, scope: Scope) -> Expr:
    """One side of a comparison. In a condition on rows, a constant there can differ from run to run."""
    if isinstance(node, exp.Tuple) or calls.function_name(node) == (None, "row"):
        return row_of(node.expressions, scope, compared=True)
    bound = bind_expr(node, scope)
    literal = node.this if type(node) is exp.Cast else node
    if (
        type(literal) is exp.Literal
        and type(bound) is Constant
        and scope.clause in ("WHERE", "JOIN conditions")
    ):
        slot = scope.statement.literals.get(literal.meta.get("start", -1))
        if slot is not None and (literal is node or (literal.is_string and bound.type.name != "oid")):
            return Parameter(NUMERIC if bound.type.name == "numeric" else bound.type, "literal", slot)
    return bound


def _parameter(node: exp.Parameter, scope: Scope) -> Expr:
    if not scope.statement.parameter:
        raise Refusal("42P02", f"there is no parameter ${node.name}")
    return scope.statement.parameter(int(node.name))


def _negative(node: exp.Neg, scope: Scope) -> Expr:
    operand = node.this.unnest() if isinstance(node.this, exp.Paren) else node.this
    if type(operand) is exp.Literal and not operand.is_string:
        return number(f"-{operand.this}")
    return call("-", bind_expr(node.this, scope))


def _binary(node: exp.Binary, scope: Scope) -> Expr:
    expect(node, "this", "expression", "typed", "negate")
    return _apply("!" * bool(node.args.get("negate")) + _SIGNS[type(node)], node.left, node.right, scope)


def _other_operator(node: exp.DPipe, scope: Scope) -> Expr:
    if (prefix := _marked(node.left, PREFIX)) is not None:
        return call(prefix, bind_expr(node.right, scope))
    if not isinstance(node.left, exp.DPipe) or not (name := _marked(node.left.right, OPERATOR)):
        raise Refusal(SYNTAX, "syntax error at an operator", "Put parentheses around its operand.")
    return _apply(name, node.left.left, node.right, scope)


def _apply(name: str, left: exp.Expr, right: exp.Expr, scope: Scope) -> Expr:
    bind = _compared if name in COMPARISONS else bind_expr
    value = bind(left, scope)
    schema, function = calls.function_name(right)
    if schema or function not in _QUANTIFIERS or len(right.expressions) != 1:
        return operate(name, value, bind(right, scope), scope.statement)
    (choices,) = right.expressions
    if isinstance(choices, QUERIES):
        query = scope.statement.bind_query(choices, scope).query
        return operators.over_query(name, _QUANTIFIERS[function], value, query)
    return operators.over_array(name, _QUANTIFIERS[function], value, bind_expr(choices, scope))


def _escaped(node: exp.Escape | exp.SimilarTo, scope: Scope) -> Expr:
    test, escape = (
        (node.this, bind_expr(node.expression, scope)) if type(node) is exp.Escape else (node, None)
    )
    negated = bool(test.args.get("negate")) or isinstance(test, exp.Not)
    test = test.this if isinstance(test, exp.Not) else test
    if not isinstance(test, exp.Like | exp.ILike | exp.SimilarTo):
        raise unsupported(node)
    value, pattern = bind_expr(test.this, scope), bind_expr(test.expression, scope)
    if isinstance(test, exp.SimilarTo):
        matches = operators.similar(value, pattern, escape)
        return negate(matches) if negated else matches
    return operators.like("!" * negated + _SIGNS[type(test)], value, pattern, escape)


def _connective(node: exp.And | exp.Or, scope: Scope) -> Expr:
    name: Literal["and", "or"] = "and" if type(node) is exp.And else "or"
    return connect(
        name, [condition(bind_expr(part, scope), name.upper()) for part in node.flatten(unnest=False)]
    )


def _is(node: exp.Is, scope: Scope) -> Expr:
    expect(node, "this", "expression", "negate")
    value, negated = bind_expr(node.this, scope), bool(node.args.get("negate"))
    if isinstance(node.expression, exp.Null):
        return Call(BOOL, "is not null" if negated else "is null", (settle(value),))
    if not isinstance(node.expression, exp.Boolean):
        raise unsupported(node)
    name = "is true" if node.expression.this else "is false"
    test = Call(BOOL, name, (condition(value, name.upper()),))
    return negate(test) if negated else test


def _distinct_from(node: exp.NullSafeEQ | exp.NullSafeNEQ, scope: Scope) -> Expr:
    test = operators.distinct_from(_compared(node.left, scope), _compared(node.right, scope))
    return negate(test) if type(node) is exp.NullSafeEQ else test


def _between(node: exp.Between, scope: Scope) -> Expr:
    expect(node, "this", "low", "high", "symmetric")
    value, low, high = (_compared(node.args[part], scope) for part in ("this", "low", "high"))
    ranges = [(low, high), (high, low)] if node.args.get("symmetric") else [(low, high)]
    for repeated in (value, low, high) if len(ranges) > 1 else (value,):
        scope.statement.repeat(repeated, 2 * len(ranges) - 1, once="BETWEEN")
    compare = partial(operate, left=value, statement=scope.statement)
    return connect(
        "or", [connect("and", [compare(">=", right=a), compare("<=", right=b)]) for a, b in ranges]
    )


def _in(node: exp.In, scope: Scope) -> Expr:
    expect(node, "this", "expressions", "query")
    value = _compared(node.this, scope)
    if query := node.args.get("query") or next(
        (e for e in node.expressions if isinstance(e, exp.Values)), None
    ):
        return operators.over_query("=", "any", value, scope.statement.bind_query(query, scope).query)
    if not node.expressions:
        raise Refusal(SYNTAX, 'syntax error at or near ")"')
    choices = [_compared(choice, scope) for choice in node.expressions]
    if len(choices) == 1 and isinstance(choices[0], Parameter) and choices[0].origin == "attribute":
        return operators.over_array("=", "any", value, choices[0])
    return operators.among(value, choices, scope.statement)


def _case(node: exp.Case, scope: Scope) -> Expr:
    arms = node.args.get("ifs") or ()
    if not arms:
        raise Refusal(SYNTAX, 'syntax error at or near "END"')
    tests = [bind_expr(arm.this, scope) for arm in arms]
    if node.this:
        subject = settle(bind_expr(node.this, scope))
        scope.statement.repeat(subject, len(arms) - 1, once="CASE")
        tests = [call("=", subject, test) for test in tests]
    results = [bind_expr(arm.args["true"], scope) for arm in arms]
    default = node.args.get("default")
    type, (otherwise, *thens) = unify([bind_expr(default or exp.Null(), scope), *results], "CASE")
    pairs = zip((condition(test, "CASE/WHEN") for test in tests), thens, strict=True)
    return Call(type, "case", (*(part for pair in pairs for part in pair), otherwise))


def type_spelled(node: exp.Expr, scope: Scope) -> TypeName:
    kind = node.args.get("kind")
    name = kind.name if isinstance(kind, exp.Expr) else str(kind)
    if not name.startswith(TYPE):
        raise unsupported(node)
    return scope.statement.types[int(name.removeprefix(TYPE))]


def _cast(node: exp.Cast, scope: Scope) -> Expr:
    expect(node, "this", "to")
    namespace, spelled = scope.statement.namespace, type_spelled(node.args["to"], scope)
    if isinstance(node.this, exp.Array) and spelled.array:
        return _array(node.this, scope, type_named(spelled, namespace))
    value = bind_expr(node.this, scope)
    return namespace.cast(value, spelled) or cast(value, type_named(spelled, namespace))


def _array(node: exp.Array, scope: Scope, type: SqlType | None = None) -> Expr:
    expect(node, "expressions")
    values = [
        _array(e, scope, type) if isinstance(e, exp.Array) else bind_expr(e, scope) for e in node.expressions
    ]
    if type and type.element:
        values = [cast(value, type if value.type.element else type.element) for value in values]
    if not values:
        if type is None:
            raise Refusal(
                "42P18", "cannot determine type of empty array", "Cast it, as in ARRAY[]::integer[]."
            )
        return Constant(type, "{}")
    element, elements = unify(values, "ARRAY")
    return Call(array_of(element), "array", elements)


def _subscript(node: exp.Bracket, scope: Scope) -> Expr:
    indexes: list[exp.Expr] = []
    base: exp.Expr = node
    while isinstance(base, exp.Bracket):
        if len(base.expressions) != 2 or _marked(base.expressions[0], SUBSCRIPT) is None:
            raise Refusal(SYNTAX, 'syntax error at or near "["')
        indexes.append(base.expressions[1])
        base = base.this
    if len(indexes) > MAX_DEPTH:
        raise Refusal(TOO_DEEP, f"an expression has more than {MAX_DEPTH} subscripts")
    indexes.reverse()
    value = bind_expr(base, scope)
    if value.type.name == "jsonb":
        for index in indexes:
            value = call("->", value, bind_expr(index, scope))
        return value
    if not value.type.element:
        raise Refusal(
            MISMATCH, f"cannot subscript type {value.type.display} because it does not support subscripting"
        )

    def position(index: exp.Expr) -> Expr:
        bound = bind_expr(index, scope)
        if bound.type.name not in NUMBERS and bound.type != UNKNOWN:
            raise Refusal(MISMATCH, "array subscript must have type integer")
        return cast(bound, INT4)

    if not any(isinstance(index, exp.Slice) for index in indexes):
        return Call(value.type.element, "[]", (value, *map(position, indexes)))
    if len(indexes) > 1:
        raise Refusal(UNSUPPORTED, "slices of arrays with several dimensions are not supported")
    expect(indexes[0], "this", "expression")
    low, high = indexes[0].this, indexes[0].expression
    ends = (
        position(low) if low else number(str(-(2**31) + 1)),
        position(high) if high else number(str(2**31 - 1)),
    )
    return Call(value.type, "[:]", (value, *ends))


def _scalar_subquery(node: exp.Expr, scope: Scope) -> Expr:
    query, names = scope.statement.bind_query(node, scope)
    if len(names) != 1:
        raise Refusal(SYNTAX, "subquery must return only one column")
    scope.statement.subquery_names[id(node)] = names[0]
    return Subquery(query.types[0], "scalar", query)


def _collate(node: exp.Collate, scope: Scope) -> Expr:
    value, name = settle(bind_expr(node.this, scope)), node.expression.name
    if (value.type.element or value.type).category != "S":
        raise Refusal(MISMATCH, f"collations are not supported by type {value.type.display}")
    return value if name == "default" else Call(value.type, "collate", (value, Constant(TEXT, name)))


def _call(node: exp.Expr, scope: Scope) -> Expr:
    schema, name = calls.function_name(node)
    if schema is None and name == "row":
        return row_of(node.expressions, scope)
    return calls.bind_call(node, scope, bind_expr)


def _keyword_call(*parts: str) -> Callable[[exp.Expr, Scope], Expr]:
    """A call such as `substring(a FROM 1 FOR 2)`, whose arguments sqlglot keeps under `parts`."""

    def bind(node: exp.Expr, scope: Scope) -> Expr:
        expect(node, *parts, "position")
        args = [bind_expr(node.args[part], scope) for part in parts if node.args.get(part) is not None]
        return call(calls.keyword_call_name(node), *args)

    return bind


def _extract(node: exp.Extract, scope: Scope) -> Expr:
    if not isinstance(node.this, exp.Literal | exp.Var):
        raise Refusal(SYNTAX, "EXTRACT takes the name of a field, as in extract(year FROM born)")
    return call("extract", Constant(TEXT, node.this.name.lower()), bind_expr(node.expression, scope))


def _overlaps(node: exp.Overlaps, scope: Scope) -> Expr:
    sides = [_compared(side, scope) for side in (node.left, node.right)]
    return call("overlaps", *(arg for side in sides if isinstance(side, Call) for arg in side.args))


_BINDERS: dict[type[exp.Expr], Callable[[Any, Scope], Expr]] = {
    exp.Column: _column,
    exp.Literal: _literal,
    exp.Null: lambda node, scope: Constant(UNKNOWN, None),
    exp.Boolean: lambda node, scope: TRUE if node.this else FALSE,
    exp.Parameter: _parameter,
    exp.Paren: lambda node, scope: bind_expr(node.this, scope),
    exp.Tuple: lambda node, scope: row_of(node.expressions, scope),
    exp.Dot: _dot,
    exp.Neg: _negative,
    exp.DPipe: _other_operator,
    exp.Not: lambda node, scope: negate(condition(bind_expr(node.this, scope), "NOT")),
    exp.Is: _is,
    exp.Between: _between,
    exp.In: _in,
    exp.Case: _case,
    exp.Cast: _cast,
    exp.Array: _array,
    exp.Bracket: _subscript,
    exp.Collate: _collate,
    exp.Extract: _extract,
    exp.Overlaps: _overlaps,
    exp.AtTimeZone: _keyword_call("zone", "this"),
    exp.Substring: _keyword_call("this", "start", "length"),
    exp.StrPosition: _keyword_call("this", "substr"),
    exp.Overlay: _keyword_call("this", "expression", "from_", "for_"),
    exp.Trim: _keyword_call("this", "expression"),
    **dict.fromkeys(_SIGNS, _binary),
    **dict.fromkeys((exp.And, exp.Or), _connective),
    **dict.fromkeys((exp.Escape, exp.SimilarTo), _escaped),
    **dict.fromkeys((exp.NullSafeEQ, exp.NullSafeNEQ), _distinct_from),
    **dict.fromkeys((exp.Anonymous, exp.Filter, exp.WithinGroup, exp.Window), _call),
    **dict.fromkeys((exp.Subquery, exp.Select, exp.Union, exp.Intersect, exp.Except), _scalar_subquery),
}
