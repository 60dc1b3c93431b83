"""The only ways by which a number that depends on people leaves the gateway.

Totals are integers and so is the noise, which OpenDP samples exactly, so no floating-point artefact
tells two totals apart. Scales are rounded up. Bounds on tails are from Canonne, Kamath and Steinke,
"The Discrete Gaussian for Differential Privacy" (2020).
"""

import math
import secrets
from collections.abc import Hashable, Mapping
from contextlib import suppress
from fractions import Fraction
from statistics import NormalDist
from typing import Final, TypeVar

import numpy as np
from numpy.typing import NDArray

from louver.errors import BAD_VALUE, Refusal
from louver.noise import sampling
from louver.noise.accounting import Cost

Cell = TypeVar("Cell", bound=Hashable)
Integers = NDArray[np.int64]

# Covers the rounding of a few floating-point steps, many times over.
_UPWARDS: Final = 1 + 2.0**-40
# `PureThreshold` invents a text once in this many times, and gives that this part of its cost.
_RARITY: Final = 2**12
_FOR_INVENTING: Final = Fraction(1, 256)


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
        # The scale of this gateway's own draws, which is less where several parties each add some.
        self.share = self.scale
        if cost.parties:
            self.share = cost.parties.share(self.scale, cost.pure)
            self.scale = self.share * math.sqrt(cost.parties.count)
        else:
            self.scale = sampling.taken_scale(self.share)
        if self.scale > sampling.LARGEST_SCALE:
            raise Refusal(BAD_VALUE, "this spend is too small to give an answer", "Raise louver.spend.")

    @property
    def deviation(self) -> float:
        """At least the noise's standard deviation, and close to it unless the scale is under 1."""
        return self.scale * math.sqrt(2) if self.cost.pure else self.scale

    def add(self, totals: Mapping[Cell, int]) -> dict[Cell, int]:
        """Which cells there are, and their order, must not depend on people."""
        drawn = _draw(self.share, self.cost.pure, len(totals), bool(self.cost.parties))
        noisy = [total + noise for total, noise in zip(totals.values(), drawn, strict=True)]
        if self.cost.parties:
            noisy = self.cost.parties.total(noisy, self.cost.amount)
        return dict(zip(totals, noisy, strict=True))

    def add_to(self, totals: Integers) -> Integers:
        """The same for an array, whose totals are within 2^62."""
        noisy = self.add(dict(enumerate(totals.ravel().tolist())))
        return np.fromiter(noisy.values(), np.int64).reshape(totals.shape)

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
        self._parties, cost = cost.parties, _alone(cost)
        self.noise = Noise(cost, sensitivity)
        self.weights = weights or {groups: weight}
        self.level = max(most + self.noise.tail(cost.delta / keys) for keys, most in self.weights.items())

    def select(self, totals: Mapping[Cell, int]) -> dict[Cell, int]:
        passed = [(key, total) for key, total in self.noise.add(totals).items() if total >= self.level]
        # The store's order may follow rows that are not released.
        secrets.SystemRandom().shuffle(passed)
        if self._parties:
            return dict.fromkeys(self._parties.union(key for key, _ in passed), self.level)
        return dict(passed)


class PureThreshold:
    """Releases common texts with no delta. One person adds 1 to at most `groups` of them.

    A text that is one person's alone can pass any threshold, so it must be able to appear without that
    person too: now and then, texts of random bytes are invented. A given one, of n bytes, is invented
    with a chance of 257^-(n + 1) / _RARITY, and its level is so high that passing alone is rarer still
    by the factor `slack`. Each of a person's texts then costs at most `slack`, or as `Noise` does if
    others have it too. The idea is that of sparse histograms over a huge domain (Balcer and Vadhan,
    "Differential Privacy on Finite Computers", 2019).
    """

    def __init__(self, cost: Cost, groups: int = 1) -> None:
        if not cost.pure:
            raise ValueError("this threshold is for pure costs")
        self._parties, cost = cost.parties, _alone(cost)
        self.noise = Noise(cost.share(1 - _FOR_INVENTING), groups)
        self._slack = min(cost.amount * _FOR_INVENTING / groups, Fraction(1))

    def level(self, length: int) -> int:
        """It allows for a caller that leaves out totals of 1, so that a text comes into view at 2."""
        surprise = (length + 1) * math.log(257) + math.log(2 * _RARITY / self._slack)
        return 2 + math.ceil(self.noise.scale * surprise * _UPWARDS)

    def select(self, totals: Mapping[tuple[int, str], int], lists: int) -> dict[tuple[int, str], int]:
        """A key is the number of one of `lists` lists, and a text."""
        noisy = self.noise.add(totals).items()
        passed = [(key, total) for key, total in noisy if total >= self.level(len(key[1].encode()))]
        for number in range(lists):
            while not secrets.randbelow(_RARITY):
                invented = bytes(iter(lambda: secrets.randbelow(257), 256))
                with suppress(UnicodeDecodeError):
                    total = self.level(len(invented)) + abs(self.noise.add({0: 0})[0])
                    passed.append(((number, invented.decode()), total))
        found = dict(sorted(passed))
        return dict.fromkeys(self._parties.union(found), self.level(0)) if self._parties else found


def _alone(cost: Cost) -> Cost:
    """No key may leave a party before it has passed, so each party tests its own totals."""
    overlap = cost.parties.overlap if cost.parties else 1
    return Cost(cost.amount / overlap, cost.delta / overlap, cost.pure)


def choose(scores: Integers, cost: Cost, sensitivity: int) -> int:
    """The position of a high score, where one person moves each score by at most `sensitivity`.

    This is the exponential mechanism, at rho = (sensitivity / scale)^2 / 2 (Cesar and Rogers, 2021), or
    permute-and-flip, at epsilon = 2 sensitivity / scale (McKenna and Sheldon, 2020).
    """
    # This waits for any thread that is importing OpenDP, whose modules import each other.
    _, integers, _ = sampling.spaces()[cost.pure]
    from opendp import measurements, measures, metrics

    if cost.parties:
        raise ValueError("scores cannot be compared across parties")
    scale = Noise(cost, sensitivity).scale * (2 if cost.pure else 1)
    measure = measures.max_divergence() if cost.pure else measures.zero_concentrated_divergence()
    best = measurements.make_noisy_max(integers, metrics.linf_distance(T="i64"), measure, scale)
    if best.map(sensitivity) > cost.amount:
        raise ValueError("the choice would cost more than was paid")
    return int(best(np.ascontiguousarray(scores, np.int64)))


def _draw(scale: float, pure: bool, count: int, joint: bool) -> list[int]:
    """Parties' shares are known to pool only if each is a discrete Gaussian itself."""
    return (sampling.drawn if joint else sampling.taken)(scale, pure, count)
