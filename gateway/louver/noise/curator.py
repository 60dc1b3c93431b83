"""Spends one job's cost on noisy sums, and never more than that cost.

A job that learns of people only through a curator is private, whatever it does with the answers.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from louver.noise.accounting import Cost, Remainder
from louver.noise.mechanisms import Integers, Noise, PureThreshold, Threshold, choose

Floats = NDArray[np.float64]


class Curator:
    """A `share` is a part of the whole cost. A sensitivity is in L2 norm, or in L1 if the cost is `pure`."""

    def __init__(self, cost: Cost) -> None:
        self.pure = cost.pure
        self._cost = cost
        self._remainder = Remainder(cost)

    @property
    def left(self) -> float:
        """The share that is not yet spent."""
        return float(self._remainder.left)

    def norm(self, counts: int) -> float:
        """The sensitivity of totals of which one person moves this many, each by 1."""
        return counts if self.pure else math.sqrt(counts)

    def deviation(self, share: float, sensitivity: float = 1) -> float:
        """Of the noise that `add` would put on each total."""
        return Noise(self._cost.share(share), sensitivity).deviation

    def tail(self, share: float, sensitivity: float, chance: float) -> float:
        """A level that this noise reaches with at most that chance."""
        return Noise(self._cost.share(share), sensitivity).tail(chance)

    def add(self, totals: Integers, share: float, sensitivity: float) -> Floats:
        """The totals with noise. Their shape must not depend on people."""
        return Noise(self.take(share), sensitivity).add_to(totals).astype(np.float64)

    def select(self, lists: Sequence[Mapping[str, int]], share: float) -> list[dict[str, int]]:
        """The common texts of each list, in order, with noisy counts. A person counts once in each list."""
        cost, size = self.take(share), len(lists)
        # Leaving out what only one person has spares drawing noise for a column of identifiers.
        totals = {(at, text): n for at, own in enumerate(lists) for text, n in own.items() if n > 1}
        if self.pure:
            passed = PureThreshold(cost, size).select(totals, size)
        else:
            passed = Threshold(cost, self.norm(size), groups=size, weight=2).select(totals)
        found: list[dict[str, int]] = [{} for _ in lists]
        for (at, text), count in sorted(passed.items()):
            found[at][text] = count
        return found

    def choose(self, scores: Integers, share: float, sensitivity: int) -> int:
        """The position of a high score, where one person moves each by at most `sensitivity`."""
        return choose(scores, self.take(share), sensitivity)

    def take(self, share: float) -> Cost:
        """Hands out that share of the amount, and of the delta."""
        part = self._cost.share(float(share)).amount / self._cost.amount
        return replace(self._remainder.take(part), delta=self._cost.delta * part)
