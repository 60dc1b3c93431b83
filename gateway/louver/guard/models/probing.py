"""Whether a client's latest rows are copies of one row: with noise added, or with features swapped at random.

It needs no other clients. A file that is sorted by class or a population that jumps makes a cloud of rows
too, so a cloud that is not very tight is only a doubt.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from louver.guard.models.history import Array, History
from louver.guard.models.usual import Usual, independent, moments, most_edited, sums

_WINDOW: Final = 6
_FEWEST_BEFORE: Final = 5
# With nothing before it to compare with, a run must be this long.
_LONG: Final = 14
# How many times tighter than the data a cloud is at least.
_TIGHT: Final = 3.5


class Run(NamedTuple):
    """The latest `length` rows. Unless it is `sure`, honest work could look the same."""

    length: int
    sure: bool


def run_of_copies(history: History, usual: Usual | None) -> Run | None:
    rows = history.rows
    if len(rows) < _WINDOW:
        return None
    changes = sums((rows[1 - _WINDOW :] != rows[-_WINDOW:-1]).T)
    noisy = changes >= _WINDOW // 2
    run = _cloud(history, usual, noisy) if np.count_nonzero(noisy) > most_edited(len(noisy)) else None
    if not run and 2 * sums(changes) < 1.3 * (_WINDOW - 1) * len(noisy):
        run = _swaps(rows)
    return None if run and _sorted(rows[-2 * _WINDOW :]) else run


def _cloud(history: History, usual: Usual | None, noisy: Array) -> Run | None:
    rows, labels = history.rows[-128:].compress(noisy, axis=1), history.labels[-128:]
    # A few odd features cannot end a run.
    away = sums(np.minimum(np.square(_standardised(rows, rows[-_WINDOW:])), 40))
    length = _length(away < 6 * rows.shape[1] + 24)
    before, run = rows[:-length], rows[-length:]
    if length < (_WINDOW if len(before) >= _FEWEST_BEFORE else _LONG):
        return None
    width, among, (mean, noise) = run.shape[1], 0.0, moments(run)
    if usual and _visited((usual.rows.compress(noisy, axis=1) - mean) / noise):
        return None
    if len(before) >= _FEWEST_BEFORE:
        others = (before - mean) / noise
        # A run begins with a jump, which a thing that is followed over time does not make.
        if _visited(others) or _typical(np.abs(others[-1] - (run[0] - mean) / noise)) < 2.5:
            return None
        tight = max(_tightness(run) if length >= _LONG else 0, _typical(np.median(np.abs(others), axis=0)))
        among = max(_typical(others.std(axis=0)), min(_tightness(before), 5))
    else:
        tight = _tightness(run)
    centred = length >= _LONG and _surrounds_first(run)
    if max(tight, among) < _TIGHT and not centred:
        return None
    # Things that are followed over time move little by little.
    wanders = np.median(np.diff(run, axis=0).var(axis=0) / run.var(axis=0)) < 2 - 3.5 / math.sqrt(length + 9)
    if wanders or not independent(run):
        return None
    whole_class = (labels[-length:] == labels[-1]).all() and labels[-1] not in labels[:-length]
    # Two narrow features alone may be a place on a map.
    very_tight = tight > 6 + 16 / width and (width > 2 or len(before) >= _FEWEST_BEFORE)
    return Run(length, bool(centred or very_tight or (min(among, tight) > 4 and not whole_class)))


def _standardised(rows: Array, run: Array) -> Array:
    mean, deviation = moments(run)
    return np.asarray((rows - mean) / deviation)


def _length(within: Array) -> int:
    """Of the run of true values at the end."""
    return len(within) if within.all() else max(int(within[::-1].argmin()), 1)


def _visited(others: Array) -> bool:
    """Whether other rows lie in the cloud too, which makes it a cluster of the data."""
    return bool(np.count_nonzero(np.vecdot(others, others) < 2.5 * others.shape[1]) / len(others) > 0.06)


def _typical(sizes: Array) -> float:
    """A mean that a few features cannot carry."""
    return float(np.sqrt(np.minimum(sizes, 30)).mean() ** 2)


def _tightness(run: Array) -> float:
    """From the run alone: noise is small beside each value, or is alike in all and small beside them."""
    mean, noise = moments(run)
    times = 0.4 * float(np.sort(np.abs(mean) / noise)[len(mean) // 2 if len(mean) > 4 else len(mean) // 4])
    level, unevenness = moments(noise)
    if unevenness < 0.4 * level:
        times = max(times, float(mean.std(ddof=1) / level))
    # Counts and categories, blurred.
    whole = (noise < 0.25) & (np.abs(mean - mean.round()) < 3 * noise / math.sqrt(len(run)))
    mixed = ((noise >= 0.25) & (mean > 0) & (mean < 1)).any()
    if np.count_nonzero(whole) >= max(len(mean) / 3, 3) and np.ptp(mean[whole].round()) and not mixed:
        return math.inf
    return times


def _surrounds_first(run: Array) -> bool:
    """Whether the first row is the very middle of the rest, as by chance it is once in 10,000 at most."""
    away = np.square(_standardised(run, run)).mean(axis=1)
    # With heavy tails, most rows are near the middle.
    return bool(math.e * away[0] < 1e-4 ** (2 / run.shape[1]) and 2.5 * away[0] < away[1:].min())


def _swaps(rows: Array) -> Run | None:
    """Rows that each differ from one row in a few features, and all in different ones."""
    rows = rows[-128:]
    middle = np.sort(rows[-2 * _WINDOW + 1 :], axis=0)[min(len(rows), 2 * _WINDOW - 1) // 2]
    differs = rows != middle
    counts = sums(differs)
    if counts.all() or (length := len(rows) - 1 - int(np.flatnonzero(counts == 0)[-1])) < _LONG:
        return None
    shares, before = differs[-length:].mean(axis=0), differs[: -length - 1][-_FEWEST_BEFORE:]
    # In real data some features vary much more than others.
    even = shares.var() < 2 * shares.mean() * (1 - shares.mean()) / length + 0.005
    if not even or not middle.any() or shares.sum() < 1.5 or shares.mean() > 0.4:
        return None
    if len(before) < _FEWEST_BEFORE:
        return Run(length, False)
    apart = before.mean() > 1.8 * shares.mean()
    return Run(length, bool(shares.sum() > 2.5)) if apart else None


def hugs_boundary(history: History) -> bool:
    """Whether the label keeps changing, while the rows move by steps far shorter than the way they came."""
    rows, labels = history.rows[-24:], history.labels[-24:]
    if np.count_nonzero(np.diff(labels)) < 6:
        return False
    steps, way = np.abs(np.diff(rows, axis=0)).mean(axis=0), np.abs(history.rows[:2] - rows[-1]).mean(axis=0)
    moving = (rows[1:] != rows[:-1]).all(axis=0)
    wanders = steps < 0.7 * np.abs(rows[8:] - rows[:-8]).mean(axis=0)
    return bool(np.count_nonzero(moving & wanders & (2 * steps < way)) > max(len(steps) / 3, 1))


def _sorted(rows: Array) -> bool:
    steps = np.sign(np.diff(rows, axis=0))
    moves = np.abs(steps).sum(axis=0)
    return bool(((np.abs(steps.sum(axis=0)) == moves) & (moves >= 0.7 * len(rows))).any())
