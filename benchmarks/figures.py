"""What a benchmark reports, and how things are timed so that they can be compared."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """With a `peer`, which is a name and a value in the same unit, the target is for `value / peer`.

    Without one it is for `value` itself. A figure with no target is only shown.
    """

    work: str
    value: float
    unit: str = ""
    peer: tuple[str, float] | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def score(self) -> float:
        return self.value / self.peer[1] if self.peer else self.value

    @property
    def met(self) -> bool:
        high_enough = self.at_least is None or self.score >= self.at_least
        return high_enough and (self.at_most is None or self.score <= self.at_most)

    def __str__(self) -> str:
        times = "x" if self.peer else ""
        parts = [f"{_rounded(self.value)} {self.unit}".strip()]
        if self.peer:
            parts.append(f"{self.peer[0]} {_rounded(self.peer[1])}: {_rounded(self.score)}x")
        limits = ("at least", self.at_least), ("at most", self.at_most)
        targets = [f"{words} {limit:g}{times}" for words, limit in limits if limit is not None]
        if targets:
            parts.append(f"target {' and '.join(targets)}")
        verdict = "" if not targets else "met" if self.met else "SHORT"
        return f"{verdict:<6}{self.work:<58} {'; '.join(parts)}"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"


def least_seconds(
    *works: Callable[[], object], rounds: int = 5, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """The best time of each. They take turns, so that a busy moment does not fall on one alone."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for position, work in enumerate(works):
            start = clock()
            work()
            best[position] = min(best[position], clock() - start)
    return best
