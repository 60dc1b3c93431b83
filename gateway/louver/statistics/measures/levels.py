"""Builds a query over people's rows one level at a time, in the shape that each store runs best."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from louver.sql.tree import (
    Aggregate,
    Column,
    Constant,
    Cte,
    CteRef,
    Derived,
    Expr,
    Join,
    Query,
    Relation,
    Select,
    Values,
    Window,
    With,
)
from louver.sql.walk import new_id
from louver.statistics.expanding import renumber
from louver.statistics.terms import cases, holds, subquery, whole
from louver_connectors.store import DialectName
from louver_connectors.types import FLOAT8, INT8

# An aggregate of all one person's rows, from its name and its argument.
Fold = Callable[[str, Expr], Expr]


def computed_once(query: Query, dialect: DialectName) -> tuple[Derived, list[Column]]:
    """A `subquery`. PostgreSQL would copy a column's expression into each place that reads it."""
    relation, columns = subquery(query)
    return replace(relation, barrier=dialect == "postgres"), columns


class Levels:
    """The first `keys` columns of `query` are keys, which each level passes on."""

    def __init__(self, query: Query, keys: int, dialect: DialectName) -> None:
        self._count, self._dialect = keys, dialect
        self._ctes: list[Cte] = []
        self._enter(query)

    def _enter(self, query: Query) -> list[Column]:
        self._query = query
        level, columns = computed_once(query, self._dialect)
        self._id = level.id
        self.source: Relation = level
        self.keys, self.columns = columns[: self._count], columns[self._count :]
        return self.columns

    def _keep(self) -> None:
        """Has the engine work out this level once, apart from the others."""
        self._ctes.append(cte := Cte(new_id(), self._query, materialized=True))
        self.source = CteRef(self._id, cte.id, self._query.types)

    def then(self, *values: Expr, where: Expr | None = None) -> list[Column]:
        # SQLite's parser has room for few levels within each other.
        if self._dialect == "sqlite" and isinstance(self.source, Derived):
            self._keep()
        return self._enter(Select((*self.keys, *values), self.source, where))

    def per_person(self, totals: Callable[[Fold], Sequence[Expr]]) -> list[Column]:
        """The columns after the first, which is the person, and then `totals` of all that person's rows."""
        person, *others = self.columns
        if self._dialect != "duckdb":
            return self.then(*others, *totals(lambda name, of: Window(FLOAT8, name, (of,), None, (person,))))
        # DuckDB joins in a third of the time that it takes over windows.
        self._keep()
        rows, folded = self.source, totals(lambda name, of: Aggregate(FLOAT8, name, (of,)))
        people, (same, *found) = subquery(renumber(Select((person, *folded), rows, group=(person,))))
        self.source = Join("inner", rows, people, holds("=", person, same))
        return self.then(*others, *found)

    def one_measure_a_row(self, *lists: Sequence[Expr]) -> Sequence[Expr]:
        """A measure's position, and its value from each of `lists` that is not empty."""
        count = len(lists[0])
        if count == 1:
            return whole(0), *(values[0] for values in lists if values)
        positions, (position,) = subquery(Values(tuple((whole(i),) for i in range(count)), (INT8,)))
        self.source = Join("inner", self.source, positions)

        def chosen(values: Sequence[Expr]) -> Expr:
            arms = ((holds("=", position, whole(i)), value) for i, value in enumerate(values[:-1]))
            return cases(*arms, otherwise=values[-1])

        return self.then(position, *(chosen(values) for values in lists if values))

    def total(self, by: Sequence[Expr], *values: Expr) -> list[Column]:
        group = tuple(key for key in (*self.keys, *by) if not isinstance(key, Constant))
        return self._enter(Select((*self.keys, *by, *values), self.source, group=group))

    @property
    def query(self) -> Query:
        return With(tuple(self._ctes), self._query) if self._ctes else self._query
