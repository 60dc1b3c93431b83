"""How a new input stands to the client's own earlier ones: a repeat, an edit, a probe, a step or a cut.

Honest clients repeat rows, edit a feature or two, and follow things that change little by little.
Each of those is told apart here from the ways in which inputs are made up.
"""

import math
from typing import Final

import numpy as np

from louver.guard.models.history import Array, History
from louver.guard.models.usual import Usual, independent, spread_of

# Distances, as shares of that between two unrelated rows.
_SAME: Final = 1e-6
_JITTER: Final = 0.002
_TOUCHING: Final = 0.02
_NEAR: Final = 0.6
# An edit of less than this many deviations is finer than a person's.
_FINE: Final = 0.01
_STEPS: Final = 6
_OUTLIERS: Final = 5
_FEWEST_TO_TELL: Final = 6


def weigh(history: History, usual: Usual | None) -> None:
    """Sets the weight of each feature in the client's distances, and whether `usual` is a fair measure."""
    rows, spread = history.rows, spread_of(history.rows)
    times = 3 if usual and usual.independent else 200
    narrow = usual is not None and 2 * np.count_nonzero(times * spread < usual.spread) > len(spread)
    noise = _noise_of(rows) if narrow or not usual else None
    # Narrow inputs that are more than noise are data on another scale, and the others may be the odd ones.
    history.comparable = not narrow or noise is not None or len(rows) < _FEWEST_TO_TELL
    if usual and history.comparable:
        spread = np.maximum(spread, usual.spread)
    elif noise is not None and noise.shape[1] >= 4:
        spread = spread * _understatement(noise)
    history.weights = (1 / spread).astype(np.float32)


def _noise_of(rows: Array) -> Array | None:
    """The features that keep changing, if they are independent."""
    rows = rows[:, 2 * (rows[1:] != rows[:-1]).sum(axis=0) > len(rows)]
    return rows if len(rows) >= _FEWEST_TO_TELL and rows.shape[1] > 1 and independent(rows) else None


def _understatement(rows: Array) -> float:
    """With nobody to compare with: how much their spread understates the data's, if they are one noisy row.

    Such noise is small beside each value, or is the same for all features and small beside the differences
    between them, or surrounds the row that was sent first.
    """
    mean, noise = rows.mean(axis=0), rows.std(axis=0)
    times = 0.3 * float(np.sort(np.abs(mean) / noise)[len(mean) * 3 // 5])
    if noise.std() < 0.4 * noise.mean():
        times = max(times, float(mean.std() / noise.mean()))
    # The first row is the very middle of the others, which by chance it is less than once in 10,000.
    if math.e * (((rows[0] - mean) / noise) ** 2).mean() < 1e-4 ** (2 / len(mean)):
        times = max(times, 10)
    return times if times > 3 else 1.0


class Nearness:
    """For a history that is not empty. `closest` is the distance to its nearest row."""

    def __init__(self, history: History, usual: Usual | None, row: Array, label: int) -> None:
        self._history, self._usual, self._row = history, usual, row
        self._offsets = (history.rows - row) * history.weights
        self._distances = distances = np.sqrt(np.einsum("ij,ij->i", self._offsets, self._offsets))
        self._order = distances.argsort()
        self._nearest = int(self._order[0])
        self.closest = float(distances[self._nearest])
        self._unrelated = math.sqrt(2 * len(row))
        others = history.notes["label"][self._order] != label
        self._across = int(self._order[others.argmax()])
        self._beside = int(self._order[others.argmin()])
        self._gap = float(distances[self._across]) if others[others.argmax()] else math.inf
        self.near = self.closest >= _SAME and self._near()

    def repeats(self, shows_scores: bool) -> bool:
        """A little jitter teaches nothing, unless scores are shown or the label turns on it."""
        if self.closest > _JITTER * self._unrelated:
            return False
        teaches = shows_scores or self._gap < _TOUCHING * self._unrelated
        return not teaches or self.closest < _SAME

    def _near(self) -> bool:
        """Whether it is much nearer to an own row than rows of the usual kind are to each other."""
        distances, closest, usual = self._distances, self.closest, self._usual
        if len(distances) >= 8 and closest < 0.1 * distances[self._order[len(distances) // 4]]:
            return True
        narrow = closest < 0.3 * self._unrelated and distances[self._order[-1]] < 0.45 * self._unrelated
        dense = usual and closest < 0.75 * usual.spacing
        apart = narrow or self._in_a_run() or (not usual and self._hovers())
        if not (dense or apart) or not self._fresh():
            return False
        if not usual:
            return True
        offsets = (usual.rows - self._row) * self._history.weights
        # The third nearest of the other clients' rows, as the row that is probed may be one of theirs too.
        theirs = math.sqrt(np.partition(np.einsum("ij,ij->i", offsets, offsets), 2)[2])
        return closest < (0.7 if apart else 0.55) * theirs

    def _in_a_run(self) -> bool:
        """Whether the latest rows are all much nearer than any before them, and those are no few outliers."""
        distances = self._distances
        if len(distances) <= _OUTLIERS or distances[-1] > min(2.5 * self.closest, 0.75 * distances[0]):
            return False
        run = np.maximum.accumulate(distances[::-1])[:-_OUTLIERS]
        before = np.minimum.accumulate(distances[:-1])[::-1]
        return bool((run < 0.75 * before[: len(run)]).any())

    def _hovers(self) -> bool:
        """Whether many features have stayed almost, but not quite, as they were for the latest rows."""
        sizes = np.abs(self._offsets[-3:])
        still, fewest = ((sizes < 0.3) & (sizes > 0)).all(axis=0), max(sizes.shape[1] / 4, 4)
        if len(self._offsets) <= _OUTLIERS or np.count_nonzero(still) < fewest:
            return False
        # A skewed feature is mostly near its mode anyway.
        return bool(np.count_nonzero(np.abs(self._offsets[:, still]).mean(axis=0) > 0.85) >= fewest)

    def _fresh(self) -> bool:
        """Whether it has values that the client never sent. On a coarse grid, rows are near by chance."""
        return bool(np.count_nonzero(self._offsets.all(axis=0)) >= 2)

    def probes(self) -> bool:
        """Whether it is one more of many noisy copies of a row."""
        if not self.near or len(self._order) < 2:
            return False
        if self._edits(self._nearest) or self._edits(-1):
            # Tiny differences, taken feature after feature, give a gradient.
            tiny = self.closest < 2 * _FINE and np.count_nonzero(self._offsets[self._nearest]) == 1
            return bool(tiny and np.count_nonzero(self._offsets[-2:].any(axis=0)) > 1)
        company = np.flatnonzero(self._distances < 2.2 * self.closest)
        follows = company[-1] == self._nearest and self._distances[self._order[1]] > 1.15 * self.closest
        return not follows

    def steps(self) -> bool:
        """Whether it left an own row by the same step as recent inputs did, in another direction.

        Jacobian augmentation (Papernot et al., 2017) does, however long its step.
        """
        history, earlier = self._history, self._history.steps
        # The step may be even in the features' own units, and so very uneven in deviations.
        moves = self._row - history.rows
        parents = [*self._order[:3].tolist(), np.einsum("ij,ij->i", moves, moves).argmin()]
        moves = moves[parents]
        sizes = np.abs(moves)[:, None]
        alike = np.abs(sizes - np.abs(earlier)) < 2e-3 * sizes
        counts, best, found = alike.sum(axis=2), 0, False
        if counts.size and counts.max() >= (fewest := min(max(0.4 * len(self._row), 2), 16)):
            best = int(counts.max(axis=1).argmax())
            # Clipping to a range spoils the step in some features.
            changed = np.count_nonzero(moves[best])
            matched = counts[best] >= max(fewest, min(0.7 * changed, 10), 0.35 * changed)
            turned = (alike[best, matched] & (moves[best] * earlier[matched] < 0)).any()
            # Rows that all move one way are only drifting, unless that way is a vector of signs.
            same = moves[best, alike[best, matched].any(axis=0)]
            turned = turned or (
                matched.any() and same.min() < 0 < same.max() and np.ptp(abs(same)) < same.max() / 100
            )
            # Rounding moves equal values equally too, and so does chance on a coarse grid.
            long = self._distances[parents[best]] > _FINE * self._unrelated / 2
            found = bool(turned and long and (counts.max() >= max(0.4 * len(self._row), 7) or self._fresh()))
        history.steps = np.concatenate([earlier[1 - _STEPS :], moves[best, None]])
        return found

    def cuts(self) -> float:
        """How strongly it speaks of a search for the boundary, from 0 to 1."""
        if self._gap > self._unrelated * 1.5:
            return 0.0
        if self._gap < _NEAR * self._unrelated and self._edits(self._across):
            return 0.6 * (self._gap < _FINE and self._between())
        if self._gap < _TOUCHING * self._unrelated or (self._between() and not self._edits(self._across)):
            return 1.0
        return float(self._gap < 1.6 * self.closest and self.probes())

    def _between(self) -> bool:
        """Whether it is well inside the line between two own rows whose labels differ."""
        beside = float(self._distances[self._beside])
        if self._beside == self._across or not 0.25 * self._gap < beside < 4 * self._gap:
            return False
        span = self._offsets[self._across] - self._offsets[self._beside]
        detour = (self._gap + beside) / math.sqrt(span @ span + 1e-30)
        # In few dimensions, chance comes close.
        return detour < 1.0001 or (detour < 1.01 and bool(np.count_nonzero(span) >= 6))

    def _edits(self, at: int) -> bool:
        """Whether it differs from that row in a feature or two. A jump counts half: a category takes two."""
        sizes = np.abs(self._offsets[at])
        changed = np.count_nonzero(sizes > _SAME) - np.count_nonzero(sizes > 1.5) / 2
        return bool(changed <= min(max(len(sizes) // 2, 1), 2))
