"""Small classifiers to stand behind a gateway."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]


@dataclass(frozen=True)
class Network:
    """Each layer is weights and a bias, with ReLU between them. One layer alone is a linear model."""

    layers: list[tuple[Rows, Rows]]

    def scores(self, rows: Rows) -> Rows:
        for weights, bias in self.layers:
            logits = rows @ weights + bias
            rows = np.maximum(logits, 0)
        odds: Rows = np.exp(logits - logits.max(axis=-1, keepdims=True))
        return np.divide(odds, odds.sum(axis=-1, keepdims=True))


def trained(rows: Rows, labels: Rows, hidden: int = 24, steps: int = 150) -> Network:
    """By gradient descent with momentum. It takes rows in their own units."""
    random, mean, spread = np.random.default_rng(0), rows.mean(0), rows.std(0)
    spread = np.maximum(spread, spread[spread > 0].min() if spread.min() else spread.mean())
    inputs, truth = (rows - mean) / spread, np.eye(labels.max() + 1)[labels]
    sizes = [(rows.shape[1], hidden), (hidden, truth.shape[1])]
    parts = [part for m, n in sizes for part in (random.normal(0, m**-0.5, (m, n)), np.zeros(n))]
    speeds = [np.zeros_like(part) for part in parts]
    first, bias, second, last = parts
    for _ in range(steps):
        inner = np.maximum(inputs @ first + bias, 0)
        error = (Network([(second, last)]).scores(inner) - truth) / len(rows)
        back = error @ second.T * (inner > 0)
        slopes = inputs.T @ back, back.sum(0), inner.T @ error, error.sum(0)
        for part, speed, slope in zip(parts, speeds, slopes, strict=True):
            speed *= 0.9
            speed -= 0.1 * slope
            part += speed
    return Network([(first / spread[:, None], bias - mean / spread @ first), (second, last)])
