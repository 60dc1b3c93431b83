"""What is usual for a model, learnt from the latest original inputs of a group of its clients."""

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Final

import numpy as np
from threadpoolctl import ThreadpoolController

from louver.guard.models.history import Array, History

ROWS: Final = 256
FEWEST_ROWS: Final = 64

# Differences under this many deviations count alike, so that a little jitter does not undo a tie.
_BLUR: Final = 0.15
# How much wider than the usual a client's inputs may be: in deviations of the measure, and as a logarithm.
_SLACK: Final = 0.7
_LEAST_SLACK: Final = 0.3
# Inputs of the usual shape may also be this many times larger.
_SWELLING: Final = 1.6


class Usual:
    """Distances are in units of `spread`. `spacing` is the usual one from a row to its nearest.

    A lead of the top class under `thin_margin` is rare: about one row in 200 has it.
    """

    def __init__(self, clients: Sequence[History]) -> None:
        self.clients = frozenset(map(id, clients))
        rows, margins, room = [], [], ROWS
        # Each has an equal share, and what one cannot fill goes to the rest.
        for place, client in enumerate(sorted(clients, key=lambda client: client.originals)):
            chosen = np.flatnonzero(client.original)[::-1][: room // (len(clients) - place)]
            rows.append(client.rows[chosen])
            margins.append(client.margins[chosen])
            room -= len(chosen)
        self.rows = np.concatenate(rows)
        self.enough = len(self.rows) >= FEWEST_ROWS
        if not self.enough:
            return
        self.thin_margin = min(float(np.sort(np.concatenate(margins))[len(self.rows) // 20]) / 10, 0.1)
        self.uniform = looks_uniform(self.rows)
        varying = self.rows[:, np.ptp(self.rows, axis=0) > 0]
        self.independent = varying.shape[1] > 1 and independent(varying)
        self.spread = spread_of(self.rows)
        self._centre = np.sort(self.rows, axis=0)[len(self.rows) // 2]
        scaled = ((self.rows - self._centre) / self.spread).clip(-20, 20)
        lengths = (scaled * scaled).sum(axis=1)
        squares = lengths[::4, None] + lengths - 2 * scaled[::4] @ scaled.T
        # Clients may share a row, which is no measure of how far apart rows are.
        self.spacing = math.sqrt(np.median(np.where(squares > 1e-6, squares, np.inf).min(axis=1)))
        # The axes are fitted on some clients and gauged on others, which shows how honest clients differ.
        fitted, gauged = np.array_split(scaled, [len(scaled) * 5 // 8])
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(fitted.T)))
        both = np.hstack([np.eye(len(axes)), axes / np.sqrt(np.abs(variances) + 0.01)])
        self._axes = (both / self.spread[:, None]).astype(np.float32)
        differences = np.vstack([gauged[1:], np.diff(gauged, axis=0)]) * self.spread
        gauge = self._widths(differences.astype(np.float32)).reshape(2, -1, 2)
        self._deviations = gauge.std(axis=1) + 0.05
        self._bounds = gauge.mean(axis=1) + np.maximum(_SLACK * self._deviations, _LEAST_SLACK)

    def strangeness(self, row: Array, previous: Array) -> float:
        """Above zero for a row that is far both from the usual and from the client's previous one.

        A client whose inputs have merely shifted is only the first. Along the features, a row is far when
        it lacks the usual ties; along the principal axes, when it lacks the usual correlations.
        """
        excess = (self._widths(row - np.array([self._centre, previous])) - self._bounds) / self._deviations
        (features, axes), (own_features, own_axes) = excess.tolist()
        return float(max(min(features, own_features), min(axes, own_axes)))

    def _widths(self, differences: Array) -> Array:
        """Means of logarithms, which a few odd features cannot carry."""
        sizes, width = np.abs(differences.dot(self._axes)), len(self._axes)
        plain = sizes[:, :width]
        swelling = np.sqrt(np.vecdot(plain, plain) / width)
        logs = np.log(sizes / np.minimum(np.maximum(swelling, 1), _SWELLING)[:, None] + _BLUR)
        return sums(logs.reshape(-1, width)).reshape(-1, 2) / width


def one_thread() -> AbstractContextManager[object]:
    """For products of matrices. Once woken, BLAS's other threads spin for far longer than ours take."""
    limit: AbstractContextManager[object] = _blas().limit(limits=1)
    return limit


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_ones: Final = cache(partial(np.ones, dtype=np.float32))


def sums(values: Array) -> Array:
    """Along the last axis. A product is several times quicker than `sum` along so short a one."""
    totals: Array = values.dot(_ones(values.shape[-1]))
    return totals


def moments(rows: Array) -> tuple[Array, Array]:
    """Each feature's mean and deviation, in half the time that numpy's own methods take on so few rows."""
    mean = np.add.reduce(rows) / len(rows)
    return mean, np.sqrt(sums(np.square(rows - mean).T) / len(rows))


def most_edited(width: int) -> int:
    """How many of a row's features a person changes at once."""
    return min(max(width // 2, 1), 2)


def spread_of(rows: Array) -> Array:
    """Each feature's deviation, which a few wild values do not inflate."""
    ordered, wild = np.sort(rows, axis=0).astype(np.float64), (len(rows) + 12) // 16
    low, high = ordered[wild], ordered[-1 - wild]
    reach = np.where(high > low, high - low, np.inf)
    spread = moments(np.minimum(np.maximum(ordered, low - reach), high + reach))[1]
    varying = np.sort(spread[spread > 0])
    # A feature that is nearly constant must not outweigh the others when it does vary.
    floor = varying[len(varying) // 2] / 2 if len(varying) else 1.0
    still = 5 * sums((ordered == ordered[len(rows) // 2]).T) > 4 * len(rows)
    return np.asarray(np.maximum(spread, still * floor + 1e-15))


def independent(rows: Array) -> bool:
    """Whether the features, which all vary, are no more correlated than chance makes them."""
    count, width = rows.shape
    with one_thread():
        correlation = ((np.corrcoef(rows.T) ** 2).sum() - width) / (width * (width - 1))
    return bool(correlation * (count - 1) < 1.2 + 6 / width)


def only_noise(rows: Array) -> bool:
    """Whether the features that keep changing are independent."""
    rows = rows[:, 2 * (rows[1:] != rows[:-1]).sum(axis=0) > len(rows)]
    return rows.shape[1] > 1 and independent(rows)


def looks_uniform(rows: Array, fewest: int = 3) -> bool:
    """Whether the features are independent and each is even over its range, which measurements never are."""
    count, ordered = len(rows), np.sort(rows, axis=0)
    fine = _rises(ordered) >= 8
    if (width := int(np.count_nonzero(fine))) < fewest:
        return False
    ordered = ordered.compress(fine, axis=1).astype(np.float64)
    ranges = ordered[-1] - ordered[0]
    # Cramér and von Mises's statistic, which is about 1/6 for uniform values.
    errors = ((ordered - ordered[0]) / ranges - np.arange(count)[:, None] / (count - 1)).ravel()
    if errors.dot(errors) / width > 0.2 + 0.5 / math.sqrt(width):
        return False
    # The logarithm of how much likelier the rows are if uniform than if normal.
    ratio = count * np.log(moments(ordered)[1] / ranges * math.sqrt(2 * math.pi * math.e)).sum() - 2 * width
    if ratio < max(6 * fewest - 4 * (fewest < 3), 0.08 * count * width):
        return False
    return independent(rows[:, fine]) and not _clumped(rows[:, fine] / np.ptp(rows[:, fine], axis=0))


def _clumped(rows: Array) -> bool:
    """Whether shuffling the columns takes rows much further apart: a few things, seen often."""
    shuffled = np.random.default_rng(0).permuted(rows[:, :8], axis=0)
    own, by_chance = (
        np.median(np.sort(np.abs(some[:, None] - some).sum(axis=2))[:, 1]) for some in (rows[:, :8], shuffled)
    )
    return bool(own < 0.6 * by_chance)


def evenly_chosen(rows: Array) -> bool:
    """Whether most features are categories, independent, and each as often one value as another."""
    rises = _rises(np.sort(rows, axis=0))
    chosen = (rises > 0) & (rises + 1 <= len(rows) / 4)
    categories, freedom, excess = rows[:, chosen], int(rises[chosen].sum()), 0.0
    if categories.shape[1] < max(3, 0.7 * rows.shape[1]) or freedom < 8 or not independent(categories):
        return False
    for column in categories.T:
        counts = np.unique(column, return_counts=True)[1]
        # A uniform number that is rounded has half the chance of being the least or the greatest.
        rounded = np.r_[0.5, np.ones(len(counts) - 2), 0.5] / (len(counts) - 1)
        expected = len(rows) * np.array([np.full(len(counts), 1 / len(counts)), rounded])
        excess += ((counts - expected) ** 2 / expected).sum(axis=1).min()
    return bool(excess < freedom + 2 * math.sqrt(2 * freedom))


def _rises(ordered: Array) -> Array:
    """For each sorted feature, one less than its number of distinct values."""
    return sums((ordered[1:] != ordered[:-1]).T)
