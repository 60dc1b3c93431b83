"""A sum x and a count n in one read, from which x - r * n can be clipped for any r that is chosen later.

This serves where each person is in one group. The store puts a person in a slice by their n and by their
mean x / n, each on a fine logarithmic scale. For each slice it returns the number of people, and two sums
of integers a and b with 0 <= b <= a <= GRID: a is n as a part of the slice's upper edge, and b is a times the
way from the upper edge of the means down to the person's own.

A person's x - r * n is then a - b times its value at one corner of the slice, plus b times that at another,
over GRID. It is no larger than the larger of the two, which stands for their norm.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.noise.mechanisms import Integers
from louver.sql.tree import Aggregate, Expr, Query
from louver.statistics.grouping.groups import Groups, spelled
from louver.statistics.measures.caps import Floats
from louver.statistics.measures.clipping import BANDS_PER_OCTAVE, GRID, ON_EDGE, Band
from louver.statistics.measures.measuring import Cells
from louver.statistics.measures.totals import (
    ROOM,
    Measure,
    Rows,
    edge_over,
    parts_of,
    roomy,
    step_of,
    sum_on_grid,
)
from louver.statistics.terms import Row, compute, holds
from louver_connectors.types import INT8

# Steps to an octave. Each band's edge is among them.
_COUNT_STEPS: Final = 16
_MEAN_STEPS: Final = 32
# How far the means of a slice reach below its upper edge, as a part of that.
WIDTH: Final = 1 - 2 ** (-1 / _MEAN_STEPS)


def slices_query(rows: Rows, pairs: Sequence[tuple[Measure, Measure]]) -> Query:
    """Each pair is an x and its n. Gives the keys, the pair's position, the slice and its three sums."""
    level = parts_of(rows, [measure for pair in pairs for measure in pair])
    position, total, count = level.one_measure_a_row(level.columns[1::2], level.columns[2::2])
    mean: Expr = compute("/", compute("coalesce", roomy(total), 0), compute("nullif", count, 0))
    position, count, mean = level.then(position, count, mean, where=holds("<>", count, 0))
    # A mean of zero needs a step too, and its sign then cancels that.
    size: Expr = compute("greatest", compute("abs", mean), ROOM**-2)
    sign = compute("/", mean, size)
    *names, count, size = level.then(
        position, step_of(count, _COUNT_STEPS), sign, step_of(size, _MEAN_STEPS), count, size
    )
    weight = compute("*", compute("/", count, edge_over(count, names[1], _COUNT_STEPS)), GRID)
    below = compute("-", 1, compute("/", size, edge_over(size, names[3], _MEAN_STEPS)))
    lower = compute("*", weight, compute("least", compute("/", below, WIDTH), 1))
    level.total(names, Aggregate(INT8, "count", ()), sum_on_grid(weight), sum_on_grid(lower))
    return level.query


class Slices(NamedTuple):
    """Those of one pair. Each has its group's place in `rows`, its two upper edges, and its three sums."""

    rows: Sequence[Row]
    places: Integers
    counts: Floats
    means: Floats
    people: Integers
    whole: Floats
    lower: Floats

    def cells(self, of_total: float, of_count: Floats | float) -> Cells:
        """For `of_total` * x + `of_count` * n, where each group may have an `of_count` of its own."""
        size = len(self.rows)
        shifts = np.broadcast_to(of_count, size)[self.places]
        corners = self.counts * (of_total * np.outer([1, 1 - WIDTH], self.means) + shifts)
        norms = np.abs(corners).max(0)
        kept = (norms >= 1 / ROOM) & (norms <= ROOM)
        norms[~kept] = 1
        bands = np.ceil(np.log2(norms) * BANDS_PER_OCTAVE - ON_EDGE)
        weights = np.array([self.whole - self.lower, self.lower])
        # Each slice is rounded apart, so that one person changes the rounding of one slice alone.
        terms = [
            (weights * (corners / sizes * kept)).sum(0).astype(np.int64)
            for sizes in (np.maximum(2 ** (bands / BANDS_PER_OCTAVE), norms), norms)
        ]
        codes, positions = np.unique((bands.astype(np.int64) * size + self.places)[kept], return_inverse=True)
        sums = np.zeros((len(codes), 3), np.int64)
        np.add.at(sums, positions, np.column_stack([*terms, self.people * GRID])[kept])
        cells: dict[Row, list[Band]] = {row: [] for row in self.rows}
        for code, own in zip(codes.tolist(), sums.tolist(), strict=True):
            cells[self.rows[code % size]].append(Band(code // size, *own))
        return cells


def read_slices(groups: Groups, rows: Sequence[Row], pairs: int) -> list[Slices]:
    """From the rows of a `slices_query`. Those of any other group are dropped."""
    width, known = len(groups.keys), {row: place for place, row in enumerate(groups.rows)}
    given = {keys: known.get(spelled(groups.keys, keys), -1) for keys in {row[:width] for row in rows}}
    places = np.array([given[row[:width]] for row in rows], np.int64)
    numbers = np.array([row[width:] for row in rows], np.float64).reshape(-1, 7)
    found = []
    for pair in range(pairs):
        own = (numbers[:, 0] == pair) & (places >= 0)
        _, count, sign, mean, people, whole, lower = numbers[own].T
        edges = 2 ** (count / _COUNT_STEPS), sign * 2 ** (mean / _MEAN_STEPS)
        found.append(Slices(groups.rows, places[own], *edges, people.astype(np.int64), whole, lower))
    return found
