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

from louver.sql.tree import (
    Aggregate,
    Cast,
    Column,
    Constant,
    Expr,
    Join,
    Query,
    Relation,
    Select,
    SortKey,
    Values,
    Window,
)
from louver.sql.walk import conjoin, conjuncts
from louver.statistics.clipping import BANDS_PER_OCTAVE, GRID
from louver.statistics.terms import add_up, cases, compute, holds, real, subquery, whole
from louver_connectors.types import FLOAT8, INT8, SqlType

# Sums count as zero outside this size and its inverse, which leaves room to scale and square them.
ROOM: Final = 1e70
_EXACT: Final = SqlType("numeric", scale=0)


class Rows(NamedTuple):
    """People's rows, with their group's keys."""

    source: Relation
    where: Expr | None
    person: Expr
    keys: tuple[Expr, ...]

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


class _Steps:
    """A query that is built a level at a time. Each level passes on the keys."""

    def __init__(self, query: Query, keys: int) -> None:
        self._count = keys
        self._enter(query)

    def _enter(self, query: Query) -> None:
        self.source: Relation
        self.source, columns = subquery(query)
        self.keys, self.columns = columns[: self._count], columns[self._count :]

    def then(self, *values: Expr, where: Expr | None = None) -> list[Column]:
        self._enter(Select((*self.keys, *values), self.source, where))
        return self.columns

    def total(self, by: Sequence[Expr], *values: Expr) -> Select:
        return Select((*self.keys, *by, *values), self.source, group=(*self.keys, *by))


def _band(norm: Expr) -> Expr:
    # The allowance keeps a norm that is exactly on an edge, as counts often are, in the band below.
    position = compute("*", compute("ln", compute("nullif", norm, 0)), BANDS_PER_OCTAVE / math.log(2))
    return compute("ceil", compute("-", position, 1e-9))


def _sum_on_grid(value: Expr) -> Expr:
    return Cast(INT8, Aggregate(_EXACT, "sum", (Cast(INT8, compute("trunc", value)),)))


def totals_query(rows: Rows, measures: Sequence[Measure], pure: bool, voters: int | None = None) -> Query:
    """Gives the keys, the measure's position, and a `Band`.

    With `voters`, the last measure has no terms and weighs each group by its people up to that band. A
    group that weighs no more than one person is left out.
    """
    aggregates = list({total: None for measure in measures for total, _ in measure})
    level = _Steps(per_person(rows, aggregates), len(rows.keys))
    person, *sums = level.columns
    values = [compute("coalesce", Cast(FLOAT8, one), 0) if one.type == INT8 else _roomy(one) for one in sums]
    if any(len(measure) > 1 for measure in measures):
        person, *values = level.then(person, *values)

    def times(total: Expr, factor: Factor) -> Expr:
        value = values[aggregates.index(total)]
        return value if factor == Factor(1) else compute("*", value, factor.over(level.keys))

    person, *parts = level.then(person, *(add_up(times(*t) for t in m) if m else real(1) for m in measures))
    if any(len(measure) > 1 for measure in measures):
        person, *parts = level.then(person, *map(_roomy, parts))
    sizes: list[Expr] = [compute("abs", part) for part in parts]
    if rows.keys:
        terms = sizes if pure else [compute("*", part, part) for part in parts]
        totals = [Window(FLOAT8, "sum", (term,), partition=(person,)) for term in terms]
        both = level.then(*parts, *(total if pure else compute("sqrt", total) for total in totals))
        parts, sizes = both[: len(parts)], list(both[len(parts) :])
    position: Expr = whole(0)
    if len(measures) > 1:
        positions, (position,) = subquery(Values(tuple((whole(i),) for i in range(len(measures))), (INT8,)))
        level.source = Join("inner", level.source, positions)

    def chosen(choices: Sequence[Expr]) -> Expr:
        return cases(
            *((holds("=", position, whole(i)), c) for i, c in enumerate(choices[:-1])), otherwise=choices[-1]
        )

    position, part, norm = level.then(position, chosen(parts), chosen(sizes))
    unit = compute("trunc", compute("*", compute("/", part, compute("nullif", norm, 0)), GRID))
    position, part, norm, band, by_norm = level.then(
        position, part, norm, _band(norm), unit, where=holds("<>", part, 0)
    )
    edge = compute("greatest", compute("power", 2, compute("/", band, BANDS_PER_OCTAVE)), norm)
    share = compute("abs", by_norm) if pure else compute("/", compute("*", by_norm, by_norm), GRID)
    on_grid = map(_sum_on_grid, (compute("*", compute("/", part, edge), GRID), by_norm, share))
    query = level.total((position, band), *on_grid)
    if voters is None:
        return query
    level = _Steps(query, len(rows.keys))
    position, band, _, by_norm, _ = level.columns
    counts = holds("and", holds("=", position, whole(len(measures) - 1)), holds("<=", band, voters))
    weight = Window(_EXACT, "sum", (cases((counts, by_norm)),), partition=tuple(level.keys))
    *columns, total = level.then(*level.columns, Cast(INT8, weight))
    return Select((*level.keys, *columns), level.source, holds(">", total, whole(GRID)))


def distinct_query(rows: Rows, value: Expr, pure: bool) -> Query:
    """Gives the keys, a band, the number of values whose lowest holder is in that band, and its people.

    A person's vector is their number of distinct values in each group.
    """
    holding = rows.kept(holds("is not null", value))._replace(keys=(*rows.keys, value))
    level = _Steps(per_person(holding, ()), len(rows.keys))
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
    return level.total(
        (band,), Aggregate(INT8, "count", (cases((holds("=", place, whole(1)), place)),)), _sum_on_grid(share)
    )
