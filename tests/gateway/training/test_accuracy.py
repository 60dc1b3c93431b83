"""Each method learns what there is to learn, with no bound or label given."""

import numpy as np
import pandas as pd
import pytest

from louver.training.layers import forward, log_chances, starting, wanted, with_ones
from louver.training.losses import Loss, _divergence_slopes
from louver.training.shadows import Shadows
from testbed.learning import JOBS, accuracy, borrowers

pytestmark = pytest.mark.usefixtures("seeded")

FEATURES = ("age", "income", "job")
TRAINING, UNSEEN = borrowers(10_000), borrowers(4000, seed=1)
MERIT = (UNSEEN.income - 50_000) / 4500 - (UNSEEN.age - 45) / 6 + 2.5 * (UNSEEN.job.map(JOBS.index) - 1)
BEST = np.mean((MERIT > 0.5) == (UNSEEN.outcome == "repaid"))


@pytest.mark.parametrize(
    ("method", "delta", "gap"),
    [
        ("logistic", 1e-6, 0.005),
        ("logistic", 0, 0.01),
        ("network", 1e-6, 0.01),
        ("network", 0, 0.05),
        ("pate", 1e-6, 0.02),
        ("pate", 0, 0.05),
    ],
)
def test_classifiers_come_near_the_best_rule(trainer, method, delta, gap):
    model = trainer(TRAINING, epsilon=2, delta=delta).train(method, features=FEATURES)
    assert model.classes == ("lost", "repaid")
    assert model.encoding.columns[2].labels == JOBS
    assert accuracy(model, UNSEEN) > BEST - gap


@pytest.mark.parametrize(
    ("method", "delta", "most"), [("linear", 1e-6, 105), ("linear", 0, 150), ("network", 1e-6, 150)]
)
def test_regressions_come_near_the_noise_in_the_data(trainer, method, delta, most):
    gateway = trainer(TRAINING, epsilon=2, delta=delta)
    model = gateway.train(method, "limit", features=FEATURES, regression=method == "network")
    errors = model.scores(model.encoding.encode(UNSEEN))[:, 0] - UNSEEN["limit"]
    assert np.sqrt(np.mean(errors**2)) < most < UNSEEN["limit"].std() / 5


def test_accuracy_rises_with_epsilon(trainer):
    declared = {"outcome": {"tag": "public", "values": ["lost", "repaid"]}}
    means = [
        np.mean(
            [
                accuracy(trainer(TRAINING[:4000], declared, epsilon=e).train(features=FEATURES), UNSEEN)
                for _ in range(2)
            ]
        )
        for e in (0.01, 0.1, 10)
    ]
    assert means[0] + 0.05 < means[1] < means[2]
    assert means[2] > BEST - 0.01


@pytest.mark.parametrize("method", ["logistic", "network", "pate"])
def test_several_classes(trainer, method):
    model = trainer(TRAINING, epsilon=5).train(method, "job", features=("age", "income", "limit"))
    assert model.classes == JOBS
    assert accuracy(model, UNSEEN) > (0.75 if method == "pate" else 0.98)


def test_only_a_network_learns_a_product(trainer):
    table = TRAINING.assign(outcome=np.where((TRAINING.age > 45) == (TRAINING.income > 50_000), "a", "b"))
    gateway = trainer(table, epsilon=4, queries=2)
    assert accuracy(gateway.train("network", features=FEATURES[:2], hidden=(16, 8)), table) > 0.93
    assert accuracy(gateway.train(features=FEATURES[:2]), table) < 0.6


def test_pca_keeps_the_direction_that_columns_share(trainer):
    random = np.random.default_rng(2)
    shared = random.normal(size=5000)
    columns = {f"x{n}": (shared + random.normal(size=5000)) * 100.0**n + 7 * n for n in range(5)}
    table = pd.DataFrame({"id": range(5000), **columns, "outcome": np.where(shared > 0, "a", "b")})
    model = trainer(table, epsilon=2).train(pca=1)
    weights = model.linear()[0][:, 0]
    assert accuracy(model, table) > 0.84
    assert weights.max() < 0 and weights.min() / weights.max() < 1.5


def test_dates_gaps_and_narrow_ranges_far_from_zero(trainer):
    table = pd.DataFrame(
        {
            "id": TRAINING.id,
            "opened": pd.Timestamp("2026-03-01 12:00") + pd.to_timedelta(TRAINING.age, unit="h"),
            "serial": 1e9 + TRAINING.income,
            "flown": np.where(TRAINING.job == "pilot", np.nan, 1.0),
            "nurse": TRAINING.job == "nurse",
            "outcome": TRAINING.outcome,
        }
    )
    assert accuracy(trainer(table, epsilon=3).train(), table) > BEST - 0.01


def test_people_count_once_however_many_rows_they_have(trainer):
    contrary = TRAINING[:1000].assign(
        id=-1, outcome=lambda t: np.where(t.outcome == "lost", "repaid", "lost")
    )
    table = pd.concat([TRAINING[:3000]] * 2 + [contrary] * 20)
    model = trainer(table, epsilon=5).train(features=FEATURES)
    assert abs(model.card.people - 3000) < 100
    assert accuracy(model, UNSEEN) > BEST - 0.01


def test_only_the_commonest_of_very_many_labels_are_kept(trainer):
    listed = {"job": {"tag": "public", "values": [*(f"unused{n}" for n in range(2000)), *JOBS]}}
    model = trainer(TRAINING[:3000], listed, epsilon=10).train(features=FEATURES, epochs=5)
    assert model.encoding.width == 256
    assert set(JOBS) <= set(model.encoding.columns[2].labels)


def test_pate_votes_on_public_rows(trainer, tmp_path):
    borrowers(1000, seed=3)[list(FEATURES)].to_csv(tmp_path / "public.csv", index=False)
    model = trainer(TRAINING, epsilon=2).train(
        "pate", features=FEATURES, public=tmp_path / "public.csv", teachers=100
    )
    assert accuracy(model, UNSEEN) > BEST - 0.04


def _fragile(count, seed):
    """`narrow` tells the class exactly, by a margin of 0.1. `wide` tells it mostly, by a margin of 2."""
    random = np.random.default_rng(seed)
    sign = random.choice([-1, 1], count)
    return pd.DataFrame(
        {
            "id": range(count),
            "narrow": sign * 0.1 + random.normal(0, 0.02, count),
            "wide": sign * 2 + random.normal(0, 1, count),
            "outcome": np.where(sign > 0, "b", "a"),
        }
    )


@pytest.mark.parametrize("hardening", [{"trades": 0.3, "beta": 3}, {"smoothing": 0.5}])
def test_hardening_gives_up_a_fragile_feature(trainer, hardening):
    gateway, unseen = trainer(_fragile(3000, 0), epsilon=10, queries=2), _fragile(1000, 1)
    shift = np.where(unseen.outcome == "b", -0.3, 0.3)
    attacked = unseen.assign(narrow=unseen.narrow + shift, wide=unseen.wide + shift)
    assert accuracy(gateway.train("network"), attacked) < 0.3
    assert accuracy(gateway.train("network", **hardening), attacked) > 0.85


def test_l2_shrinks_the_weights(trainer):
    gateway = trainer(TRAINING[:3000], epsilon=10, queries=2)
    sizes = [
        np.linalg.norm(gateway.train("network", l2=l2, features=FEATURES).layers[0][:-1]) for l2 in (0, 0.1)
    ]
    assert sizes[1] < sizes[0] / 2


def _slopes(function, point):
    steps = np.eye(point.size).reshape(-1, *point.shape) * 1e-6
    return np.reshape(
        [(function(point + step) - function(point - step)) / 2e-6 for step in steps], point.shape
    )


@pytest.mark.parametrize("outputs", [1, 3])
def test_gradients_match_finite_differences(outputs):
    random = np.random.default_rng(4)
    clean, attacked = random.normal(size=(2, 1, outputs))

    def divergence(one, other):
        return (np.exp(log_chances(one)) * (log_chances(one) - log_chances(other))).sum()

    at_clean, at_attack = _divergence_slopes(clean, attacked)
    assert at_clean == pytest.approx(_slopes(lambda point: divergence(point, attacked), clean), abs=1e-6)
    assert at_attack == pytest.approx(_slopes(lambda point: divergence(clean, point), attacked), abs=1e-6)

    layers, inputs = starting([4, 6, 5, outputs]), with_ones(random.normal(size=(1, 4)))
    parts = Loss(classifies=True).parts(layers, inputs, wanted(np.array([1]), max(outputs, 2)))
    for depth, (entering, slopes) in enumerate(parts):

        def loss(layer, depth=depth):
            return -log_chances(forward([*layers[:depth], layer, *layers[depth + 1 :]], inputs)[-1])[0, 1]

        assert entering[0].T @ slopes[0] == pytest.approx(_slopes(loss, layers[depth]), abs=5e-3)


def test_shadows_overfit_a_local_file_and_give_input_gradients(trainer, tmp_path):
    model = trainer(TRAINING[:3000], epsilon=5).train("network", features=FEATURES, hidden=(64,), epochs=5)
    UNSEEN[:200].to_csv(tmp_path / "own.csv", index=False)
    shadows = Shadows(model, [tmp_path / "own.csv"])
    shadow = shadows.fit(np.arange(40), rounds=600)
    assert shadow.card.privacy is None
    assert [layer.shape for layer in shadow.layers] == [layer.shape for layer in model.layers]
    assert accuracy(shadow, UNSEEN[:40]) > max(0.95, accuracy(shadow, UNSEEN[40:200]) + 0.1)
    row = shadows.inputs[:1]
    expected = _slopes(lambda point: np.diff(np.log(model.scores(point))).item(), row)
    assert model.gradients(row, np.ones(1)) == pytest.approx(expected, abs=1e-5)
