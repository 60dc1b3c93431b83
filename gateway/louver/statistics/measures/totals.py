"""The queries that the store runs. Each returns sums over people by group and band, and nothing else.

    rows -> sums for each person and group -> each person's norm across groups -> their band
         -> for each group and band, integer sums on a grid (see `clipping`)

Whatever a row holds, one person's terms in either sum have a norm of at most GRID, because each is
divided by no less than that person's own norm and then truncated towards zero.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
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
from louver.statistics.expanding import renumber
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE, GRID
from louver.statistics.terms import EXACT, add_up, cases, compute, holds, only, real, subquery, whole
from louver_connectors.store import DialectName
from louver_connectors.types import FLOAT8, INT8

# A person's sum is left out if its size is not between this and its inverse, which
# leaves room to scale and square them.
ROOM: Final = 1e70
_TERM_BITS: Final = 13

# An aggregate of all one person's rows, from its name and its argument.
Fold = Callable[[str, Expr], Expr]


class Rows(NamedTuple):
    """People's rows, with their group's keys.

    `one_group` says that each person should be in one group only. The store then groups by the person alone,
    so that they stay in one even if that is untrue.
    """

    source: Relation
    where: Expr | None
    person: Expr
    keys: tuple[Expr, ...]
    dialect: DialectName
    one_group: bool = False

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
    keys, group = rows.keys, (*rows.keys, rows.person)
    if rows.one_group:
        keys, group = tuple(Aggregate(key.type, "min", (key,)) for key in keys), (rows.person,)
    group = tuple(key for key in dict.fromkeys(group) if not isinstance(key, Constant))
    known = rows.kept(holds("is not null", rows.person))
    return Select((*keys, rows.person, *aggregates), rows.source, known.where, group)


def _is_roomy(value: Expr) -> Expr:
    size = compute("abs", value)
    return holds("and", holds(">=", size, 1 / ROOM), holds("<=", size, ROOM))


def _roomy(value: Expr) -> Expr:
    return only(_is_roomy(value), value)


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

    def total(self, by: Sequence[Expr], *values: Expr) -> list[Column]:
        group = tuple(key for key in (*self.keys, *by) if not isinstance(key, Constant))
        return self._enter(Select((*self.keys, *by, *values), self.source, group=group))

    @property
    def query(self) -> Query:
        return With(tuple(self._ctes), self._query) if self._ctes else self._query


def _norm(part: Expr, fold: Fold, counted: bool, pure: bool) -> Expr:
    """No less than the norm of a person's `part` across the groups, whatever the order of their rows.

    A floating-point sum depends on the order of its terms unless it is exact, as it is for `counted` parts,
    which are whole numbers. Other terms are rounded to `_TERM_BITS` bits, and their sum is then exact unless
    one is far smaller than the largest. In that case the bound is their number times the largest.
    """
    term = compute("abs", part) if pure else compute("*", part, part)
    total = fold("sum", term)
    if not counted:
        # Veltkamp's splitting: shifted - (shifted - term) is the term rounded to its leading bits.
        shifted = compute("*", term, 2.0 ** (53 - _TERM_BITS) + 1)
        rounded = fold("sum", compute("-", shifted, compute("-", shifted, term)))
        most = compute("*", fold("max", term), fold("sum", real(1)))
        exact = holds("<=", most, compute("*", fold("min", term), 2.0 ** (51 - _TERM_BITS)))
        close = compute("least", most, compute("*", rounded, 1 + 2.0 ** (1 - _TERM_BITS)))
        total = cases((exact, close), otherwise=most)
    return total if pure else compute("sqrt", total)


def _band(norm: Expr) -> Expr:
    # The allowance keeps a norm that is exactly on an edge, as counts often are, in the band below.
    position = compute("*", compute("ln", compute("nullif", norm, 0)), BANDS_PER_OCTAVE / math.log(2))
    return compute("ceil", compute("-", position, 1e-9))


def _sum_on_grid(value: Expr, times: Sequence[Expr] = ()) -> Expr:
    """`times` has the number of people whom a row stands for, unless that is one."""
    term: Expr = Cast(INT8, compute("trunc", value))
    return Cast(INT8, Aggregate(EXACT, "sum", (Call(INT8, "*", (term, *times)) if times else term,)))


def _parts(rows: Rows, measures: Sequence[Measure]) -> _Levels:
    """Its columns are the person, and what they add to the group for each measure."""
    aggregates = list({total: None for measure in measures for total, _ in measure})
    level = _Levels(per_person(rows, [a if a.type == FLOAT8 else Cast(FLOAT8, a) for a in aggregates]), rows)
    person, *sums = level.columns

    def term(total: Expr, factor: Factor, alone: bool) -> Expr:
        value: Expr = sums[aggregates.index(total)]
        value = value if alone else compute("coalesce", value, 0)
        return value if factor == Factor(1) else compute("*", value, factor.over(level.keys))

    parts = [add_up(term(*each, len(m) == 1) for each in m) if m else real(1) for m in measures]
    if parts != sums:
        level.then(person, *parts)
    return level


def _one_measure_a_row(level: _Levels, parts: Sequence[Expr], norms: Sequence[Expr]) -> Sequence[Expr]:
    """A measure's position, its part, and its norm if there are `norms`."""
    if len(parts) == 1:
        return whole(0), *parts, *norms
    positions, (position,) = subquery(Values(tuple((whole(i),) for i in range(len(parts))), (INT8,)))
    level.source = Join("inner", level.source, positions)

    def chosen(choices: Sequence[Expr]) -> Expr:
        arms = ((holds("=", position, whole(i)), choice) for i, choice in enumerate(choices[:-1]))
        return cases(*arms, otherwise=choices[-1])

    return level.then(position, *(chosen(choices) for choices in (parts, norms) if choices))


def totals_query(rows: Rows, measures: Sequence[Measure], pure: bool, voters: int | None = None) -> Query:
    """Gives the keys, the measure's position, and a `Band`.

    With `voters`, the last measure has no terms and weighs each group by its people up to that band. A
    group that weighs no more than one person is left out.
    """
    counted = [all(total.type == INT8 and factor == Factor(1) for total, factor in m) for m in measures]
    level = _parts(rows, measures)
    parts = level.columns[1:]
    norms: Sequence[Expr] = ()
    if rows.keys and not rows.one_group:
        level.then(level.columns[0], *(p if c else _roomy(p) for p, c in zip(parts, counted, strict=True)))
        terms = list(zip(level.columns[1:], counted, strict=True))
        found = level.per_person(lambda fold: [_norm(part, fold, exact, pure) for part, exact in terms])
        parts, norms = found[: len(parts)], found[len(parts) :]
    position, part, *rest = _one_measure_a_row(level, parts, norms)
    people: Sequence[Expr] = ()
    if all(counted):
        # Most people share their counts with many others, and what follows is the same for all of those.
        position, part, *counts = level.total((position, part, *rest), Aggregate(INT8, "count", ()))
        rest, people = [*counts[:-1]], counts[-1:]
    norm = rest[0] if norms else compute("abs", part)
    position, part, norm, band, *times = level.then(
        position, part, norm, _band(norm), *people, where=_is_roomy(part)
    )
    edge = compute("greatest", compute("exp", compute("*", band, math.log(2) / BANDS_PER_OCTAVE)), norm)
    by_edge, unit = (compute("/", part, size) for size in (edge, compute("nullif", norm, 0)))
    share = real(1) if not norms else compute("abs", unit) if pure else compute("*", unit, unit)
    on_grid = (_sum_on_grid(compute("*", value, GRID), times) for value in (by_edge, unit, share))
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

    A `value` is a row, and is left out where its first field is NULL. A person's vector is their number
    of distinct values in each group.
    """
    assert isinstance(value, Call)
    holding = rows.kept(holds("is not null", value.args[0]))
    level = _Levels(per_person(holding._replace(keys=(*rows.keys, *value.args), one_group=False), ()), rows)
    *held, person = level.columns
    own = Cast(FLOAT8, Window(INT8, "count", (), partition=(person, *level.keys)))
    *held, person, count = level.then(*held, person, own)
    norm: Expr = count
    share: Expr = compute("/", GRID, count)
    if rows.keys:
        weight = real(1) if pure else count
        *held, each, total = level.then(*held, weight, Window(FLOAT8, "sum", (weight,), partition=(person,)))
        norm, share = total if pure else compute("sqrt", total), compute("/", compute("*", each, GRID), total)
    rank = Window(INT8, "row_number", (), partition=(*level.keys, *held), order=(SortKey(norm),))
    band, place, share = level.then(_band(norm), rank, share)
    firsts = Aggregate(INT8, "count", (cases((holds("=", place, whole(1)), place)),))
    level.total((band,), firsts, _sum_on_grid(share))
    return level.query
