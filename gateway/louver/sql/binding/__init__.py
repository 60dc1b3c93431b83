"""Binding: from a client's SQL to a typed tree, by PostgreSQL's rules for names, types and overloads.

Only what a function here understands can become part of a tree, so this package is the allow-list.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from louver.errors import TOO_BIG, TOO_DEEP, Refusal
from louver.sql.binding.coercion import coerce, converts
from louver.sql.binding.expressions import bind_expr
from louver.sql.binding.queries import bind_query
from louver.sql.binding.scope import Entry, Namespace, Scope, Statement
from louver.sql.parsing import Parsed, parse_expression
from louver.sql.tree import Expr, Node, Parameter, Query
from louver.sql.walk import find, rewrite
from louver_connectors.types import TEXT, UNKNOWN, SqlType

MAX_PARAMETERS = 65535

T = TypeVar("T")


class BoundQuery(NamedTuple):
    query: Query
    names: tuple[str, ...]
    parameter_types: tuple[SqlType, ...]


@contextmanager
def refusing_deep_trees() -> Iterator[None]:
    """Each way to nest has a limit of its own, but together they can still exhaust the stack."""
    try:
        yield
    except RecursionError:
        raise Refusal(TOO_DEEP, "the statement is nested too deeply", "Split it into smaller ones.") from None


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
    query, names = _with_whole_rows(statement, lambda: bind_query(parsed.tree, Scope(statement)))
    if used - set(types):
        query = _agree_on_parameters(query, types)
    count = max((*used, len(declared)))
    return BoundQuery(query, names, tuple(types.get(number, TEXT) for number in range(1, count + 1)))


def _with_whole_rows(statement: Statement, bind_once: Callable[[], T]) -> T:
    """Binds again if a side of an outer join was used as a value, as FROM must then mark its real rows."""
    bound = bind_once()
    while not statement.used_whole <= statement.marked:
        statement.marked |= statement.used_whole
        statement.repeated = 0
        bound = bind_once()
    return bound


def _agree_on_parameters(query: Query, types: dict[int, SqlType]) -> Query:
    """Gives each undeclared parameter the one type from which all of its uses can be had."""
    uses: dict[int, Counter[SqlType]] = defaultdict(Counter)
    for node in find(query, Parameter):
        if node.origin == "client" and node.key not in types:
            uses[int(node.key)][TEXT if node.type == UNKNOWN else node.type] += 1
    for number, wanted in uses.items():
        # A use that merely fell back to text, as in `$1 IS NULL`, yields to any other.
        types[number] = max(
            wanted,
            key=lambda type: (type != TEXT, sum(n for use, n in wanted.items() if converts(type, use))),
        )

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
    return _with_whole_rows(scope.statement, lambda: bind_expr(tree, scope.within(clause)))
