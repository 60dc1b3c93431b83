"""Divides one query's cost among its steps. A purse never hands out more than was put in it."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import TypeVar

from louver.noise.accounting import Cost, Remainder
from louver.noise.mechanisms import Noise
from louver.statistics.measures.clipping import SENSITIVITY

Part = TypeVar("Part")


class Purse:
    def __init__(self, cost: Cost) -> None:
        self.pure = cost.pure
        self._cost = cost
        self._remainder = Remainder(cost)

    def take(self, percent: int) -> Cost:
        """That percentage of what the purse held at first."""
        return self._remainder.take(Fraction(percent, 100))

    def noise(self, percent: int) -> Noise:
        """Noise for counts of people, paid for with that percentage."""
        return Noise(self.take(percent), SENSITIVITY)

    def rest(self) -> Cost:
        return self._remainder.take(self._remainder.left)

    def split(self, weights: Mapping[Part, int]) -> dict[Part, Purse]:
        """Empties this purse into one for each part."""
        left, whole = self._remainder.left, sum(weights.values())
        return {part: Purse(self._remainder.take(left * weight / whole)) for part, weight in weights.items()}

    @property
    def deviation(self) -> float:
        """Of the noise on a count of people, if all that is left were spent on it."""
        return Noise(self._cost.share(self._remainder.left), 1).deviation
