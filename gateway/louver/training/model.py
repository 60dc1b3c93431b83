"""A trained model, and its file: versioned JSON that holds only names and numbers, so loading runs nothing.

A file that does not describe a whole, consistent model is refused.
"""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Final

import msgspec
import numpy as np
from msgspec import Struct

from louver.errors import BAD_VALUE, NO_TABLE, UNSUPPORTED, Refusal
from louver.files.texts import read_text
from louver.noise.curator import Floats
from louver.training import layers
from louver.training.encoding import MAX_WIDTH, Encoding
from louver.training.recipes import Recipe

FORMAT: Final = 1
_LARGEST_WEIGHT: Final = 1e60


class Privacy(Struct, frozen=True):
    """The whole model is (epsilon, delta)-private for each one that it `protects`, with all their rows.

    `rho` is its cost in zCDP, or None if it is pure. `shares` say which part of the cost each step took.
    """

    protects: str
    epsilon: float
    delta: float
    rho: float | None
    budget: str
    spent: float
    shares: dict[str, float]
    parties: tuple[str, ...] = ()


class Card(Struct, frozen=True):
    """`people` is noisy. `privacy` is None for a model of a local file, which protects nobody."""

    recipe: Recipe
    source: str
    trained: str
    people: int
    privacy: Privacy | None
    notices: tuple[str, ...] = ()


class Model(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """`classes` are empty for a regression. `weights` are those of `layers`, by input and then by output."""

    format: int
    card: Card
    encoding: Encoding
    classes: tuple[str, ...]
    weights: list[list[list[float]]]

    @cached_property
    def layers(self) -> Sequence[Floats]:
        return [np.array(layer, np.float64) for layer in self.weights]

    def linear(self) -> tuple[Floats, Floats]:
        """The weights, by input and output, and the intercepts."""
        if len(self.layers) > 1:
            raise Refusal(UNSUPPORTED, "this model is a network, and only a linear one will do")
        return self.layers[0][:-1], self.layers[0][-1]

    def scores(self, inputs: Floats) -> Floats:
        """For encoded rows: the chance of each class, or the one predicted value."""
        outputs = layers.forward(self.layers, layers.with_ones(inputs))[-1]
        return np.exp(layers.log_chances(outputs)) if self.classes else outputs

    def gradients(self, inputs: Floats, mix: Floats) -> Floats:
        """For each encoded row, the gradient at its inputs of the sum of `mix` times its raw outputs."""
        flows = layers.forward(self.layers, layers.with_ones(inputs))
        slopes = layers.backward(self.layers, flows, np.broadcast_to(mix, flows[-1].shape))
        return slopes[0] @ self.layers[0][:-1].T

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


class _Versioned(Struct):
    format: int


def load(path: Path) -> Model:
    text = read_text(path, "model")
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).format) != FORMAT:
            message = f"model {path.name} has format {version}, and this version of Louver reads {FORMAT}"
            raise Refusal(UNSUPPORTED, message)
        return _checked(msgspec.json.decode(text, type=Model))
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        message = f"{path.name} is damaged, or is no model from `louver train`: {cause}"
        raise Refusal(BAD_VALUE, message) from None


def find(folder: Path, name: str) -> Model:
    """The model whose file in `folder` has that name, with or without a suffix."""
    return load(path_of(folder, name))


def path_of(folder: Path, name: str) -> Path:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    usable = [path for path in paths if path.suffix != ".onnx" and not path.name.startswith(".")]
    found = [path for path in usable if path.name == name] or [path for path in usable if path.stem == name]
    if not found:
        raise Refusal(NO_TABLE, f'model "{name[:100]}" does not exist')
    if len(found) > 1:
        raise Refusal(BAD_VALUE, f"{found[0].name} and {found[1].name} would be the same model; remove one")
    return found[0]


def _checked(model: Model) -> Model:
    width, names = model.encoding.width, model.encoding.names
    if width > 2 * MAX_WIDTH or len(set(names)) < len(names) or len(model.classes) == 1:
        raise ValueError("its columns or classes are not those of a model")
    for layer in model.weights:
        if len(layer) != width + 1 or {len(row) for row in layer} != {width := len(layer[0])}:
            raise ValueError("its layers do not fit one another")
    if not model.weights or width != (len(model.classes) if len(model.classes) > 2 else 1):
        raise ValueError("its outputs do not fit its classes")
    if not all((np.abs(layer) <= _LARGEST_WEIGHT).all() for layer in model.layers):
        raise ValueError("a weight is too large")
    return model
