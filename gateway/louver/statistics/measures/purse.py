"""Divides one query's cost among its steps. A purse never hands out more than was put in it.

How much a step takes may depend on noisy values from earlier steps: costs add up all the same
(Whitehouse, Ramdas, Rogers and Wu, "Fully Adaptive Composition in Differential Privacy", 2023).
"""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import TypeVar

from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise
from louver.statistics.measures.clipping import SENSITIVITY

Part = TypeVar("Part")


class Purse:
    def __init__(self, cost: Cost) -> None:
        self.pure = cost.pure
        self._cost = cost
        self._left = Fraction(1)
        self._noises: dict[int, Noise] = {}

    def take(self, percent: int) -> Cost:
        """That much of what the purse held at first."""
        return self._take(Fraction(percent, 100))

    def noise(self, percent: int) -> Noise:
        """For counts of people, at the cost of that much."""
        cost = self.take(percent)
        return self._noises.pop(percent, None) or Noise(cost, SENSITIVITY)

    def draw_ahead(self, percent: int, count: int) -> None:
        """Has that `noise` ready for so many counts. Nothing is taken until it is asked for."""
        self._noises[percent] = noise = Noise(self._cost.share(Fraction(percent, 100)), SENSITIVITY)
        noise.draw_ahead(count)

    def rest(self) -> Cost:
        return self._take(self._left)

    def split(self, weights: Mapping[Part, int]) -> dict[Part, Purse]:
        """Empties this purse into one for each part."""
        left, whole = self._left, sum(weights.values())
        return {part: Purse(self._take(left * weight / whole)) for part, weight in weights.items()}

    @property
    def deviation(self) -> float:
        """Of the noise on a count of people, if all that is left were spent on it."""
        return Noise(self._cost.share(self._left), 1).deviation

    def _take(self, share: Fraction) -> Cost:
        if share > self._left:
            raise ValueError("a step asked for more than is left")
        self._left -= share
        return self._cost.share(share)
