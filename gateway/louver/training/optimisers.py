"""Ways to follow a gradient. They see only the gradients that they are handed, so they cost nothing."""

from collections.abc import Callable, Sequence

import numpy as np

from louver.noise.curator import Floats

Gradient = Callable[[Sequence[Floats]], Sequence[Floats]]


def _penalty(layer: Floats, l2: float) -> Floats:
    """The gradient of l2 / 2 times the sum of the squared weights. Biases go free."""
    return np.vstack([l2 * layer[:-1], np.zeros_like(layer[-1])])


def accelerated(
    gradient: Gradient,
    start: Floats,
    curvature: Floats,
    rounds: int,
    l2: float,
    momentum: float,
    settle: float,
) -> Floats:
    """Nesterov's method for one layer, in the metric of `curvature`, which bounds the loss's Hessian.

    It gives the mean of the weights after the first `settle` of the rounds, in which noise cancels.
    """
    step = np.linalg.inv(curvature + l2 * np.eye(len(curvature)))
    layer, velocity, kept = start, np.zeros_like(start), []
    for _ in range(rounds):
        ahead = layer + momentum * velocity
        velocity = momentum * velocity - step @ (gradient([ahead])[0] + _penalty(ahead, l2))
        layer = layer + velocity
        kept.append(layer)
    return np.asarray(np.mean(kept[int(rounds * settle) :], axis=0))


def adam(gradient: Gradient, start: Sequence[Floats], rounds: int, rate: float, l2: float) -> list[Floats]:
    """Adam (Kingma and Ba, 2015), giving the mean of the weights over the last third of the rounds."""
    layers, last = [layer.copy() for layer in start], max(rounds // 3, 1)
    means, squares, kept = ([np.zeros_like(layer) for layer in start] for _ in range(3))
    for done in range(1, rounds + 1):
        for layer, slope, mean, square, total in zip(
            layers, gradient(layers), means, squares, kept, strict=True
        ):
            slope = slope + _penalty(layer, l2)
            mean += (slope - mean) * 0.2
            square += (slope**2 - square) * 0.01
            layer -= rate * mean / (1 - 0.8**done) / (np.sqrt(square / (1 - 0.99**done)) + 1e-12)
            total += layer * (done > rounds - last) / last
    return kept
