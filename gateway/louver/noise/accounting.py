"""Privacy costs as exact numbers, and their conversion to and from (epsilon, delta).

Costs are in approximate zCDP (Bun and Steinke, 2016), or in pure epsilon. Both add up, also when each
query and its cost are chosen after the last answer (Whitehouse, Ramdas, Rogers and Wu, 2023).

The conversion is that of Canonne, Kamath and Steinke (2020, corollary 13): for every order a > 1,
rho-zCDP gives (a * rho + offset(a), delta)-DP. Any order is sound, so the best is sought in floating
point, and only the offset at that order needs rounding against us.
"""

import math
from collections.abc import Callable
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import lru_cache
from typing import Final

from msgspec import Struct

from louver.noise.parties import Parties

_DIGITS: Final = 80
_ROUNDING: Final = Fraction(1, 10**40)


class Cost(Struct, frozen=True):
    """`amount` is rho, or epsilon if `pure`. `delta` is what a threshold may spend.

    With `parties`, what is released is the sum of all their totals.
    """

    amount: Fraction
    delta: Fraction
    pure: bool
    parties: Parties | None = None

    def share(self, part: Fraction | float) -> "Cost":
        """A part of the amount, with all of the delta. Floats that add up to 1 never overspend."""
        exact = Fraction(part) * (1 - Fraction(1, 2**40)) if isinstance(part, float) else part
        if not 0 < exact <= 1:
            raise ValueError("a share is more than 0 and at most 1")
        return Cost(self.amount * exact, self.delta, self.pure, self.parties)


class Remainder:
    """Hands out parts of a cost, and never more than the whole.

    How much a step takes may depend on earlier noisy values: the parts add up all the same.
    """

    def __init__(self, cost: Cost) -> None:
        self.cost = cost
        self.left = Fraction(1)

    def take(self, part: Fraction) -> Cost:
        """That part of the amount, with all of the delta."""
        if part > self.left:
            raise ValueError("a step asked for more than is left")
        taken = self.cost.share(part)
        self.left -= part
        return taken


@lru_cache(maxsize=256)
def total_of(epsilon: Fraction, delta: Fraction) -> Cost:
    """All that may be spent within (epsilon, delta). Half of delta is kept for thresholds."""
    if not delta:
        return Cost(epsilon, Fraction(0), pure=True)
    slack = delta / 2
    order = _best_order(lambda order, offset: (offset - float(epsilon)) / order, slack)
    rho = (epsilon - _offset(order, slack)) / order
    if rho <= 0:
        raise ValueError("epsilon is too small to spend")
    # Twelve digits keep the ledger's fractions short.
    unit = Fraction(10) ** (math.floor(math.log10(rho)) - 11)
    return Cost(rho // unit * unit, slack, pure=False)


@lru_cache(maxsize=256)
def epsilon_of(rho: Fraction, slack: Fraction) -> Fraction:
    """The least epsilon for which rho-zCDP is known to give (epsilon, slack)-DP."""
    if not rho:
        return Fraction(0)
    near = float(rho)
    order = _best_order(lambda order, offset: order * near + offset, slack)
    return max(order * rho + _offset(order, slack), Fraction(0))


def _best_order(loss: Callable[[float, float], float], slack: Fraction) -> Fraction:
    """A golden-section search over log(order - 1), along which both losses have one minimum."""
    surprise = math.log(slack.denominator) - math.log(slack.numerator)

    def at(exponent: float) -> float:
        excess = math.exp(exponent)
        return loss(1 + excess, (surprise - math.log1p(excess)) / excess - math.log1p(1 / excess))

    low, high = -25.0, 45.0
    for _ in range(40):
        step = (high - low) * 0.618
        low, high = (low, low + step) if at(high - step) < at(low + step) else (high - step, high)
    return 1 + Fraction(math.exp(low))


def _offset(order: Fraction, slack: Fraction) -> Fraction:
    """At least (log(1 / slack) - log(order)) / (order - 1) + log(1 - 1 / order)."""
    return (-_log(slack) - _log(order)) / (order - 1) + _log(1 - 1 / order) + _ROUNDING


def _log(number: Fraction) -> Fraction:
    with localcontext(prec=_DIGITS):
        return Fraction((Decimal(number.numerator) / number.denominator).ln())
