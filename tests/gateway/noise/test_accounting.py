import math
from fractions import Fraction

import numpy as np
import pytest
from opendp import combinators, domains, measurements, metrics, mod

from louver.noise.accounting import Cost, epsilon_of, total_of

BUDGETS = [
    (Fraction(epsilon), Fraction(delta))
    for epsilon in ("0.01", "0.5", "3", "10", "1000")
    for delta in ("1e-3", "1e-6", "1e-12")
]


def epsilon_by_opendp(rho, delta):
    mod.enable_features("contrib")
    space = domains.atom_domain(T="f64", nan=False), metrics.absolute_distance(T="f64")
    gaussian = measurements.make_gaussian(*space, 1 / math.sqrt(2 * rho))
    return combinators.make_zCDP_to_approxDP(gaussian).map(1.0).epsilon(float(delta))


def true_delta(rho, epsilon):
    """Of the continuous Gaussian mechanism that costs rho (Balle and Wang, 2018)."""
    mu = math.sqrt(2 * rho)
    above, below = (math.erfc((epsilon / mu + sign * mu / 2) / math.sqrt(2)) / 2 for sign in (-1, 1))
    return above - np.exp(epsilon + np.log(below)) if below else above


@pytest.mark.parametrize(("epsilon", "delta"), BUDGETS)
def test_the_conversion_agrees_with_opendp(epsilon, delta):
    total = total_of(epsilon, delta)
    assert total.delta == delta / 2
    for rho in (total.amount, total.amount / 7):
        assert epsilon_of(rho, delta / 2) == pytest.approx(epsilon_by_opendp(rho, delta / 2), 1e-6, 1e-9)


@pytest.mark.parametrize(("epsilon", "delta"), BUDGETS)
def test_a_whole_budget_stays_within_its_epsilon_and_wastes_none(epsilon, delta):
    total = total_of(epsilon, delta)
    assert epsilon * (1 - Fraction(1, 10**9)) < epsilon_of(total.amount, total.delta) <= epsilon
    assert true_delta(total.amount, float(epsilon)) <= delta / 2
    assert true_delta(total.amount * 2, float(epsilon)) > delta / 2


def test_ten_and_a_millionth_allow_295_answers_with_noise_of_ten():
    assert total_of(Fraction(10), Fraction(1, 10**6)).amount // Fraction(1, 2 * 10**2) == 295


@pytest.mark.parametrize("epsilon", ["1e-12", "1e12"])
@pytest.mark.parametrize("delta", ["1e-400", "0.999"])
def test_extreme_budgets_are_sound(epsilon, delta):
    total = total_of(Fraction(epsilon), Fraction(delta))
    assert total.amount > 0
    assert epsilon_of(total.amount, total.delta) <= Fraction(epsilon)


def test_with_no_delta_epsilons_add():
    assert total_of(Fraction(3), Fraction(0)) == Cost(Fraction(3), Fraction(0), pure=True)


def test_shares_in_floats_never_overspend():
    cost = Cost(Fraction(1), Fraction(0), pure=False)
    assert sum(Fraction(0.1) for _ in range(10)) > 1
    assert sum(cost.share(0.1).amount for _ in range(10)) <= 1
    assert cost.share(Fraction(1, 3)).amount * 3 == 1


@pytest.mark.parametrize("part", [0, -0.1, 1.1, math.nan])
def test_a_share_is_a_part_of_the_whole(part):
    with pytest.raises(ValueError):
        Cost(Fraction(1), Fraction(0), pure=False).share(part)
