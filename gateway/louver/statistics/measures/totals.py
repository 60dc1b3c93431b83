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
    Call,
    Cast,
    Column,
    Constant,
    Expr,
    Query,
    Relation,
    Select,
    SortKey,
    Window,
)
from louver.sql.walk import conjoin, conjuncts
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE, GRID, ON_EDGE
from louver.statistics.measures.levels import Fold, Levels
from louver.statistics.terms import EXACT, add_up, cases, compute, holds, only, real, whole
from louver_connectors.store import DialectName
from louver_connectors.types import FLOAT8, INT8

# A person's sum is left out if its size is not between this and its inverse, which
# leaves room to scale and square them.
ROOM: Final = 1e70
_TERM_BITS: Final = 13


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

    def levels(self, query: Query) -> Levels:
        return Levels(query, len(self.keys), self.dialect)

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


def roomy(value: Expr) -> Expr:
    return only(_is_roomy(value), value)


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


def step_of(size: Expr, per_octave: int = BANDS_PER_OCTAVE) -> Expr:
    """The first step of a logarithmic scale that `size` does not pass."""
    position = compute("*", compute("ln", compute("nullif", size, 0)), per_octave / math.log(2))
    return compute("ceil", compute("-", position, ON_EDGE))


def edge_over(size: Expr, step: Expr, per_octave: int = BANDS_PER_OCTAVE) -> Expr:
    """The upper edge of its `step`, and no less than `size` however the store rounds."""
    return compute("greatest", compute("exp", compute("*", step, math.log(2) / per_octave)), size)


def sum_on_grid(value: Expr, times: Sequence[Expr] = ()) -> Expr:
    """`times` has the number of people whom a row stands for, unless that is one."""
    term: Expr = Cast(INT8, compute("trunc", value))
    return Cast(INT8, Aggregate(EXACT, "sum", (Call(INT8, "*", (term, *times)) if times else term,)))


def parts_of(rows: Rows, measures: Sequence[Measure]) -> Levels:
    """Its columns are the person, and what they add to the group for each measure."""
    aggregates = list({total: None for measure in measures for total, _ in measure})
    level = rows.levels(per_person(rows, [a if a.type == FLOAT8 else Cast(FLOAT8, a) for a in aggregates]))
    person, *sums = level.columns

    def term(total: Expr, factor: Factor, alone: bool) -> Expr:
        value: Expr = sums[aggregates.index(total)]
        value = value if alone else compute("coalesce", value, 0)
        return value if factor == Factor(1) else compute("*", value, factor.over(level.keys))

    parts = [add_up(term(*each, len(m) == 1) for each in m) if m else real(1) for m in measures]
    if parts != sums:
        level.then(person, *parts)
    return level


def _with_norms(level: Levels, counted: Sequence[bool], pure: bool) -> tuple[list[Column], list[Column]]:
    """The parts, with NULL for any that is not roomy, and their norms across each person's groups."""
    person, *parts = level.columns
    if not all(counted):
        _, *parts = level.then(person, *(p if c else roomy(p) for p, c in zip(parts, counted, strict=True)))
    terms = list(zip(parts, counted, strict=True))
    found = level.per_person(lambda fold: [_norm(part, fold, exact, pure) for part, exact in terms])
    return found[: len(parts)], found[len(parts) :]


def _by_band(
    level: Levels, parts: Sequence[Expr], norms: Sequence[Expr], counted: bool, pure: bool
) -> list[Column]:
    """A measure's position and a `Band`. With no `norms`, each person has one row."""
    position, part, *rest = level.one_measure_a_row(parts, norms)
    people: Sequence[Expr] = ()
    if counted:
        # Most people share their counts with many others, and what follows is the same for all of those.
        position, part, *counts = level.total((position, part, *rest), Aggregate(INT8, "count", ()))
        rest, people = [*counts[:-1]], counts[-1:]
    norm = rest[0] if norms else compute("abs", part)
    # PostgreSQL would expect few rows to pass a range, and then sort them all where it should hash.
    kept = holds("<>", part if norms or counted else roomy(part), 0)
    position, part, norm, band, *times = level.then(position, part, norm, step_of(norm), *people, where=kept)
    by_edge, unit = (compute("/", part, size) for size in (edge_over(norm, band), compute("nullif", norm, 0)))
    share = real(1) if not norms else compute("abs", unit) if pure else compute("*", unit, unit)
    on_grid = (sum_on_grid(compute("*", value, GRID), times) for value in (by_edge, unit, share))
    return level.total((position, band), *on_grid)


def totals_query(rows: Rows, measures: Sequence[Measure], pure: bool, voters: int | None = None) -> Query:
    """Gives the keys, the measure's position, and a `Band`.

    With `voters`, the last measure has no terms and weighs each group by its people up to that band. A
    group that weighs no more than one person is left out.
    """
    counted = [all(total.type == INT8 and factor == Factor(1) for total, factor in m) for m in measures]
    level = parts_of(rows, measures)
    spread = rows.keys and not rows.one_group
    parts, norms = _with_norms(level, counted, pure) if spread else (level.columns[1:], [])
    position, band, _, by_norm, _ = _by_band(level, parts, norms, all(counted), pure)
    if voters is None:
        return level.query
    votes = holds("and", holds("=", position, whole(len(measures) - 1)), holds("<=", band, voters))
    weight = Window(EXACT, "sum", (cases((votes, by_norm)),), partition=tuple(level.keys))
    *columns, total = level.then(*level.columns, Cast(INT8, weight))
    level.then(*columns, where=holds(">", total, whole(GRID)))
    return level.query


def rows_query(rows: Rows) -> Query:
    """The `totals_query` of count(*) in L1 norm, but quicker where few of a person's rows share their keys.

    That norm is the person's number of rows, so each row can be a part of its own.
    """
    known = rows.kept(holds("is not null", rows.person))
    level = rows.levels(Select((*rows.keys, rows.person), rows.source, known.where))
    _by_band(level, [real(1)], level.per_person(lambda fold: [fold("sum", real(1))]), counted=True, pure=True)
    return level.query


def distinct_query(rows: Rows, value: Expr, pure: bool) -> Query:
    """Gives the keys, a band, the number of values whose lowest holder is in that band, and its people.

    A `value` is a row, and is left out where its first field is NULL. A person's vector is their number
    of distinct values in each group.
    """
    assert isinstance(value, Call)
    holding = rows.kept(holds("is not null", value.args[0]))
    level = rows.levels(per_person(holding._replace(keys=(*rows.keys, *value.args), one_group=False), ()))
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
    band, place, share = level.then(step_of(norm), rank, share)
    firsts = Aggregate(INT8, "count", (cases((holds("=", place, whole(1)), place)),))
    level.total((band,), firsts, sum_on_grid(share))
    return level.query
