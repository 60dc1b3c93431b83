"""Training against the proof of its privacy, against an accountant, and as a black box. Each has its twin."""

import math
from fractions import Fraction

import dp_accounting
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec.structs import replace
from scipy.stats import beta

from louver.noise import mechanisms
from louver.noise.accounting import total_of
from louver.noise.curator import Curator
from louver.statistics.examples.features import Examples, Feature
from louver.training import fitting, preparing, sums, targets
from louver.training.layers import starting, with_ones
from louver.training.losses import Loss
from louver.training.recipes import Recipe
from louver_connectors.types import TEXT
from testbed import planted
from testbed.learning import borrowers
from testbed.neighbours import Leak, intercepted, moved

PEOPLE = borrowers(1500)
# One person with many rows, far from everyone, and with labels of their own.
ODD = pd.DataFrame(
    {
        "id": 10**6,
        "age": [10**9, 200, -50] * 100,
        "income": [1e29, np.inf, np.nan, -1e6] * 75,
        "job": ["spy", "pilot"] * 150,
        "limit": 1e25,
        "outcome": ["lost"] * 299 + ["fled"],
    }
)
RECIPES = {
    "logistic": {"epochs": 4},
    "pca": {"epochs": 4, "pca": 2},
    "linear": {"method": "linear", "target": "limit", "epochs": 4},
    "batches": {"method": "network", "epochs": 2, "batches": 3},
    "hardened": {"method": "network", "epochs": 3, "trades": 2, "beta": 10, "smoothing": 1, "scaled": True},
    "pate": {"method": "pate", "teachers": 300},
    "classes": {"method": "pate", "target": "job", "teachers": 300},
}


def rows_count_as_people(monkeypatch):
    rows = fitting._rows
    monkeypatch.setattr(fitting, "_rows", lambda *given: rows(*given)._replace(weights=given[2].known * 1.0))


def no_clipping(monkeypatch):
    monkeypatch.setattr(sums, "norms", lambda parts, pure: np.zeros(parts[0][0].shape[1]))


def every_row_is_surveyed(monkeypatch):
    monkeypatch.setattr(Examples, "one_each", lambda self, usable: np.flatnonzero(usable))


def rows_are_dealt_apart(monkeypatch):
    dealt = sums.Rows.dealt
    monkeypatch.setattr(
        sums.Rows,
        "dealt",
        lambda self, hands: dealt(self._replace(people=np.arange(len(self.people))), hands),
    )


def free_bounds(monkeypatch):
    learn = preparing.learn_spreads

    def exact(curator, features, columns, share):
        spreads = learn(curator, features, columns, share)
        return [s._replace(high=float(np.nanmax(c))) for s, c in zip(spreads, columns, strict=True)]

    monkeypatch.setattr(preparing, "learn_spreads", exact)


def free_count(monkeypatch):
    monkeypatch.setattr(targets, "_count", lambda curator, people: people)


def little_noise(monkeypatch):
    draw = mechanisms._draw
    monkeypatch.setattr(mechanisms, "_draw", lambda scale, *rest: draw(scale / 50, *rest))


def _recorded(gateway, asked, earlier=()):
    """The model, and what went through each mechanism. With `earlier`, their outputs are given again."""
    releases = []

    def output(place, totals, draw):
        fits = place < len(earlier) and (earlier[place].weights or len(totals) == len(earlier[place].totals))
        return dict(earlier[place].output) if fits else draw()

    with intercepted(releases, output):
        return gateway.train(**asked), releases


def _audit(trainer, monkeypatch, asked, delta):
    """The part of the charge that the odd person's presence used. Raises `Leak` if the proof does not hold."""
    fresh = np.random.default_rng
    # The odd person comes last, so with this everyone else has the same draws in both runs.
    monkeypatch.setattr(np.random, "default_rng", lambda seed=1: fresh(seed))
    model, first = _recorded(trainer(PEOPLE, epsilon=8, delta=delta), asked)
    other, second = _recorded(trainer(pd.concat([PEOPLE, ODD]), epsilon=8, delta=delta), asked, first)
    total = total_of(Fraction(8), Fraction(delta))
    used = sum(
        moved(one, two) ** (2 if delta else 1) * one.noise.cost.amount
        for one, two in zip(first, second, strict=False)
    )
    if len(first) != len(second) or model != replace(
        other, card=replace(other.card, trained=model.card.trained)
    ):
        raise Leak("the same noisy sums gave two models")
    if used > total.amount or sum(r.noise.cost.delta for r in first if r.weights) > total.delta:
        raise Leak("the person lost more than was charged")
    if "batches" not in asked and sum(r.noise.cost.amount for r in first) > total.amount:
        raise Leak("the mechanisms cost more than was charged")
    return used / total.amount


@pytest.mark.usefixtures("seeded")
@pytest.mark.parametrize("delta", [1e-6, 0])
@pytest.mark.parametrize("name", RECIPES)
def test_one_person_moves_no_sum_past_its_sensitivity(trainer, monkeypatch, name, delta):
    assert 0.03 < _audit(trainer, monkeypatch, RECIPES[name], delta) <= 1


@pytest.mark.usefixtures("seeded")
@pytest.mark.parametrize(
    ("bug", "name"),
    [
        (rows_count_as_people, "logistic"),
        (no_clipping, "linear"),
        (every_row_is_surveyed, "logistic"),
        (rows_are_dealt_apart, "pate"),
        (free_bounds, "logistic"),
        (free_count, "logistic"),
    ],
)
def test_the_comparison_catches_planted_bugs(trainer, monkeypatch, bug, name):
    bug(monkeypatch)
    with pytest.raises(Leak):
        _audit(trainer, monkeypatch, RECIPES[name], 1e-6)


@pytest.mark.parametrize("pure", [False, True])
@pytest.mark.parametrize("views", [1, 2])
def test_a_row_adds_at_most_its_weight_of_the_grid(pure, views):
    random, used = np.random.default_rng(0), []
    for _ in range(300):
        size, weight = 10.0 ** random.uniform(-2, 2), 10.0 ** -random.integers(0, 7)
        parts = []
        for entering, leaving in ((5, 3), (4, 2)):
            inputs = sums.as_inputs(
                random.normal(size=(1, 1, entering)) * size + random.normal(size=(views, 1, entering)) / 99
            )
            # Two views that all but cancel.
            slopes = sums.as_slopes(
                random.normal(size=(1, 1, leaving)) * size * np.array([1, -1.001])[:views, None, None]
            )
            parts.append((inputs, slopes))
        total = sums.clipped(
            parts, np.array([weight]), 10.0 ** random.uniform(-3, 1), pure, random.choice([0, 0.2])
        )
        used.append(np.linalg.norm(total, 1 if pure else 2) / weight / sums.SENSITIVITY)
    assert max(used) <= 1
    assert max(used) > (0.15 if pure and views == 2 else 0.99)


def test_sums_do_not_depend_on_the_order_of_rows():
    random = np.random.default_rng(0)
    inputs, wanted = (
        with_ones(sums.as_inputs(random.normal(size=(999, 37)))),
        random.integers(2, size=(999, 1)),
    )
    layers = starting([37, 19, 1])

    def total(rows):
        return sums.clipped(
            Loss(True).parts(layers, inputs[rows], wanted[rows]), np.full(len(rows), 1 / 3), 1, False
        )

    assert (total(np.arange(999)) == sum(map(total, np.array_split(random.permutation(999), 61)))).all()


def _accounted(releases, batches, delta):
    """Epsilon by Google's accountants, of Gaussian mechanisms with the noise that was really asked for."""
    rounds = [release for release in releases if release.noise.cost == releases[-1].noise.cost]
    counted = releases[: -len(rounds)] + rounds[::batches]
    multiplier = sum((r.noise.sensitivity / r.noise.scale) ** 2 for r in counted) ** -0.5
    events = [dp_accounting.GaussianDpEvent(r.noise.scale / r.noise.sensitivity) for r in counted]
    orders = np.arange(1.5, 200, 0.1)
    renyi = dp_accounting.rdp.RdpAccountant(orders).compose(dp_accounting.ComposedDpEvent(events))
    return renyi.get_epsilon(delta), dp_accounting.get_epsilon_gaussian(multiplier, delta)


@pytest.mark.usefixtures("seeded")
@pytest.mark.parametrize("batches", [1, 4])
def test_dp_sgd_costs_what_dp_accounting_says(trainer, monkeypatch, batches):
    asked = {"method": "network", "epochs": 6, "batches": batches, "spend": 3}
    model, releases = _recorded(trainer(PEOPLE, epsilon=4, queries=10), asked)
    renyi, exact = _accounted(releases, batches, 5e-7)
    assert model.card.privacy.epsilon == pytest.approx(renyi, rel=1e-3)
    assert exact < model.card.privacy.epsilon < 1.1 * exact
    assert model.card.privacy.delta == pytest.approx(5e-7 + 0.3 * 5e-7)

    take = Curator.take
    monkeypatch.setattr(
        Curator, "take", lambda *given: replace(cost := take(*given), amount=cost.amount * Fraction(11, 10))
    )
    model, releases = _recorded(trainer(PEOPLE, epsilon=4, queries=10), asked)
    assert _accounted(releases, batches, 5e-7)[0] > 1.03 * model.card.privacy.epsilon


@pytest.mark.parametrize("delta", [Fraction(1, 10**6), Fraction(0)])
def test_a_round_has_the_noise_that_its_cost_calls_for(monkeypatch, delta):
    cost = total_of(Fraction(1), delta)
    expected = 3 * (math.sqrt(2) / (cost.amount / 4) if cost.pure else (2 * cost.amount / 4) ** -0.5)

    def ratio():
        return sums.release(Curator(cost), [], [(100, 100)], 3, 0.25).sums[0].std() / expected

    assert 0.92 < ratio() < 1.08
    planted.half_the_noise(monkeypatch)
    assert ratio() < 0.92


def _epsilon_seen():
    """A lower bound on epsilon, wrong once in a million, from how well models betray one person."""
    # Enough that the weaker planted bug, at 2.3 give or take 0.2, is not missed by chance.
    runs = 300
    target = Feature("outcome", TEXT, "label", ("a", "b"), None, True)
    feature = Feature("job", TEXT, "label", ("clerk", "spy"), None, True)

    def spy_weight(rows):
        jobs, outcomes = ["clerk"] * 200 + ["spy"] * rows, ["a", "b"] * 100 + ["b"] * rows
        labels = {
            "job": pa.array(jobs).dictionary_encode(),
            "outcome": pa.array(outcomes).dictionary_encode(),
        }
        examples = Examples(np.minimum(np.arange(200 + rows), 200), {}, labels)
        curator = Curator(total_of(Fraction(1), Fraction(1, 10**6)))
        fitted = fitting.fit(
            curator, Recipe("logistic", "loans", "outcome", epochs=1), target, [feature], examples
        )
        return fitted.layers[0][1, 0]

    without, within = (np.array([spy_weight(rows) for _ in range(runs + 20)]) for rows in (0, 100))
    level = (np.median(without[:20]) + np.median(within[:20])) / 2
    true, false = (within[20:] > level).sum(), (without[20:] > level).sum()
    return math.log(
        beta.ppf(5e-7, max(true, 1), runs - true + 1) / beta.ppf(1 - 5e-7, false + 1, max(runs - false, 1))
    )


def test_models_betray_a_person_no_more_than_epsilon_allows():
    assert _epsilon_seen() < 1


@pytest.mark.parametrize("bug", [rows_count_as_people, little_noise])
def test_that_attack_catches_planted_bugs(monkeypatch, bug):
    bug(monkeypatch)
    assert _epsilon_seen() > 1
