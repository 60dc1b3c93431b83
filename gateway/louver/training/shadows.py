"""Models of the same shape as another, fitted with no privacy, to rehearse attacks on it.

They are fitted to a local file and to nothing else: this module takes a path, and cannot import the pipeline.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from louver.errors import BAD_VALUE, Refusal
from louver.noise.curator import Floats
from louver.noise.mechanisms import Integers
from louver.training.encoding import Category, Number
from louver.training.files import read_columns
from louver.training.layers import starting, wanted, with_ones
from louver.training.losses import loss_of
from louver.training.model import Model
from louver.training.optimisers import adam


class Shadows:
    """`inputs` and `targets` are the rows of all `files` in turn, encoded as `model` encodes them."""

    def __init__(self, model: Model, files: Sequence[Path]) -> None:
        self._model, name = model, model.card.recipe.target
        target = Category(name, model.classes) if model.classes else Number(name, 0, 0, 0, 1)
        frames = [read_columns(file, [*model.encoding.columns, target]) for file in files]
        self.inputs = np.vstack([model.encoding.encode(frame) for frame in frames])
        values = np.concatenate([frame[name].to_numpy() for frame in frames])
        positions = (
            target.positions(values) if isinstance(target, Category) else -np.isnan(values).astype(int)
        )
        self._usable = positions >= 0
        if not self._usable.any():
            raise Refusal(BAD_VALUE, f"there must be rows with a {name} that the model can predict")
        self.targets: Floats = wanted(positions, len(model.classes)) if model.classes else values[:, None]

    def fit(self, rows: Integers, rounds: int = 300, l2: float = 0) -> Model:
        """A model fitted to those `rows` that have a usable target. Its card says that it protects nobody."""
        model, rows = self._model, rows[self._usable[rows]]
        inputs, targets = with_ones(self.inputs[rows]), self.targets[rows]
        centre, scale = (0, 1) if model.classes else (targets.mean(), targets.std() or 1)
        loss = loss_of(model.card.recipe, model.encoding)

        def gradient(layers: Sequence[Floats]) -> list[Floats]:
            parts = loss.parts(layers, inputs, (targets - centre) / scale)
            return [
                (np.swapaxes(entering, 1, 2) @ slopes).sum(0) / max(len(rows), 1)
                for entering, slopes in parts
            ]

        sizes = [model.encoding.width, *(layer.shape[1] for layer in model.layers)]
        layers = adam(gradient, starting(sizes, None), rounds, 0.03, l2)
        layers[-1] *= scale
        layers[-1][-1] += centre
        card = replace(model.card, people=len(rows), privacy=None, notices=())
        return replace(model, card=card, weights=[layer.tolist() for layer in layers])
