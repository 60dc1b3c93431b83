"""Learns where a column's values lie, and which labels it has, from noisy counts alone.

Each column comes as one value for each person (`Examples.one_each`), and each value falls in exactly
one bin. So the counts of k columns together have sensitivity sqrt(k), or k for pure epsilon.

Numbers take several rounds: bins that grow fourfold show their size, unless the policy bounds them;
even bins then show their shape, and are laid again more finely while nearly all lie in a few.
"""

import math
from collections.abc import Sequence
from typing import Final, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from louver.noise.curator import Curator, Floats
from louver.noise.mechanisms import Integers
from louver.statistics.examples.features import Feature
from louver_connectors.types import INTEGERS

_BINS: Final = 16
_SIZES: Final = 4.0 ** np.arange(-20, 51)
_FOR_SIZES, _FOR_SHAPES, _ZOOMS = 0.42, 0.28, 5


class Spread(NamedTuple):
    """Nearly all values lie between `low` and `high`. Those are a guess unless they are `found`.

    `missing` is the part of people who have no value, or 0 if too few stand out.
    """

    low: float
    high: float
    mean: float
    deviation: float
    missing: float
    found: bool


class _Columns(Protocol):
    def __getitem__(self, at: int, /) -> Floats: ...


class _Levels(NamedTuple):
    """Counts that noise alone seldom, rarely and as good as never reaches."""

    seldom: float
    rarely: float
    never: float


def learn_labels(
    curator: Curator, columns: Sequence[pa.DictionaryArray], share: float
) -> list[dict[str, int]]:
    """The labels that many people have, in order, with noisy counts."""
    lists = []
    for column in columns:
        counts = np.bincount(column.indices.drop_null().to_numpy(), minlength=len(column.dictionary))
        lists.append(dict(zip(column.dictionary.to_pylist(), counts.tolist(), strict=True)))
    return curator.select(lists, share) if lists else []


def learn_spreads(
    curator: Curator, features: Sequence[Feature], columns: _Columns, share: float
) -> list[Spread]:
    """Spends at most `share`, and less where the policy gives bounds or no finer look is needed."""
    ranges = {at: _declared(feature) for at, feature in enumerate(features)}
    unbounded = [at for at, ends in ranges.items() if ends is None]
    edges = {at: _size_edges(features[at]) for at in unbounded}
    for at, (counts, noise) in _histograms(curator, columns, edges, share * _FOR_SIZES).items():
        ranges[at] = _extent(edges[at], counts, noise)
    spreads: dict[int, Spread] = {}
    pending = {at: ends or (-1.0, 1.0) for at, ends in ranges.items()}
    for part in (_FOR_SHAPES, *[(1 - _FOR_SIZES - _FOR_SHAPES) / _ZOOMS] * _ZOOMS):
        edges = {at: _even_edges(*ends, features[at]) for at, ends in pending.items()}
        pending = {}
        for at, (counts, noise) in _histograms(curator, columns, edges, share * part).items():
            spreads[at], finer = _shape(edges[at], counts, noise, features[at], ranges[at] is not None)
            if finer:
                pending[at] = finer
    return [spreads[at] for at in range(len(features))]


def _is_whole(feature: Feature) -> bool:
    return feature.type.name in (*INTEGERS, "date") or feature.type.scale == 0


def _declared(feature: Feature) -> tuple[float, float] | None:
    if feature.values and feature.kind == "number":
        listed = [number for text in feature.values if math.isfinite(number := float(text))]
        return (min(listed), max(listed)) if listed else feature.between
    return feature.between


def _size_edges(feature: Feature) -> Floats:
    """Sizes that the column's type cannot hold are left out, as each bin is a chance to be misled."""
    least = 1 if _is_whole(feature) else 10.0 ** -(feature.type.scale or 99)
    most = {"int2": 2**15, "int4": 2**31, "int8": 2**63}.get(feature.type.name, math.inf)
    sizes = _SIZES[(least < _SIZES * 4) & (most * 4 > _SIZES)]
    return np.concatenate([-sizes[::-1], sizes])


def _even_edges(low: float, high: float, feature: Feature) -> Floats:
    if _is_whole(feature):
        width = math.ceil((math.floor(high) - math.ceil(low) + 1) / _BINS) or 1
        return math.ceil(low) - 0.5 + width * np.arange(math.ceil((high - low + 1) / width) + 1.0)
    room = max(high - low, abs(high) * 1e-9, 1e-30) * (1 + 1e-9)
    return low + room * np.arange(_BINS + 1) / _BINS


def _histograms(
    curator: Curator, columns: _Columns, edges: dict[int, Floats], share: float
) -> dict[int, tuple[Floats, _Levels]]:
    """Counts below the edges, between each two and above them; and apart from those, of zeros and NaNs."""
    if not edges:
        return {}
    counts: list[Integers] = []
    for at, own in edges.items():
        values = np.sort(columns[at])
        known, first, last = np.searchsorted(values, [np.nan, 0, np.nextafter(0, 1)])
        bins = np.diff([0, *np.searchsorted(values, own), known])
        bins[np.searchsorted(own, 0, "right")] -= last - first
        counts.append(np.append(bins, [last - first, len(values) - known]))
    norm = curator.norm(len(edges))
    levels = _Levels(*(curator.tail(share, norm, chance) for chance in (0.02, 2e-4, 1e-8)))
    noisy = curator.add(np.concatenate(counts), share, norm)
    parts = np.split(noisy, np.cumsum([len(own) for own in counts])[:-1])
    return {at: (part, levels) for at, part in zip(edges, parts, strict=True)}


def _standing(counts: Floats, levels: _Levels, clear: float) -> tuple[int, int] | None:
    """The first and last bin that hold people: those above `clear`, and their likely neighbours."""
    if not len(sure := np.flatnonzero(counts >= clear)):
        return None

    def reach(beyond: Floats) -> int:
        gains = np.cumsum(np.append(0, beyond - levels.seldom / 2))
        return int(gains.argmax()) if gains.max() >= levels.seldom / 2 else 0

    first, last = int(sure[0]), int(sure[-1])
    return first - reach(counts[:first][::-1]), last + reach(counts[last + 1 :])


def _clear(counts: Floats, levels: _Levels) -> float:
    """A count that is neither noise nor a few odd values, which must not stretch everyone else's range."""
    clear = max(levels.never, counts[counts >= levels.rarely].sum() / 1000)
    return float(min(clear, max(counts.max(), levels.rarely)))


def _extent(edges: Floats, counts: Floats, levels: _Levels) -> tuple[float, float] | None:
    zeros = counts[-2]
    if (ends := _standing(counts[1:-3], levels, _clear(counts[1:-3], levels))) is None:
        return None
    low, high = float(edges[ends[0]]), float(edges[ends[1] + 1])
    return (min(low, 0), max(high, 0)) if zeros >= levels.rarely else (low, high)


def _shape(
    edges: Floats, counts: Floats, levels: _Levels, feature: Feature, found: bool
) -> tuple[Spread, tuple[float, float] | None]:
    """The spread, and the range to look at next if these bins are too wide."""
    width, inset = edges[1] - edges[0], 0.5 * _is_whole(feature)
    binned, zeros, missing = counts[:-2], *(count if count >= levels.rarely else 0 for count in counts[-2:])
    sure = np.flatnonzero(binned >= _clear(binned, levels)).tolist()
    first, last = _standing(binned, levels, levels.rarely) or (1, len(binned) - 2)
    # Noise in the bins that are empty must not hide that nearly all are in a few.
    held = binned[sure].sum() >= max(levels.never, 0.8 * binned.sum() - 4 * levels.seldom)
    if narrow := held and 0 < sure[0] <= sure[-1] < min(sure[0] + 4, len(binned) - 1):
        first, last = max(first, sure[0] - 1), min(last, sure[-1] + 1)
    elif max(binned.max(), zeros) < levels.never:
        # A bin that barely stands out does not show that the others are empty.
        first, last = 1, len(binned) - 2
    centres = np.append((edges[0] + width * (np.arange(len(binned)) - 0.5))[first : last + 1], 0)
    weights = np.append(binned[first : last + 1].clip(1), zeros)
    mean = float(np.average(centres, weights=weights))
    within = (width**2 - 2 * inset) / 12 * (1 - zeros / weights.sum())
    deviation = math.sqrt(np.average((centres - mean) ** 2, weights=weights) + within)
    least, most = _declared(feature) or (-math.inf, math.inf)
    ranged = centres[0] - width / 2 + inset, centres[-2] + width / 2 - inset
    low, high = (float(min(max(end, least), most)) for end in ranged)
    finer = (low, high) if narrow and width > 2 * inset else None
    if zeros:
        low, high = min(low, 0), max(high, 0)
    part = float(missing / (missing + weights.sum()))
    return Spread(low, high, min(max(mean, low), high), deviation, part, found), finer
