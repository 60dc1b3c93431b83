"""Exact totals with each person's part held to a cap, and their release with noise.

The store puts each person in a band by the norm of their vector across groups (L2, or L1 for pure
epsilon), and returns two integer sums for each group and band: of the vectors divided by the band's
upper edge, and of the vectors divided by their own norm. Each person's term in either has a norm of
at most `GRID`. So one scan gives the totals under every cap: bands up to the cap count at their true
size, and those above it at the cap's.

Sensitivity: one cap, which is `GRID` after `release` has scaled it, plus rounding.
"""

from collections.abc import Hashable, Iterable, Mapping
from functools import cache
from typing import Final, TypeVar

from msgspec import Struct

from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise

Cell = TypeVar("Cell", bound=Hashable)

GRID: Final = 2**30
BANDS_PER_OCTAVE: Final = 2
# This keeps a size that is exactly on an edge, as counts often are, in the band below.
ON_EDGE: Final = 1e-9
# The store takes roots, logarithms and quotients in floating point. This covers their error many times.
SENSITIVITY: Final = GRID + GRID // 2**20
# Margins are to cover the truth 95% of the time, with the cap's bias as well as the noise.
COVERAGE: Final = 0.97
# Clipped totals are exact integers in which one cap is GRID << _FINE.
_FINE: Final = 64


class Band(Struct, frozen=True, gc=False):
    """What the people of one band add to one cell. `people` is their number, in units of 1 / GRID.

    A person with several cells is shared among them, so that each is counted once in all.
    """

    band: int
    by_edge: int
    by_norm: int
    people: int


def edge(band: float) -> float:
    """The upper edge of a band, in the measure's unit."""
    return float(2 ** (band / BANDS_PER_OCTAVE))


@cache
def factor(band: int, cap: int) -> tuple[int, int]:
    """What a band's two sums are multiplied by, under the cap at the upper edge of band `cap`."""
    return (int(edge(band - cap) * 2**_FINE), 0) if band <= cap else (0, 2**_FINE)


def clipped(bands: Iterable[Band], cap: int) -> int:
    total = 0
    for band in bands:
        whole, cut = factor(band.band, cap)
        total += band.by_edge * whole + band.by_norm * cut
    return total


def release(totals: Mapping[Cell, int], cost: Cost) -> tuple[dict[Cell, float], Noise]:
    """Noisy `clipped` totals of cells that are public by now, in caps, and the noise in 1 / GRID caps.

    Rounding to the grid can move each cell by one step more.
    """
    noise = Noise(cost, SENSITIVITY + len(totals))
    noisy = noise.add({cell: total >> _FINE for cell, total in totals.items()})
    return {cell: total / GRID for cell, total in noisy.items()}, noise
