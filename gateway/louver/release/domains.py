"""The cells that each column of synthetic data can fall in: from the policy, or else learned with noise.

A cell is one value, an interval, NULL, or all the labels that are too rare to be learned, for which common
ones then stand in. What is learned comes from one row of each person, and only through the curator.
"""

from collections.abc import Mapping, Sequence
from typing import Final, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from louver.noise.curator import Curator
from louver.release import Floats, Integers
from louver.release.numbers import step_of, texts_of, units_of
from louver.statistics.examples.features import Examples, Feature, numbers_of
from louver.statistics.examples.surveys import Spread, learn_labels, learn_spreads

_MOST_INTERVALS: Final = 100
_LEAST_SHARE, _MOST_SHARE = 0.03, 0.25
_SHARPNESS: Final = 600


class Domain(NamedTuple):
    """The cells are `labels`, or else run from `lows` to below `highs`. Then come the rare ones, and NULL.

    `codes` gives each row's cell, and is private.
    """

    feature: Feature
    codes: Integers
    labels: pa.StringArray | None = None
    lows: Floats = np.zeros(0)
    highs: Floats = np.zeros(0)

    @property
    def size(self) -> int:
        return len(self.lows if self.labels is None else self.labels) + 2

    def texts(self, cells: Integers, spots: Floats) -> pa.StringArray:
        """A value in each of those cells. `spots` are between 0 and 1, and say where."""
        places = pa.array(cells, mask=cells >= self.size - 2)
        if self.labels is not None:
            return self.labels.take(places)
        low, high = (np.append(ends, [0, 0])[cells] for ends in (self.lows, self.highs))
        step, offsets = step_of(self.feature.type), (high - low) * spots
        texts = texts_of(low + (offsets // step * step if step else offsets), self.feature.type)
        return pc.if_else(places.is_valid(), texts, None)


def share_needed(curator: Curator, columns: int, people: float) -> float:
    """The share of the cost that makes the noise on so many columns' counts small beside `people`."""
    excess = curator.deviation(1.0, curator.norm(columns or 1)) * _SHARPNESS / max(people, 1)
    return excess if curator.pure else excess**2


def learn_domains(
    curator: Curator, features: Sequence[Feature], examples: Examples, people: float, noise: float
) -> list[Domain]:
    """The domain of each feature. `people` is their noisy number, and `noise` a count's likely error."""
    rows = examples.one_each()

    def share(columns: int, most: float) -> float:
        return min(max(share_needed(curator, columns, people), _LEAST_SHARE), most)

    unlisted = [own.name for own in features if own.kind == "label" and not own.values]
    found = learn_labels(
        curator, [examples.labels[name].take(rows) for name in unlisted], share(len(unlisted), _MOST_SHARE)
    )
    labels = dict(zip(unlisted, found, strict=True))
    numeric = [own for own in features if own.kind != "label"]
    spreads: dict[str, Spread] = {
        own.name: Spread(*own.between, np.nan, 0, 0, True) for own in numeric if own.between
    }
    if unbounded := [own for own in numeric if not own.between]:
        columns = [examples.numbers[own.name][rows] for own in unbounded]
        learned = learn_spreads(curator, unbounded, columns, share(len(unbounded), _MOST_SHARE))
        spreads |= {own.name: spread for own, spread in zip(unbounded, learned, strict=True)}
    count = int(min(max(people / (10 * noise), 4), _MOST_INTERVALS))
    edges = {own.name: _edges(own, spreads[own.name], count) for own in numeric}
    # Many people may have just one amount, such as 0 or 40 hours, which an interval would smear.
    wide = [own.name for own in numeric if not (0 < len(edges[own.name]) <= count and step_of(own.type))]
    lists = [_counted(examples.numbers[name][rows]) for name in wide]
    common = (
        dict(zip(wide, curator.select(lists, share(len(wide), _MOST_SHARE / 3)), strict=True)) if wide else {}
    )
    return [
        _of_labels(own, examples.labels[own.name], own.values or list(labels[own.name]))
        if own.kind == "label"
        else _of_numbers(own, examples.numbers[own.name], edges[own.name], common.get(own.name, {}))
        for own in features
    ]


def _counted(numbers: Floats) -> dict[str, int]:
    values, counts = np.unique(numbers[np.isfinite(numbers)] + 0.0, return_counts=True)
    return dict(zip(map(repr, values[counts > 1].tolist()), counts[counts > 1].tolist(), strict=True))


def _edges(feature: Feature, spread: Spread, count: int) -> Floats:
    """The edges of `count` intervals, or fewer if the type has fewer values, finest where people are."""
    if not spread.found:
        return np.zeros(0)
    step, low, high = (
        step_of(feature.type),
        spread.low * units_of(feature.type),
        spread.high * units_of(feature.type),
    )
    skewed = spread.mean - spread.low < (spread.high - spread.low) / 5
    places = np.linspace(0, 1, count + 1) ** (2 if skewed else 1)
    if not step:
        return low + (high - low) * places
    first = float(np.ceil(low / step - 1e-6))
    values = max(float(np.floor(high / step + 1e-6)) - first + 1, 1)
    steps: Floats = np.arange(values + 1.0) if values < count else np.unique(np.rint(values * places))
    return (first + steps) * step


def _of_labels(feature: Feature, column: pa.DictionaryArray, labels: Sequence[str]) -> Domain:
    known = pa.array(labels, pa.string())
    cells = pc.index_in(column.dictionary, known).fill_null(len(known)).to_numpy()
    return Domain(feature, np.append(cells, len(known) + 1)[column.indices.fill_null(-1).to_numpy()], known)


def _of_numbers(feature: Feature, numbers: Floats, edges: Floats, common: Mapping[str, int]) -> Domain:
    likeliest = sorted(common, key=lambda text: -common[text])[:_MOST_INTERVALS]
    points = np.unique(numbers_of(likeliest, "number"))
    points = points[np.isfinite(points)]
    lows = np.concatenate([points * units_of(feature.type), edges[:-1]])
    highs = np.concatenate([points * units_of(feature.type), edges[1:]])
    order = np.lexsort((highs, lows))
    nudge = step_of(feature.type) / 1000
    within = np.searchsorted(edges[1:-1], numbers * units_of(feature.type) + nudge, "right")
    cells = np.where(np.isin(numbers, points), np.searchsorted(points, numbers), len(points) + within)
    codes = np.where(np.isnan(numbers), len(lows) + 1, np.append(np.argsort(order), len(lows))[cells])
    return Domain(feature, codes, None, lows[order], highs[order])
