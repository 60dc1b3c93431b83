"""Models that an attacker fits for their own use, where the kind of the real one is unknown."""

import warnings
from collections.abc import Callable
from typing import Any, Final

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from louver.assessment.chance import seeded
from louver.inference.classifiers.tensors import Array

Chances = Callable[[Array], Array]

# How to make each kind from a seed, and the least chance that it can tell from none.
KINDS: Final[dict[str, tuple[Callable[[int], Any], float]]] = {
    "linear": (lambda _: LogisticRegression(max_iter=200), 1e-12),
    "forest": (lambda seed: RandomForestClassifier(40, random_state=seed), 0.01),
    "network": (lambda seed: network(64, 80, seed), 1e-12),
}


def network(units: int, epochs: int, seed: int) -> Any:
    return MLPClassifier((units,), learning_rate_init=0.01, max_iter=epochs, random_state=seed)


def quietly_fitted(learner: Any, points: Array, truth: Array) -> Any:
    """Fits without scikit-learn's warnings, as stopping early and classes of few rows are intended here."""
    with warnings.catch_warnings(action="ignore"):
        return learner.fit(points, truth)


def fitted(kind: str, points: Array, truth: Array, classes: int, seed: int = 0) -> Chances:
    """Fits a model of that kind. It gives a chance to every class, even one that it never saw."""
    make, least = KINDS[kind]
    seen = np.unique(truth)
    learner = quietly_fitted(make(seed), points, truth) if len(seen) > 1 else None

    def chances(points: Array) -> Array:
        found = np.full((len(points), classes), least)
        found[:, seen] += learner.predict_proba(points) if learner else 1
        return found

    return chances


def held_out(kind: str, points: Array, truth: Array, classes: int, folds: int = 3) -> Array:
    """Each row's chances, by a model that was fitted without it."""
    fold_of, chances = seeded("held out").permutation(len(truth)) % folds, np.zeros((len(truth), classes))
    for fold in range(folds):
        rest = fold_of != fold
        chances[~rest] = fitted(kind, points[rest], truth[rest], classes)(points[~rest])
    return chances
