"""On a linear model, the smoothed model is the model itself, and the true radius is the margin."""

import asyncio
from statistics import NormalDist

import numpy as np
import pytest
from scipy.stats import beta, binom

from louver.errors import Refusal
from louver.inference.classifiers import smoothing
from louver.inference.classifiers.tensors import batch_of
from louver_policies.classifiers import Smoothing

NORMAL = np.array([0.6, 0.8])


def certify(rule, margins, sizes=None):
    async def scores_of(batch):
        if sizes is not None:
            sizes.append(len(batch))
        return np.outer(batch.points() @ NORMAL, [-1, 1])

    return asyncio.run(smoothing.certified(rule, batch_of(np.outer(margins, NORMAL)), scores_of))


@pytest.mark.parametrize("trials", [10, 1000, 1_000_000])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9, 0.999, 1])
def test_the_bound_is_clopper_and_pearsons(trials, share):
    hits = round(share * trials)
    assert smoothing.least_share(hits, trials, 0.001) == pytest.approx(
        beta.ppf(0.001, hits, trials - hits + 1), abs=1e-9
    )


def test_radii_match_the_closed_form_and_calls_are_bounded():
    margins, sizes = np.array([0.25, -0.5, 0.75, 100]), []
    answers = certify(Smoothing(0.5, 200_000, 0.001, 30_000), margins, sizes)
    assert answers["label"].tolist() == [1, 0, 1, 1]
    np.testing.assert_allclose(answers["radius"][:3], np.abs(margins[:3]) - 0.005, atol=0.015)
    assert answers["radius"][3] == pytest.approx(0.5 * NormalDist().inv_cdf(0.001 ** (1 / 200_000)))
    assert (max(sizes), sum(sizes)) == (30_000, 4 * 200_100)


def overclaims():
    """Whether more radii pass the margin than alpha allows, but for a chance of one in a billion."""
    margins = np.linspace(0, 0.8, 2000)
    answers = certify(Smoothing(0.5, 300, 0.05, 100_000), margins)
    wrong = (answers["radius"] > margins) | (answers["label"] == 0)
    return wrong.sum() > binom.isf(1e-9, len(margins), 0.05)


def test_radii_pass_the_true_margin_no_more_often_than_alpha():
    assert not overclaims()


def test_a_bound_at_four_times_alpha_is_caught(monkeypatch):
    bound = smoothing.least_share
    monkeypatch.setattr(smoothing, "least_share", lambda hits, trials, alpha: bound(hits, trials, 4 * alpha))
    assert overclaims()


def test_it_abstains_on_the_boundary():
    answers = certify(Smoothing(0.5, 1000, 1e-12, 2000), np.zeros(5))
    assert (answers["label"].tolist(), answers["radius"].tolist()) == ([-1] * 5, [0] * 5)


def test_integers_and_too_many_rows_are_refused():
    rule = Smoothing(0.5, 1000, 0.001, 2000)
    with pytest.raises(Refusal, match="must be FP32 or FP64"):
        smoothing.check_smoothable(rule, batch_of(np.ones((1, 2), int), datatype="INT64"))
    with pytest.raises(Refusal, match="limit of 1,818 rows"):
        smoothing.check_smoothable(rule, batch_of(np.ones((2000, 2))))
