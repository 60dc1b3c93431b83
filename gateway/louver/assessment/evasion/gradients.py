"""Attacks that follow a model file's gradients.

FGSM (Goodfellow et al., 2015), BIM (Kurakin et al., 2017), PGD (Madry et al., 2018) and DeepFool
(Moosavi-Dezfooli et al., 2016), each in the L-infinity norm.
"""

from collections.abc import Callable
from functools import partial
from typing import Final, NamedTuple

import numpy as np
from scipy.special import softmax

from louver.assessment.evasion.trials import Trials
from louver.assessment.subjects import encoded
from louver.inference.classifiers.tensors import Array
from louver.training import layers
from louver.training.encoding import Number
from louver.training.model import Model

_DEEPFOOL_STEPS: Final = 30
_OVERSHOOT: Final = 1.02
_RIVALS: Final = 9


class Slopes(NamedTuple):
    """A model at some rows, whose classes are `truth`."""

    model: Model
    units: Array
    rows: Array
    truth: Array

    def logits(self, points: Array) -> Array:
        return by_class(layers.forward(self.model.layers, layers.with_ones(points))[-1])

    def rivals(self, logits: Array) -> Array:
        """Each row's likeliest wrong classes, in order."""
        wrong = np.where(self.truth[:, None] == np.arange(logits.shape[1]), np.inf, -logits)
        return np.argsort(wrong, axis=1)[:, : min(_RIVALS, logits.shape[1] - 1)]

    def towards(self, points: Array, rivals: Array) -> Array:
        """The gradient, by column and unit, of a mix of rival classes' logits less the true class's."""
        mix = rivals - np.eye(rivals.shape[1])[self.truth]
        by_input = self.model.gradients(points, mix[:, int(mix.shape[1] == 2) :])
        return np.asarray(by_input @ self.moves.T * ~np.isnan(self.rows))

    @property
    def moves(self) -> Array:
        """How far each encoded input moves when each column does by its unit."""
        encoding = self.model.encoding
        owners = np.repeat(np.arange(len(self.units)), [column.width for column in encoding.columns])
        return np.asarray(
            (np.arange(len(self.units))[:, None] == owners) * encoding.steps * self.units[:, None]
        )

    def free(self, gradient: Array) -> Array:
        """The gradient without the parts that push a number further past a bound at which it is clamped."""
        columns = self.model.encoding.columns
        low, high = np.array([(c.low, c.high) if isinstance(c, Number) else (0, 0) for c in columns]).T
        return np.where(np.where(gradient > 0, self.rows >= high, self.rows <= low), 0, gradient)


def by_class(outputs: Array) -> Array:
    return np.c_[np.zeros(len(outputs)), outputs] if outputs.shape[1] == 1 else outputs


def _ascend(
    trials: Trials, model: Model, sizes: Array, random: np.random.Generator, steps: int, starts: int
) -> None:
    """Climbs the cross-entropy, from the row itself or from so many random `starts`."""
    for size in np.repeat(sizes, max(starts, 1)):
        if not len(which := np.flatnonzero(trials.least > size)):
            break
        changes = random.uniform(-size, size, trials.rows[which].shape) * bool(starts)
        for _ in range(steps):
            slopes = Slopes(model, trials.units, trials.changed(which, changes), trials.truth[which])
            logits = slopes.logits(points := encoded(model, slopes.rows))
            # The loss's own direction, but with no factor that vanishes where the model is sure.
            logits[np.arange(len(which)), slopes.truth] = -np.inf
            uphill = np.sign(slopes.towards(points, softmax(logits, axis=1)))
            changes = (changes + uphill * size * min(2.5 / steps, 1)).clip(-size, size)
        trials.fools(which, changes)


def _deepfool(trials: Trials, model: Model, _sizes: Array, _random: np.random.Generator) -> None:
    """Steps to the nearest boundary of the model as if it were linear, until a real one is crossed."""
    which, changes = np.arange(len(trials.rows)), np.zeros_like(trials.rows)
    for _ in range(_DEEPFOOL_STEPS):
        slopes = Slopes(model, trials.units, trials.changed(which, changes * _OVERSHOOT), trials.truth[which])
        logits, each = slopes.logits(points := encoded(model, slopes.rows)), np.arange(len(which))
        nearest, step = np.full(len(which), np.inf), np.zeros_like(changes)
        for rival in slopes.rivals(logits).T:
            gradient = slopes.free(slopes.towards(points, np.eye(logits.shape[1])[rival]))
            lead = logits[each, slopes.truth] - logits[each, rival]
            distance = (np.abs(lead) + 1e-6) / (np.abs(gradient).sum(axis=1) + 1e-30)
            step = np.where((distance < nearest)[:, None], distance[:, None] * np.sign(gradient), step)
            nearest = np.minimum(nearest, distance)
        going = ~trials.fools(which, (changes := changes + step) * _OVERSHOOT)
        which, changes = which[going], changes[going]
        if not len(which):
            break


ATTACKS: Final[dict[str, Callable[[Trials, Model, Array, np.random.Generator], None]]] = {
    "FGSM": partial(_ascend, steps=1, starts=0),
    "BIM": partial(_ascend, steps=10, starts=0),
    "PGD": partial(_ascend, steps=20, starts=2),
    "DeepFool": _deepfool,
}
