"""A curator never overspends, and shows no label that few people have."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest

from louver.noise import mechanisms
from louver.noise.accounting import Cost
from louver.noise.curator import Curator
from louver.noise.mechanisms import PureThreshold, choose

GAUSSIAN, PURE = Cost(Fraction(1, 8), Fraction(1, 10**9), False), Cost(Fraction(1), Fraction(0), True)


def test_shares_never_add_up_to_more_than_the_cost():
    curator = Curator(GAUSSIAN)
    costs = [curator.take(0.1), *(curator.take(share) for share in [curator.left / 7] * 7)]
    assert GAUSSIAN.amount * 0.999 < sum(cost.amount for cost in costs) <= GAUSSIAN.amount
    assert sum(cost.delta for cost in costs) <= GAUSSIAN.delta
    with pytest.raises(ValueError, match="more than is left"):
        curator.add(np.zeros(1, np.int64), 1e-6, 1)


@pytest.mark.parametrize("cost", [GAUSSIAN, PURE])
def test_only_common_labels_are_selected(monkeypatch, cost):
    monkeypatch.setattr(mechanisms, "_RARITY", 2**40)
    lists = [{"z": 900, "common": 800} | {f"rare{n}": 2 for n in range(1000)}, {"alone": 1}]
    first, second = Curator(cost).select(lists, 1.0)
    assert (list(first), second) == (["common", "z"], {})


@pytest.mark.parametrize("length", [0, 5, 3000])
def test_a_text_passes_alone_far_more_seldom_than_it_is_invented(length):
    threshold = PureThreshold(PURE, groups=3)
    # Laplace noise lifts a total of 2 to the level with less than this chance.
    passing = -(threshold.level(length) - 2) / threshold.noise.scale
    invented = -(length + 1) * math.log(257) - math.log(mechanisms._RARITY)
    assert 3 * math.exp(passing - invented) + 3 / threshold.noise.scale <= PURE.amount


def test_texts_are_invented(monkeypatch):
    symbols = iter([0, ord("o"), ord("k"), 256, 0, 0xFF, 256, 1])
    monkeypatch.setattr(mechanisms.secrets, "randbelow", lambda _: next(symbols))
    threshold = PureThreshold(PURE)
    [(key, total)] = threshold.select({}, 1).items()
    assert key == (0, "ok") and total >= threshold.level(2)


@pytest.mark.parametrize(("cost", "expected"), [(GAUSSIAN, 1 / (1 + math.e)), (PURE, math.exp(-1) / 2)])
def test_a_choice_follows_its_mechanism(cost, expected):
    def chosen(sensitivity):
        return Counter(choose(np.array([0, 20]), cost, sensitivity) for _ in range(1000))[0] / 1000

    assert abs(chosen(10) - expected) < 0.075
    # The twin: a third of the noise.
    assert abs(chosen(3) - expected) > 0.075
