"""What a row is trained towards, as the parts of its gradient. Each row's depend on that row alone.

Hardening changes the loss and not the privacy: whatever a row's gradient is, it is clipped as one.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.noise.curator import Floats
from louver.training.encoding import Encoding
from louver.training.layers import backward, chances, forward, log_chances
from louver.training.recipes import Recipe
from louver.training.sums import Parts, as_inputs, as_slopes, as_weights

_ATTACK_STEPS: Final = 3


class Loss(NamedTuple):
    """Cross-entropy, or half the squared error. `noise` and `radius` are by input, the one included.

    With `noise`, Gaussian noise of those deviations is first added to the inputs (Cohen, Rosenfeld and
    Kolter, 2019). With `radius`, the loss is TRADES (Zhang et al., 2019): it adds `beta` times the largest
    divergence between the predictions at the row and at any point that near it.
    """

    classifies: bool
    noise: Floats | None = None
    radius: Floats | None = None
    beta: float = 0

    def parts(self, layers: Sequence[Floats], inputs: Floats, targets: Floats) -> Parts:
        layers = [as_weights(layer) for layer in layers]
        if self.noise is not None:
            inputs = as_inputs(inputs + self.noise * np.random.default_rng().standard_normal(inputs.shape))
        views = inputs[None] if self.radius is None else np.stack([inputs, self._attacked(layers, inputs)])
        flows = forward(layers, views, as_inputs)
        errors = (chances(flows[-1]) if self.classifies else flows[-1]) - targets
        if self.radius is not None:
            at_row, at_attack = _divergence_slopes(*flows[-1])
            errors = np.stack([errors[0] + self.beta * at_row, self.beta * at_attack])
        return list(zip(flows, backward(layers, flows, errors, as_slopes), strict=False))

    def _attacked(self, layers: Sequence[Floats], inputs: Floats) -> Floats:
        """Projected gradient ascent on the divergence, from a random start."""
        assert self.radius is not None
        clean = chances(forward(layers, inputs, as_inputs)[-1])
        shift = np.random.default_rng().uniform(-0.25, 0.25, inputs.shape)
        for _ in range(_ATTACK_STEPS):
            flows = forward(layers, as_inputs(inputs + shift * self.radius), as_inputs)
            away = chances(flows[-1]) - clean
            away /= np.abs(away).max(axis=-1, keepdims=True) + 1e-30
            uphill = backward(layers, flows, away, as_slopes)[0] @ layers[0].T
            shift = np.clip(shift + np.sign(uphill) / 2, -1, 1)
        return as_inputs(inputs + shift * self.radius)


def loss_of(recipe: Recipe, encoding: Encoding) -> Loss:
    steps = np.append(encoding.steps > 0 if recipe.scaled else encoding.steps, 0.0)
    noise, radius = (steps * size if size else None for size in (recipe.smoothing, recipe.trades))
    return Loss(recipe.classifies, noise, radius, recipe.beta)


def _divergence_slopes(clean: Floats, attacked: Floats) -> tuple[Floats, Floats]:
    """The slopes of KL(clean || attacked) at the clean outputs and at the attacked ones."""
    own, other = log_chances(clean), log_chances(attacked)
    divergence = (np.exp(own) * (own - other)).sum(axis=-1, keepdims=True)
    at_clean = (np.exp(own) * (own - other - divergence))[:, -clean.shape[-1] :]
    return at_clean, chances(attacked) - chances(clean)
