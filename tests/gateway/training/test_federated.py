"""Three parties train one model on their secure sum."""

import asyncio
from contextlib import ExitStack

import numpy as np
import pytest

from louver.errors import LouverError
from louver.noise import mechanisms
from louver.training import sums
from louver.training.federated import train_jointly
from louver.training.model import load
from louver.training.recipes import Recipe
from testbed.gateway import louver
from testbed.learning import JOBS, accuracy, borrowers, source_of
from testbed.parties import Stage, joint_policies

PARTIES = ("north", "south", "west")
TABLE, UNSEEN = borrowers(9000), borrowers(3000, seed=1)
FEATURES = ("age", "income", "job")


@pytest.fixture
def stage(tmp_path):
    """Each party has the people of one job, so none could learn the others' weights alone."""
    with ExitStack() as stack:

        def make(change=lambda policies: None, **budget):
            sources = {
                p: source_of(tmp_path / p, TABLE[TABLE.job == j]) for p, j in zip(PARTIES, JOBS, strict=True)
            }
            policies = joint_policies(
                tmp_path, sources, {"epsilon": 20, "delta": 1e-6, "queries": 4, **budget}
            )
            change(policies)
            return stack.enter_context(Stage(tmp_path, policies))

        yield make


def train(stage, method="logistic", target="outcome", **asked):
    recipe = Recipe(method, "loans", target, FEATURES, **asked)
    return stage.run(train_jointly(stage.session("north"), recipe), at="north")


def left(stage):
    return [stage.queries_left(party, "ana" if party == "north" else "north") for party in PARTIES]


@pytest.mark.parametrize("delta", [1e-6, 0])
def test_every_method_learns_from_all_and_all_pay(stage, delta):
    parties = stage(delta=delta, epsilon=60)
    model = train(parties)
    assert model.encoding.columns[2].labels == JOBS
    assert model.card.privacy.parties == PARTIES
    assert abs(model.card.people - 9000) < 600
    assert accuracy(model, UNSEEN) > 0.84
    assert accuracy(train(parties, "network", hidden=(8,), epochs=15, batches=2), UNSEEN) > 0.8
    assert accuracy(train(parties, "pate"), UNSEEN) > 0.65
    linear = train(parties, "linear", "limit")
    assert np.std(linear.scores(linear.encoding.encode(UNSEEN))[:, 0] - UNSEEN["limit"]) < 400
    assert left(parties) == [0, 0, 0]


def test_noise_allows_for_a_person_at_every_party_under_the_strictest_budget(stage, monkeypatch):
    parties = stage(lambda policies: policies["west"]["budgets"]["research"].update(epsilon=10))
    draw, scales = mechanisms._draw, []
    monkeypatch.setattr(mechanisms, "_draw", lambda scale, *rest: scales.append(scale) or draw(scale, *rest))
    privacy = train(parties, epochs=1).card.privacy
    assert privacy.epsilon < 5
    # Three shares of noise, against three times the sensitivity.
    rho = (3 * sums.SENSITIVITY) ** 2 / (2 * sum(scale**2 for scale in scales[-3:]))
    assert rho == pytest.approx(privacy.rho * privacy.shares["gradients"], rel=1e-3)


def test_the_command_trains_jointly_on_a_joint_source(stage, tmp_path):
    parties = stage()
    asked = (
        "train",
        "logistic",
        "loans",
        "--target",
        "outcome",
        "--user",
        "ana",
        "--spend",
        "2",
        "--out",
        "m",
    )
    done = parties.run(asyncio.to_thread(louver, *asked, cwd=tmp_path / "north"))
    assert "Parties:  north, south, west" in done.stderr
    assert accuracy(load(tmp_path / "north" / "m"), UNSEEN) > 0.82
    assert left(parties) == [2, 2, 2]


def other_values(policies):
    policies["south"]["sources"]["shared"]["tables"]["loans"]["columns"]["job"] = {
        "tag": "public",
        "values": ["nurse"],
    }


def no_column(policies):
    del policies["west"]["sources"]["shared"]["tables"]["loans"]["columns"]["age"]


def not_allowed(policies):
    policies["west"]["sources"]["shared"]["joint"]["jobs"] = ["statistics"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (other_values, "column job is not the same"),
        (no_column, "west.*age does not exist"),
        (not_allowed, "west"),
    ],
)
def test_nobody_pays_if_one_party_refuses(stage, change, message):
    parties = stage(change)
    with pytest.raises(LouverError, match=message):
        train(parties)
    assert left(parties) == [4, 4, 4]


def test_nobody_pays_if_one_budget_is_spent(stage):
    parties = stage(lambda policies: policies["west"]["budgets"]["research"].update(queries=1))
    train(parties, epochs=1)
    with pytest.raises(LouverError, match=r"west.*spent"):
        train(parties)
    assert left(parties) == [3, 3, 0]
