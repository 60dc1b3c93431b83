"""How a new input stands to the client's own earlier ones: a repeat, an edit, a probe, a step or a cut.

Honest clients repeat rows, edit a feature or two, and follow things that change little by little.
Each of those is told apart here from the ways in which inputs are made up.
"""

import math
from typing import Final

import numpy as np

from louver.guard.models.history import STEPS, Array, History
from louver.guard.models.usual import Usual, most_edited, only_noise, spread_of, sums

# Distances, as shares of that between two unrelated rows.
_SAME: Final = 1e-6
_JITTER: Final = 0.002
_TOUCHING: Final = 0.02
_NEAR: Final = 0.6
# An edit of less than this many deviations is finer than a person's.
_FINE: Final = 0.01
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
    history.squared_weights = np.square(history.weights)


class Nearness:
    """For a history that is not empty. `closest` is the distance to its nearest row.

    `_across` is the nearest row with another label, `_gap` the distance to it, and `_beside` the nearest with
    the same label. This runs for every prediction, and a call to numpy costs more than its work on one row,
    so each test begins with what Python's own numbers can rule out.
    """

    def __init__(self, history: History, usual: Usual | None, row: Array, label: int) -> None:
        self._history, self._usual, self._row = history, usual, row
        # Broadcasting would start its loop afresh for each short row.
        self._squares = squares = row[None].repeat(len(history.rows), axis=0)
        np.square(np.subtract(history.rows, squares, squares), squares)
        self._distances = distances = np.sqrt(squares.dot(history.squared_weights))
        self._order = order = distances.argsort()
        self._nearest: int = order.item(0)
        self.closest: float = distances.item(self._nearest)
        self._unrelated = math.sqrt(2 * len(row))
        others = history.labels.take(order) != label
        self._across: int = order.item(first := others.argmax())
        self._beside: int = order.item(others.argmin()) if others.item(0) else self._nearest
        self._gap: float = distances.item(self._across) if others.item(first) else math.inf
        self.near = self.closest >= _SAME and self._near()
        self.original = not (self.near or self._changes(self._nearest) <= min(len(row) // 4, 2))

    def _moves(self, at: int | slice | list[int] = slice(None)) -> Array:
        """The way from it to those rows."""
        moves: Array = self._history.rows[at] - self._row
        return moves

    def _offsets(self, at: int | slice | list[int]) -> Array:
        """As `_moves`, in deviations."""
        offsets: Array = (self._history.rows[at] - self._row) * self._history.weights
        return offsets

    def _changes(self, at: int) -> int:
        """In how many features it differs from that row."""
        return len((self._history.rows[at] != self._row).nonzero()[0])

    def _ranked(self, rank: int) -> float:
        """The distance to the row of this rank, the nearest being 0."""
        distance: float = self._distances.item(self._order.item(rank))
        return distance

    def repeats(self, shows_scores: bool) -> bool:
        """A little jitter teaches nothing, unless scores are shown or the label turns on it."""
        if self.closest > _JITTER * self._unrelated:
            return False
        teaches = shows_scores or self._gap < _TOUCHING * self._unrelated
        return not teaches or self.closest < _SAME

    def _near(self) -> bool:
        """Whether it is much nearer to an own row than rows of the usual kind are to each other."""
        count, closest, usual = len(self._order), self.closest, self._usual
        if usual and closest < 0.3 * self._unrelated and self._ranked(-1) < 0.45 * self._unrelated:
            return self._fresh() and closest < 0.7 * self._theirs(usual)
        if count < 8:
            return False
        # Chance puts one row in 20 this near, if rows are even within the reach of its nearest few.
        few = min(count // 4, 12)
        share = closest / self._ranked(few)
        if few * share**6 > 0.05 or few * share ** min(self._changes(self._order.item(few)), 6) > 0.05:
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
        return bool(np.count_nonzero(self._moves().all(axis=0)) >= 2)

    def probes(self) -> bool:
        """Whether it is one more of many noisy copies of a row."""
        if not self.near or len(self._order) < 2:
            return False
        if self._edits(self._nearest) or self._edits(-1):
            # Tiny differences, taken feature after feature, give a gradient.
            tiny = self.closest < 2 * _FINE and self._changes(self._nearest) == 1
            return bool(tiny and np.count_nonzero(self._moves(slice(-2, None)).any(axis=0)) > 1)
        company = np.flatnonzero(self._distances < 2.2 * self.closest)
        follows = company[-1] == self._nearest and self._ranked(1) > 1.15 * self.closest
        return not follows

    def steps(self) -> bool:
        """Whether it left an own row by the same step as recent inputs did, in another direction.

        Jacobian augmentation (Papernot et al., 2017) does, however long its step.
        """
        history, earlier, parents = self._history, self._history.steps, self._parents()
        moves = self._row - history.rows.take(parents, axis=0)
        sizes = np.abs(moves)[:, None]
        # By parent, earlier step and feature.
        alike = np.abs(sizes - np.abs(earlier)) < 2e-3 * sizes
        best, found, fewest = 0, False, min(max(0.4 * len(self._row), 2), 16)
        counts = sums(alike)
        if counts.size and counts.item(most := counts.argmax()) >= fewest:
            best = int(most) // len(earlier)
            # Rounding moves equal values equally too, but not far.
            long = self._distances[parents[best]] > _FINE * self._unrelated / 2
            found = bool(long) and self._is_turned_step(moves[best], alike[best], counts[best], fewest)
        history.steps = np.concatenate([earlier[1 - STEPS :], moves[best, None]])
        return found

    def _parents(self) -> list[int]:
        """The rows that it may have been made from."""
        # The step may be even in the features' own units, and so very uneven in deviations.
        parents: list[int] = [
            *self._order[:3].tolist(),
            int(sums(self._squares).argmin()),
        ]
        if len(self._order) > 2 and len(self._row) <= _FEW_FEATURES:
            # With few features the parent is seldom nearest, but it follows the previous row's parent.
            moves = self._moves()
            unlike = np.abs(np.abs(moves[1:-1]) - np.abs(moves[:-2] - moves[-1])) @ self._history.weights
            if unlike.min() < 1e-3 * self.closest:
                parents.insert(0, int(unlike.argmin()) + 1)
        return parents

    def _is_turned_step(self, move: Array, alike: Array, counts: Array, fewest: float) -> bool:
        """`alike` says where `move` is as long as each earlier step, and `counts` in how many features."""
        width, changed = len(move), np.count_nonzero(move)
        # Clipping to a range spoils the step in some features.
        matched = counts >= max(fewest, min(0.7 * changed, 10), 0.35 * changed)
        if not matched.any():
            return False
        turned = (alike[matched] & (move * self._history.steps[matched] < 0)).any()
        # Rows that all move one way are only drifting, unless that way is a vector of signs.
        same = move[alike[matched].any(axis=0)]
        if not (turned or (same.min() < 0 < same.max() and np.ptp(abs(same)) < same.max() / 100)):
            return False
        # On a coarse grid, steps are equal by chance.
        most, shared = counts.max(), alike[counts.argmax()]
        fresh = np.count_nonzero(self._moves()[:, shared].all(axis=0)) >= max(most / 4, 2)
        return bool(fresh or most >= max(0.4 * width, 0.75 * changed, min(width, 12), 7))

    def cuts(self) -> float:
        """How strongly it speaks of a search for the boundary, from 0 to 1."""
        if self._gap > self._unrelated * 1.5:
            return 0.0
        # With a feature or two, rows on a ragged boundary touch by chance.
        telling = self.near or len(self._row) > 2
        reach = min(self._unrelated, self._ranked(len(self._order) * 9 // 10))
        touching, between = telling and self._gap < _TOUCHING * reach, self._between()
        if not (touching or between or self.near):
            return 0.0
        edits = self._edits(self._across)
        if edits and self._gap < _NEAR * self._unrelated:
            return 0.6 * (telling and self._gap < _FINE and between)
        if touching or (between and not edits):
            return 1.0
        return float(self._gap < 1.6 * self.closest and self.probes())

    def midway(self) -> bool:
        """Whether it is the very middle of any two recent rows of two labels, however many lie between."""
        # Two such rows are equally far from it, and opposite in any one direction, so sorting finds them.
        lengths, slack = np.sort(self._distances[-_RECENT:]), 1e-4 * self.closest
        if not np.count_nonzero(lengths[1:] - lengths[:-1] < slack):
            return False
        offsets, labels = self._offsets(slice(-_RECENT, None)), self._history.labels[-_RECENT:]
        along = sums(offsets)
        order = along.argsort()
        partners = order.take(along.searchsorted(-slack - along, sorter=order), mode="clip")
        opposite = sums(np.abs(offsets + offsets.take(partners, axis=0))) < slack
        found = np.count_nonzero(opposite) and (opposite & (labels != labels[partners])).any()
        # On a coarse grid, that happens by chance.
        return bool(found and self._fresh() and (self._row != self._row.round(2)).any())

    def halves(self) -> float:
        """The log odds that it splits the latest rows of two labels, which is what any bisection does.

        It holds for categories and rounded values too, as chance is judged from the client's own rows.
        """
        rows = self._history.rows
        other = len(rows) - 1 - self._history.same_label
        if other < 0 or np.count_nonzero(self._moves(-1) * self._moves(other) > 0):
            return -0.7
        # Nothing lies between neighbouring whole numbers, such as a flag's 0 and 1.
        parted = np.abs(rows[-1] - rows[other]) != 1
        near, far = sorted(np.linalg.norm(self._offsets([-1, other]) * (parted | ~parted.any()), axis=1))
        if far > 3 * near:
            return -0.7
        moves = self._moves()
        low, high = np.minimum(moves[-1], moves[other]), np.maximum(moves[-1], moves[other])
        if np.count_nonzero(high - low) < 2:
            return 0.0
        inside = np.count_nonzero(((moves >= low) & (moves <= high)).all(axis=1)) - 2
        return min(math.log(0.5 * (len(rows) + 4) / (inside + 1)), 2.5)

    def _between(self) -> bool:
        """Whether it is well inside the line between two own rows whose labels differ."""
        beside = self._distances.item(self._beside)
        if self._beside == self._across or not 0.25 * self._gap < beside < 4 * self._gap:
            return False
        # Most often the two lie to the same side of it.
        if (self._moves(self._across) * self._moves(self._beside)).dot(self._history.squared_weights) > 0:
            return False
        one, other = self._offsets(self._across), self._offsets(self._beside)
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
