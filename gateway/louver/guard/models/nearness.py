"""How a new input stands to the client's own earlier ones: a repeat, an edit, a probe, a step or a cut.

Honest clients repeat rows, edit a feature or two, and follow things that change little by little.
Each of those is told apart here from the ways in which inputs are made up.
"""

import math
from functools import cache, partial
from typing import Final

import numpy as np

from louver.guard.models.history import Array, History
from louver.guard.models.usual import Usual, most_edited, only_noise, spread_of

# Distances, as shares of that between two unrelated rows.
_SAME: Final = 1e-6
_JITTER: Final = 0.002
_TOUCHING: Final = 0.02
_NEAR: Final = 0.6
# An edit of less than this many deviations is finer than a person's.
_FINE: Final = 0.01
_STEPS: Final = 6
_RECENT: Final = 64
_FEW_FEATURES: Final = 8
_FEWEST_TO_TELL: Final = 6


def weigh(history: History, usual: Usual | None) -> None:
    """Sets the weight of each feature in the client's distances, and whether `usual` is a fair measure."""
    rows, spread = history.rows, spread_of(history.rows)
    times = 3 if usual and usual.independent else 200
    narrow = usual is not None and 2 * np.count_nonzero(times * spread < usual.spread) > len(spread)
    # Narrow inputs that are more than noise are data on another scale, and the others may be the odd ones.
    history.comparable = not narrow or len(rows) < _FEWEST_TO_TELL or only_noise(rows)
    if usual and history.comparable:
        spread = np.maximum(spread, usual.spread)
    history.weights = (1 / spread).astype(np.float32)


_ones = cache(partial(np.ones, dtype=np.float32))


def _sums(rows: Array) -> Array:
    """Of each row. A product is several times quicker than `sum` along so short an axis."""
    sums: Array = rows.dot(_ones(rows.shape[1]))
    return sums


class Nearness:
    """For a history that is not empty. `closest` is the distance to its nearest row."""

    def __init__(self, history: History, usual: Usual | None, row: Array, label: int) -> None:
        self._history, self._usual, self._row = history, usual, row
        # Broadcasting would start its loop afresh for each short row.
        repeated = row[None].repeat(len(history.rows), axis=0)
        self._moves = np.subtract(history.rows, repeated, out=repeated)
        self._squares = np.square(self._moves)
        self._distances = distances = np.sqrt(self._squares.dot(np.square(history.weights)))
        self._order = distances.argsort()
        self._nearest = int(self._order[0])
        self.closest = float(distances[self._nearest])
        self._unrelated = math.sqrt(2 * len(row))
        others = (history.notes["label"] != label).take(self._order)
        self._across = self._order.item(first := others.argmax())
        self._beside = self._order.item(others.argmin())
        self._gap = float(distances[self._across]) if others[first] else math.inf
        self.near = self.closest >= _SAME and self._near()
        edited = int(np.count_nonzero(self._moves[self._nearest])) <= min(len(row) // 4, 2)
        self.original = not (self.near or edited)

    def _offsets(self, at: int | slice | list[int]) -> Array:
        """The way to those rows, in deviations. Most inputs need it for only a few."""
        offsets: Array = self._moves[at] * self._history.weights
        return offsets

    def repeats(self, shows_scores: bool) -> bool:
        """A little jitter teaches nothing, unless scores are shown or the label turns on it."""
        if self.closest > _JITTER * self._unrelated:
            return False
        teaches = shows_scores or self._gap < _TOUCHING * self._unrelated
        return not teaches or self.closest < _SAME

    def _near(self) -> bool:
        """Whether it is much nearer to an own row than rows of the usual kind are to each other."""
        distances, closest, usual = self._distances, self.closest, self._usual
        if usual and closest < 0.3 * self._unrelated and distances[self._order[-1]] < 0.45 * self._unrelated:
            return self._fresh() and closest < 0.7 * self._theirs(usual)
        if len(distances) < 8:
            return False
        # Chance puts one row in 20 this near, if rows are even within the reach of its nearest few.
        few = min(len(distances) // 4, 12)
        share = closest / distances[self._order[few]]
        features = min(int(np.count_nonzero(self._moves[self._order[few]])), 6)
        if few * share**features > 0.05:
            return False
        if share < 0.1:
            return True
        return bool(
            usual
            and closest < 0.55 * usual.spacing
            and self._fresh()
            and closest < 0.55 * self._theirs(usual)
        )

    def _theirs(self, usual: Usual) -> float:
        """The distance to the others' third nearest row, as the one that is probed may be theirs too."""
        offsets = (usual.rows - self._row) * self._history.weights
        return math.sqrt(np.partition(np.einsum("ij,ij->i", offsets, offsets), 2)[2])

    def _fresh(self) -> bool:
        """Whether it has values that the client never sent. On a coarse grid, rows are near by chance."""
        return bool(np.count_nonzero(self._moves.all(axis=0)) >= 2)

    def probes(self) -> bool:
        """Whether it is one more of many noisy copies of a row."""
        if not self.near or len(self._order) < 2:
            return False
        if self._edits(self._nearest) or self._edits(-1):
            # Tiny differences, taken feature after feature, give a gradient.
            tiny = self.closest < 2 * _FINE and np.count_nonzero(self._moves[self._nearest]) == 1
            return bool(tiny and np.count_nonzero(self._moves[-2:].any(axis=0)) > 1)
        company = np.flatnonzero(self._distances < 2.2 * self.closest)
        follows = company[-1] == self._nearest and self._distances[self._order[1]] > 1.15 * self.closest
        return not follows

    def steps(self) -> bool:
        """Whether it left an own row by the same step as recent inputs did, in another direction.

        Jacobian augmentation (Papernot et al., 2017) does, however long its step.
        """
        history, earlier = self._history, self._history.steps
        # The step may be even in the features' own units, and so very uneven in deviations.
        moves = self._moves
        parents = [*self._order[:3].tolist(), _sums(self._squares).argmin()]
        if len(moves) > 2 and len(self._row) <= _FEW_FEATURES:
            # With few features the parent is seldom nearest, but it follows the previous row's parent.
            unlike = np.abs(np.abs(moves[1:-1]) - np.abs(moves[:-2] - moves[-1])) @ history.weights
            if unlike.min() < 1e-3 * self.closest:
                parents.insert(0, unlike.argmin() + 1)
        moves = -moves.take(parents, axis=0)
        sizes = np.abs(moves)[:, None]
        alike = np.abs(sizes - np.abs(earlier)) < 2e-3 * sizes
        best, found, fewest = 0, False, min(max(0.4 * len(self._row), 2), 16)
        if int(np.count_nonzero(alike)) >= fewest and (counts := alike.sum(axis=2)).max() >= fewest:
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
            most, shared = counts[best].max(), alike[best, counts[best].argmax()]
            fresh = np.count_nonzero(self._moves[:, shared].all(axis=0)) >= max(most / 4, 2)
            many = max(0.4 * len(self._row), 0.75 * changed, min(len(self._row), 12), 7)
            found = bool(turned and long and (fresh or most >= many))
        history.steps = np.concatenate([earlier[1 - _STEPS :], moves[best, None]])
        return found

    def cuts(self) -> float:
        """How strongly it speaks of a search for the boundary, from 0 to 1."""
        if self._gap > self._unrelated * 1.5:
            return 0.0
        # With a feature or two, rows on a ragged boundary touch by chance.
        telling = self.near or len(self._row) > 2
        if self._gap < _NEAR * self._unrelated and self._edits(self._across):
            return 0.6 * (telling and self._gap < _FINE and self._between())
        reach = min(self._unrelated, self._distances[self._order[len(self._order) * 9 // 10]])
        if (telling and self._gap < _TOUCHING * reach) or (self._between() and not self._edits(self._across)):
            return 1.0
        return float(self._gap < 1.6 * self.closest and self.probes())

    def midway(self) -> bool:
        """Whether it is the very middle of any two recent rows of two labels, however many lie between."""
        offsets, labels = self._offsets(slice(-_RECENT, None)), self._history.notes["label"][-_RECENT:]
        # Two such rows are opposite in any one direction, so sorting finds them.
        along = _sums(offsets)
        order, slack = along.argsort(), 1e-4 * self.closest
        partners = order.take(along.searchsorted(-slack - along, sorter=order), mode="clip")
        opposite = _sums(np.abs(offsets + offsets.take(partners, axis=0))) < slack
        found = np.count_nonzero(opposite) and (opposite & (labels != labels[partners])).any()
        # On a coarse grid, that happens by chance.
        return bool(found and self._fresh() and (self._row != self._row.round(2)).any())

    def halves(self) -> float:
        """The log odds that it splits the latest rows of two labels, which is what any bisection does.

        It holds for categories and rounded values too, as chance is judged from the client's own rows.
        """
        labels, moves = self._history.notes["label"], self._moves
        other = len(labels) - 1 - int((labels[::-1] != labels[-1]).argmax())
        if other == len(labels) - 1 or np.count_nonzero(moves[-1] * moves[other] > 0):
            return -0.7
        # Nothing lies between neighbouring whole numbers, such as a flag's 0 and 1.
        parted = np.abs(self._history.rows[-1] - self._history.rows[other]) != 1
        near, far = sorted(np.linalg.norm(self._offsets([-1, other]) * (parted | ~parted.any()), axis=1))
        if far > 3 * near:
            return -0.7
        low, high = np.minimum(moves[-1], moves[other]), np.maximum(moves[-1], moves[other])
        if np.count_nonzero(high - low) < 2:
            return 0.0
        inside = np.count_nonzero(((moves >= low) & (moves <= high)).all(axis=1)) - 2
        return min(math.log(0.5 * (len(labels) + 4) / (inside + 1)), 2.5)

    def _between(self) -> bool:
        """Whether it is well inside the line between two own rows whose labels differ."""
        beside = float(self._distances[self._beside])
        if self._beside == self._across or not 0.25 * self._gap < beside < 4 * self._gap:
            return False
        one, other = self._offsets(self._across), self._offsets(self._beside)
        # Most often the two lie to the same side of it.
        if one.dot(other) > 0:
            return False
        span = one - other
        # With many features, chance does not come close even to a line that clipping has bent.
        close = np.count_nonzero(span) >= 6 and self._gap + beside < 1.01 * math.sqrt(span @ span)
        return bool(close) or self._in_line(one, span)

    def _in_line(self, one: Array, span: Array) -> bool:
        """Whether it is the same share of the way in every feature, but for rounding."""
        if np.count_nonzero(one * (one - span) > 0):
            return False
        moved = span != 0
        row, shares = self._row[moved], one[moved] / span[moved]
        rounding = np.where(row == row.round(), 0.75, 2e-7 * np.abs(row))
        slack = 0.003 + rounding * self._history.weights[moved] / np.abs(span[moved])
        # Features that moved by a few units are in line by chance.
        telling = np.count_nonzero(slack < 0.05) >= min(len(row), 2)
        return bool(telling and (shares - slack).max() <= (shares + slack).min())

    def _edits(self, at: int) -> bool:
        """Whether it differs from that row in a feature or two. A jump counts half: a category takes two."""
        sizes = np.abs(self._offsets(at))
        changed, most = int(np.count_nonzero(sizes > _SAME)), most_edited(len(sizes))
        return changed <= 2 * most and changed - int(np.count_nonzero(sizes > 1.5)) / 2 <= most
