"""Medians, percentiles, and MIN and MAX as extreme percentiles.

The store counts rows by slot of value, and each person's counts are clipped to a cap in L1 norm, so
that any merging of slots has a sensitivity of one cap. The first slots are a quarter of an octave
wide, and a noisy histogram of octaves shows where the values lie. Each later scan cuts the slots that
may hold the answer into finer ones. The slot is found by bisection: each probe releases, for every
group, (1 - p) * the weight below a point - p * the weight above it, with sensitivity max(p, 1 - p).
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate
from typing import Final

import numpy as np

from louver.noise.accounting import Cost
from louver.sql.tree import Aggregate, Expr, Query, Select
from louver.statistics.aggregates import LARGEST_OCTAVE, SMALLEST_OCTAVE, Statistic
from louver.statistics.grouping.groups import Key
from louver.statistics.measures import clipping, totals
from louver.statistics.measures.caps import Floats
from louver.statistics.measures.clipping import COVERAGE, GRID, Band
from louver.statistics.measures.crossing import Probe, bracket, crossing
from louver.statistics.measures.estimates import Estimate
from louver.statistics.measures.levels import computed_once
from louver.statistics.measures.measuring import Measuring, read_cells
from louver.statistics.measures.moments import plain
from louver.statistics.measures.purse import Purse
from louver.statistics.measures.totals import Rows
from louver.statistics.terms import Ask, Steps, cases, compute, holds, subquery
from louver_connectors.types import FLOAT8, INT8

_PER_OCTAVE: Final = 4
_SLOTS: Final = 64
_MOST_ZOOMS: Final = 4
_PARTS: Final = 2**40
# A slot, from the keys and the value.
Slotting = Callable[[Sequence[Expr], Expr], Expr]
Slots = list[dict[int, Sequence[Band]]]


def slots_query(rows: Rows, statistic: Statistic, slotting: Slotting) -> Query:
    assert statistic.value
    known = rows.kept(holds("is not null", rows.person))
    valued = Select((*rows.keys, rows.person, statistic.value.expr), rows.source, known.where)
    if statistic.fraction in (0, 1):
        own = Aggregate(FLOAT8, "max" if statistic.fraction else "min", (statistic.value.expr,))
        valued = totals.per_person(rows, [own])
    source, (*keys, person, value) = computed_once(valued, rows.dialect)
    slotted = Select((*keys, slotting(keys, value), person), source, holds("is not null", value))
    source, (*keys, person) = subquery(slotted)
    one_slot = rows.one_group or (statistic.fraction in (0, 1) and not rows.keys)
    by_slot = Rows(source, None, person, tuple(keys), rows.dialect, one_slot)
    if one_slot:
        return totals.totals_query(by_slot, [plain(statistic.sums[0])], pure=True)
    return totals.rows_query(by_slot)


def slotted(statistic: Statistic) -> Hashable:
    """The same for quantiles whose `slots_query` is, such as the quartiles of one column."""
    return statistic.value, statistic.fraction if statistic.fraction in (0, 1) else None


class Quantile:
    """`first_slots` gathers what the first scans of a release found, by what was `slotted`."""

    def __init__(
        self, measuring: Measuring, statistic: Statistic, purse: Purse, first_slots: dict[Hashable, Slots]
    ) -> None:
        assert statistic.value
        self._first_slots = first_slots
        self._measuring, self._statistic, self._purse, self._value = (
            measuring,
            statistic,
            purse,
            statistic.value,
        )
        scale = self._value.scale
        self._grain = 0 if scale is None or scale > 9 else 10.0**-scale
        self._base = (
            math.floor(math.log2(self._grain)) - 1 if self._grain else SMALLEST_OCTAVE
        ) * _PER_OCTAVE
        self._probes: list[list[Probe]] = [[] for _ in range(measuring.size)]
        self._fractions = np.full(measuring.size, statistic.fraction)

    def estimate(self) -> Steps[Estimate | None]:
        measuring, counted = self._measuring, self._statistic.sums[0]
        if (name := slotted(self._statistic)) not in self._first_slots:
            self._first_slots[name] = yield from self._read(logarithmic(self._base))
        slots = self._first_slots[name]
        cap = measuring.cap(
            counted.label, (cell for own in slots for cell in own.values()), counted.bands, self._purse
        )
        if cap is None:
            return None
        measuring.state(counted.label, cap, counted.bands)
        weights = _weights(slots, cap.band)
        if (span := self._span(weights)) is None:
            measuring.starved.append(counted.label)
            return None
        sizes = measuring.noisy(
            [sum(own.values()) for own in weights], cap, 1, self._purse.take(4)
        ).value / clipping.edge(cap.band)
        if self._statistic.fraction in (0, 1):
            # So many people must lie beyond the answer for the probes to feel them.
            inset = np.minimum(max(10 * self._purse.deviation, 0.25) / np.maximum(sizes, 1), 0.5)
            self._fractions = np.clip(self._fractions, inset, 1 - inset)
        first, last = span
        ends = self._upper(first), self._upper(last)
        self._lay(
            weights, first, np.tile([self._upper(n) for n in range(first, last + 1)], (measuring.size, 1))
        )
        for zoom in range(_MOST_ZOOMS + 1):
            self._bisect(self._share(16))
            if zoom:
                self._straddle(self._share(30))
            low, high = np.clip(
                [bracket(own) for own in self._probes], self._edges[:, :1], self._edges[:, -1:]
            ).T
            widths = self._edges[:, 1] - self._edges[:, 0]
            if zoom == _MOST_ZOOMS or (
                zoom and not ((high - low < 3.5 * widths) & (widths > self._grain * 1.01)).any()
            ):
                break
            starts, widths = self._finer(low, high)
            weights = _weights((yield from self._read(self._linear(starts, widths))), cap.band)
            self._lay(weights, 0, starts[:-1, None] + widths[:-1, None] * np.arange(_SLOTS + 1))
        self._straddle(self._purse.rest())
        return self._read_off(*ends)

    def _share(self, percent: int) -> Cost:
        """Of what is left."""
        self._purse = Purse(self._purse.rest())
        return self._purse.take(percent)

    def _lay(self, weights: Sequence[Mapping[int, int]], first: int, edges: Floats) -> None:
        """Takes up new slots, where each group's first edge is the upper one of slot `first`."""
        self._edges = edges
        self._below = [list(accumulate(_by_edge(own, first, edges.shape[1]))) for own in weights]

    def _read(self, slotting: Slotting) -> Steps[Slots]:
        groups = self._measuring.groups
        rows = yield Ask(slots_query(self._measuring.rows, self._statistic, slotting), private=True)
        slots: dict[object, dict[int, Sequence[Band]]] = defaultdict(dict)
        for cell, bands in read_cells([*groups.keys, Key(self._value.expr, INT8, False)], rows, 1)[0].items():
            slots[cell[:-1]][int(cell[-1] or 0)] = bands
        return [slots[row] for row in groups.rows]

    def _upper(self, slot: int) -> float:
        return math.copysign(2 ** ((abs(slot) + self._base) / _PER_OCTAVE), slot) if slot else 0

    def _slot(self, value: float) -> int:
        """The first whose upper edge is no less than `value`."""
        position = math.log2(min(abs(value), 2.0**LARGEST_OCTAVE) or 2.0**-99) * _PER_OCTAVE - self._base
        return 0 if not value else max(math.ceil(position), 1) if value > 0 else -max(math.floor(position), 1)

    def _span(self, weights: Sequence[Mapping[int, int]]) -> tuple[int, int] | None:
        """The slots between whose upper edges the values are seen to lie, or else are declared to."""
        least, most = self._slot(self._value.low) - 1, self._slot(self._value.high)

        def octave(slot: int) -> int:
            return slot // _PER_OCTAVE if slot < 0 else -(-slot // _PER_OCTAVE)

        octaves = dict.fromkeys(range(octave(least + 1), octave(most) + 1), 0)
        for own in weights:
            for slot, weight in own.items():
                octaves[octave(min(max(slot, least + 1), most))] += weight
        noisy, noise = clipping.release(octaves, self._purse.take(16))
        sure, likely, near = (noise.tail(chance) / GRID for chance in (2e-6, 5e-4, 0.02))
        found = [
            o
            for o in noisy
            if noisy[o] > sure
            or sum(noisy.get(o + n, 0) for n in (-1, 0, 1)) > sure * 1.8 > 0 < noisy[o] - near
        ]
        if not found:
            return (least, most) if self._value.declared else None
        found += [0] * (noisy.get(0, 0) > likely)
        low, high = min(found), max(found)
        while noisy.get(low - 1, 0) > near:
            low -= 1
        while noisy.get(high + 1, 0) > near:
            high += 1
        # Room for a tail too thin to be seen, short of zero. Extremes stay where people are.
        spare = 0 if self._statistic.fraction in (0, 1) else 2
        first = (
            max((low - 1 - spare) * _PER_OCTAVE, 0)
            if low > 0
            else (low - spare) * _PER_OCTAVE - 1
            if low
            else -1
        )
        last = (
            min((high + 1 + spare) * _PER_OCTAVE, 0)
            if high < 0
            else (high + spare) * _PER_OCTAVE
            if high
            else 0
        )
        return max(first, least), min(last, most)

    def _finer(self, lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        """Where each group's slots start and how wide they are, and then the same for all other rows."""
        own = self._measuring.addressable(np.ones(len(lows)))
        others = np.setdiff1d(np.arange(len(lows)), own) if len(own) < len(lows) else np.array(own[:1])
        starts, ends = np.full(len(lows) + 1, lows[others].min()), np.full(len(lows) + 1, highs[others].max())
        starts[own], ends[own] = lows[own], highs[own]
        if not self._grain:
            return starts, np.maximum((ends - starts) / _SLOTS, np.maximum(np.abs(starts) * 1e-13, 1e-40))
        # Edges fall halfway between the values that the type can hold.
        starts = (np.floor(starts / self._grain + 1e-6) - 0.5) * self._grain
        return starts, np.ceil((ends + self._grain - starts) / _SLOTS / self._grain) * self._grain

    def _linear(self, starts: Floats, widths: Floats) -> Slotting:
        def slotting(keys: Sequence[Expr], value: Expr) -> Expr:
            start, width = (self._measuring.factor(numbers).over(keys) for numbers in (starts, widths))
            slot = compute("ceil", compute("/", compute("-", value, start), width))
            return compute("+", compute("least", compute("greatest", slot, 0), _SLOTS + 1), 0)

        return slotting

    def _probe(self, at: Sequence[int], cost: Cost) -> list[float]:
        """One probe for each group, at the edge with that number."""
        parts = [round(fraction * _PARTS) for fraction in self._fractions]
        most = max(max(part, _PARTS - part) for part in parts)
        excesses = (
            (own[edge] * _PARTS - own[-1] * part) // most
            for own, edge, part in zip(self._below, at, parts, strict=True)
        )
        noisy, noise = clipping.release(dict(zip(self._measuring.groups.rows, excesses, strict=True)), cost)
        margin = noise.margin(COVERAGE) / GRID
        for probes, edges, edge, excess in zip(self._probes, self._edges, at, noisy.values(), strict=True):
            probes.append(Probe(edges[edge], excess, margin))
        return list(noisy.values())

    def _bisect(self, cost: Cost) -> None:
        groups, edges = self._edges.shape
        low, high = np.zeros(groups, int), np.full(groups, edges - 1)
        steps = max(edges - 2, 1).bit_length()
        for _ in range(steps):
            middle = (low + high) // 2
            passed = np.array(self._probe(middle.tolist(), cost.share(Fraction(1, steps)))) > 0
            low, high = np.where(passed, low, middle), np.where(passed, middle, high)

    def _straddle(self, cost: Cost) -> None:
        """Probes each side of where the answer now seems to be."""
        pairs = []
        for probes, edges in zip(self._probes, self._edges, strict=True):
            value, low, high = crossing(probes)
            below, above = ((value + np.clip(end, edges[0], edges[-1])) / 2 for end in (low, high))
            pairs.append((np.searchsorted(edges, below, "right") - 1, np.searchsorted(edges, above)))
        for side in np.clip(pairs, 0, self._edges.shape[1] - 1).T:
            self._probe(side.tolist(), cost.share(Fraction(1, 2)))

    def _read_off(self, least: float, most: float) -> Estimate:
        values, lows, highs = np.array([crossing(probes) for probes in self._probes]).T
        # With no probe surely to one side, only a declared range says that the answer is not far out.
        reach = 0 if self._value.declared or self._statistic.fraction in (0, 1) else most - least
        lows, highs = np.maximum(lows, least - reach), np.minimum(highs, most + reach)
        # A true extreme may be anywhere in the last octave with people, but for dates that is decades.
        far = (
            4 * np.minimum(values - lows, highs - values)
            if self._statistic.type.category == "D"
            else math.inf
        )
        lows = np.maximum(values - far, least) if self._statistic.fraction == 0 else lows
        highs = np.minimum(values + far, most) if self._statistic.fraction == 1 else highs
        widths = self._edges[:, 1] - self._edges[:, 0]
        if self._grain:
            values = np.round(values / self._grain) * self._grain
        return Estimate(values, {object(): np.maximum.reduce([values - lows, highs - values, widths / 2])})


def logarithmic(base: int) -> Slotting:
    def slotting(_: Sequence[Expr], value: Expr) -> Expr:
        octaves = compute(
            "*", compute("ln", compute("nullif", compute("abs", value), 0)), _PER_OCTAVE / math.log(2)
        )
        above = compute("greatest", compute("ceil", compute("-", octaves, base + 1e-9)), 1)
        below = compute("least", compute("ceil", compute("-", base - 1e-9, octaves)), -1)
        return cases((holds(">", value, 0), above), (holds("<", value, 0), below), otherwise=0)

    return slotting


def _weights(slots: Slots, cap: int) -> list[dict[int, int]]:
    return [{slot: clipping.clipped(bands, cap) for slot, bands in own.items()} for own in slots]


def _by_edge(weights: Mapping[int, int], first: int, edges: int) -> list[int]:
    """The weight up to each edge since the one before, and then all that is above the last."""
    counts = [0] * (edges + 1)
    for slot, weight in weights.items():
        counts[min(max(slot - first, 0), edges)] += weight
    return counts
