"""Membership inference: whether the model's answers tell the rows that it was trained on from others.

LiRA is from Carlini et al., "Membership Inference Attacks From First Principles" (2022). The attack on labels
alone is after Choquette-Choo et al. (2021), calibrated by the same shadow models. No attack's scores depend
on which file a row is in.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Final

import numpy as np
from scipy.stats import rankdata

from louver.assessment import learners, roc
from louver.assessment.chance import seeded
from louver.assessment.findings import Finding
from louver.assessment.subjects import Subject, encoded
from louver.assessment.tables import Embedding
from louver.inference.classifiers.tensors import Array
from louver.training.encoding import Category
from louver.training.shadows import Shadows

# Fits a shadow model to the rows at some positions. The shadow takes embedded rows.
Fit = Callable[[Array], learners.Chances]

_COPIES: Final = 8
# A copy's numbers move by this many standard deviations, and its labels change with this chance.
_NOISE: Final = 0.3
_SWAPS: Final = 0.1
# A row's own variance counts as much as the common one once it has so many shadows on each side.
_PRIOR_SHADOWS: Final = 8


def assess_membership(subject: Subject, shadows: int, limit: float) -> Finding:
    rows, truth, random = subject.table.rows, subject.truth, seeded("membership")
    confidence = partial(confidences, truth=truth, classifies=bool(subject.classes))
    answers = {name: view.chances(rows) for name, view in subject.views.items()}
    copies = list(_copies(subject, random)) if subject.classes else []
    kind, embed, fit = _shadowing(subject, confidence(next(iter(answers.values()))))
    points, near = embed(rows), [embed(copy).astype(np.float32) for copy in copies]

    halves = [random.permutation(len(rows)) % 2 == 0 for _ in range((shadows + 1) // 2)]
    inside = np.array([side for half in halves for side in (half, ~half)])
    confident, steady = np.zeros((2, *inside.shape))
    for number, chosen in enumerate(inside):
        shadow = fit(np.flatnonzero(chosen))
        confident[number] = confidence(own := shadow(points))
        steady[number] = _steadiness([one.argmax(axis=1) for one in (own, *map(shadow, near))], truth)

    views = {}
    for name, view in subject.views.items():
        attacks = {}
        if view.graded:
            attacks["lira"] = _likelihood_ratios(confidence(answers[name]), confident, inside)
            attacks["confidence"] = confidence(answers[name])
        if subject.classes:
            if view.certify:
                # A radius already tells what the copies would.
                said = view.certify(rows)
                kept = np.where(said["label"] == truth, 1, -1) * said["radius"]
            else:
                kept = _steadiness([answers[name].argmax(axis=1), *map(view.labels, copies)], truth)
            attacks["label_only"] = _likelihood_ratios(kept, steady, inside)
            attacks["label_steadiness"] = kept
        views[name] = roc.measured(subject.members, attacks, limit)
    notes = [f"Shadow models: {len(inside)}, {kind}.", *subject.notes]
    return Finding("membership", subject.name, roc.rule_of(limit), views, "roc", notes)


def confidences(chances: Array, truth: Array, classifies: bool) -> Array:
    """The log-odds of the true class or, for a regression, the logarithm of how near it came."""
    if not classifies:
        return np.asarray(-np.log(np.abs(chances[:, 0] - truth) + 1e-6 * truth.std() + 1e-300))
    own = truth[:, None] == np.arange(chances.shape[1])
    return np.asarray(np.log(chances[own] + 1e-300) - np.log((chances * ~own).sum(axis=1) + 1e-300))


def _shadowing(subject: Subject, seen: Array) -> tuple[str, Callable[[Array], Array], Fit]:
    """A description of the shadow models, how rows are embedded for them, and how one is fitted.

    For a served model, the kind is the one whose confidences are spread most like the model's own.
    """
    table, truth = subject.table, subject.truth
    if model := subject.model:
        shadows, places = Shadows(model, subject.files), table.numbers
        return "of the model's own shape", partial(encoded, model), lambda at: shadows.fit(places[at]).scores
    embed, seeds = Embedding(table), iter(range(2**31))
    points = embed(table.rows)

    def fit(kind: str, at: Array) -> learners.Chances:
        return learners.fitted(kind, points[at], truth[at], len(subject.classes), next(seeds))

    def unlikeness(kind: str) -> float:
        own = confidences(fit(kind, np.arange(0, len(truth), 2))(points), truth, True)
        return float(np.abs(np.sort(np.tanh(own / 4)) - np.sort(np.tanh(seen / 4))).mean())

    kind = min(learners.KINDS, key=unlikeness)
    return f"each a {kind.replace('linear', 'linear model')}", embed, partial(fit, kind)


def _copies(subject: Subject, random: np.random.Generator) -> Iterator[Array]:
    rows, inputs = subject.table.rows, subject.inputs
    labelled = np.array([isinstance(column, Category) for column in subject.table.columns])
    for _ in range(_COPIES):
        moved = rows + random.normal(0, _NOISE, rows.shape) * inputs.units
        swapped = labelled & (random.random(rows.shape) < _SWAPS)
        yield inputs.settled(rows, np.where(swapped, random.permuted(rows, axis=0), moved))


def _steadiness(labels: list[Array], truth: Array) -> Array:
    """A score that is half for the row's own label being right, and half for those of its noisy copies."""
    right = np.array(labels) == truth
    return np.asarray((right[0] + right.mean(axis=0)) / 2)


def _likelihood_ratios(seen: Array, shadows: Array, inside: Array) -> Array:
    """Each row's log-likelihood ratio, under normal fits to the shadows with the row and to those without.

    The model's figures are first put on the shadows' scale by rank, as it may have been trained otherwise.
    """
    seen = np.sort(shadows, axis=None)[((rankdata(seen) - 0.5) * len(shadows)).astype(np.int64)]
    ratios, count = np.zeros(len(seen)), len(shadows) // 2
    for sign, side in (1, inside), (-1, ~inside):
        own = shadows.T[side.T].reshape(len(seen), count)
        variances = own.var(axis=1)
        common = variances.mean() + 1e-4 * shadows.var() + 1e-12
        variances = (count * variances + _PRIOR_SHADOWS * common) / (count + _PRIOR_SHADOWS)
        ratios -= sign * ((seen - own.mean(axis=1)) ** 2 / variances + np.log(variances)) / 2
    return ratios
