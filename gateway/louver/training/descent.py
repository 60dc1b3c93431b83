"""Private gradient descent, as rounds of noisy sums. It spends all that the curator has left.

The cost is divided evenly among the epochs. In an epoch each person is dealt into one batch by a draw of
their own, so its batches together cost what one does (Yu et al., "Differentially Private Model Publishing
for Deep Learning", 2019). Nothing is claimed for the secrecy of that draw. Every setting follows from
the cost and from numbers that are noisy already.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from louver.noise.curator import Curator, Floats
from louver.noise.mechanisms import Integers
from louver.training import sums
from louver.training.losses import Loss
from louver.training.moments import Moments
from louver.training.optimisers import accelerated, adam
from louver.training.recipes import MAX_ROUNDS, Recipe
from louver.training.sums import Rows

# A regression's rounds give this part of a person's norm to gauging how large gradients are.
_GAUGE: Final = 0.2
# More people than this in a batch take longer and teach little more.
_LARGEST_BATCH: Final = 60_000
_STEPS: Final = 120


class NoisyGradient:
    """Each call is one round: the noisy mean gradient of the next batch.

    A classifier's errors are bounded, so its cap is fixed. A regression's cap follows them down, at `reach`
    times their root mean square.
    """

    def __init__(
        self, curator: Curator, rows: Rows, loss: Loss, people: float, cap: float, reach: float,
        epochs: int, batches: int = 1,
    ) -> None:  # fmt: skip
        self._rows, self._loss, self._cap, self._reach = rows, loss, cap, reach
        self._people = people / batches
        self._rounds = self._plan(curator, epochs, batches)

    def __call__(self, layers: Sequence[Floats]) -> list[Floats]:
        curator, among = next(self._rounds)
        gauge, noise = _GAUGE * (not self._loss.classifies), curator.deviation(1)
        pieces = ((self._loss.parts(layers, x, y), weights) for x, y, weights in self._rows.pieces(among))
        released = sums.release(curator, pieces, [layer.shape for layer in layers], self._cap, 1.0, gauge)
        if gauge:
            squares = (max(released.squares, 0) + noise / gauge) / self._people
            self._cap *= min(max(self._reach * math.sqrt(squares), 0.4), 1.3 if squares < noise else 2)
            self._cap = min(max(self._cap, 1e-3), 1e3)
        return [total / self._people for total in released.sums]

    def _plan(self, curator: Curator, epochs: int, batches: int) -> Iterator[tuple[Curator, Integers | None]]:
        share = curator.left / epochs
        for _ in range(epochs):
            cost = curator.take(share)
            for among in self._rows.dealt(batches) if batches > 1 else [None]:
                yield Curator(cost), among


def fit_layer(
    curator: Curator, rows: Rows, loss: Loss, moments: Moments, people: float, start: Floats, recipe: Recipe
) -> list[Floats]:
    """Linear or logistic regression, from all people at once, with steps shaped by the inputs' covariance."""
    noise = curator.deviation(curator.left) / people
    rounds = recipe.epochs or (40 if loss.classifies else 20)
    if curator.pure:
        # Gaussian noise averages out over more rounds as fast as it grows. Laplace noise does not.
        rounds = recipe.epochs or round(min(max(1.25 / (noise * moments.size) ** 0.3, 3), rounds))
        noise *= math.sqrt(rounds)
    leeway, identity = _leeway(noise, start.size), np.eye(len(start))
    if loss.classifies:
        binary = start.shape[1] == 1
        cap = leeway * moments.size * (1 if binary else curator.norm(2)) / 2
        curvature = (moments.products + (0.7 * moments.blur + 1e-4) * identity) * (0.2 if binary else 0.4)
        l2, momentum, settle = _shrinkage(noise * cap), 0.5 if curator.pure else 0.8, 0.3
    else:
        cap, curvature = leeway * moments.size, moments.products + (1.2 * moments.blur + 1e-4) * identity
        l2, momentum, settle = 0, 0.3, 0.4
    gradient = NoisyGradient(curator, rows, loss, people, cap, 1.4 * leeway, rounds)
    return [accelerated(gradient, start, curvature, rounds, l2 + recipe.l2, momentum, settle)]


def fit_network(
    curator: Curator, rows: Rows, loss: Loss, moments: Moments, people: float, start: Sequence[Floats],
    recipe: Recipe,
) -> list[Floats]:  # fmt: skip
    """DP-SGD (Abadi et al., 2016), with Adam's steps."""
    batches = recipe.batches or min(math.ceil(people / _LARGEST_BATCH), MAX_ROUNDS // (recipe.epochs or 100))
    epochs = recipe.epochs or math.ceil(_STEPS / (4 if curator.pure else 1) / batches)
    noise, size = curator.deviation(curator.left) / people * math.sqrt(batches), moments.size
    if curator.pure:
        noise, size = noise * math.sqrt(epochs), size * math.sqrt(start[0].shape[1])
    leeway = _leeway(noise, len(start[0]))
    cap = leeway * size * (1 + loss.beta / 4 * (loss.radius is not None)) / 2
    gradient = NoisyGradient(curator, rows, loss, people, cap, 1.4 * leeway, epochs, batches)
    rate = 0.03 * min(math.sqrt(_STEPS / (epochs * batches)), 2) * min(leeway, 1.5)
    return adam(gradient, start, epochs * batches, rate, recipe.l2 + _shrinkage(noise * cap) * 2 / 3)


def _shrinkage(noise: float) -> float:
    """The penalty that holds a weight near zero while its gradient is lost in this much noise."""
    return 0.3 * noise * (1 + noise / 0.02)


def _leeway(noise: float, weights: int) -> float:
    """How wide the cap can be. Clipping biases a model, so it is done only as far as the noise calls for."""
    return min(max((0.013 / (noise * math.sqrt(weights))) ** 0.25, 0.8), 4)
