"""Wins back loss that Mondrian's first cuts cost, by letting people move between classes.

Each round pools classes that lie near each other, splits each pool afresh in a few random ways, and keeps
the best that passes, if it loses no more. The work is bounded, so a large table would gain too little.
"""

from collections.abc import Sequence

import numpy as np

from louver.release import Floats, Integers, Progress
from louver.release.columns import renumbered
from louver.release.criteria import Judge
from louver.release.mondrian import split, ways_of
from louver.release.scales import Scale

_LARGEST_TABLE, _MOST_ROWS_POOLED, _MOST_ROUNDS = 10_000, 60_000, 60
_CLASSES_A_ROUND, _CLASSES_A_POOL = 150, 2
_TRIES, _PATIENCE = 2, 8


def regrouped(scales: Sequence[Scale], judge: Judge, classes: Integers, progress: Progress) -> Integers:
    if len(classes) > _LARGEST_TABLE:
        return classes
    # Seeded, since two releases of one table in different classes would reveal more than either.
    random = np.random.default_rng(0)
    ways, classes, pooled, gained = ways_of(scales), classes.copy(), 0, 0
    for done in range(_MOST_ROUNDS):
        if pooled >= _MOST_ROWS_POOLED or done > gained + _PATIENCE:
            break
        progress(f"regrouping: round {done + 1}")
        pools = _pools(scales, classes, random)[classes]
        rows = random.permutation(np.flatnonzero(pools >= 0))
        rows = rows[np.argsort(pools[rows], kind="stable")]
        sizes, tried = np.bincount(pools := pools[rows]), np.tile(rows, _TRIES)
        parts = split(scales, ways, judge, tried, np.tile(sizes, _TRIES), lambda _: None, random)
        passing = judge.passes(tried, parts, int(parts.max()) + 1)[parts]
        # The classes as they are come last, so that an equally good way replaces them.
        parts = np.append(parts, parts.max() + 1 + renumbered(classes[rows]))
        losses = sum(scale.class_loss(np.append(tried, rows), parts) for scale in scales)
        lost = np.where(np.append(passing, [True] * len(rows)), np.asarray(losses)[parts], np.inf)
        totals = np.add.reduceat(lost.reshape(-1, len(rows)), np.cumsum(sizes) - sizes, axis=1)
        best = (totals := totals.round(9)).argmin(axis=0)[pools]
        gained = done if (totals < totals[-1]).any() else gained
        classes[rows] = len(classes) + parts[best * len(rows) + np.arange(len(rows))]
        classes, pooled = renumbered(classes), pooled + len(rows)
    return classes


def _pools(scales: Sequence[Scale], classes: Integers, random: np.random.Generator) -> Integers:
    """Each class's pool, or -1. The classes nearest to a random one take part, each joining a near host."""
    order, sizes = np.argsort(classes), np.bincount(classes)
    codes = np.array([scale.column.codes[order] for scale in scales])
    low, high = (ends.reduceat(codes, np.cumsum(sizes) - sizes, axis=1) for ends in (np.minimum, np.maximum))

    def together(ones: Integers, others: Integers) -> Floats:
        spans = np.minimum(low[:, ones], low[:, others]), np.maximum(high[:, ones], high[:, others])
        return np.asarray(sum(map(Scale.span_loss, scales, *spans)))

    near = np.argsort(together(np.arange(len(sizes)), random.integers(len(sizes), size=1)))[:_CLASSES_A_ROUND]
    hosts = random.permutation(near)[: len(near) // _CLASSES_A_POOL or 1]
    # Without the discount, a class that has lost much would be near to none.
    far = together(near[:, None], hosts[None]) - together(hosts, hosts) / 2
    pools = np.full(len(sizes), -1)
    pools[near] = renumbered((far + random.random(far.shape) / 4).argmin(axis=1))
    return pools
