"""Full-domain generalisation (Samarati, 2001): one level of its hierarchy for the whole of each column.

The search is for the least loss, where a suppressed row loses all. A choice of levels that fails rules
out each finer one, and one that passes rules out each that loses more before any row is suppressed.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Final

import numpy as np

from louver.errors import TOO_BIG, Refusal
from louver.release import Progress
from louver.release.columns import classes_of
from louver.release.criteria import Judge
from louver.release.scales import Scale

_MOST_CHOICES: Final = 5_000_000
# After looking at this many rows in all, the best so far is taken.
_MOST_ROWS: Final = 200_000_000
_FEWEST_TRIES: Final = 60


def choose_levels(
    scales: Sequence[Scale], judge: Judge, suppressible: int, progress: Progress
) -> tuple[int, ...]:
    """A level for each scale, at which at most `suppressible` rows fail. The whole table must pass."""
    shape, rows = tuple(len(scale.nodes) for scale in scales), np.arange(len(scales[0].column.codes))
    if math.prod(shape) > _MOST_CHOICES:
        message = f"these quasi-identifiers have more than {_MOST_CHOICES:,} combinations of levels"
        raise Refusal(TOO_BIG, message, "Use --method mondrian, or fewer quasi-identifiers.")
    kinds = classes_of([scale.column.codes for scale in scales], len(rows))
    _, examples, counts = np.unique(kinds, return_index=True, return_counts=True)
    codes = [scale.column.codes[examples] for scale in scales]
    means = (scale.losses[:, own] @ counts / len(rows) for scale, own in zip(scales, codes, strict=True))
    floors = reduce(np.add.outer, means).ravel()
    ruled_out, left = np.zeros(shape, np.bool_), np.argsort(floors)
    best, least, passed = tuple(size - 1 for size in shape), math.inf, True
    for tries in range(max(_MOST_ROWS // len(rows), _FEWEST_TRIES)):
        if not len(left := left[~ruled_out.ravel()[left] & (floors[left] < least)]):
            break
        progress(f"searching: {tries:,} combinations of levels are tried, and {len(left):,} are left")
        # The middle one halves the loss that is in doubt; the coarsest rules out most if it fails.
        choice = left[len(left) // 2 if passed or tries % 8 == 0 else -1]
        levels = tuple(map(int, np.unravel_index(choice, shape)))
        at_levels = list(zip(scales, levels, codes, strict=True))
        classes = classes_of([scale.nodes[level, own] for scale, level, own in at_levels], len(examples))
        small = np.bincount(classes, counts)[classes] < judge.criteria.k
        if counts @ small <= suppressible:
            small = ~judge.passes(rows, classes[kinds], int(classes.max()) + 1)[classes]
        if passed := bool(counts @ small <= suppressible and not small.all()):
            kept = sum(1 - scale.losses[level, own] for scale, level, own in at_levels)
            loss = floors[choice] + (counts * small * kept).sum() / len(rows)
            passed, ruled_out[levels] = loss < least, True
            least, best = min((least, best), (loss, levels))
        else:
            ruled_out[tuple(slice(level + 1) for level in levels)] = True
    return best
