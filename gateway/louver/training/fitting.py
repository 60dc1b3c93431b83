"""From people's rows to a model. The order of the steps is written here and nowhere else.

Only what the curator gives out reaches the model, its notices or an error, and no step can fail on a row.
Parties that train together all run this, and get the same model from the same noisy sums.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Final, NamedTuple

import numpy as np

from louver.noise.curator import Curator, Floats
from louver.statistics.examples.features import Examples, Feature
from louver.training import layers, sums
from louver.training.descent import fit_layer, fit_network
from louver.training.encoding import Columns, Encoding, Number
from louver.training.losses import loss_of
from louver.training.moments import centring, learn_moments, principal, through
from louver.training.pate import fit_student
from louver.training.preparing import learn_encoding
from louver.training.recipes import Recipe
from louver.training.sums import Rows
from louver.training.targets import Targets, learn_amounts, learn_classes

_FOR_MOMENTS: Final = 0.12


class Fitted(NamedTuple):
    """`people` is noisy, and `shares` say which part of the cost each step took."""

    encoding: Encoding
    classes: tuple[str, ...]
    layers: list[Floats]
    people: int
    shares: dict[str, float]
    notices: list[str]


# A warning of an overflow would tell of a row.
@np.errstate(all="ignore")
def fit(
    curator: Curator, recipe: Recipe, target: Feature, features: Sequence[Feature], examples: Examples,
    public: Columns | None = None, parties: int = 1,
) -> Fitted:  # fmt: skip
    """Spends all that `curator` has. It empties `examples.labels` as it encodes them, to save memory."""
    steps = [("", curator.left)]
    targets = (learn_classes if recipe.classifies else learn_amounts)(curator, target, examples)
    people, notices = targets.people, list(targets.notices)
    steps.append(("target", curator.left))

    encoding, hidden = learn_encoding(curator, features, examples, examples.one_each(targets.known))
    if hidden:
        notices.append(
            f"Too little stood out of the noise in {', '.join(hidden)}. A larger --spend may help."
        )
    rows = _rows(encoding, examples, targets)
    steps.append(("scales and labels", curator.left))

    share = curator.left * _FOR_MOMENTS * (2 if recipe.pca or recipe.method == "pate" else 1)
    moments, counted = learn_moments(curator, rows, encoding, people, share)
    first = np.eye(encoding.width + 1, encoding.width)
    if recipe.pca and encoding.width:
        first, moments = principal(moments, encoding, recipe.pca, curator.pure)
        rows = through(first, rows)
    elif not curator.pure:
        # In L1 norm, filling in the zeros of labels would lengthen rows.
        first, moments = centring(moments)
        rows = through(first, rows)
    if people < max(
        25 * curator.deviation(curator.left, curator.norm(len(first))), 5 * curator.deviation(0.01)
    ):
        notices.append("There are few people for this spend, so the model is mostly noise. Raise --spend.")
    steps.append(("covariance", curator.left))

    fitted = layers.starting([first.shape[1], *recipe.hidden, len(targets.prior)])
    fitted[-1][-1] = targets.prior
    loss = loss_of(recipe, encoding)
    if recipe.method == "pate":
        questions = None if public is None else layers.with_ones(encoding.encode(public)) @ first
        fitted = fit_student(curator, rows, moments, people, fitted[0], recipe, questions, parties)
    elif recipe.hidden:
        fitted = fit_network(curator, rows, loss, moments, people, fitted, recipe)
    else:
        # Steps follow the covariance, and would overshoot for a row that counted for less in it.
        fitted = fit_layer(curator, rows._replace(weights=counted), loss, moments, people, fitted[0], recipe)
    steps.append(("votes" if recipe.method == "pate" else "gradients", curator.left))

    fitted[0] = np.column_stack([first, np.eye(len(first))[-1]]) @ fitted[0]
    fitted[-1] *= targets.scale
    fitted[-1][-1] += targets.centre
    shares = {name: round(before - after, 4) for (_, before), (name, after) in pairwise(steps)}
    return Fitted(encoding, targets.classes, fitted, round(people), shares, notices)


def _rows(encoding: Encoding, examples: Examples, targets: Targets) -> Rows:
    """The rows, encoded. One whose target is unknown gets the weight 0."""
    people, position = examples.people, 0
    inputs = np.full((len(people), encoding.width + 1), 1 / sums.STEP, np.int16)
    for column in encoding.columns:
        is_number = isinstance(column, Number)
        values = examples.numbers[column.name] if is_number else examples.labels.pop(column.name).to_pandas()
        for cells in column.inputs(values):
            inputs[:, position] = np.rint(cells / sums.STEP)
            position += 1
    return Rows(
        inputs, targets.values, people, targets.known / np.bincount(people, targets.known).clip(1)[people]
    )
