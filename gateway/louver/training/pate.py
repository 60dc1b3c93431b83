"""PATE (Papernot et al., "Scalable Private Learning with PATE", 2018): teachers vote, and a student learns.

Each person is dealt to one teacher by a draw of their own, and teachers are never shown. One person can
change only their teacher's vote on each question, so the counts for q questions have sensitivity
sqrt(2 q), or 2 q for pure epsilon. With two classes only one count is released, which halves the 2. The cost
is this worst case: a bound that depends on how the teachers agree could not be charged beforehand.
"""

import math
from typing import Final

import numpy as np

from louver.noise.curator import Curator, Floats
from louver.training.layers import chances, wanted, with_ones
from louver.training.moments import Moments
from louver.training.optimisers import accelerated
from louver.training.recipes import Recipe
from louver.training.sums import STEP, Rows

_QUESTIONS: Final = 2000
_ROUNDS: Final = 15


def fit_student(
    curator: Curator, rows: Rows, moments: Moments, people: float, start: Floats, recipe: Recipe,
    questions: Floats | None, parties: int,
) -> list[Floats]:  # fmt: skip
    """A logistic student. Without public `questions`, they are drawn from the noisy moments."""
    classes, width = max(start.shape[1], 2), len(start)
    # More teachers drown out more noise, and each knows less.
    taught = max(0.8 * math.sqrt(people / curator.deviation(curator.left)), 20)
    teachers = recipe.teachers or round(min(max(people / parties / taught, 5), 2000))
    # Gaussian noise averages out over more questions just as fast as it grows. Laplace noise does not.
    asked = 4 * width if curator.pure else _QUESTIONS
    if questions is None:
        variances, directions = np.linalg.eigh(moments.covariance + moments.blur / 4 * np.eye(width - 1))
        root = (directions * np.sqrt(variances.clip(0))) @ directions.T
        questions = moments.mean + np.random.default_rng(0).standard_normal((asked, width - 1)) @ root
    questions = with_ones(questions[np.random.default_rng(0).permutation(len(questions))[:asked]])
    votes = np.zeros((len(questions), start.shape[1]))
    for among in rows.dealt(teachers):
        inputs = rows.inputs[among] * np.float64(STEP)
        teacher = _fitted(
            inputs, rows.targets[among], rows.weights[among], start, 0.2 / max(len(among), 1), _ROUNDS
        )
        outputs = questions @ teacher
        votes += wanted(
            outputs.argmax(axis=1) if classes > 2 else (outputs[:, 0] > 0).astype(np.int64), classes
        )
    sensitivity = curator.norm(len(questions) * min(start.shape[1], 2))
    share = curator.left
    noise = curator.deviation(share, sensitivity) / (teachers * parties * math.sqrt(len(questions)))
    shares = curator.add(votes.astype(np.int64), share, sensitivity) / (teachers * parties)
    if classes > 2:
        shares += (1 - shares.sum(axis=1, keepdims=True)) / classes
    return [_fitted(questions, shares, np.ones(len(questions)), start, recipe.l2 + noise / 2, 100)]


def _fitted(
    inputs: Floats, targets: Floats, weights: Floats, start: Floats, l2: float, rounds: int
) -> Floats:
    """Logistic regression with no noise."""
    weighted = inputs.T * (weights / max(weights.sum(), 1))
    curvature = (weighted @ inputs + 1e-3 * np.eye(len(start))) / (4 if start.shape[1] == 1 else 2)
    return accelerated(
        lambda layers: [weighted @ (chances(inputs @ layers[0]) - targets)],
        start,
        curvature,
        rounds,
        l2,
        0.7,
        0.9,
    )
