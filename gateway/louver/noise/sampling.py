"""Integer noise from OpenDP. Each value is handed out once, in the process that drew it.

OpenDP takes 11 microseconds a value, and an answer needs hundreds. So noise of a large scale comes from a
reserve that a thread keeps filled. Its values Z all have one scale, and the noise for 1 / k of that scale is
Z // k. That costs exactly what a draw at the smaller scale would, since total + Z // k is a function of
k * total + Z, which is a release of k times the sensitivity.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, Final

import numpy as np

# Noise of this scale stays inside 64 bits, where OpenDP would saturate.
LARGEST_SCALE: Final = 2.0**56
# Between these scales, neither rounding down nor a whole k changes the noise by a part in 65,000.
_RESERVED: Final = (2.0**16, LARGEST_SCALE / 2**16)
_STOCK: Final = 2048
_REFILL: Final = 512


def drawn(scale: float, pure: bool, count: int) -> list[int]:
    """Discrete Gaussian noise, or discrete Laplace noise if `pure`.

    It is around zero, so that a total may be larger than 64 bits.
    """
    make, domain, metric = spaces()[pure]
    return np.asarray(make(domain, metric, scale)(np.zeros(count, np.int64))).tolist() if count else []


def taken(scale: float, pure: bool, count: int) -> list[int]:
    """Noise that hides as much as `drawn` does. Its upper tail is no heavier than theirs at `taken_scale`."""
    if not (divisor := _divisor(scale)):
        return drawn(scale, pure, count)
    return [value // divisor for value in _reserves[pure].take(count)]


def taken_scale(scale: float) -> float:
    return LARGEST_SCALE / divisor if (divisor := _divisor(scale)) else scale


def stock_up(pure: bool) -> None:
    """Says that noise will soon be taken."""
    _reserves[pure].take(0)


def _divisor(scale: float) -> int:
    return int(LARGEST_SCALE // scale) if _RESERVED[0] <= scale <= _RESERVED[1] else 0


class _Reserve:
    def __init__(self, pure: bool) -> None:
        self._pure = pure
        self._values: list[int] = []
        self._lock = threading.Lock()
        self._filling = False
        # The interpreter waits for this kind of thread, so it cannot end while OpenDP is at work.
        self._filler = ThreadPoolExecutor(1, "louver-noise")

    def take(self, count: int) -> list[int]:
        with self._lock:
            values, self._values = self._values[:count], self._values[count:]
            self._order_more()
        return values + drawn(LARGEST_SCALE, self._pure, count - len(values))

    def _order_more(self) -> None:
        if not self._filling and len(self._values) <= _STOCK - _REFILL:
            # No work is accepted once the interpreter has begun to exit.
            with suppress(RuntimeError):
                self._filler.submit(self._fill)
                self._filling = True

    def _fill(self) -> None:
        """If this fails, nothing more is ordered, and `take` meets the error in its own draw."""
        values = drawn(LARGEST_SCALE, self._pure, _REFILL)
        with self._lock:
            self._values += values
            self._filling = False
            self._order_more()


_reserves: dict[bool, _Reserve] = {}


def _start_afresh() -> None:
    _reserves.update({pure: _Reserve(pure) for pure in (False, True)})


_start_afresh()
# A child must not add the noise that its parent will.
os.register_at_fork(after_in_child=_start_afresh)


@cache
def spaces() -> dict[bool, tuple[Any, Any, Any]]:
    """By `pure`: OpenDP's constructor, domain and metric."""
    from opendp import domains, measurements, metrics, mod

    mod.enable_features("contrib")
    integers = domains.vector_domain(domains.atom_domain(T="i64"))
    return {
        False: (measurements.make_gaussian, integers, metrics.l2_distance(T="i64")),
        True: (measurements.make_laplace, integers, metrics.l1_distance(T="i64")),
    }
