"""Exact sums of people's gradients, with each person's part held to a cap, and their release with noise.

Training learns of people's rows through nothing else but counts. A row's part is, for each layer, the
outer product of what entered it and of the loss's slope. That is scaled to a norm of at most the cap
(L2, or L1 for pure epsilon) divided by the person's number of rows, and cut towards zero to integers in
which the cap is `GRID`. So one person moves the sum by at most `GRID`, however many rows they have.

Inputs, weights and slopes all lie on grids, so every product of matrices is exact in double precision.
No rounding then depends on the order or the number of other people's rows.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from louver.noise.curator import Curator, Floats
from louver.noise.mechanisms import Integers

GRID: Final = 2**31
# Norms and a person's weights are rounded in floating point. This covers their error many times.
SENSITIVITY: Final = GRID + GRID // 2**12
# Inputs are stored as whole numbers of this step.
STEP: Final = 2.0**-9
_AT_ONCE: Final = 2048
_LARGEST_SLOPE: Final = 2.0**24

# For each layer: inputs and slopes, by view, row and unit. A row has a second view if it is also attacked.
Parts = Sequence[tuple[Floats, Floats]]


class Rows(NamedTuple):
    """People's rows, encoded. `inputs` end in a column of ones, and a person's `weights` add up to 1."""

    inputs: NDArray[np.int16]
    targets: Floats
    people: Integers
    weights: Floats

    def pieces(self, among: Integers | None = None) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Inputs, targets and weights, of few enough rows to stay in the processor's cache."""
        for start in range(0, len(self.people if among is None else among), _AT_ONCE):
            rows = slice(start, start + _AT_ONCE) if among is None else among[start : start + _AT_ONCE]
            yield self.inputs[rows] * np.float64(STEP), self.targets[rows], self.weights[rows]

    def dealt(self, hands: int) -> list[Integers]:
        """Deals people at random into groups, and gives each group's rows.

        Each person has a draw of their own, so adding or removing one moves no other.
        """
        hand = np.random.default_rng().integers(hands, size=self.people.max(initial=-1) + 1)[self.people]
        order = np.argsort(hand, kind="stable")
        return np.split(order, np.searchsorted(hand[order], np.arange(1, hands)))


def _grid(step: float, largest: float) -> Callable[[Floats], Floats]:
    return lambda values: np.rint(np.clip(values, -largest, largest) / step) * step


# 15 bits of input times 26 of weight, or 19 of slope, leave room to add up 4,096 products in 53 bits.
as_inputs: Final = _grid(STEP, 63)
as_weights: Final = _grid(2.0**-18, 255)
as_slopes: Final = _grid(2.0**-14, 31)


def norms(parts: Parts, pure: bool) -> Floats:
    """The norm of each row's gradient, without forming it. In L1 with two views, it is an upper bound."""
    if pure:
        sizes = (np.abs(inputs).sum(-1) * np.abs(slopes).sum(-1) for inputs, slopes in parts)
        return np.asarray(sum(size.sum(0) for size in sizes))
    squares = (_products(inputs) * _products(slopes) for inputs, slopes in parts)
    return np.asarray(np.sqrt(np.maximum(sum(square.sum((0, 1)) for square in squares), 0)))


def _products(views: Floats) -> Floats:
    return np.asarray(np.einsum("arc,brc->abr", views, views))


def _room(gauge: float, pure: bool) -> float:
    """The part of a person's cap that is left for the gradient, once `gauge` has gone to its size."""
    return 1 - gauge if pure else math.sqrt(1 - gauge**2)


def clipped(parts: Parts, weights: Floats, cap: float, pure: bool, gauge: float = 0) -> Integers:
    """The clipped sums of all layers in one vector, in which the cap is `GRID`.

    One more number follows: `gauge` times the sum of the squared norms, clipped and in units of the cap.
    """
    sizes = norms(parts, pure) / cap
    room = _room(gauge, pure)
    factors = (weights * room * GRID * STEP / cap / np.maximum(sizes, 1))[:, None]
    several = len(parts[0][0]) > 1
    factors *= 0.999 if several else 1
    cut = [
        (inputs, np.trunc(slopes * factors).clip(-_LARGEST_SLOPE, _LARGEST_SLOPE)) for inputs, slopes in parts
    ]
    if several:
        # Views can cancel, so cutting them could lengthen their sum.
        within = (norms(cut, pure) <= weights * room * GRID * STEP)[:, None]
        cut = [(inputs, slopes * within) for inputs, slopes in cut]
    sums = [(np.swapaxes(inputs, 1, 2) @ slopes).sum(0).ravel() / STEP for inputs, slopes in cut]
    gauged = np.trunc(np.minimum(sizes, 1) ** 2 * weights * gauge * GRID).sum()
    return np.append(np.concatenate(sums), gauged).astype(np.int64)


class Round(NamedTuple):
    """The noisy sum for each layer and, if it was gauged, that of the squared norms in units of the cap."""

    sums: list[Floats]
    squares: float


def release(
    curator: Curator,
    pieces: Iterable[tuple[Parts, Floats]],
    shapes: Sequence[tuple[int, ...]],
    cap: float,
    share: float,
    gauge: float = 0,
) -> Round:
    """One noisy sum of the parts of some rows, each with its weight. It costs `share`."""
    ends = np.cumsum([np.prod(shape) for shape in shapes])
    totals = np.zeros(ends[-1] + 1, np.int64)
    for parts, weights in pieces:
        totals += clipped(parts, weights, cap, curator.pure, gauge)
    *sums, squares = np.split(curator.add(totals, share, SENSITIVITY) / GRID, ends)
    scale = cap / _room(gauge, curator.pure)
    by_layer = [flat.reshape(shape) * scale for flat, shape in zip(sums, shapes, strict=True)]
    return Round(by_layer, float(squares[0]) / gauge if gauge else 0)
