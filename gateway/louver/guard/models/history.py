"""One client's latest distinct inputs to one model, in a bounded space and in memory only."""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from louver.guard.models.suspicion import Suspicion

Array = NDArray[Any]

_MOST_ROWS: Final = 512
_MOST_VALUES: Final = 16_384
_FIXED_BYTES: Final = 2000
_NOTES: Final = np.dtype([("label", np.int32), ("margin", np.float32), ("original", np.bool_)])


class History:
    """`rows` and `notes` are oldest first. A row is `original` unless it was made from an earlier one.

    `added` counts all rows ever added, and `originals` those among them. The client is no example of
    what is usual until `added` reaches `trusted_from`, and no doubt is voiced of it until `quiet_until`.
    """

    __slots__ = (
        *("_notes", "_rows", "added", "comparable", "notes", "originals", "rows", "steps", "suspicions"),
        *("quiet_until", "trusted_from", "weighed", "weights"),
    )

    def __init__(self, width: int) -> None:
        self.rows = self._rows = np.empty((0, width), np.float32)
        self.notes = self._notes = np.empty(0, _NOTES)
        self.added = self.originals = self.trusted_from = self.quiet_until = self.weighed = 0
        self.weights: Array = np.ones(width, np.float32)
        self.comparable = True
        self.steps: Array = self.rows
        self.suspicions = tuple(Suspicion() for _ in range(5))

    @property
    def nbytes(self) -> int:
        return _FIXED_BYTES + self._rows.nbytes + self._notes.nbytes + self.steps.nbytes

    def add(self, row: Array, label: int, margin: float, original: bool) -> None:
        count = len(self.rows)
        if count == len(self._rows):
            room = min(max(2 * count, 8), _MOST_ROWS, _MOST_VALUES // len(row))
            count = min(count, room - room // 8)
            self._rows = np.resize(self.rows[len(self.rows) - count :], (room, len(row)))
            self._notes = np.resize(self.notes[len(self.notes) - count :], room)
        self._rows[count], self._notes[count] = row, (label & 0x7FFFFFFF, margin, original)
        self.rows, self.notes = self._rows[: count + 1], self._notes[: count + 1]
        self.added += 1
        self.originals += original

    def disown(self, count: int) -> int:
        """Marks the latest rows as made up, and tells how many of them had passed for original."""
        marks = self.notes["original"][-count:]
        passed = int(marks.sum())
        marks[:] = False
        self.originals -= passed
        return passed
