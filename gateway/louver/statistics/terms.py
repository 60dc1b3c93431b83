"""Short ways to build the trees that statistics add, and to ask for their rows."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Sequence
from functools import reduce
from typing import Final, NamedTuple, TypeVar

from louver.errors import FORBIDDEN, UNSUPPORTED, Refusal
from louver.sql.tree import Call, Column, Constant, Derived, Expr, Join, Query, Relation
from louver.sql.walk import columns_of, new_id
from louver_connectors.types import BOOL, FLOAT8, INT8, SqlType

T = TypeVar("T")

# Values are in PostgreSQL's text form.
Row = tuple[str | None, ...]


class Held(NamedTuple):
    """Rows for the `Local` relation of this name."""

    name: str
    types: tuple[SqlType, ...]
    rows: Sequence[Row]


class Ask(NamedTuple):
    """A query whose rows a step needs. With `private`, the store must run all of it."""

    query: Query
    held: Sequence[Held] = ()
    private: bool = False


# A computation that yields each query that it needs, and is sent the rows or thrown the error.
Steps = Generator[Ask, list[Row], T]

NO_NUMBER: Final = Constant(FLOAT8, None)
# The type of a sum of integers.
EXACT: Final = SqlType("numeric", scale=0)


def refuse(message: str, hint: str) -> Refusal:
    return Refusal(FORBIDDEN, message, hint)


def unsupported(what: str, hint: str | None = None) -> Refusal:
    hint = hint or "Arithmetic, comparisons, CASE, LIKE and the common text and date functions are allowed."
    return Refusal(UNSUPPORTED, f"{what} cannot be used on people's rows in statistics", hint)


def real(value: float) -> Constant:
    return Constant(FLOAT8, repr(float(value)))


def whole(value: int) -> Constant:
    return Constant(INT8, str(value))


def _expr(value: Expr | float) -> Expr:
    return value if isinstance(value, Expr) else real(value)


def compute(name: str, *args: Expr | float) -> Call:
    """A function or operator on double precision."""
    return Call(FLOAT8, name, tuple(map(_expr, args)))


def holds(name: str, *args: Expr | float) -> Call:
    return Call(BOOL, name, tuple(map(_expr, args)))


def add_up(parts: Iterable[Expr]) -> Expr:
    return reduce(lambda one, other: compute("+", one, other), parts)


def cases(*arms: tuple[Expr, Expr | float], otherwise: Expr | float | None = None) -> Expr:
    parts = [part for condition, result in arms for part in (condition, _expr(result))]
    if not parts:
        return NO_NUMBER if otherwise is None else _expr(otherwise)
    type = parts[1].type
    return Call(type, "case", (*parts, Constant(type, None) if otherwise is None else _expr(otherwise)))


def only(condition: Expr | None, value: Expr) -> Expr:
    """`value` where `condition` holds, else NULL."""
    return cases((condition, value)) if condition else value


def subquery(query: Query) -> tuple[Derived, list[Column]]:
    """`query` as a relation, and its columns."""
    relation = Derived(new_id(), query)
    return relation, [*columns_of(relation.id, query.types)]


def crossed(relations: Iterable[Relation]) -> Relation:
    return reduce(lambda left, right: Join("inner", left, right), relations)
