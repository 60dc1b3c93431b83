"""Binds queries: SELECT with its clauses, set operations, VALUES and WITH."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from msgspec.structs import replace
from sqlglot import exp

from louver.errors import SYNTAX, TOO_DEEP, UNSUPPORTED, Refusal
from louver.sql.binding.coercion import MISMATCH, alike, cast, common_type, condition, exactly, settle
from louver.sql.binding.expressions import bind_expr, starred
from louver.sql.binding.grouping import bind_group, check_grouped
from louver.sql.binding.headings import heading
from louver.sql.binding.ordering import comparable, sort_key
from louver.sql.binding.scope import MAX_DEPTH, CteName, Entry, Output, Scope, expect, name_of, unsupported
from louver.sql.binding.sets import move_sets_to_from
from louver.sql.binding.sources import bind_from
from louver.sql.staging import last_nodes, last_values
from louver.sql.tree import (
    Aggregate,
    Call,
    Column,
    Cte,
    Expr,
    Query,
    Select,
    SetOperation,
    Values,
    Window,
    With,
)
from louver.sql.walk import columns_of, new_id, outer_columns, select_all, walk
from louver_connectors.types import INT8, NUMBERS, SqlType

MAX_COLUMNS = 1664

_CLAUSES = ("with_", "distinct", "expressions", "from_", "joins", "where", "group", "having", "windows")
_TAIL = ("order", "limit", "offset")
_OPERATORS: dict[type[exp.Expr], Literal["union", "intersect", "except"]] = {
    exp.Union: "union", exp.Intersect: "intersect", exp.Except: "except",
}  # fmt: skip


def bind_query(node: exp.Expr, scope: Scope, *, untyped: bool = False) -> Output:
    """With `untyped`, a constant in the output may leave its type to the other side of a set operation."""
    scope.statement.depth += 1
    if scope.statement.depth > MAX_DEPTH:
        raise Refusal(TOO_DEEP, f"the statement chains more than {MAX_DEPTH} queries and operators")
    ctes: list[Cte] = []
    if clause := node.args.get("with_"):
        ctes, scope = _ctes(clause, scope)
    if isinstance(node, exp.Select):
        query, names = _select(node, scope, untyped)
    else:
        has_tail = any(node.args.get(part) for part in _TAIL)
        query, names = _compound(node, scope, untyped and not has_tail)
        query = _ordered(node, Output(query, names), scope) if has_tail else query
    scope.statement.depth -= 1
    return Output(With(tuple(ctes), query) if ctes else query, names)


def _compound(node: exp.Expr, scope: Scope, untyped: bool) -> Output:
    if isinstance(node, exp.Subquery | exp.Paren):
        # Its alias and joins are read by FROM, the only place where sqlglot gives it any.
        expect(node, "this", "with_", "alias", "joins", *_TAIL)
        return bind_query(node.this, scope, untyped=untyped)
    if isinstance(node, exp.Values):
        expect(node, "expressions", "with_", "alias", "joins", *_TAIL)
        return _values(node, scope.inner().within("VALUES"))
    if type(node) not in _OPERATORS:
        raise unsupported(node)
    left = bind_query(node.this, scope, untyped=True)
    return Output(
        _combine(node, left.query, bind_query(node.expression, scope, untyped=True).query), left.names
    )


def _values(node: exp.Values, scope: Scope) -> Output:
    listed = [row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions]
    if len(set(map(len, listed))) != 1 or not listed[0]:
        raise Refusal(SYNTAX, "VALUES lists must all be the same length")
    rows = [[bind_expr(value, scope) for value in row] for row in listed]
    types = tuple(common_type(column, "VALUES") for column in zip(*rows, strict=True))
    query = Values(tuple(tuple(map(exactly, row, types)) for row in rows), types)
    return Output(query, tuple(f"column{index + 1}" for index in range(len(types))))


def _outputs(query: Query) -> Sequence[Expr]:
    return query.outputs if isinstance(query, Select) else columns_of(0, query.types)


def _combine(node: exp.Expr, left: Query, right: Query) -> SetOperation:
    expect(node, "this", "expression", "distinct", "with_", *_TAIL)
    operator, distinct = _OPERATORS[type(node)], bool(node.args.get("distinct"))
    if len(left.types) != len(right.types):
        raise Refusal(SYNTAX, f"each {operator.upper()} query must have the same number of columns")
    types = tuple(
        common_type(pair, operator.upper()) for pair in zip(_outputs(left), _outputs(right), strict=True)
    )
    for type_ in types if distinct or operator != "union" else ():
        comparable(Column(type_, 0, 0), "equality")
    return SetOperation(operator, not distinct, _converted(left, types), _converted(right, types), types)


def _converted(query: Query, types: Sequence[SqlType]) -> Query:
    outputs = _outputs(query)
    if all(exactly(output, type) is output for output, type in zip(outputs, types, strict=True)):
        return query
    select = query if isinstance(query, Select) and not query.distinct else select_all(query)
    return replace(select, outputs=tuple(map(exactly, select.outputs, types)))


def _ctes(clause: exp.Expr, scope: Scope) -> tuple[list[Cte], Scope]:
    expect(clause, "expressions", "recursive")
    ctes: list[Cte] = []
    defined: dict[str, CteName] = {}
    scope = replace(scope, ctes=ChainMap(defined, scope.ctes))  # type: ignore[arg-type]
    for node in clause.expressions:
        expect(node, "this", "alias", "materialized")
        name = name_of(node.args["alias"])
        if name in defined:
            raise Refusal("42712", f'WITH query name "{name}" specified more than once')
        known = CteName(new_id(), (), None)
        body = (
            node.this.unnest()
            if isinstance(node.this, exp.Subquery) and not any(map(node.this.args.get, _TAIL))
            else node.this
        )
        names_read = (name_of(table) for table in body.find_all(exp.Table) if not table.db)
        if clause.args.get("recursive") and name in names_read:
            defined[name] = known
            query = _recursive(node, body, known, scope)
        else:
            query, names = bind_query(body, scope)
            known.names, known.types = _renamed(node, names), query.types
            scope.statement.weigh(known.id, query)
            defined[name] = known
        ctes.append(Cte(known.id, query, known.used, bool(node.args.get("materialized"))))
    return ctes, scope


def _renamed(cte: exp.Expr, names: tuple[str, ...]) -> tuple[str, ...]:
    given = tuple(name_of(column) for column in cte.args["alias"].args.get("columns") or ())
    if len(given) > len(names):
        have = f"{len(names)} columns available but {len(given)} columns specified"
        raise Refusal("42P10", f'WITH query "{name_of(cte.args["alias"])}" has {have}')
    return given + names[len(given) :]


def _recursive(cte: exp.Expr, body: exp.Expr, known: CteName, scope: Scope) -> Query:
    name = name_of(cte.args["alias"])
    if not isinstance(body, exp.Union):
        form = "non-recursive-term UNION [ALL] recursive-term"
        raise Refusal("42P19", f'recursive query "{name}" does not have the form {form}')
    if any(body.args.get(part) for part in (*_TAIL, "with_")):
        raise Refusal(UNSUPPORTED, "WITH, ORDER BY and LIMIT on a recursive query are not supported")
    first, names = bind_query(body.this, scope)
    # Each round may lengthen a string or add decimals.
    known.names, known.types = _renamed(cte, names), tuple(type.bare for type in first.types)
    union = _combine(
        body, _converted(first, known.types), bind_query(body.expression, scope, untyped=True).query
    )
    for position, (start, overall) in enumerate(zip(known.types, union.types, strict=True), 1):
        if not alike(start, overall):
            types = f"{start.display} in non-recursive term but type {overall.display} overall"
            raise Refusal(MISMATCH, f'recursive query "{name}" column {position} has type {types}')
    return replace(union, right=_converted(union.right, known.types), columns=known.types)


def _select(node: exp.Select, outer: Scope, untyped: bool) -> Output:
    expect(node, *_CLAUSES, *_TAIL)
    source = bind_from(node, outer)
    windows = {name_of(window.this): window for window in node.args.get("windows") or ()}
    scope = replace(outer.inner(source.entries if source else ()), windows=windows)
    columns: list[tuple[str, Expr]] = []
    for item in node.expressions:
        if (expanded := starred(item, scope)) is not None:
            columns += expanded
        elif isinstance(item, exp.Alias):
            columns.append((name_of(item.args["alias"]), bind_expr(item.this, scope)))
        else:
            value = bind_expr(item, scope)
            columns.append((heading(item, scope), value))
    if len(columns) > MAX_COLUMNS:
        raise Refusal("54011", f"target lists can have at most {MAX_COLUMNS} entries")
    if not untyped or any(node.args.get(part) for part in ("distinct", "group", "order")):
        columns = [(name, settle(value)) for name, value in columns]

    def clause(name: str) -> Expr | None:
        found = node.args.get(name.lower())
        return condition(bind_expr(found.this, scope.within(name)), name) if found else None

    select = Select(
        tuple(value for _, value in columns), source.relation if source else None, clause("WHERE")
    )
    select = _distinct(
        node, _tail(node, replace(select, having=clause("HAVING")), columns, scope), columns, scope
    )
    return Output(
        move_sets_to_from(_grouped(node, select, columns, scope)), tuple(name for name, _ in columns)
    )


def _reference(node: exp.Expr, columns: Sequence[tuple[str, Expr]], scope: Scope, clause: str) -> Expr:
    """A key of ORDER BY, DISTINCT ON or GROUP BY, which may be an output's name or position."""
    node = node.unnest() if isinstance(node, exp.Paren) else node
    found: list[Expr] = []
    if isinstance(node, exp.Literal | exp.Null | exp.Boolean) or (
        isinstance(node, exp.Neg) and node.this.is_number
    ):
        if not node.is_int:
            raise Refusal(SYNTAX, f"non-integer constant in {clause}")
        position = int(str(node.to_py()))
        if not 1 <= position <= len(columns):
            raise Refusal("42P10", f"{clause} position {position} is not in select list")
        found = [columns[position - 1][1]]
    elif isinstance(node, exp.Column) and not node.table:
        inputs = [entry for entry in scope.entries if entry.unqualified]
        if clause != "GROUP BY" or scope.column_of(inputs, node.name) is None:
            found = [value for name, value in columns if name == node.name]
    if not found:
        return bind_expr(node, scope.within(clause) if clause == "GROUP BY" else scope)
    if any(value != found[0] for value in found):
        raise Refusal("42702", f'{clause} "{node.name}" is ambiguous')
    scope.statement.repeat(found[0])
    return found[0]


def _tail(node: exp.Expr, select: Select, columns: Sequence[tuple[str, Expr]], scope: Scope) -> Select:
    order, limit, offset = (node.args.get(part) for part in _TAIL)
    if order:
        expect(order, "expressions")
        keys = (sort_key(key, _reference(key.this, columns, scope, "ORDER BY")) for key in order.expressions)
        select = replace(select, order=tuple(keys))
    if offset:
        expect(offset, "expression")
        select = replace(select, offset=_count(offset.expression, scope, "OFFSET"))
    if not limit:
        return select
    expect(limit, "expression", "direction", "count", "limit_options")
    if options := limit.args.get("limit_options"):
        expect(options, "rows", "with_ties")
    with_ties = bool(options and options.args.get("with_ties"))
    if with_ties and not order:
        raise Refusal(SYNTAX, "WITH TIES cannot be specified without ORDER BY clause")
    count = limit.args.get("count") or limit.args.get("expression") or exp.Literal.number(1)
    return (
        select
        if isinstance(count, exp.Var)
        else replace(select, limit=_count(count, scope, "LIMIT"), with_ties=with_ties)
    )


def _count(node: exp.Expr, scope: Scope, clause: str) -> Expr:
    value = bind_expr(node, scope.within(clause))
    if value.type.name not in NUMBERS | {"unknown"}:
        raise Refusal(MISMATCH, f"argument of {clause} must be type bigint, not type {value.type.display}")
    if {own for entry in scope.entries for _, own in entry.columns}.intersection(outer_columns(value)):
        raise Refusal("42P10", f"argument of {clause} must not contain variables")
    return cast(value, INT8)


def _ordered(node: exp.Expr, output: Output, scope: Scope) -> Query:
    """ORDER BY and LIMIT on something that is not a plain SELECT."""
    select = select_all(output.query)
    columns = list(zip(output.names, select.outputs, strict=True))
    select = _tail(node, select, columns, scope.inner([Entry(None, columns)]))
    if isinstance(node, exp.SetOperation) and {key.value for key in select.order} - set(select.outputs):
        hint = "Only result column names can be used, not expressions or functions."
        raise Refusal(UNSUPPORTED, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause", hint)
    return select


def _distinct(node: exp.Select, select: Select, columns: Sequence[tuple[str, Expr]], scope: Scope) -> Select:
    if not (clause := node.args.get("distinct")):
        return select
    sorted_by = [key.value for key in select.order]
    if not (on := clause.args.get("on")):
        if not set(sorted_by) <= set(select.outputs):
            raise Refusal("42P10", "for SELECT DISTINCT, ORDER BY expressions must appear in select list")
        return replace(
            select, outputs=tuple(comparable(o, "equality") for o in select.outputs), distinct=True
        )
    keys = tuple(
        comparable(_reference(key, columns, scope, "DISTINCT ON"), "equality") for key in on.expressions
    )
    leading = list(takewhile(set(keys).__contains__, sorted_by))
    if len(leading) < len(sorted_by) and set(leading) != set(keys):
        raise Refusal("42P10", "SELECT DISTINCT ON expressions must match initial ORDER BY expressions")
    return replace(select, distinct_on=keys)


def _grouped(node: exp.Select, select: Select, columns: Sequence[tuple[str, Expr]], scope: Scope) -> Select:
    clause = node.args.get("group")
    if not (clause or select.having or any(map(_aggregates, last_nodes(select)))):
        return select

    def key(item: exp.Expr) -> Expr:
        value = comparable(_reference(item, columns, scope, "GROUP BY"), "equality")
        for part in walk(value, subqueries=False):
            if _aggregates(part) or isinstance(part, Window):
                kind, code = ("window", "42P20") if isinstance(part, Window) else ("aggregate", "42803")
                raise Refusal(code, f"{kind} functions are not allowed in GROUP BY")
        return value

    keys, sets = bind_group(clause, key, scope.statement) if clause else ([], None)
    check_grouped(filter(None, (*last_values(select), select.having)), keys, sets, scope.entries)
    return replace(select, group=tuple(keys), grouping_sets=tuple(sets) if sets else None)


def _aggregates(node: object) -> bool:
    return isinstance(node, Aggregate) or (isinstance(node, Call) and node.name == "grouping")
