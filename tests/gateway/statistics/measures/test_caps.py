"""The choice of a cap, on simulated people with seeded noise: its error, and its margin's coverage."""

import math
from fractions import Fraction

import numpy as np
import pytest

from louver.noise import mechanisms
from louver.noise.accounting import Cost
from louver.statistics.measures.caps import Bands, choose_cap
from louver.statistics.measures.clipping import COVERAGE, GRID, ON_EDGE, edge
from louver.statistics.measures.purse import Purse

COST = Cost(Fraction(1475, 100_000), Fraction(0), pure=False)
RUNS = 200
SHAPES = {
    "uniform": lambda r: r.uniform(1, 100, 20_000),
    "normal": lambda r: r.normal(170, 10, 5000),
    "two humps": lambda r: np.r_[r.normal(12, 2, 18_000), r.normal(950, 50, 2000)],
    "a few far out": lambda r: np.r_[r.uniform(1000, 20_000, 2500), np.full(159, 99_999)],
    "log-normal": lambda r: r.lognormal(3, 1.5, 20_000),
}
# Each person's number of rows, where those with more than two or four hide in the noise.
ROWS = {
    "mostly one row": lambda r: np.repeat([1, 2, 3, 4, 5, 6], [565, 101, 24, 6, 3, 1]),
    "mostly one row, more people": lambda r: np.repeat([1, 2, 3, 4, 5], [4900, 850, 170, 55, 25]),
    "a few rows": lambda r: np.repeat(range(1, 11), [1270, 600, 280, 145, 80, 48, 30, 21, 15, 11]),
    "one row": lambda r: np.ones(5000),
}


@pytest.fixture
def runs(monkeypatch):
    """A function that gives the errors and margins of many noisy sums, with or without the allowance."""
    random = np.random.default_rng(4)
    monkeypatch.setattr(
        mechanisms, "_draw", lambda scale, _, count, __: random.normal(0, scale, count).astype(int).tolist()
    )

    def run(shape, allowance):
        values = (SHAPES | ROWS)[shape](random)
        bands, counts = np.unique(np.ceil(2 * np.log2(values) - ON_EDGE).astype(int), return_counts=True)
        purse, known = Purse(COST), Bands(1, 0, 48, declared=True) if shape in ROWS else Bands(1, -20, 128)
        cap = choose_cap(dict(zip(bands.tolist(), (counts * GRID).tolist(), strict=True)), known, purse)
        noise, limit = mechanisms.Noise(purse.rest(), GRID), edge(cap.band)
        error = np.minimum(values, limit).sum() - values.sum() + limit * noise.add({0: 0})[0] / GRID
        return abs(error), limit * math.hypot(noise.margin(COVERAGE) / GRID, cap.lost * allowance)

    return lambda shape, allowance=True: np.array([run(shape, allowance) for _ in range(RUNS)]).T


@pytest.mark.parametrize("shape", SHAPES | ROWS)
def test_margins_cover_the_truth(runs, shape):
    errors, margins = runs(shape)
    assert np.mean(errors <= margins) >= (0.85 if shape == "log-normal" else 0.93)
    if shape in ("uniform", "normal", "one row"):
        assert np.median(margins) < 1.5 * np.quantile(errors, 0.95)


def test_without_the_allowance_a_heavy_tail_is_not_covered(runs):
    errors, margins = runs("log-normal", allowance=False)
    assert np.mean(errors <= margins) < 0.85


def test_a_purse_gives_no_more_than_it_holds():
    purse = Purse(COST)
    taken = [purse.take(30), *(part.rest() for part in purse.split({"a": 1, "b": 2}).values())]
    assert sum(cost.amount for cost in taken) == COST.amount
    with pytest.raises(ValueError, match="more than is left"):
        purse.take(1)
