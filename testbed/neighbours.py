"""Checks a private answer against the proof of its privacy, on databases that differ in one person.

A run on the first is recorded: what went into each mechanism, and what came out. The run on the second
is handed the same outputs. If the plan is private, it then calls the same mechanisms on totals that
are within their declared sensitivity, and gives the very same answer.
"""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import Any
from unittest.mock import patch

from louver.errors import Refusal
from louver.noise.mechanisms import Noise, Threshold
from testbed.analyst import Analyst, Answer


class Leak(AssertionError):
    """The two databases can be told apart by more than the noise allows."""


@dataclass(frozen=True)
class Release:
    """One use of a mechanism. `weights` are those of a threshold."""

    noise: Noise
    weights: Mapping[int, int] | None
    totals: dict[Any, int]
    output: dict[Any, int]


@dataclass(frozen=True)
class Run:
    """`outcome` is the text of the refusal, if there was one."""

    releases: list[Release]
    outcome: Answer | str


def record(analyst: Analyst, sql: str, source: str) -> Run:
    """Also checks that the mechanisms together cost no more than the ledger was charged."""
    before = _charged(analyst)
    run = _run(analyst, sql, source, lambda place, totals, draw: draw())
    amount, delta = (after - earlier for after, earlier in zip(_charged(analyst), before, strict=True))
    if isinstance(run.outcome, str) and amount:
        raise Leak(f"refused after the charge: {run.outcome}")
    if sum(release.noise.cost.amount for release in run.releases) > amount:
        raise Leak("the mechanisms cost more than was charged")
    if sum(release.noise.cost.delta for release in run.releases if release.weights) > delta:
        raise Leak("the thresholds spent more delta than was charged")
    return run


def compare(analyst: Analyst, sql: str, source: str, first: Run) -> float:
    """Raises `Leak`, or gives the largest share of a declared sensitivity that the person used."""

    def replay(place: int, totals: dict[Any, int], draw: Callable[[], dict[Any, int]]) -> dict[Any, int]:
        if place >= len(first.releases):
            return draw()
        recorded = first.releases[place]
        return (
            dict(recorded.output) if recorded.weights or totals.keys() == recorded.totals.keys() else draw()
        )

    second = _run(analyst, sql, source, replay)
    used = [moved(*pair) for pair in zip(first.releases, second.releases, strict=False)]
    if len(first.releases) != len(second.releases):
        raise Leak("the data chose how many mechanisms ran")
    if _seen(first) != _seen(second):
        raise Leak(f"the same noisy totals gave two outcomes:\n{first.outcome}\n{second.outcome}")
    return max(used, default=0)


def _seen(run: Run) -> str:
    return re.sub(r"[\d,]+ quer(y|ies) left", "", repr(run.outcome))


def moved(first: Release, second: Release) -> float:
    noise = first.noise
    one, other = ((r.noise.cost, r.noise.sensitivity, r.noise.scale, r.weights) for r in (first, second))
    if one != other:
        raise Leak(f"the data chose the noise: {one} against {other}")
    if first.weights:
        either = first.totals | second.totals
        alone = [either[key] for key in first.totals.keys() ^ second.totals.keys()]
        if alone and not any(
            len(alone) <= keys and max(alone) <= most for keys, most in first.weights.items()
        ):
            raise Leak(f"one person made keys of weights {alone}, past the threshold's {first.weights}")
    elif list(first.totals) != list(second.totals):
        raise Leak("the data chose the cells, or their order")
    steps = [
        abs(total - second.totals[cell]) for cell, total in first.totals.items() if cell in second.totals
    ]
    power = 1 if noise.cost.pure else 2
    used = sum(step**power for step in steps) / Fraction(noise.sensitivity) ** power
    # A sensitivity in floating point stands for one that is a rounding error larger.
    if used > 1 + Fraction(1, 2**42):
        raise Leak(f"one person moved the totals by {float(used) ** (1 / power):.9g} times the sensitivity")
    return math.pow(used, 1 / power)


def _run(analyst: Analyst, sql: str, source: str, output_of: Callable[..., dict[Any, int]]) -> Run:
    releases: list[Release] = []
    with intercepted(releases, output_of):
        try:
            return Run(releases, analyst.ask(sql, source))
        except Refusal as refusal:
            return Run(releases, f"{refusal.sqlstate} {refusal.message}")


@contextmanager
def intercepted(releases: list[Release], output_of: Callable[..., dict[Any, int]]) -> Iterator[None]:
    add, select = Noise.add, Threshold.select

    def release(
        noise: Noise, weights: Any, totals: Any, draw: Callable[[], dict[Any, int]]
    ) -> dict[Any, int]:
        if not all(type(total) is int for total in totals.values()):
            raise Leak("a total is not an integer")
        output = output_of(len(releases), totals, draw)
        releases.append(Release(noise, weights, dict(totals), dict(output)))
        return output

    def adding(noise: Noise, totals: Any) -> dict[Any, int]:
        return release(noise, None, totals, lambda: add(noise, totals))

    def selecting(threshold: Threshold, totals: Any) -> dict[Any, int]:
        def draw() -> dict[Any, int]:
            with patch.object(Noise, "add", add):
                return select(threshold, totals)

        return release(threshold.noise, threshold.weights, totals, draw)

    with patch.object(Noise, "add", adding), patch.object(Threshold, "select", selecting):
        yield


def _charged(analyst: Analyst) -> tuple[Fraction, Fraction]:
    spent = analyst.gateway.state.ledger.totals().values()
    amounts = (each.epsilon or each.rho for each in spent)
    return sum(amounts, Fraction(0)), sum((each.delta for each in spent), Fraction(0))
