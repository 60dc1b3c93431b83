"""The queries that the store runs. Each returns sums over people by group and band, and nothing else.

    rows -> sums for each person and group -> each person's norm across groups -> their band
         -> for each group and band, integer sums on a grid (see `clipping`)

Whatever a row holds, one person's terms in either sum have a norm of at most GRID, because each is
divided by no less than that person's own norm and then truncated towards zero.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Final, NamedTuple

from msgspec.structs import replace

from louver.sql.tree import (
    Aggregate,
    Call,
    Cast,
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
    SortKey,
    Values,
    Window,
    With,
)
from louver.sql.walk import conjoin, conjuncts, new_id
from louver.statistics.clipping import BANDS_PER_OCTAVE, GRID
from louver.statistics.expanding import renumber
from louver.statistics.terms import EXACT, add_up, cases, compute, holds, real, subquery, whole
from louver_connectors.store import DialectName
from louver_connectors.types import FLOAT8, INT8

# Sums count as zero outside this size and its inverse, which leaves room to scale and square them.
ROOM: Final = 1e70


class Rows(NamedTuple):
    """People's rows, with their group's keys."""

    source: Relation
    where: Expr | None
    person: Expr
    keys: tuple[Expr, ...]
    dialect: DialectName

    def kept(self, *conditions: Expr) -> Rows:
        return self._replace(where=conjoin([*conjuncts(self.where), *conditions]))


class Factor(NamedTuple):
    """A released number that is `usual` in all groups but those whose keys are listed."""

    usual: float
    own: Sequence[tuple[Sequence[str | None], float]] = ()

    def over(self, keys: Sequence[Expr]) -> Expr:
        def same(key: Expr, text: str | None) -> Expr:
            return holds("is null", key) if text is None else holds("=", key, Constant(key.type, text))

        arms = ((conjoin(map(same, keys, texts)), number) for texts, number in self.own)
        return cases(*((test, number) for test, number in arms if test), otherwise=self.usual)


# What one person adds to one group: aggregates of their rows, each times a factor. With no terms, 1.
Measure = Sequence[tuple[Expr, Factor]]


def per_person(rows: Rows, aggregates: Sequence[Expr]) -> Select:
    """The keys, the person and the aggregates, with one row for each person in each group."""
    keys = (*rows.keys, rows.person)
    group = tuple(key for key in dict.fromkeys(keys) if not isinstance(key, Constant))
    return Select(
        (*keys, *aggregates), rows.source, rows.kept(holds("is not null", rows.person)).where, group
    )


def _roomy(value: Expr) -> Expr:
    size = compute("abs", value)
    return cases((holds("<", size, 1 / ROOM), 0), (holds("<=", size, ROOM), value), otherwise=0)


class _Levels:
    """A query that is built a level at a time. Each level passes on the keys."""

    def __init__(self, query: Query, rows: Rows) -> None:
        self._count, self._dialect = len(rows.keys), rows.dialect
        self._ctes: list[Cte] = []
        self._enter(query)

    def _enter(self, query: Query) -> list[Column]:
        self._query = query
        level, columns = subquery(query)
        self._id = level.id
        # PostgreSQL would copy a column's expression into each place that reads it.
        self.source: Relation = replace(level, barrier=self._dialect == "postgres")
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

    def per_person(self, aggregates: Sequence[tuple[str, Expr]]) -> list[Column]:
        """Adds to the columns, whose first is the person, these aggregates of all that person's rows."""
        person = self.columns[0]
        if self._dialect != "duckdb":
            windows = (Window(FLOAT8, name, (value,), partition=(person,)) for name, value in aggregates)
            return self.then(*self.columns, *windows)
        # DuckDB joins in a third of the time that it takes over windows.
        self._keep()
        rows = self.source
        totals = (Aggregate(FLOAT8, name, (value,)) for name, value in aggregates)
        people, (same, *found) = subquery(renumber(Select((person, *totals), rows, group=(person,))))
        self.source = Join("inner", rows, people, holds("=", person, same))
        return self.then(*self.columns, *found)

    def total(self, by: Sequence[Expr], *values: Expr) -> list[Column]:
        return self._enter(Select((*self.keys, *by, *values), self.source, group=(*self.keys, *by)))

    @property
    def query(self) -> Query:
        return With(tuple(self._ctes), self._query) if self._ctes else self._query


def _with_norms(level: _Levels, whole_numbers: Sequence[bool], pure: bool) -> tuple[list[Column], list[Expr]]:
    """Each person's parts, and no less than the norm of each across the groups.

    Only whole numbers are added up, as their sum does not depend on the order. Any other part is first
    rounded up to a number of steps of that person's largest.
    """
    count, steps = len(whole_numbers), 2.0 ** (30 if pure else 15)
    rough = [position for position, exact in enumerate(whole_numbers) if not exact]
    if rough:
        level.per_person([("max", compute("abs", level.columns[1 + position])) for position in rough])
    sizes: list[Expr] = [compute("abs", part) for part in level.columns[1 : 1 + count]]
    for position, largest in zip(rough, level.columns[1 + count :], strict=True):
        fraction = compute("/", sizes[position], compute("nullif", largest, 0))
        sizes[position] = compute("ceil", compute("*", fraction, steps))
    _, *columns = level.per_person([("sum", s if pure else compute("*", s, s)) for s in sizes])
    norms: list[Expr] = [total if pure else compute("sqrt", total) for total in columns[-count:]]
    for position, largest in zip(rough, columns[count:], strict=False):
        norms[position] = compute("*", compute("/", norms[position], steps), largest)
    return columns[:count], norms


def _band(norm: Expr) -> Expr:
    # The allowance keeps a norm that is exactly on an edge, as counts often are, in the band below.
    position = compute("*", compute("ln", compute("nullif", norm, 0)), BANDS_PER_OCTAVE / math.log(2))
    return compute("ceil", compute("-", position, 1e-9))


def _sum_on_grid(value: Expr, times: Sequence[Expr] = ()) -> Expr:
    """`times` has the number of people whom a row stands for, unless that is one."""
    term: Expr = Cast(INT8, compute("trunc", value))
    return Cast(INT8, Aggregate(EXACT, "sum", (Call(INT8, "*", (term, *times)) if times else term,)))


def totals_query(rows: Rows, measures: Sequence[Measure], pure: bool, voters: int | None = None) -> Query:
    """Gives the keys, the measure's position, and a `Band`.

    With `voters`, the last measure has no terms and weighs each group by its people up to that band. A
    group that weighs no more than one person is left out.
    """
    aggregates = list({total: None for measure in measures for total, _ in measure})
    level = _Levels(per_person(rows, aggregates), rows)
    person, *sums = level.columns
    values = [compute("coalesce", Cast(FLOAT8, one), 0) if one.type == INT8 else _roomy(one) for one in sums]
    if any(len(measure) > 1 for measure in measures):
        person, *columns = level.then(person, *values)
        values = list(columns)

    def times(total: Expr, factor: Factor) -> Expr:
        value = values[aggregates.index(total)]
        return value if factor == Factor(1) else compute("*", value, factor.over(level.keys))

    person, *parts = level.then(person, *(add_up(times(*t) for t in m) if m else real(1) for m in measures))
    if any(len(measure) > 1 for measure in measures):
        person, *parts = level.then(person, *map(_roomy, parts))
    sizes: list[Expr] = [compute("abs", part) for part in parts]
    counts = [all(total.type == INT8 and factor == Factor(1) for total, factor in m) for m in measures]
    if rows.keys:
        parts, sizes = _with_norms(level, counts, pure)
    position: Expr = whole(0)
    if len(measures) > 1:
        positions, (position,) = subquery(Values(tuple((whole(i),) for i in range(len(measures))), (INT8,)))
        level.source = Join("inner", level.source, positions)

    def chosen(choices: Sequence[Expr]) -> Expr:
        return cases(
            *((holds("=", position, whole(i)), c) for i, c in enumerate(choices[:-1])), otherwise=choices[-1]
        )

    position, part, norm = level.then(position, chosen(parts), chosen(sizes))
    people: list[Column] = []
    if all(counts):
        # Most people share their counts with many others, and what follows is the same for all of those.
        position, part, norm, *people = level.total((position, part, norm), Aggregate(INT8, "count", ()))
    unit = compute("trunc", compute("*", compute("/", part, compute("nullif", norm, 0)), GRID))
    position, part, norm, band, by_norm, *people = level.then(
        position, part, norm, _band(norm), unit, *people, where=holds("<>", part, 0)
    )
    edge = compute("greatest", compute("power", 2, compute("/", band, BANDS_PER_OCTAVE)), norm)
    share = compute("abs", by_norm) if pure else compute("/", compute("*", by_norm, by_norm), GRID)
    by_edge = compute("*", compute("/", part, edge), GRID)
    on_grid = (_sum_on_grid(value, people) for value in (by_edge, by_norm, share))
    position, band, _, by_norm, _ = level.total((position, band), *on_grid)
    if voters is None:
        return level.query
    votes = holds("and", holds("=", position, whole(len(measures) - 1)), holds("<=", band, voters))
    weight = Window(EXACT, "sum", (cases((votes, by_norm)),), partition=tuple(level.keys))
    *columns, total = level.then(*level.columns, Cast(INT8, weight))
    level.then(*columns, where=holds(">", total, whole(GRID)))
    return level.query


def distinct_query(rows: Rows, value: Expr, pure: bool) -> Query:
    """Gives the keys, a band, the number of values whose lowest holder is in that band, and its people.

    A person's vector is their number of distinct values in each group.
    """
    holding = rows.kept(holds("is not null", value))._replace(keys=(*rows.keys, value))
    level = _Levels(per_person(holding, ()), rows)
    held, person = level.columns
    own = Cast(FLOAT8, Window(INT8, "count", (), partition=(person, *level.keys)))
    held, person, count = level.then(held, person, own)
    norm: Expr = count
    share: Expr = compute("/", GRID, count)
    if rows.keys:
        weight = real(1) if pure else count
        held, each, total = level.then(held, weight, Window(FLOAT8, "sum", (weight,), partition=(person,)))
        norm, share = total if pure else compute("sqrt", total), compute("/", compute("*", each, GRID), total)
    rank = Window(INT8, "row_number", (), partition=(*level.keys, held), order=(SortKey(norm),))
    band, place, share = level.then(_band(norm), rank, share)
    firsts = Aggregate(INT8, "count", (cases((holds("=", place, whole(1)), place)),))
    level.total((band,), firsts, _sum_on_grid(share))
    return level.query
