"""Learns how to encode the features. What the policy does not declare comes from noisy counts of people."""

from collections.abc import Sequence
from typing import Final

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from louver.noise.curator import Curator, Floats
from louver.noise.mechanisms import Integers
from louver.statistics.examples.features import Examples, Feature
from louver.statistics.examples.surveys import Spread, learn_labels, learn_spreads
from louver.training.encoding import MAX_WIDTH, Category, Encoding, Number
from louver_connectors.types import NUMBERS

_FOR_LABELS, _FOR_SPREADS = 0.12, 0.2
# With more inputs than this, the rarest labels are left out.
_USUAL_WIDTH: Final = 256


def places(labels: Sequence[str], column: pa.DictionaryArray) -> Integers:
    """The position of each row's value among `labels`, or -1."""
    position = {label: at for at, label in enumerate(labels)}
    found = np.array([*(position.get(text, -1) for text in column.dictionary.to_pylist()), -1], np.int64)
    return found.take(np.asarray(column.indices.fill_null(-1), np.int64))


def counts_of(labels: Sequence[str], column: pa.DictionaryArray) -> Integers:
    """How many rows have none of the labels, and then how many have each."""
    return np.bincount(places(labels, column) + 1, minlength=len(labels) + 1)


def learn_encoding(
    curator: Curator, features: Sequence[Feature], examples: Examples, chosen: Integers
) -> tuple[Encoding, list[str]]:
    """Learns from the `chosen` rows, one for each person. Also names the features that the noise hid."""
    numeric = [feature for feature in features if feature.kind != "label"]
    labelled = [feature for feature in features if feature.kind == "label"]
    unlisted = [feature for feature in labelled if not feature.values]
    left = curator.left
    spreads = learn_spreads(curator, numeric, _Chosen(examples, numeric, chosen), left * _FOR_SPREADS)
    texts = {f.name: _with_missing(examples.labels[f.name].take(chosen)) for f in labelled}
    found = learn_labels(curator, [texts[f.name] for f in unlisted], left * _FOR_LABELS)
    learned = {feature.name: tuple(labels) for feature, labels in zip(unlisted, found, strict=True)}
    categories = [_category(f, f.values or learned[f.name]) for f in labelled]
    numbers = [number_for(feature, spread) for feature, spread in zip(numeric, spreads, strict=True)]
    if sum(number.width for number in numbers) > MAX_WIDTH - len(categories):
        numbers = [replace(number, flags_missing=False) for number in numbers]
    room = max(_USUAL_WIDTH - sum(number.width for number in numbers), len(categories))
    if sum(category.width for category in categories) > room:
        categories = _commonest(curator, categories, [texts[f.name] for f in labelled], room, left * 0.04)
    columns = {column.name: column for column in Encoding((*numbers, *categories)).columns}
    hidden = [f.name for f, spread in zip(numeric, spreads, strict=True) if not spread.found]
    return Encoding(tuple(columns[f.name] for f in features)), hidden + [
        c.name for c in categories if not c.labels
    ]


class _Chosen:
    """The chosen rows of each feature, of which only the one in use is in memory."""

    def __init__(self, examples: Examples, features: Sequence[Feature], chosen: Integers) -> None:
        self._numbers, self._features = examples.numbers, features
        self._rows = slice(None) if len(chosen) == len(examples.people) else chosen

    def __getitem__(self, at: int, /) -> Floats:
        return self._numbers[self._features[at].name][self._rows]


def _with_missing(column: pa.DictionaryArray) -> pa.DictionaryArray:
    return column.dictionary_decode().fill_null("").dictionary_encode() if column.null_count else column


def blank_column(feature: Feature) -> Number | Category:
    """How the feature is read, before anything is learned of it."""
    if feature.kind != "label":
        return Number(feature.name, 0, 0, 0, 1, moment=feature.kind == "moment")
    return _category(feature, ())


def _category(feature: Feature, labels: tuple[str, ...]) -> Category:
    name = feature.type.name
    return Category(
        feature.name, labels, "number" if name in NUMBERS else "boolean" if name == "bool" else "text"
    )


def number_for(feature: Feature, spread: Spread) -> Number:
    """The feature's encoding. Its bounds can be wider than what was seen, as clipping gives the privacy."""
    beyond = max(spread.high - spread.low, spread.deviation) * spread.found
    low, high = np.clip([spread.low - beyond, spread.high + beyond], *feature.between or (-np.inf, np.inf))
    scale = spread.deviation or 1
    return Number(
        feature.name,
        float(low),
        float(high),
        spread.mean,
        scale,
        spread.missing > 0,
        feature.kind == "moment",
    )


def _commonest(
    curator: Curator,
    categories: Sequence[Category],
    columns: Sequence[pa.DictionaryArray],
    room: int,
    share: float,
) -> list[Category]:
    counts = [
        counts_of(category.labels, column)[1:] for category, column in zip(categories, columns, strict=True)
    ]
    noisy = curator.add(np.concatenate(counts), share, curator.norm(len(counts)))
    kept = iter(np.argsort(np.argsort(-noisy, kind="stable")) < room)
    return [replace(c, labels=tuple(label for label in c.labels if next(kept))) for c in categories]
