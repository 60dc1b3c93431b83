"""Binding: from a client's SQL to a typed tree, by PostgreSQL's rules for names, types and overloads.

Only what a function here understands can become part of a tree, so this package is the allow-list.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from louver.errors import TOO_BIG, Refusal
from louver.sql.binding.coercion import coerce, converts
from louver.sql.binding.expressions import bind_expr
from louver.sql.binding.queries import bind_query
from louver.sql.binding.scope import Entry, Namespace, Output, Scope, Statement, WholeRow
from louver.sql.parsing import Parsed, parse_expression
from louver.sql.tree import Expr, Node, Parameter, Query
from louver.sql.walk import rewrite, walk
from louver_connectors.types import TEXT, UNKNOWN, SqlType

MAX_PARAMETERS = 65535


class BoundQuery(NamedTuple):
    query: Query
    names: tuple[str, ...]
    parameter_types: tuple[SqlType, ...]


def bind(
    parsed: Parsed,
    namespace: Namespace,
    declared: Sequence[SqlType | None] = (),
    literals: Mapping[int, int] | None = None,
) -> BoundQuery:
    """`declared` gives the types of the client's parameters, where it knows them.

    `literals` numbers constants by where they start. Those that only get compared become parameters.
    """
    types = {number: type for number, type in enumerate(declared, 1) if type and type != UNKNOWN}
    used: set[int] = set()

    def parameter(number: int) -> Expr:
        if not 1 <= number <= MAX_PARAMETERS:
            raise Refusal("42P02" if number < 1 else TOO_BIG, f"there is no parameter ${number}")
        used.add(number)
        return Parameter(types.get(number, UNKNOWN), "client", number)

    statement = Statement(namespace, parsed.types, bind_query, parameter=parameter, literals=literals or {})
    query, names = _bind_marking_rows(parsed, statement)
    if used - set(types):
        query = _agree_on_parameters(query, types)
    count = max((*used, len(declared)))
    return BoundQuery(query, names, tuple(types.get(number, TEXT) for number in range(1, count + 1)))


def _bind_marking_rows(parsed: Parsed, statement: Statement) -> Output:
    while True:
        try:
            return bind_query(parsed.tree, Scope(statement))
        except WholeRow as needed:
            statement.whole_rows |= {needed.args[0]}
            statement.depth = 0


def _agree_on_parameters(query: Query, types: dict[int, SqlType]) -> Query:
    """Gives each undeclared parameter the one type from which all of its uses can be had."""
    uses: dict[int, list[SqlType]] = {}
    for node in walk(query):
        if isinstance(node, Parameter) and node.origin == "client" and node.key not in types:
            uses.setdefault(int(node.key), []).append(TEXT if node.type == UNKNOWN else node.type)
    for number, wanted in uses.items():
        # A use that merely fell back to text, as in `$1 IS NULL`, yields to any other.
        ranked = sorted(
            wanted, key=lambda type: (type == TEXT, -sum(converts(type, other) for other in wanted))
        )
        types[number] = ranked[0]

    def settled(node: Node) -> Node:
        if isinstance(node, Parameter) and node.origin == "client" and int(node.key) in uses:
            return coerce(
                replace(node, type=types[int(node.key)]), TEXT if node.type == UNKNOWN else node.type
            )
        return node

    return rewrite(query, settled)


def bind_expression(
    sql: str,
    namespace: Namespace,
    placeholder: Callable[[str], Expr],
    entries: Sequence[Entry] = (),
    clause: str = "policy expressions",
) -> Expr:
    """An expression from a policy or from Louver's own code, over `entries`; later ones hide earlier ones."""
    tree, types = parse_expression(sql)
    scope = Scope(Statement(namespace, types, bind_query, placeholder))
    for entry in entries:
        scope = scope.inner([entry])
    return bind_expr(tree, scope.within(clause))
