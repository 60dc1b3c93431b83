"""Bounds on what any attack can do: two that are proven, and CLEVER, which is an estimate."""

import asyncio
import warnings
from typing import Final

import numpy as np
from scipy.stats import weibull_max

from louver.assessment.chance import seeded
from louver.assessment.evasion.gradients import Slopes, by_class
from louver.assessment.subjects import View, encoded
from louver.inference.classifiers import smoothing
from louver.inference.classifiers.hardening import Answers
from louver.inference.classifiers.tensors import Array, Batch, Tensor
from louver.training.layers import with_ones
from louver_policies.classifiers import Smoothing

_CLEVER_ROWS: Final = 30
_BATCHES: Final = 20
_BATCH: Final = 30
_CLEVER_RIVALS: Final = 3


def certified(at: Slopes, size: float) -> Array:
    """Whether each row keeps its class under every change up to `size`.

    By interval bounds (Gowal et al., 2018), which are exact for a linear model.
    """
    low, high = (encoded(at.model, at.rows + side * size * at.units) for side in (-1, 1))
    *hidden, last = at.model.layers
    for layer in hidden:
        centre, reach = with_ones((low + high) / 2) @ layer, (high - low) / 2 @ np.abs(layer[:-1])
        low, high = np.maximum(centre - reach, 0), np.maximum(centre + reach, 0)
    last, safe = by_class(last), np.zeros(len(low), bool)
    for own in np.unique(at.truth):
        leads, rows = np.delete(last[:, [own]] - last, own, axis=1), at.truth == own
        least = with_ones((low + high)[rows] / 2) @ leads - (high - low)[rows] / 2 @ np.abs(leads[:-1])
        safe[rows] = (least > 0).all(axis=1)
    return safe


def clever(at: Slopes, most: float) -> float:
    """The median CLEVER score (Weng et al., 2018): a row's lead, over the steepest slope within `most`."""
    at, random = at._replace(rows=at.rows[:_CLEVER_ROWS], truth=at.truth[:_CLEVER_ROWS]), seeded("clever")
    logits, scores = at.logits(encoded(at.model, at.rows)), []
    for row, truth, own, rivals in zip(at.rows, at.truth, logits, at.rivals(logits), strict=True):
        near = row + random.uniform(-most, most, (_BATCHES * _BATCH, len(row))) * at.units
        around, points = at._replace(rows=near, truth=np.full(len(near), truth)), encoded(at.model, near)
        score = most
        for rival in rivals[:_CLEVER_RIVALS]:
            slopes = np.abs(around.towards(points, np.eye(len(own))[[rival]])).sum(axis=1)
            steepest = _upper_end(slopes.reshape(_BATCHES, _BATCH).max(axis=1))
            score = min(score, (own[truth] - own[rival]) / (steepest + 1e-300))
        scores.append(score)
    return float(np.median(scores))


def _upper_end(maxima: Array) -> float:
    """The upper end of a reverse Weibull fit, held to at most the maxima's own spread above them."""
    top, spread = float(maxima.max()), float(np.ptp(maxima))
    if spread <= 1e-9 * top:
        return top
    with warnings.catch_warnings(action="ignore"):
        _, beyond, _ = weibull_max.fit((maxima - top) / spread, 2, loc=0.1, scale=0.5)
    return top + spread * float(np.clip(beyond, 0, 1))


def smoothed(view: View, rows: Array, units: Array, sigma: float) -> Answers:
    """Certifies each row as a gateway that smooths would, with noise of `sigma` units."""
    rule = Smoothing(sigma, samples=1000, alpha=0.001, batch=20_000)

    async def certify(row: Array) -> Answers:
        async def scores_of(noise: Batch) -> Array:
            return view.chances(row + noise.tensors[0].values * units)

        return await smoothing.certified(
            rule, Batch([Tensor("", "FP64", np.zeros((1, len(row))))]), scores_of
        )

    with asyncio.Runner() as runner:
        answers = [runner.run(certify(row)) for row in rows]
    return {name: np.concatenate([answer[name] for answer in answers]) for name in ("label", "radius")}
