"""Mondrian (LeFevre, DeWitt and Ramakrishnan, 2006): splits classes for as long as the parts pass.

All classes are split at once, a round at a time, each in the way that wins back most for the rows that
it uses up. Where only some parts pass, those that fail stay together and borrow just enough rows from
the largest that passes, so that a few rare values do not keep a whole class general.
"""

from collections.abc import Sequence
from typing import Final, NamedTuple

import numpy as np

from louver.release import Flags, Floats, Integers, Progress
from louver.release.criteria import Judge, shares_of
from louver.release.scales import Scale

# A split never counts as using up fewer bits than this, since the parts that fail it cost rows too.
_LEAST_BITS: Final = 0.5
_VARIETY: Final = 1.5


class _Way(NamedTuple):
    """A way to split a class: with `worth`, into its node's children, and otherwise into halves."""

    at: int
    scale: Scale
    worth: Floats | None

    def promise(self, codes: Integers, starts: Integers, low: Integers, high: Integers) -> Floats:
        """The loss that a split may win back for each bit that it uses."""
        scale = self.scale
        if scale.ranged:
            return np.where(high > low, (scale.range_loss(low, high) / 2).clip(1e-12), 0)
        if scale.names:
            assert self.worth is not None
            return self.worth[scale.level(low, high), low]
        values = high - low + 1
        if scale.size <= 63:
            values = np.bitwise_count(np.bitwise_or.reduceat(1 << codes, starts)).astype(np.int64)
        worth = 0.5 if self.worth is None else np.maximum(self.worth[1, 0], 1 / np.log2(values.clip(2)))
        return (high > low) * values / scale.size * worth


def ways_of(scales: Sequence[Scale]) -> list[_Way]:
    ways = [_Way(at, scale, None) for at, scale in enumerate(scales) if not scale.names]
    return ways + [_Way(at, scale, _worth(scale)) for at, scale in enumerate(scales) if not scale.ranged]


def partition(scales: Sequence[Scale], judge: Judge, progress: Progress) -> Integers:
    """The class of each row. The whole table must pass."""
    total = len(scales[0].column.codes)
    return split(scales, ways_of(scales), judge, np.arange(total), np.array([total]), progress)


def split(
    scales: Sequence[Scale],
    ways: Sequence[_Way],
    judge: Judge,
    given: Integers,
    sizes: Integers,
    progress: Progress,
    random: np.random.Generator | None = None,
) -> Integers:
    """The class of each of the `given` rows, which start as runs of `sizes`. `random` varies the splits."""
    found, settled = np.zeros(len(given), np.int64), 0
    rows, failed = np.arange(len(given)), np.zeros((len(ways), len(sizes)), np.bool_)
    held = np.array([scale.column.codes.astype(np.int32)[given] for scale in scales])
    while True:
        starts = np.cumsum(sizes) - sizes
        codes = held.take(rows, axis=1)
        low, high = (ends.reduceat(codes, starts, axis=1) for ends in (np.minimum, np.maximum))
        promises = [w.promise(codes[w.at].astype(np.int64), starts, low[w.at], high[w.at]) for w in ways]
        promise = np.where(failed | (sizes < 2 * judge.criteria.k), 0, promises)
        if random:
            promise *= random.lognormal(0, _VARIETY, promise.shape)
        going = promise.any(axis=0)
        staying = np.repeat(going, sizes)
        found[rows[~staying]] = settled + np.repeat(np.arange((~going).sum()), sizes[~going])
        settled += int((~going).sum())
        if not going.any():
            return found
        progress(f"grouping: {settled:,} classes are done, and {int(staying.sum()):,} rows are left")
        chosen, failed, sizes, rows = (
            promise.argmax(axis=0)[going],
            failed[:, going],
            sizes[going],
            rows[staying],
        )

        classes = np.repeat(np.arange(len(sizes)), sizes)
        values = held[np.array([way.at for way in ways])[chosen][classes], rows]
        order = np.argsort(classes << 32 | values)
        rows, values = rows[order], values[order]
        parts = _mended(judge, given[rows], classes, _parts(ways, chosen, classes, sizes, values))

        order = np.argsort(parts, kind="stable")
        rows, sizes = rows[order], np.bincount(parts)
        sizes = sizes[sizes > 0]
        parents = classes[order[np.cumsum(sizes) - 1]]
        whole = np.bincount(parents) == 1
        failed[chosen[whole], whole] = True
        # Too few people for a split stay too few, but a part may be diverse or close where the whole was not.
        failed = (failed & (whole | (not judge.sensitive)))[:, parents]


def _worth(scale: Scale) -> Floats:
    """For each node, by level and value: the most loss that going down from it wins back for each bit."""
    shares, worth = shares_of(scale.column), np.zeros(scale.nodes.shape)
    masses = [np.bincount(nodes, shares)[nodes] for nodes in scale.nodes]
    for level, nodes in enumerate(scale.nodes):
        weights = shares / masses[level]
        for below in range(level):
            won = np.bincount(nodes, weights * (scale.losses[level] - scale.losses[below]))
            bits = np.bincount(nodes, weights * np.log2(masses[level] / masses[below]))
            worth[level] = np.maximum(worth[level], (won / bits.clip(_LEAST_BITS))[nodes])
    return worth


def _parts(
    ways: Sequence[_Way], chosen: Integers, classes: Integers, sizes: Integers, values: Integers
) -> Integers:
    """Numbers the parts of all classes, whose rows are in order of their `values`."""
    stops = np.cumsum(sizes)
    starts, keys = stops - sizes, classes << 32 | values
    first = np.zeros(len(values), np.bool_)
    first[starts] = True
    steps = np.flatnonzero(np.diff(keys, prepend=-1) * ~first)
    for number, way in enumerate(ways):
        own = np.flatnonzero(chosen == number)
        if way.worth is not None:
            at = steps[chosen[classes[steps]] == number]
            level = way.scale.level(values[starts[classes[at]]], values[stops[classes[at]] - 1]) - 1
            first[at] = way.scale.nodes[level, values[at]] != way.scale.nodes[level, values[at - 1]]
            continue
        middle = (starts[own] + stops[own]) // 2
        before, after = (np.searchsorted(keys, keys[middle], side) for side in ("left", "right"))
        early = (after == stops[own]) | ((before > starts[own]) & (middle - before <= after - middle))
        cuts = np.where(early, before, after)
        # Any cell that mixes NULL with a value is `*`, so NULL is cut off first.
        column = way.scale.column
        blanks = np.searchsorted(
            keys, own << 32 | (len(column.numbers) if way.scale.ranged else column.known)
        )
        first[np.where((blanks > starts[own]) & (blanks < stops[own]), blanks, cuts)] = True
    return np.cumsum(first) - 1


def _mended(judge: Judge, rows: Integers, classes: Integers, parts: Integers) -> Integers:
    """`parts`, changed so that all pass. Each class may be left with one, which is all of it."""
    sizes = np.bincount(parts)
    starts, count = np.cumsum(sizes) - sizes, len(sizes)
    owners, passing = classes[starts], judge.passes(rows, parts, count)
    firsts = np.searchsorted(owners, np.arange(classes[-1] + 1))
    borrowed = np.zeros(len(firsts), np.int64)
    unsettled: Flags = np.logical_or.reduceat(~passing, firsts)
    mended, at = parts.copy(), np.flatnonzero(unsettled[classes])
    while len(at):
        best = np.maximum.reduceat(sizes * passing * count + np.arange(count), firsts)
        lenders, has_lender = best % count, best >= count
        rest = np.add.reduceat(sizes * ~passing, firsts)
        borrowed = np.maximum(borrowed, judge.criteria.k - rest)
        own, part = classes[at], parts[at]
        # The rows that lie nearest to the others are lent first.
        from_end = passing[firsts][own]
        place = np.where(from_end, starts[part] + sizes[part] - 1 - at, at - starts[part])
        lends = part == lenders[own]
        pooled = ~passing[part] | (lends & (place < borrowed[own]))
        mended[at] = np.where(pooled, count + own, part)
        asked = (pooled | lends) & has_lender[own]
        met = judge.passes(rows[at[asked]], (2 * own + pooled)[asked], 2 * len(firsts)).reshape(-1, 2)
        unsettled &= has_lender & ~met.all(axis=1)
        drained = unsettled & ~met[:, 0]
        passing[lenders[drained]] = False
        borrowed = np.where(drained, 0, borrowed + 1 + (borrowed + rest) // 3)
        at = at[unsettled[own]]
    return mended
