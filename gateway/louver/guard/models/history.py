"""One client's latest distinct inputs to one model, in a bounded space and in memory only."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from louver.guard.models.suspicion import Suspicion

Array = NDArray[Any]

STEPS: Final = 6
MOST_WAITING: Final = 7

_MOST_ROWS: Final = 512
_MOST_VALUES: Final = 16_384
_FIXED_BYTES: Final = 2600


class History:
    """`rows`, `labels`, `margins` and `original` are oldest first. An original was not made from another row.

    `added` counts all rows ever added, and `originals` those among them. The latest `same_label` rows have
    one label. Until `added` reaches `trusted_from`, the client is no example of what is usual; until
    `quiet_until`, no further doubt about it is recorded; and at `weighed`, its `weights` are due again.
    `steps` are the latest moves from a row to one that may have been made from it. `waiting` are the
    few rows that have not been judged yet, each with its label, its margin and whether scores were shown.
    """

    __slots__ = (
        "_labels", "_margins", "_original", "_rows", "added", "comparable", "labels", "originals",
        "quiet_until", "rows", "same_label", "squared_weights", "steps", "suspicions", "trusted_from",
        "waiting", "weighed", "weights",
    )  # fmt: skip

    def __init__(self, width: int) -> None:
        self.rows = self._rows = np.empty((0, width), np.float32)
        self.labels = self._labels = np.empty(0, np.int32)
        self._margins, self._original = np.empty(0, np.float32), np.empty(0, np.bool_)
        self.added = self.originals = self.same_label = self.trusted_from = self.quiet_until = (
            self.weighed
        ) = 0
        self.weights: Array = np.ones(width, np.float32)
        self.squared_weights = self.weights
        self.comparable = True
        self.steps: Array = self.rows
        self.suspicions = tuple(Suspicion() for _ in range(5))
        self.waiting: list[tuple[Array, int, float, bool]] = []

    @property
    def nbytes(self) -> int:
        """With room for the waiting rows, which may be in 64 bits, unless the client is new."""
        arrays = self._rows, self._labels, self._margins, self._original, self.steps
        waiting = MOST_WAITING * (2 * self.weights.nbytes + 200) if len(self._rows) > 8 else 0
        return _FIXED_BYTES + waiting + sum(array.nbytes for array in arrays)

    @property
    def margins(self) -> Array:
        return self._margins[: len(self.rows)]

    @property
    def original(self) -> Array:
        return self._original[: len(self.rows)]

    def add(self, row: Array, label: int, margin: float, original: bool) -> None:
        if len(self.rows) == len(self._rows):
            self._make_room()
        count = len(self.rows)
        self.same_label = self.same_label + 1 if count and self._labels.item(count - 1) == label else 1
        self._rows[count], self._labels[count] = row, label
        self._margins[count], self._original[count] = margin, original
        self.rows, self.labels = self._rows[: count + 1], self._labels[: count + 1]
        self.added += 1
        self.originals += original

    def disown(self, count: int) -> int:
        """Marks the latest rows as made up, and tells how many of them had passed for original."""
        marks = self.original[-count:]
        passed = int(marks.sum())
        marks[:] = False
        self.originals -= passed
        return passed

    def _make_room(self) -> None:
        """Doubles the space up to its limit, and from then on drops the oldest eighth."""
        count, width = self.rows.shape
        room = min(max(2 * count, 8), _MOST_ROWS, _MOST_VALUES // width)
        kept = min(count, room - room // 8)
        old = self._rows, self._labels, self._margins, self._original
        new = [np.empty((room, *array.shape[1:]), array.dtype) for array in old]
        for source, target in zip(old, new, strict=True):
            target[:kept] = source[count - kept :]
        self._rows, self._labels, self._margins, self._original = new
        self.rows = self._rows[:kept]
