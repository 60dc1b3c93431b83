"""The only ways by which a number that depends on people leaves the gateway.

Totals are integers and so is the noise, which OpenDP samples exactly, so no floating-point artefact
tells two totals apart. Scales are rounded up. Bounds on tails are from Canonne, Kamath and Steinke,
"The Discrete Gaussian for Differential Privacy" (2020).
"""

import math
import secrets
from collections.abc import Hashable, Mapping
from fractions import Fraction
from functools import cache
from statistics import NormalDist
from typing import Any, Final, TypeVar

from louver.errors import BAD_VALUE, Refusal
from louver.noise.accounting import Cost

Cell = TypeVar("Cell", bound=Hashable)

# Noise of this scale stays inside 64 bits, where OpenDP would saturate.
_LARGEST_SCALE: Final = 2.0**56
# Covers the rounding of a few floating-point steps, many times over.
_UPWARDS: Final = 1 + 2.0**-40


class Noise:
    """Discrete Gaussian noise, or discrete Laplace noise where the cost is pure.

    `sensitivity` is the most that one person moves the whole vector of totals: in L2 norm, or in L1
    where the cost is pure. Each `add` costs rho = sensitivity^2 / (2 scale^2) (theorem 14), or
    epsilon = sensitivity / scale (Ghosh, Roughgarden and Sundararajan, 2009).
    """

    def __init__(self, cost: Cost, sensitivity: Fraction | float) -> None:
        if not (cost.amount > 0 and sensitivity > 0):
            raise ValueError("noise needs a cost and a sensitivity above zero")
        self.cost = cost
        self.sensitivity = sensitivity
        self.scale = (
            sensitivity / (float(cost.amount) if cost.pure else math.sqrt(2 * cost.amount)) * _UPWARDS
        )
        if self.scale > _LARGEST_SCALE:
            raise Refusal(BAD_VALUE, "this spend is too small to give an answer", "Raise louver.spend.")

    @property
    def deviation(self) -> float:
        """At least the noise's standard deviation, and close to it unless the scale is under 1."""
        return self.scale * math.sqrt(2) if self.cost.pure else self.scale

    def add(self, totals: Mapping[Cell, int]) -> dict[Cell, int]:
        """Which cells there are, and their order, must not depend on people."""
        drawn = _draw(self.scale, self.cost.pure, len(totals))
        return {cell: total + noise for (cell, total), noise in zip(totals.items(), drawn, strict=True)}

    def tail(self, chance: Fraction | float) -> int:
        """A level of 1 or more that the noise reaches with at most this chance."""
        # In logarithms, as a chance may be too small for a float.
        above, below = Fraction(chance).as_integer_ratio()
        surprise = max(math.log(below) - math.log(above), 0)
        if self.cost.pure:
            level = self.scale * (surprise - math.log1p(math.exp(-1 / self.scale)))
        else:
            level = self.scale * math.sqrt(2 * surprise)  # corollary 17
            if math.log(2) < surprise < 700:
                level = min(level, 1 - self.scale * NormalDist().inv_cdf(float(chance)))  # proposition 25
        return max(math.ceil(level * _UPWARDS), 1)

    def margin(self, coverage: float = 0.95) -> int:
        """The noise is within this much of zero with at least this chance."""
        return self.tail((1 - coverage) / 2) - 1


class Threshold:
    """Releases the keys whose noisy totals reach `level`, where the set of keys depends on people.

    One person counts towards at most `groups` keys, and adds at most `weight` to each; `weights` may
    give that for each number of keys instead. The keys that others have too cost as `Noise` does. Of
    those that are one person's alone, any appears with a chance of at most `cost.delta` (Gopi et al.,
    "Differentially Private Set Union", 2020).
    """

    def __init__(
        self,
        cost: Cost,
        sensitivity: Fraction | float,
        groups: int = 1,
        weight: int = 1,
        weights: Mapping[int, int] | None = None,
    ) -> None:
        if cost.pure or cost.delta <= 0:
            raise ValueError("a threshold needs a delta")
        self.noise = Noise(cost, sensitivity)
        self.weights = weights or {groups: weight}
        self.level = max(most + self.noise.tail(cost.delta / keys) for keys, most in self.weights.items())

    def select(self, totals: Mapping[Cell, int]) -> dict[Cell, int]:
        passed = [(key, total) for key, total in self.noise.add(totals).items() if total >= self.level]
        # The store's order may follow rows that are not released.
        secrets.SystemRandom().shuffle(passed)
        return dict(passed)


def _draw(scale: float, pure: bool, count: int) -> list[int]:
    """Noise around zero, so that a total may be larger than 64 bits."""
    make, domain, metric = _spaces()[pure]
    return list(map(int, make(domain, metric, scale)([0] * count))) if count else []


@cache
def _spaces() -> dict[bool, tuple[Any, Any, Any]]:
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return {
        False: (measurements.make_gaussian, integers, metrics.l2_distance(T="i64")),
        True: (measurements.make_laplace, integers, metrics.l1_distance(T="i64")),
    }
