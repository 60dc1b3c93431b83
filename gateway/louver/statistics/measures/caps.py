"""Chooses the cap on one person from noisy counts of people by band, and estimates what it cuts off.

Each person is in one band, so every histogram here has sensitivity 1. A first look at the number of
people sets the width of the bins. Then the histogram is drawn again, and the draws averaged, for as
long as it leaves doubt: plain data pays 17% of its purse, and skewed or scarce data up to about half.
All else is arithmetic on released values.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache
from itertools import pairwise, starmap
from statistics import NormalDist
from typing import Final

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from louver.statistics.measures.clipping import BANDS_PER_OCTAVE, GRID, edge
from louver.statistics.measures.purse import Purse

Floats = NDArray[np.float64]

# Percent of the purse for each draw. Laplace noise gains little from averaging, so it has one.
_LOOK: Final = 2
_DRAWS: Final = {False: (15, 15, 15), True: (35,)}
_LAST_DRAW: Final = 20
# The chance that an empty bin passes for a full one: anywhere, near the people already seen, next to
# them, enough to widen the margin, and enough to deserve another look.
_FAR: Final = 2e-6
_NEAR: Final = 3e-4
_NEXT: Final = 0.02
_FAINT: Final = {False: 1e-3, True: 0.01}
_SUSPECT_FAR: Final = 1e-3
_SUSPECT_NEAR: Final = 0.04
_GUESS_BANDS: Final = 3 * BANDS_PER_OCTAVE
_NEAR_BANDS: Final = 5 * BANDS_PER_OCTAVE
# Shapes for the falling side of a histogram: n(t) = n(0) exp(-slope t - bend t^2), t in octaves. This is
# exact for log-normal and Pareto data. Past the people seen, it falls by at least _LEAST_FALL an octave.
_SLOPES, _BENDS = (
    grid.reshape(-1, 1)
    for grid in np.meshgrid(np.linspace(0, 3.6, 30) ** 2, [0, 0.03, 0.06, 0.1, 0.15, 0.25, 0.4, 0.7, 1.3, 3])
)
_LEAST_FALL: Final = 0.8
_FLANK_BANDS: Final = 4 * BANDS_PER_OCTAVE
# The odds that the data ends where the people seen do, and how sure the allowance for the rest is.
_ENDS: Final = 0.5
_SURE: Final = 0.85
# Up to here people have eight rows, and without a sign of its own each octave is taken to fall to this part.
_FEW_ROWS_BAND: Final = 3 * BANDS_PER_OCTAVE
_USUAL_FALL: Final = 0.1


class Bands(Struct, frozen=True):
    """Where a measure's caps may lie, known from the plan alone. Band 0 ends at `unit`.

    With `declared`, `unit` is the most that one row can add. Where `lowest` is 0, people add whole units.
    """

    unit: float
    lowest: int
    highest: int
    declared: bool = False


class Cap(Struct, frozen=True):
    """`lost` is a generous estimate of what the cap cuts off and `mass` of what it keeps, both in caps.

    `over` people are thought to pass it. A `guessed` cap is one that too few people vouch for.
    """

    band: int
    lost: float = 0
    over: float = 0
    people: float = math.inf
    mass: float = 0
    guessed: bool = False


def choose_cap(people: Mapping[int, int], bands: Bands, purse: Purse) -> Cap | None:
    """`people` counts by band, in units of 1 / GRID. None means that no bin stands out."""
    if bands.lowest == bands.highest:
        return Cap(bands.highest)
    crowd = purse.noise(_LOOK).add({"people": sum(people.values())})["people"] / GRID
    histogram = _Histogram(people, bands, 1 if crowd > 250 * purse.deviation else BANDS_PER_OCTAVE, purse)
    top = None
    for percent in _DRAWS[purse.pure]:
        histogram.draw(percent, top)
        top = histogram.top(_FAR)
        if top is not None and not histogram.in_doubt(top):
            break
    if top is None and not bands.declared:
        # Without a cap there is no answer to save the rest for.
        histogram.draw(_LAST_DRAW, None)
        top = histogram.top(_NEAR / 4)
    return histogram.guess() if top is None else histogram.cap(top)


@cache
def _shapes(seen: int, beyond: int, width: int) -> Floats:
    """Each shape over the bins after its peak: going on past those `seen`, and then ending with them."""
    step = width / BANDS_PER_OCTAVE
    octaves = np.arange(1, seen + beyond + 1) * step
    falls = np.diff(_SLOPES * octaves + _BENDS * octaves**2, prepend=0)
    falls[:, seen:] = np.maximum(falls[:, seen:], _LEAST_FALL * step)
    going = np.exp(-falls.cumsum(1))
    return np.vstack([going, going * (np.arange(len(octaves)) < seen)])


class _Histogram:
    """Bin i holds the `width` bands up to `self.bands[i]`; the first also holds all below it."""

    def __init__(self, people: Mapping[int, int], bands: Bands, width: int, purse: Purse) -> None:
        first, last = -(-bands.lowest // width), -(-bands.highest // width)
        self.bands = [position * width for position in range(first, last + 1)]
        self._exact = dict.fromkeys(self.bands, 0)
        for band, count in people.items():
            if band <= bands.highest:
                self._exact[max(-(-band // width), first) * width] += count
        self._declared, self._whole = bands.declared, bands.lowest == 0
        self._width, self._near, self._purse = width, _NEAR_BANDS // width, purse
        self._weighted, self._weights = np.zeros(len(self.bands)), np.zeros(len(self.bands))

    def draw(self, percent: int, top: int | None) -> None:
        """Once there is a `top`, only the bins that can still matter are drawn."""
        start, stop = 0, len(self.bands)
        if top is not None:
            start, stop = max(top - 3, 0), max([top + 2 * self._near, *self._above(_SUSPECT_FAR)]) + 1
        noise = self._purse.noise(percent)
        noisy = noise.add({band: self._exact[band] for band in self.bands[start:stop]})
        weight = (GRID / noise.deviation) ** 2
        self._weighted[start:stop] += weight * np.array([count / GRID for count in noisy.values()])
        self._weights[start:stop] += weight
        self.counts: Floats = self._weighted / self._weights
        self.deviations: Floats = self._weights**-0.5

    def _above(self, chance: float, counts: Floats | None = None) -> list[int]:
        """The bins that an empty one would match with at most this chance."""
        level = -math.log(2 * chance) / math.sqrt(2) if self._purse.pure else -NormalDist().inv_cdf(chance)
        return [
            int(position)
            for position in np.flatnonzero(
                (self.counts if counts is None else counts) > level * self.deviations
            )
        ]

    def top(self, chance: float) -> int | None:
        """The highest bin that surely holds people, or that does so likely enough for where it is."""
        found = self._above(chance)
        if not found and self._declared and 0 in self.bands:
            row = self.bands.index(0)
            found = [position for position in self._above(_NEAR * 4) if abs(position - row) <= self._near]
        if not found and len(self.bands) > 2:
            # People who are spread thinly may still stand out in three bins together.
            together = np.convolve(self.counts, np.ones(3), "same") / math.sqrt(3)
            found = [int(together.argmax())] if self._above(chance, together) else []
        if not found:
            return None
        top, near, adjacent = found[-1], self._above(_NEAR), self._above(_NEXT)
        for position in adjacent:
            if position == top + 1 or (position in near and top < position <= top + self._near):
                top = position
        return top

    def in_doubt(self, top: int) -> bool:
        suspects = self._above(_SUSPECT_FAR) + [
            p for p in self._above(_SUSPECT_NEAR) if p <= top + self._near
        ]
        # A faint bin that stands alone would raise the cap many times over if it were only noise.
        if top not in self._above(_FAR) and top - 1 not in self._above(_NEXT):
            return True
        # Where the last people seen are few, the next few may matter as much as the noise does.
        return max(suspects) > top or bool(self.counts[top] < 6 * self.deviations[top] and self._skewed(top))

    def _skewed(self, top: int) -> bool:
        cap = self._seen(top, top)
        return cap.mass < cap.people / 5

    def _is_wide(self, top: int) -> bool:
        """Whether many people add under a quarter of what those at the top do."""
        held = np.array([p for p in self._above(_NEXT) if top - 2 * self._near <= p <= top] or [top])
        low = held[(top - held) * self._width >= 2 * BANDS_PER_OCTAVE]
        return bool(self.counts[low].sum() > 0.4 * self.counts[held].sum())

    def _seen(self, top: int, position: int) -> Cap:
        held = [p for p in self._above(_SUSPECT_FAR) if p <= top] or [top]
        sizes = [edge(self.bands[p] - self._width / 2 - self.bands[position]) for p in held]
        counts = np.maximum(self.counts[held], 1)
        return Cap(0, people=float(counts.sum()), mass=float(counts @ sizes))

    def _tails(self, top: int) -> tuple[Floats, Floats]:
        """Ways in which people may go on past `top`, bin by bin, and how far to believe in each."""
        start = top
        while (
            start
            and top - start < _FLANK_BANDS // self._width
            and self.counts[start - 1] > self.counts[start] - self.deviations[start]
        ):
            start -= 1
        start += int(self.counts[start : top + 1].argmax())
        beyond = 2 * self._near
        shapes = max(self.counts[start], 1) * _shapes(top - start, beyond, self._width)
        seen = slice(start + 1, top + 1 + beyond)
        counts = self.counts[seen]
        # No shape fits real data exactly, least of all far from its end.
        variances = (
            self.deviations[seen] ** 2
            + np.maximum(counts, 0)
            + (counts * (np.arange(len(counts)) < top - start) / 5) ** 2
        )
        surprise = ((shapes[:, : len(counts)] - counts) ** 2 / variances).sum(1) / 2
        belief = np.exp(surprise.min() - surprise) * np.repeat([1, _ENDS], len(_SLOPES))
        return shapes[:, top - start :], belief / belief.sum()

    def cap(self, top: int) -> Cap:
        """The cap with the least expected error."""
        tails, belief = self._tails(top)
        caps = edge(self._width) ** np.arange(min(self._near, len(self.bands) - top))
        sizes = edge(self._width) ** (np.arange(tails.shape[1]) + 0.45)
        lost = tails @ np.maximum(sizes[:, None] - caps, 0) * (top < len(self.bands) - 1)
        best = int(np.argmin(belief @ lost + 1.2 * self._purse.deviation * caps))
        # One row at its declared limit is then whole, for little more noise.
        if self._declared and 0 < -self.bands[top + best] <= BANDS_PER_OCTAVE:
            best = min(self.bands.index(0) - top, len(caps) - 1)
        kept, order = self._seen(top, top + best), lost[:, best].argsort()
        generous = float(lost[order[np.searchsorted(belief[order].cumsum(), _SURE)], best] / caps[best])
        # The more skewed the data, the more its total turns on a few people whom no shape foresees.
        generous *= 1.5 * max(kept.people / kept.mass / 3, 1) ** 0.35
        if self._whole and self.bands[top] <= _FEW_ROWS_BAND:
            generous = max(generous, self._next_rows(top, top + best))
        if self._width > 1 and top < len(self.bands) - 1 and self._is_wide(top):
            # Among few people, a second hump that holds much of the total can hide in the noise.
            generous = max(generous, 2 * float(self.deviations[top]) * (3 / caps[best] - 1))
        for faint in self._above(_FAINT[self._purse.pure]):
            if top + best < faint <= top + self._near:
                generous += float(self.counts[faint]) * (edge(self.bands[faint] - self.bands[top + best]) - 1)
        over = float(belief @ tails[:, best:].sum(1)) * (top < len(self.bands) - 1)
        return Cap(self.bands[top + best], generous, over, kept.people, kept.mass)

    def _next_rows(self, top: int, cap: int) -> float:
        """What the cap may cut off from people who hide in the noise of the octave above `top`.

        Among a few rows each, one more is a long step, and the bins are too few to show a shape.
        """
        octave = BANDS_PER_OCTAVE // self._width
        starts = (max(top + 1 + n * octave, 0) for n in range(-2, 2))
        below, last, above = starmap(slice, pairwise(starts))
        before, people, seen = (float(self.counts[bins].sum()) for bins in (below, last, above))
        deviation = float(np.linalg.norm(self.deviations[above]))
        likely = people * (people / before if before > people > 0 else _USUAL_FALL)
        # So many would have stood out, so the data ends here.
        if likely > 5 * deviation:
            return 0
        size = (1.8 * edge(self.bands[top]) + 0.5) / edge(self.bands[cap])
        return max(min(2 * likely, seen + 1.6 * deviation), 0) * max(size - 1, 0)

    def guess(self) -> Cap | None:
        """With too few people to go by, a row's declared limit is still a cap, or a small multiple of it."""
        if not self._declared:
            return None
        likely = [self.bands[p] for p in self._above(_NEXT) if 0 <= self.bands[p] <= _GUESS_BANDS]
        if self.bands[-1] == 0:
            return Cap(0, people=0)
        band = max(likely, default=0)
        # As many people as could hide in one bin, at the most rows that are looked for.
        lost = float(self.deviations[0]) * 1.5 * max(edge(_GUESS_BANDS - band) - 1, 0.7)
        return Cap(band, lost, people=0, guessed=True)
