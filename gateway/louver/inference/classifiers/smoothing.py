"""CERTIFY, from "Certified Adversarial Robustness via Randomized Smoothing" (Cohen et al., 2019).

The smoothed model gives the class that the upstream gives most often under Gaussian noise. With chance
1 - alpha, a row that is not abstained on has that class everywhere within its radius, in L2 distance.
The class is chosen on one set of noisy copies and counted on another. The noise protects no secret,
but must not be foreseen, so each request seeds its own from the operating system.
"""

import math
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import lru_cache
from statistics import NormalDist
from typing import Final

import numpy as np

from louver.errors import BAD_VALUE, TOO_BIG, Refusal
from louver.inference.classifiers.hardening import Answers, labels_of
from louver.inference.classifiers.tensors import Array, Batch
from louver.inference.offloading import aside
from louver_policies.classifiers import Smoothing

ABSTAIN: Final = -1
CHOOSING_COPIES: Final = 100
MOST_COPIES: Final = 2_000_000

_MOST_VALUES_A_CALL: Final = 1_000_000


def check_smoothable(rule: Smoothing, batch: Batch) -> None:
    if not all(tensor.datatype.startswith("FP") for tensor in batch.tensors):
        raise Refusal(BAD_VALUE, "a smoothed model adds noise to its inputs, so they must be FP32 or FP64")
    if len(batch) > (most := MOST_COPIES // (CHOOSING_COPIES + rule.samples)):
        raise Refusal(TOO_BIG, f"the request is over this smoothed model's limit of {most:,} rows")


async def certified(rule: Smoothing, batch: Batch, scores_of: Callable[[Batch], Awaitable[Array]]) -> Answers:
    """The copies of several rows share a call upstream, and those of one row may take several."""
    random, each = np.random.default_rng(), CHOOSING_COPIES + rule.samples
    width = batch.size // len(batch)
    at_once = max(min(rule.batch, _MOST_VALUES_A_CALL // width), 1)

    def noisy(rows: Array) -> Batch:
        copies = [
            replace(tensor, values=random.normal(tensor.values[rows], rule.sigma)) for tensor in batch.tensors
        ]
        return replace(batch, tensors=copies)

    votes = np.empty(len(batch) * each, np.int64)
    for start in range(0, len(votes), at_once):
        rows = np.arange(start, min(start + at_once, len(votes))) // each
        votes[start : start + at_once] = labels_of(
            await scores_of(await aside(rows.size * width, noisy, rows))
        )
    return await aside(len(votes) * 100, _tally, rule, votes.reshape(-1, each))


def _tally(rule: Smoothing, votes: Array) -> Answers:
    labels, radii = np.full(len(votes), ABSTAIN), np.zeros(len(votes))
    for row, cast in enumerate(votes):
        classes, counts = np.unique(cast[:CHOOSING_COPIES], return_counts=True)
        top = classes[counts.argmax()]
        share = least_share(int((cast[CHOOSING_COPIES:] == top).sum()), rule.samples, rule.alpha)
        if share > 0.5:
            labels[row], radii[row] = top, rule.sigma * NormalDist().inv_cdf(share)
    return {"label": labels, "radius": radii}


@lru_cache(4096)
def least_share(hits: int, trials: int, alpha: float) -> float:
    """Clopper and Pearson's bound: the p at which so many hits or more have chance alpha, rounded down."""
    if not hits:
        return 0.0
    # With p under hits / trials, the terms beyond these are too small for a float to add.
    counts = np.arange(hits, min(hits + 10 * math.isqrt(trials) + 50, trials) + 1)
    first = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    ways = first + np.cumsum(np.r_[0, np.log((trials - counts[:-1]) / counts[1:])])
    low, high = 0.0, hits / trials
    for _ in range(40):
        p = (low + high) / 2
        chance = np.exp(ways + counts * math.log(p) + (trials - counts) * math.log1p(-p)).sum()
        low, high = (p, high) if chance < alpha else (low, p)
    return low
