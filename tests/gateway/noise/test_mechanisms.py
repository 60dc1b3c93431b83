"""The samplers cannot be seeded, so each statistical test fails by chance less than once in 10^9 runs."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest

from louver.errors import Refusal
from louver.noise import mechanisms, sampling
from louver.noise.accounting import Cost
from louver.noise.mechanisms import Noise, Threshold

DRAWS = 10_000
BY_CHANCE = 1e-9
GAUSSIAN = Cost(Fraction(1, 50), Fraction(1, 20), pure=False)
LAPLACE = Cost(Fraction(1, 4), Fraction(0), pure=True)
BOTH = pytest.mark.parametrize("cost", [GAUSSIAN, LAPLACE], ids=["gaussian", "laplace"])
EITHER_WAY = pytest.mark.parametrize("sensitivity", [3, 17_000], ids=["drawn", "from the reserve"])


def distribution(cost, sensitivity):
    """The integers that matter and their chances, straight from the definitions."""
    scale = sensitivity / (float(cost.amount) if cost.pure else math.sqrt(2 * cost.amount))
    support = np.arange(-int(60 * scale) - 5, int(60 * scale) + 6)
    weights = np.exp(-np.abs(support) / scale if cost.pure else -(support**2) / (2 * scale**2))
    return support, weights / weights.sum()


def has_its_distribution(cost, sensitivity):
    """By the Dvoretzky-Kiefer-Wolfowitz inequality."""
    drawn = np.sort(list(Noise(cost, sensitivity).add(dict.fromkeys(range(DRAWS), 100)).values())) - 100
    support, chances = distribution(cost, sensitivity)
    gap = np.abs(np.searchsorted(drawn, support, side="right") / len(drawn) - chances.cumsum()).max()
    return gap < math.sqrt(math.log(2 / BY_CHANCE) / (2 * len(drawn)))


def plant(monkeypatch, bug):
    draw = mechanisms._draw
    monkeypatch.setattr(mechanisms, "_draw", lambda *arguments: bug(draw, *arguments))


@BOTH
@EITHER_WAY
def test_noise_has_the_distribution_that_its_cost_pays_for(cost, sensitivity):
    assert has_its_distribution(cost, sensitivity)


BUGS = {
    "scale 30% low": lambda draw, scale, *rest: draw(scale * 0.7, *rest),
    "one draw for all cells": lambda draw, scale, pure, count, joint: draw(scale, pure, 1, joint) * count,
    "never negative": lambda draw, *arguments: [abs(noise) for noise in draw(*arguments)],
}


@BOTH
@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
@EITHER_WAY
def test_a_wrong_distribution_is_caught(monkeypatch, cost, sensitivity, bug):
    plant(monkeypatch, bug)
    assert not has_its_distribution(cost, sensitivity)


@BOTH
@pytest.mark.parametrize("sensitivity", [1, 7, 2**40 + 1])
def test_opendp_prices_the_noise_at_no_more_than_its_cost(cost, sensitivity):
    make, domain, metric = sampling.spaces()[cost.pure]
    price = make(domain, metric, Noise(cost, sensitivity).scale).map(sensitivity)
    assert cost.amount * Fraction(999_999, 10**6) < price <= cost.amount


@BOTH
def test_large_totals_and_scales_neither_saturate_nor_lose_their_low_bits(cost):
    noisy = Noise(cost, 2**50).add(dict.fromkeys(range(200), 2**80)).values()
    assert 2**51 < max(abs(total - 2**80) for total in noisy) < 2**60
    assert {total % 4 for total in noisy} == {0, 1, 2, 3}
    with pytest.raises(Refusal, match="too small"):
        Noise(cost, 2**60)


def test_seeding_python_and_numpy_does_not_seed_the_noise():
    def seeded():
        random.seed(1)
        np.random.seed(1)
        return Noise(GAUSSIAN, 10**12).add({"cell": 0})

    assert seeded() != seeded()


@BOTH
@pytest.mark.parametrize("sensitivity", [0.02, 0.2, 1, 40])
@pytest.mark.parametrize("chance", [0.4, 0.025, 1e-4, 1e-12])
def test_tails_are_sound_and_within_one_of_the_least(cost, sensitivity, chance):
    support, chances = distribution(cost, sensitivity)
    level = Noise(cost, sensitivity).tail(chance)
    assert chances[support >= level].sum() <= chance
    assert level <= 2 or chances[support >= level - 2].sum() > chance


def test_a_tail_too_small_for_a_float_is_still_bounded():
    assert Noise(GAUSSIAN, 1).tail(Fraction(1, 10**400)) == math.ceil(5 * math.sqrt(800 * math.log(10)))


@BOTH
def test_margins_cover(cost):
    support, chances = distribution(cost, 10)
    assert 0.95 <= chances[abs(support) <= Noise(cost, 10).margin()].sum() < 0.955


def hides_lone_people(threshold):
    """Each person alone has 4 keys, and adds 10 to each. By Hoeffding's inequality."""
    people = DRAWS // 4
    passed = threshold.select({(person, key): 10 for person in range(people) for key in range(4)})
    exposed = len({person for person, _ in passed}) / people
    return exposed < GAUSSIAN.delta + math.sqrt(math.log(1 / BY_CHANCE) / (2 * people))


def test_a_threshold_hides_the_keys_of_one_person():
    assert hides_lone_people(Threshold(GAUSSIAN, 20, groups=4, weight=10))


def test_a_threshold_that_forgets_how_many_keys_a_person_has_is_caught():
    assert not hides_lone_people(Threshold(GAUSSIAN, 20, groups=1, weight=10))


def test_a_threshold_allows_for_every_number_of_keys():
    cost = Cost(Fraction(50), Fraction(1, 10**8), pure=False)
    weights = {keys: math.floor(100 / math.sqrt(keys)) for keys in range(1, 30)}
    level = Threshold(cost, 100, weights=weights).level
    support, chances = distribution(cost, 100)
    worst = max(keys * chances[support >= level - most].sum() for keys, most in weights.items())
    assert cost.delta / 4 < worst <= cost.delta


def test_large_groups_pass_in_an_order_of_their_own():
    keys = list(Threshold(GAUSSIAN, 1).select(dict.fromkeys(range(50), 1000)))
    assert keys != sorted(keys) == list(range(50))


def test_there_is_no_noiseless_noise_and_no_pure_threshold():
    for make in (
        lambda: Noise(GAUSSIAN, 0),
        lambda: Noise(GAUSSIAN, math.nan),
        lambda: Noise(Cost(Fraction(0), Fraction(0), pure=True), 1),
        lambda: Threshold(LAPLACE, 1),
    ):
        with pytest.raises(ValueError):
            make()
