"""Lets long work in Python run in a thread without holding up the queries on the event loop.

Meanwhile the thread gives up the GIL sooner, and full garbage collections are put off: one stops every
thread while it walks a large policy. What the work has built is then frozen, so that later collections
skip it too. Reference counting frees it, and `sweep` frees whatever cycles were frozen with it.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final

# How long a thread may keep the interpreter, each time that the loop wants it back. A query wants it back
# after each system call, so the usual 5 ms would add several times that to each.
_SWITCH_SECONDS: Final = 0.0001
# In blocks of memory: walking fewer takes the collector some milliseconds.
_LARGE: Final = 100_000
_NEVER: Final = 2**31 - 1


class _Pace:
    """`_floor` is the number of memory blocks in use after the last full collection, or the first sweep."""

    def __init__(self) -> None:
        self._under_way = self._blocks = self._floor = 0
        self._usual = sys.getswitchinterval(), gc.get_threshold()

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """Only the event loop's thread may enter it."""
        if not self._under_way:
            self._usual, self._blocks = (
                (sys.getswitchinterval(), gc.get_threshold()),
                sys.getallocatedblocks(),
            )
            sys.setswitchinterval(_SWITCH_SECONDS)
            gc.set_threshold(*gc.get_threshold()[:2], _NEVER)
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
            if not self._under_way:
                if sys.getallocatedblocks() - self._blocks > _LARGE:
                    gc.freeze()
                sys.setswitchinterval(self._usual[0])
                gc.set_threshold(*self._usual[1])

    def sweep(self) -> None:
        """Cycles that were put out of reach are never freed, so one pause is taken if memory has tripled."""
        self._floor = self._floor or sys.getallocatedblocks()
        if sys.getallocatedblocks() > 3 * self._floor:
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            self._floor = sys.getallocatedblocks()


_PACE: Final = _Pace()
giving_way: Final = _PACE.giving_way
sweep: Final = _PACE.sweep
