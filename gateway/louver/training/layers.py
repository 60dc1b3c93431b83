"""The arithmetic of a model: layers of weights with ReLU between them, forwards and backwards.

A layer's last row is its bias. With one layer, the model is linear.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from louver.noise.curator import Floats
from louver.noise.mechanisms import Integers

Rounding = Callable[[Floats], Floats]


def _unrounded(values: Floats) -> Floats:
    return values


def with_ones(inputs: Floats) -> Floats:
    return np.concatenate([inputs, np.ones((*inputs.shape[:-1], 1))], axis=-1)


def forward(layers: Sequence[Floats], inputs: Floats, rounded: Rounding = _unrounded) -> list[Floats]:
    """What enters each layer, and then the outputs. `inputs` end in a column of ones."""
    flows = [inputs]
    for layer in layers[:-1]:
        flows.append(with_ones(rounded(np.maximum(flows[-1] @ layer, 0))))
    return [*flows, flows[-1] @ layers[-1]]


def backward(
    layers: Sequence[Floats], flows: Sequence[Floats], errors: Floats, rounded: Rounding = _unrounded
) -> list[Floats]:
    """A loss's slope at what leaves each layer, given `errors`, its slope at the outputs."""
    slopes = [rounded(errors)]
    for layer, entering in zip(layers[:0:-1], flows[-2:0:-1], strict=True):
        slopes.insert(0, rounded((slopes[0] @ layer[:-1].T) * (entering[..., :-1] > 0)))
    return slopes


def log_chances(outputs: Floats) -> Floats:
    """The log-probability of each class. A lone output is the log-odds of the second of two."""
    if outputs.shape[-1] == 1:
        return np.asarray(-np.logaddexp(0, np.concatenate([outputs, -outputs], axis=-1)))
    shifted = outputs - outputs.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def chances(outputs: Floats) -> Floats:
    """The probability of each output's class. Two classes have one output, for the second."""
    return (1 + np.tanh(outputs / 2)) / 2 if outputs.shape[-1] == 1 else np.exp(log_chances(outputs))


def wanted(positions: Integers, classes: int) -> Floats:
    """What `chances` should be for the classes at these positions."""
    return np.eye(classes)[positions, int(classes == 2) :]


def starting(sizes: Sequence[int], seed: int | None = 0) -> list[Floats]:
    """Initial weights. They depend on no person, so every party may use the same."""
    random, layers = np.random.default_rng(seed), []
    for entering, leaving in pairwise(sizes):
        spread = 0 if len(sizes) == 2 else (1 / max(entering, 1)) ** 0.5
        layers.append(np.vstack([random.normal(0, spread, (entering, leaving)), np.zeros(leaving)]))
    return layers
