"""Gateways that add up their totals in secret, each with a share of the noise.

Let there be m parties, a person be at up to k of them, and s be the scale that one party alone would use.
An outsider faces m shares and a sensitivity of k. A curious party can take away its own share and its own
rows, and so faces m - 1 shares and a sensitivity of min(k, m - 1). Gaussian shares have the least scale that
serves against both. Where k = m that is s sqrt(m): each party's noisy subtotal then costs 1 / m by itself,
and the total is as exact as a trusted curator's. Laplace shares do not pool, so each has the scale s k.
"""

import math
from collections.abc import Iterable
from typing import Final, TypeVar

Key = TypeVar("Key")

# From this scale on, a sum of discrete Gaussians is as private as one of their joint variance, but for a term
# under 1e-60 (Kairouz, Liu and Steinke, "The Distributed Discrete Gaussian Mechanism", 2021).
_LEAST_SHARE: Final = 4.0


class Parties:
    """`count` is m and `overlap` is k. Every party must make the same calls, and each waits for the others.

    This class can only forecast their noise. A job that connects them adds `total` and `union`.
    """

    def __init__(self, count: int, overlap: int) -> None:
        self.count, self.overlap = count, overlap
        # Whether the last union brought a key that this party had not given.
        self.adopted = False

    def share(self, scale: float, pure: bool) -> float:
        """The scale of each party's noise, given the one that it would use alone."""
        if pure:
            return scale * self.overlap
        variance = max(
            self.overlap**2 / self.count, min(self.overlap, self.count - 1) ** 2 / (self.count - 1)
        )
        return max(scale * math.sqrt(variance), _LEAST_SHARE)

    def total(self, numbers: Iterable[int], step: object) -> list[int]:
        """The sums of all parties' `numbers`, in 64 bits. It fails unless all give the same `step`."""
        raise NotImplementedError

    def union(self, keys: Iterable[Key]) -> list[Key]:
        """All parties' `keys`, in one order. They must be public by now: texts, numbers or tuples of them."""
        raise NotImplementedError
