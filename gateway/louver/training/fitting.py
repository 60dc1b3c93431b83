"""From people's rows to a model. The order of the steps is written here and nowhere else.

Only what the curator gives out reaches the model, its notices or an error, and no step can fail on a row.
Parties that train together all run this, and get the same model from the same noisy sums.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.errors import BAD_VALUE, Refusal
from louver.noise.curator import Curator, Floats
from louver.noise.mechanisms import Integers
from louver.statistics.features import Examples, Feature, Flags
from louver.training import layers, sums
from louver.training.descent import fit_layer, fit_network
from louver.training.encoding import Columns, Encoding, Number
from louver.training.losses import loss_of
from louver.training.recipes import Recipe
from louver.training.moments import centring, learn_moments, principal, through
from louver.training.pate import fit_student
from louver.training.preparing import count_people, learn_classes, learn_encoding, places
from louver.training.sums import Rows

_FOR_MOMENTS: Final = 0.12


class Fitted(NamedTuple):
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
    """Spends all that `curator` has. The columns of `examples` are let go of as they are encoded."""
    left, notices = {"": curator.left}, []
    classifies = target.kind == "label"
    labels = examples.labels.get(target.name)
    known = (
        labels.is_valid().to_numpy(False) if labels is not None else ~np.isnan(examples.numbers[target.name])
    )
    chosen = examples.one_each(known)
    people = count_people(curator, len(chosen))
    if labels is not None:
        classes, counts, others = learn_classes(curator, target, labels.take(chosen), people)
        positions = places(classes, labels)
        known, targets = positions >= 0, layers.wanted(positions, len(classes))
        people = max(people * (1 - others), curator.deviation(0.01))
        prior = np.log(counts[1:] / counts[0] if len(classes) == 2 else counts / counts.mean())
        if others:
            notices.append(f"About {others:.0%} of people are in none of the classes, and were left out.")
    left["people and classes"] = curator.left
    columns, hidden = learn_encoding(
        curator, [*features, *([] if classifies else [target])], examples, chosen
    )
    if not classifies:
        assert isinstance(outcome := columns.pop(), Number)
        if target.name in hidden:
            message = f"column {target.name} has no values that stand out of the noise"
            raise Refusal(
                BAD_VALUE, message, "The spend is not refunded. Raise --spend, or give it a `between`."
            )
        classes, prior, targets = (
            (),
            np.zeros(1),
            next(outcome.inputs(examples.numbers[target.name]))[:, None],
        )
    if hidden:
        notices.append(
            f"Too little stood out of the noise in {', '.join(hidden)}. Raise --spend to use them well."
        )
    left["scales and labels"] = curator.left
    encoding = Encoding(tuple(columns))
    rows = _rows(encoding, examples, targets, known)
    share = curator.left * _FOR_MOMENTS * (2 if recipe.pca or recipe.method == "pate" else 1)
    moments, counted = learn_moments(curator, rows, encoding, people, share)
    left["covariance"] = curator.left
    first = np.eye(encoding.width + 1, encoding.width)
    # Centring would fill in the zeros of labels, which in L1 norm lengthens rows.
    if encoding.width and (recipe.pca or not curator.pure):
        first, moments = (
            principal(moments, encoding, recipe.pca, curator.pure) if recipe.pca else centring(moments)
        )
        rows = through(first, rows)
    if curator.deviation(curator.left) * np.sqrt(len(moments.mean) + 1) > people / 5:
        notices.append("There are few people for this spend, so the model is mostly noise. Raise --spend.")
    start = layers.starting([len(moments.mean), *recipe.hidden, len(prior)])
    start[-1][-1] = prior
    loss = loss_of(recipe, encoding)
    if recipe.method == "pate":
        questions = None if public is None else layers.with_ones(encoding.encode(public)) @ first
        fitted = fit_student(
            curator, rows, moments, people, start[0], recipe.teachers, questions, recipe.l2, parties
        )
    elif recipe.hidden:
        fitted = fit_network(curator, rows, loss, moments, people, start, recipe)
    else:
        # Steps follow the covariance, and would overshoot for a row that counted for less in it.
        fitted = fit_layer(curator, rows._replace(weights=counted), loss, moments, people, start[0], recipe)
    left["votes" if recipe.method == "pate" else "gradients"] = 0
    fitted[0] = np.column_stack([first, np.eye(len(first))[-1]]) @ fitted[0]
    if not classifies:
        fitted[-1] = fitted[-1] * outcome.scale
        fitted[-1][-1] += outcome.centre
    shares = dict(zip(list(left)[1:], (-np.diff(list(left.values()))).round(4).tolist(), strict=True))
    return Fitted(encoding, classes, fitted, round(people), shares, notices)


def _rows(encoding: Encoding, examples: Examples, targets: Floats, known: Flags) -> Rows:
    """A row whose target is not `known` weighs nothing."""
    people: Integers = examples.people
    inputs = np.full((len(people), encoding.width + 1), 1 / sums.STEP, np.int16)
    position = 0
    for column in encoding.columns:
        name = column.name
        values = (
            examples.numbers.pop(name)
            if isinstance(column, Number)
            else examples.labels.pop(name).to_pandas()
        )
        for cells in column.inputs(values):
            inputs[:, position] = np.rint(cells / sums.STEP)
            position += 1
    weights = known / np.bincount(people, known).clip(1)[people]
    return Rows(inputs, targets, people, weights)
