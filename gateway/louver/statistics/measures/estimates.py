"""Released numbers, one for each group, with their errors. Arithmetic on them costs no privacy.

An error is the signed effect of one independent noise at its 95% margin, so errors that cancel in a
ratio do cancel, and the margin of any result is their root sum of squares.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Final

import numpy as np

from louver.statistics.measures.caps import Floats

# An empty group's divisor passes this many of its margins about once in 2,000 times.
_STANDS_OUT: Final = 1.5


@dataclass(frozen=True)
class Estimate:
    value: Floats
    errors: Mapping[object, Floats] = field(default_factory=dict)

    @property
    def margin(self) -> Floats:
        margin = np.zeros_like(self.value)
        for error in self.errors.values():
            margin = np.hypot(margin, error)
        return margin

    def _with(self, other: Estimate, value: Floats, own: Floats | float, others: Floats | float) -> Estimate:
        """A function of both, given its value and its two derivatives."""
        errors = {source: error * own for source, error in self.errors.items()}
        for source, error in other.errors.items():
            errors[source] = errors.get(source, 0) + error * others
        return Estimate(value, errors)

    def __add__(self, other: Estimate) -> Estimate:
        return self._with(other, self.value + other.value, 1, 1)

    def __sub__(self, other: Estimate) -> Estimate:
        return self._with(other, self.value - other.value, 1, -1)

    def __mul__(self, other: Estimate) -> Estimate:
        product = self._with(other, self.value * other.value, other.value, self.value)
        return product.widened(self.margin * other.margin)

    def widened(self, margin: Floats) -> Estimate:
        return Estimate(self.value, {**self.errors, object(): margin})

    def over(self, other: Estimate, positive: bool = True) -> Estimate:
        """The quotient, whose margin grows as in Fieller's interval.

        Where the divisor is lost in its noise, it is that of all groups together, so that an empty group
        stands out in no ranking.
        """
        least = np.maximum(other.margin / 2, 1e-300)
        sign = np.where(positive | (other.value >= 0), 1, -1)
        divisor = sign * np.maximum(other.value * sign, least)
        whole = other.value.sum()
        is_known = abs(whole) > np.linalg.norm(other.margin)
        pooled = self.value.sum() / whole if is_known else 0
        value = pooled + (self.value - pooled * other.value) / divisor
        growth = np.maximum(1 - (other.margin / divisor) ** 2, 1 / 16) ** -0.5
        shown = np.where(is_known & (divisor * sign < _STANDS_OUT * other.margin), pooled, value)
        return self._with(other, shown, growth / divisor, -growth * value / divisor).widened(shown - value)

    def root(self) -> Estimate:
        """The slope is the steeper of those to the two ends of the margin, which is finite at zero."""
        square, margin = np.maximum(self.value, 0), np.maximum(self.margin, 1e-300)
        value = np.sqrt(square)
        reach = np.maximum(np.sqrt(square + margin) - value, value - np.sqrt(np.maximum(square - margin, 0)))
        return Estimate(value, {source: error * reach / margin for source, error in self.errors.items()})
