"""Chooses marginals, measures them with noise, and fits a mixture to them, in rounds.

Each round measures those that the mixture so far gets most wrong, less what noise would cost (McKenna,
Mullins, Sheldon and Miklau, "AIM", 2022). A person has at most `cap` rows, and so moves one marginal, or
its error, by at most `cap`. All else here is computed from what the curator has given.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import combinations
from typing import Final, NamedTuple

import numpy as np

from louver.noise.curator import Curator
from louver.release import Floats, Integers, Progress
from louver.release.domains import Domain
from louver.release.mixture import Clique, Mixture

_FOR_CHOOSING: Final = 0.1
_ROUNDS: Final = 4
_STEPS, _LAST_STEPS = 25, 70
_MOST_GROUPS, _MOST_NUMBER_GROUPS = 64, 16
_MOST_TRIPLES, _MOST_TRIPLE_CELLS = 60, 600


class Histogram(NamedTuple):
    """A column's noisy counts, and the `groups` in which its cells take part in wider marginals.

    `weights` are the counts by which cells are drawn, with none for what may be noise alone. `rare` is the
    share of rows whose values could not be learned.
    """

    domain: Domain
    counts: Floats
    weights: Floats
    groups: Integers
    rare: float


def measure_columns(
    curator: Curator, domains: Sequence[Domain], rows: Integers, cap: int, share: float
) -> tuple[list[Histogram], float, float]:
    """A noisy histogram of each column, the noisy number of rows, and the deviation of the noise."""
    sensitivity = cap * curator.norm(len(domains))
    counts = [np.bincount(domain.codes[rows], minlength=domain.size) for domain in domains]
    noisy = np.split(
        curator.add(np.concatenate(counts), share, sensitivity), np.cumsum([d.size for d in domains])[:-1]
    )
    total = max(float(np.average([own.sum() for own in noisy], weights=[1 / len(own) for own in noisy])), 1)
    noise, stray = curator.deviation(share, sensitivity), curator.tail(share, sensitivity, 1e-4)
    return [_histogram(*pair, total, noise, stray) for pair in zip(domains, noisy, strict=True)], total, noise


def _histogram(domain: Domain, counts: Floats, total: float, noise: float, stray: float) -> Histogram:
    weights = counts.copy()
    # A column that has no NULL should not gain any.
    weights[-2:] *= weights[-2:] >= stray
    # The nearest counts that are not negative and add up to the total.
    falling = np.sort(weights[:-2])[::-1]
    cuts = (np.cumsum(falling) - max(total - weights[-2:].sum(), 0)) / np.arange(1, len(falling) + 1)
    weights[:-2] = (weights[:-2] - cuts.max(initial=-np.inf)).clip(0)
    rare, weights[-2] = float(weights[-2] / max(weights.sum(), 1)), 0
    if domain.labels is None:
        count = min(max(int(total / (25 * noise)), 2), _MOST_NUMBER_GROUPS)
        middles = (np.cumsum(weights) - weights / 2) / max(weights[:-1].sum(), 1)
        groups = (
            np.arange(domain.size) if (weights > 0).sum() <= count else (middles * count).astype(np.int64)
        )
        groups[-1] = domain.size + count
    else:
        least = max(3 * noise, np.sort(weights)[-_MOST_GROUPS:][0] if domain.size > _MOST_GROUPS else 0)
        groups = np.where(weights > least, np.arange(domain.size), -1)
    # A group that nothing could be drawn from joins a neighbour.
    drawn = np.unique(groups[weights > 0])
    groups = np.searchsorted(drawn, groups).clip(0, max(len(drawn) - 1, 0))
    return Histogram(domain, counts, weights, groups, rare)


def fit_mixture(
    curator: Curator,
    histograms: Sequence[Histogram],
    rows: Integers,
    cap: int,
    total: float,
    noise: float,
    progress: Progress,
) -> tuple[Mixture, list[Clique]]:
    """The fitted mixture, and the marginals that were measured. It spends all that the curator has left."""
    shares = [np.bincount(own.groups, own.weights) / own.weights.sum() for own in histograms]
    codes = [_grouped(own, rows, chances) for own, chances in zip(histograms, shares, strict=True)]
    sizes, mixture = [len(own) for own in shares], Mixture(shares)
    for column, (own, histogram) in enumerate(zip(shares, histograms, strict=True)):
        mixture.learn((column,), own, len(own) / int(np.count_nonzero(histogram.weights)))

    @cache
    def real(clique: Clique) -> Integers:
        cells = codes[clique[0]]
        for column in clique[1:]:
            cells = cells * sizes[column] + codes[column]
        shape = [sizes[column] for column in clique]
        return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)

    pairs: list[Clique] = list(combinations([at for at, size in enumerate(sizes) if size > 1], 2))
    measured: list[Clique] = []
    # Fewer and sharper measurements serve better where people are few for the budget.
    affordable = (total / (noise * 20)) ** (0.5 if curator.pure else 0.7) / 3
    count = min(math.ceil(len(sizes) * min(affordable, 3)), 2 * len(pairs))
    for done, picks in enumerate(
        map(len, np.array_split(range(count), min(_ROUNDS, count))) if count else ()
    ):
        progress(f"measuring marginals: round {done + 1} of {min(_ROUNDS, count)}")
        share = curator.left / (count - len(measured))
        deviation = curator.deviation(share * (1 - _FOR_CHOOSING), cap)
        candidates = pairs + _triples(measured, sizes)
        scores = np.array([_gain(real(own), mixture.marginal(own) * total, deviation) for own in candidates])
        for _ in range(min(picks, len(candidates))):
            at = curator.choose(scores, share * _FOR_CHOOSING, cap)
            clique, scores = candidates.pop(at), np.delete(scores, at)
            noisy = curator.add(real(clique), min(share * (1 - _FOR_CHOOSING), curator.left), cap)
            mixture.learn(clique, noisy / total, (noise / deviation) ** 2)
            measured.append(clique)
            # A marginal that shares two columns with this one is partly corrected by it, so it can wait.
            scores = scores - np.array(
                [len(set(clique) & set(other)) > 1 for other in candidates], np.int64
            ) * int(total)
        mixture.fit(_STEPS)
    mixture.fit(_LAST_STEPS)
    return mixture, measured


def _grouped(histogram: Histogram, rows: Integers, shares: Floats) -> Integers:
    """Each row's group. One with a label that is never drawn gets a random group, so that it swells none."""
    domain, cells = histogram.domain, histogram.domain.codes[rows]
    lost = (histogram.weights == 0) & (domain.labels is not None or np.arange(domain.size) >= domain.size - 2)
    random = np.random.default_rng().choice(len(shares), len(rows), p=shares)
    return np.where(lost[cells], random, histogram.groups[cells])


def _gain(real: Integers, fitted: np.ndarray, deviation: float) -> int:
    """What measuring a marginal would gain: its error now, less the error that noise would leave.

    Nearly empty cells are expected to keep little of the noise. The gain is a whole number, so one row
    moves it by at most 1 exactly.
    """
    left = np.minimum(0.8 * deviation, 0.1 * deviation + fitted).sum()
    return int(np.abs(real - np.rint(fitted).astype(np.int64)).sum()) - int(left)


def _triples(measured: Sequence[Clique], sizes: Sequence[int]) -> list[Clique]:
    """The smallest triples that add a column to a pair that was measured already."""
    pairs = {pair for clique in measured for pair in combinations(clique, 2)}
    triples = {tuple(sorted({*pair, at})) for pair in pairs for at, size in enumerate(sizes) if size > 1}
    cells = sorted((math.prod(sizes[at] for at in own), own) for own in triples if len(own) == 3)
    return [own for count, own in cells[:_MOST_TRIPLES] if count <= _MOST_TRIPLE_CELLS]
