"""Binds FROM: tables, subqueries, functions and the joins between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace
from sqlglot import exp

from louver.errors import NO_COLUMN, NO_TABLE, SYNTAX, TOO_BIG, UNSUPPORTED, Refusal
from louver.sql.binding import calls
from louver.sql.binding.coercion import condition, settle, unify
from louver.sql.binding.expressions import QUERIES, bind_expr
from louver.sql.binding.operators import call
from louver.sql.binding.scope import Entry, Scope, expect, name_of, unsupported
from louver.sql.tree import (
    Call,
    Column,
    CteRef,
    Derived,
    Expr,
    Join,
    Node,
    Relation,
    Select,
    Subquery,
    TableFunction,
)
from louver.sql.walk import TRUE, conjoin, find, id_of, new_id, outer_columns, walk
from louver_connectors.types import BOOL, INT8, SqlType

MAX_JOINS = 200

_SIDES: dict[str, Literal["inner", "left", "right", "full"]] = {
    "": "inner", "LEFT": "left", "RIGHT": "right", "FULL": "full",
}  # fmt: skip
# These name their result, so that in FROM the column is not called after the function.
_VALUE_FUNCTIONS = frozenset(f"{j}_array_elements{t}" for j in ("json", "jsonb") for t in ("", "_text"))


class Source(NamedTuple):
    relation: Relation
    entries: list[Entry]


def bind_from(select: exp.Expr, scope: Scope) -> Source | None:
    """`scope` is the one around the query, which is all that its subqueries see unless they are lateral."""
    clause, joins = select.args.get("from_"), select.args.get("joins") or []
    if clause is None:
        if joins:
            raise Refusal(SYNTAX, 'syntax error at or near "JOIN"')
        return None
    return _joined(_item(clause.this, scope, []), joins, scope, [])


def _joined(first: Source, joins: Sequence[exp.Expr], scope: Scope, before: list[Entry]) -> Source:
    """JOIN binds tighter than a comma, but sqlglot lists both alike."""
    if len(joins) > MAX_JOINS:
        raise Refusal(TOO_BIG, f"a query can join at most {MAX_JOINS} tables")
    listed, current = None, first
    for join in joins:
        expect(join, "this", "on", "side", "kind", "using", "method")
        earlier = [*before, *(listed.entries if listed else ())]
        right = _item(join.this, scope, [*earlier, *current.entries])
        if any(join.args.get(part) for part in ("on", "side", "kind", "using", "method")):
            current = _join(current, right, join, scope)
        else:
            listed, current = _cross(listed, current), right
    return _cross(listed, current)


def _cross(left: Source | None, right: Source) -> Source:
    if left is None:
        return right
    return Source(Join("inner", left.relation, right.relation), _distinct(left.entries, right.entries))


def _distinct(left: list[Entry], right: list[Entry]) -> list[Entry]:
    for one in left:
        for other in right:
            other_schema = one.schema and other.schema and one.schema != other.schema
            if one.alias and one.alias == other.alias and not other_schema:
                raise Refusal("42712", f'table name "{one.alias}" specified more than once')
    return left + right


def _join(left: Source, right: Source, node: exp.Expr, scope: Scope) -> Source:
    kind = _SIDES[node.text("side").upper()]
    if node.text("kind").upper() not in ("", "INNER", "OUTER", "CROSS"):
        raise unsupported(node.text("kind"))
    entries = _distinct(
        [replace(e, nullable=True) for e in left.entries] if kind in ("right", "full") else left.entries,
        [replace(e, nullable=True) for e in right.entries] if kind in ("left", "full") else right.entries,
    )
    if kind in ("right", "full") and _reads(right.relation, left.entries):
        raise Refusal("42P10", "the combining JOIN type must be INNER or LEFT for a LATERAL reference")
    on: Expr | None = None
    if node.args.get("on"):
        on = condition(bind_expr(node.args["on"], scope.inner(entries).within("JOIN conditions")), "JOIN/ON")
    elif node.args.get("using") or node.args.get("method"):
        on, merged = _using(_open(left.entries), _open(right.entries), node, kind, scope)
        entries = [*(replace(entry, unqualified=False) for entry in entries), merged]
    return Source(
        Join(kind, left.relation, right.relation, on or (None if kind == "inner" else TRUE)), entries
    )


def _reads(node: Node, entries: Sequence[Entry]) -> bool:
    """Whether `node` refers to any of these relations, as only a lateral one can."""
    if not (used := {column.relation for column in outer_columns(node)}):
        return False
    values = (value for entry in entries for _, value in entry.columns)
    return any(column.relation in used for value in values for column in find(value, Column))


def _open(entries: Sequence[Entry]) -> Entry:
    return Entry(None, [column for entry in entries if entry.unqualified for column in entry.columns])


def _using(left: Entry, right: Entry, node: exp.Expr, kind: str, scope: Scope) -> tuple[Expr | None, Entry]:
    names = [name_of(name) for name in node.args.get("using") or ()]
    if node.args.get("method"):
        names = [name for name, _ in left.columns if any(name == other for other, _ in right.columns)]
    if len(set(names)) < len(names):
        raise Refusal("42701", "a column name appears more than once in USING clause")
    tests, merged = [], []
    for name in names:
        one, other = scope.column_of([left], name), scope.column_of([right], name)
        if one is None or other is None:
            side = "left" if one is None else "right"
            raise Refusal(
                NO_COLUMN, f'column "{name}" specified in USING clause does not exist in {side} table'
            )
        scope.statement.repeat(one)
        tests.append(call("=", one, other))
        type, both = unify([one, other], "JOIN/USING")
        merged.append((name, Call(type, "coalesce", both) if kind == "full" else both[kind == "right"]))
    others = [column for side in (left, right) for column in side.columns if column[0] not in names]
    return conjoin(tests), Entry(None, merged + others)


def _item(node: exp.Expr, scope: Scope, before: list[Entry]) -> Source:
    source = _leaf(node, scope, before)
    return _joined(source, joins, scope, before) if (joins := node.args.get("joins")) else source


def _leaf(node: exp.Expr, scope: Scope, before: list[Entry]) -> Source:
    alias, lateral = node.args.get("alias"), scope.inner(before).within("FROM")
    if isinstance(node, exp.Lateral) and isinstance(node.this, QUERIES):
        expect(node, "this", "alias", "joins")
        return _subquery(node.this, alias or node.this.args.get("alias"), lateral, before)
    if isinstance(node, exp.Subquery) and _is_join(node):
        expect(node, "this", "alias", "joins")
        relation, entries = _item(node.this, scope, before)
        return (
            _named(relation, replace(_open(entries), present=TRUE), alias, scope)
            if alias
            else Source(relation, entries)
        )
    if isinstance(node, QUERIES):
        return _subquery(node, alias, scope, [])
    if not isinstance(node, exp.Table | exp.Lateral):
        raise unsupported(node)
    expect(node, "this", "db", "catalog", "alias", "joins", "ordinality", "rows_from")
    if node.args.get("rows_from") or calls.is_call(node.this):
        return _functions(node, lateral)
    return _table(node, scope)


def _is_join(node: exp.Subquery) -> bool:
    """Whether parentheses hold a join rather than a query."""
    inner = node.this
    if isinstance(inner, exp.Subquery | exp.Values):
        return bool(inner.args.get("joins") or inner.args.get("alias")) or (
            isinstance(inner, exp.Subquery) and _is_join(inner)
        )
    return isinstance(inner, exp.Table | exp.Lateral)


def _columns(relation: int, columns: Sequence[tuple[str, SqlType]]) -> list[tuple[str, Expr]]:
    return [(name, Column(type, relation, index)) for index, (name, type) in enumerate(columns)]


def _table(node: exp.Expr, scope: Scope) -> Source:
    if not isinstance(node.this, exp.Identifier):
        raise unsupported(node.this)
    database, schema, name = node.text("catalog"), node.text("db") or None, name_of(node.this)
    namespace, alias = scope.statement.namespace, node.args.get("alias")
    written = ".".join(filter(None, (database, schema, name)))
    if database and database != namespace.database:
        raise Refusal(UNSUPPORTED, f'cross-database references are not implemented: "{written}"')
    if schema is None and (cte := scope.ctes.get(name)):
        if cte.types is None:
            raise Refusal(
                "42P19",
                f'recursive reference to query "{name}" must not appear within its non-recursive term',
            )
        cte.used = True
        reference, sizes = CteRef(new_id(), cte.id, cte.types), scope.statement.sizes
        sizes |= {(reference.id, index): sizes.get((cte.id, index), 0) for index in range(len(cte.types))}
        return _named(
            reference,
            Entry(name, _columns(reference.id, list(zip(cte.names, cte.types, strict=True)))),
            alias,
            scope,
        )
    if (found := namespace.relation(schema, name)) is None:
        raise Refusal(NO_TABLE, f'relation "{written}" does not exist')
    columns, listed = _columns(id_of(found.relation), [*found.columns, *found.unlisted]), len(found.columns)
    key = tuple(columns[position][1] for position in found.key)
    entry = Entry(name, columns[:listed], found.schema, key=key, unlisted=columns[listed:])
    return _named(found.relation, entry, alias, scope)


def _subquery(node: exp.Expr, alias: exp.Expr | None, scope: Scope, before: list[Entry]) -> Source:
    query, names = scope.statement.bind_query(node, scope)
    derived = Derived(new_id(), query, lateral=bool(before) and _reads(query, before))
    scope.statement.weigh(derived.id, query)
    return _named(
        derived, Entry(None, _columns(derived.id, list(zip(names, query.types, strict=True)))), alias, scope
    )


def _functions(node: exp.Expr, scope: Scope) -> Source:
    nodes = [table.this for table in node.args.get("rows_from") or ()] or [node.this]
    if schema := node.args.get("db"):
        nodes = [exp.Dot(this=schema.copy(), expression=node.this.copy())]
    names = [calls.function_name(function)[1] for function in nodes]
    values: list[Expr]
    if names == ["unnest"] and len(node.this.expressions) > 1:
        values = [call("unnest", bind_expr(arg, scope)) for arg in node.this.expressions]
        names *= len(values)
    else:
        values = [settle(bind_expr(function, scope)) for function in nodes]
    if any(
        calls.returns_set(n)
        for v in values
        if isinstance(v, Call)
        for a in v.args
        for n in walk(a, subqueries=False)
    ):
        raise Refusal(UNSUPPORTED, "set-returning functions must appear at top level of FROM")
    alias, ordinality = node.args.get("alias"), bool(node.args.get("ordinality"))
    scalar = len(values) == 1 and not values[0].type.fields
    columns: list[tuple[str, SqlType]] = []
    for name, value in zip(names, values, strict=True):
        own = (
            "value"
            if name in _VALUE_FUNCTIONS
            else name_of(alias)
            if scalar and alias and alias.name
            else name
        )
        columns += value.type.fields or [(own, value.type)]
    relation: Relation
    sets = tuple(value for value in values if isinstance(value, Call) and calls.returns_set(value))
    if len(sets) == len(values):
        relation = TableFunction(new_id(), sets, ordinality)
        columns += [("ordinality", INT8)] * ordinality
    elif scalar and not ordinality and type(values[0]) is not Subquery:
        relation = Derived(new_id(), Select((values[0],)), lateral=bool(outer_columns(values[0])))
    else:
        raise unsupported(f"{names[0]} in FROM")
    entry = Entry(names[0], _columns(relation.id, columns), scalar=scalar and not ordinality)
    return _named(relation, entry, alias, scope)


def _named(relation: Relation, entry: Entry, alias: exp.Expr | None, scope: Scope) -> Source:
    """`entry` under its alias, if it has one."""
    if alias is not None:
        expect(alias, "this", "columns")
        names = [name_of(column) for column in alias.args.get("columns") or ()]
        if any(not isinstance(column, exp.Identifier) for column in alias.args.get("columns") or ()):
            raise unsupported("a column definition list")
        if len(names) > len(entry.columns):
            have = f"{len(entry.columns)} columns available but {len(names)} columns specified"
            raise Refusal("42P10", f'table "{name_of(alias)}" has {have}')
        renamed = [(new, value) for new, (_, value) in zip(names, entry.columns, strict=False)]
        entry = replace(
            entry, alias=name_of(alias), schema=None, columns=[*renamed, *entry.columns[len(names) :]]
        )
    if entry.alias not in scope.statement.marked or isinstance(relation, Join):
        return Source(relation, [entry])
    values = [value for _, value in entry.columns]
    marked = Derived(new_id(), Select((*values, TRUE), relation), lateral=bool(outer_columns(relation)))
    columns = _columns(marked.id, [(name, value.type) for name, value in entry.columns])
    key = tuple(columns[values.index(part)][1] for part in entry.key)
    present = Column(BOOL, marked.id, len(values))
    return Source(marked, [replace(entry, columns=columns, key=key, present=present, unlisted=())])
