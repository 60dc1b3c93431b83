"""Reads the store's totals for groups that are public by now, and releases them with noise."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from typing import Final

import numpy as np

from louver.noise.accounting import Cost
from louver.statistics.aggregates import Sum
from louver.statistics.grouping.groups import Groups, Key, spelled
from louver.statistics.measures import caps, clipping
from louver.statistics.measures.caps import Bands, Cap, Floats
from louver.statistics.measures.clipping import COVERAGE, GRID, Band, edge
from louver.statistics.measures.estimates import Estimate
from louver.statistics.measures.purse import Purse
from louver.statistics.measures.totals import Factor, Measure, Rows, distinct_query, totals_query
from louver.statistics.terms import Ask, Row, Steps

# The store is told a number of their own for at most this many groups.
MOST_ADDRESSED: Final = 64

# The bands of one measure, by the keys of each cell.
Cells = Mapping[Row, Sequence[Band]]


def read_cells(keys: Sequence[Key], rows: Iterable[Row], measures: int) -> list[Cells]:
    """From the rows of a `totals_query`."""
    cells: list[dict[Row, list[Band]]] = [defaultdict(list) for _ in range(measures)]
    width, cell_of = len(keys), cache(partial(spelled, keys))
    for row in rows:
        position, band, by_edge, by_norm, people = row[width:]
        found = Band(int(float(band or 0)), int(by_edge or 0), int(by_norm or 0), int(people or 0))
        cells[int(position or 0)][cell_of(row[:width])].append(found)
    return list(cells)


def figure(value: float) -> str:
    """To three digits, as notices give numbers."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e15 else f"{rounded:g}"


class Measuring:
    """`caps` and `starved` gather what the answer must say: the cap on each measure, and those with none."""

    def __init__(self, rows: Rows, groups: Groups, pure: bool) -> None:
        self.rows, self.groups, self.pure = rows.kept(*groups.conditions()), groups, pure
        self.size = len(groups.rows)
        self.caps: list[str] = []
        self.starved: list[str] = []
        self.guessed: list[str] = []
        self.peopled = np.zeros(self.size, bool)

    def read(self, measures: Sequence[Measure]) -> Steps[list[Cells]]:
        rows = yield Ask(totals_query(self.rows, measures, self.pure), private=True)
        return read_cells(self.groups.keys, rows, len(measures))

    def people(self, cells: Iterable[Sequence[Band]]) -> dict[int, int]:
        people: dict[int, int] = defaultdict(int)
        for cell in cells:
            for band in cell:
                people[band.band] += band.people
        return people

    def cap(self, label: str, cells: Iterable[Sequence[Band]], bands: Bands, purse: Purse) -> Cap | None:
        cap = caps.choose_cap(self.people(cells), bands, purse)
        if cap is None:
            self.starved.append(label)
        return cap

    def state(self, label: str, cap: Cap, bands: Bands, about: str = "") -> None:
        cut = f" (about {figure(round(cap.over))} pass it)" if cap.over >= 1.5 else ""
        self.caps.append(f"{label} at most {figure(bands.unit * edge(cap.band))}{about}{cut}")
        if cap.guessed:
            self.guessed.append(label)

    def own(self, cells: Cells) -> list[Sequence[Band]]:
        """Those of each group, in order. Any other cell is dropped unread."""
        return [cells.get(row, ()) for row in self.groups.rows]

    def noisy(
        self, totals: Sequence[int], cap: Cap, unit: float, cost: Cost, sizes: Floats | None = None
    ) -> Estimate:
        """From `clipped` totals. What the cap cuts off is put down to the groups by their `sizes`."""
        noisy, noise = clipping.release(dict(zip(self.groups.rows, totals, strict=True)), cost)
        values, spread = np.array(list(noisy.values())), noise.margin(COVERAGE) / GRID
        if sizes is None:
            sizes = values
            self.peopled |= np.abs(values) > noise.tail(1e-6) / GRID
        shares = np.maximum(np.abs(sizes) / (np.linalg.norm(sizes) or 1), 0.5 / math.sqrt(self.size))
        margins = np.hypot(spread, cap.lost * shares)
        scale = unit * edge(cap.band)
        return Estimate(values * scale, {object(): margins * scale})

    def addressable(self, priorities: Floats) -> list[int]:
        """The groups with the highest priorities above zero, as many as the store can be told of."""
        if not self.groups.keys or any(key.keyed for key in self.groups.keys):
            return []
        return [int(group) for group in np.argsort(-priorities)[:MOST_ADDRESSED] if priorities[group] > 0]

    def factor(self, numbers: Floats) -> Factor:
        """From a number for each group, and then the usual one."""
        own = np.flatnonzero(numbers[:-1] != numbers[-1]).tolist()
        return Factor(float(numbers[-1]), [(self.groups.rows[group], float(numbers[group])) for group in own])

    def count_distinct(self, counted: Sum, purse: Purse) -> Steps[Estimate | None]:
        """Counts the values that someone within the cap holds. One such person adds at most their own
        number of values to each group, and anyone else adds nothing."""
        keys = self.groups.keys
        rows = yield Ask(distinct_query(self.rows, counted.total, self.pure), private=True)
        cells = self.own(
            read_cells(keys, ((*row[:-3], "0", *row[-3:-1], "0", row[-1]) for row in rows), 1)[0]
        )
        if (cap := self.cap(counted.label, cells, counted.bands, purse)) is None:
            return None
        self.state(counted.label, cap, counted.bands)
        each = GRID * clipping.factor(0, cap.band)[0]
        totals = [
            each * sum(band.by_edge for band in cell if clipping.factor(band.band, cap.band)[0])
            for cell in cells
        ]
        whole = Cap(cap.band, cap.lost + 1.5 * cap.over)
        return self.noisy(totals, whole, 1, purse.rest())
