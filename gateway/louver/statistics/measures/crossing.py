"""Reads where a rising curve crosses zero, and how surely, from noisy probes of it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Probe(NamedTuple):
    """At `point` the curve was `excess`, give or take `margin`, which is about two deviations."""

    point: float
    excess: float
    margin: float


def bracket(probes: Sequence[Probe], margins: float = 1.3) -> tuple[float, float]:
    """The nearest points that are surely below and above the crossing; infinite where there is none."""
    under = max((p.point for p in probes if p.excess < -margins * p.margin), default=-math.inf)
    over = min((p.point for p in probes if p.excess > margins * p.margin), default=math.inf)
    return min(under, over), max(under, over)


def crossing(probes: Sequence[Probe]) -> tuple[float, float, float]:
    """The crossing, and the ends of an interval around it."""
    pooled = _rising(probes)
    low, high = bracket(pooled, 1)
    value = float(np.interp(0, [p.excess for p in pooled], [p.point for p in pooled]))
    under, over = bracket(probes)
    points, excesses, margins = np.array([p for p in probes if under <= p.point <= over]).T
    if len(set(points)) > 3:
        # Where a straight line fits, all the probes near the crossing count towards it.
        weights = margins**-2
        middle, level = np.average(points, weights=weights), np.average(excesses, weights=weights)
        leverage = weights @ (points - middle) ** 2
        slope = weights @ ((points - middle) * excesses) / leverage
        misfit = 4 * weights @ (excesses - level - slope * (points - middle)) ** 2
        if slope > 2 / math.sqrt(leverage) and misfit < 2 * len(points):
            root = middle - level / slope
            reach = 1.1 * math.sqrt(1 / weights.sum() + (root - middle) ** 2 / leverage) / slope
            # Where the two readings differ, the curve bends.
            reach += abs(root - value)
            return root, root - reach, root + reach
    return value, low, high


def _rising(probes: Sequence[Probe]) -> list[Probe]:
    """Averages neighbours until the curve rises."""
    runs: list[tuple[float, float, float, float]] = []
    for point, excess, margin in sorted(probes):
        start, weight = point, margin**-2
        while runs and (runs[-1][2] >= excess or runs[-1][1] == point):
            start, _, before, held = runs.pop()
            excess, weight = (before * held + excess * weight) / (held + weight), held + weight
        runs.append((start, point, excess, weight))
    return [Probe(end, excess, weight**-0.5) for *ends, excess, weight in runs for end in dict.fromkeys(ends)]
