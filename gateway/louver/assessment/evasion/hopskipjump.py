"""HopSkipJump (Chen, Jordan and Wainwright, 2020) in the L-infinity norm. It sees only labels.

All rows take each step together, so a served model gets few calls of many rows.
"""

from typing import Final

import numpy as np

from louver.assessment.evasion.trials import Trials
from louver.inference.classifiers.tensors import Array

_STARTS: Final = 20
_HALVINGS: Final = 10
_SHORTER_JUMPS: Final = 5
_FIRST_PROBES: Final = 30
_VALUES_AT_ONCE: Final = 2_000_000


def hop_skip_jump(trials: Trials, donors: Array, queries: int, random: np.random.Generator) -> None:
    """It starts from the numbers of one of the `donors`, and asks at most about `queries` times for a row."""
    everyone = np.arange(len(trials.rows))
    changes, started = np.zeros_like(trials.rows), np.zeros(len(everyone), bool)
    for attempt in range(_STARTS):
        waiting = everyone[~started]
        # Going further each time finds a start where no real row has another class.
        reach = 1 + attempt // 4
        changes[waiting] = reach * trials.change_to(waiting, random.choice(donors, len(waiting)))
        started[waiting] = trials.fools(waiting, changes[waiting])
    if not len(which := everyone[started]):
        return
    changes, left, turn = _to_boundary(trials, which, changes[started]), queries - _HALVINGS, 1
    while (probes := min(int(_FIRST_PROBES * turn**0.5), left - _HALVINGS - _SHORTER_JUMPS)) >= 10:
        sizes = np.abs(changes).max(axis=1, keepdims=True)
        jumps = np.sign(_normals(trials, which, changes, probes, random)) * sizes / turn**0.5
        landed = np.zeros(len(which), bool)
        for _ in range(_SHORTER_JUMPS):
            landed[~landed] = trials.fools(which[~landed], (changes + jumps)[~landed])
            jumps[~landed] /= 2
        changes[landed] = _to_boundary(trials, which[landed], (changes + jumps)[landed])
        left, turn = left - probes - _HALVINGS - _SHORTER_JUMPS, turn + 1


def _to_boundary(trials: Trials, which: Array, changes: Array) -> Array:
    """Each change, clipped to about the least size at which it still fools the model."""
    low, high = np.zeros((len(which), 1)), np.abs(changes).max(axis=1, keepdims=True)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        fooled = trials.fools(which, changes.clip(-middle, middle))[:, None]
        low, high = np.where(fooled, low, middle), np.where(fooled, middle, high)
    return np.asarray(changes.clip(-high, high))


def _normals(trials: Trials, which: Array, changes: Array, probes: int, random: np.random.Generator) -> Array:
    """The boundary's direction, from which of some small random steps stay on its wrong side."""
    # A whole number must move by one, or the probe is the row itself.
    whole = 1.5 * trials.inputs.whole / np.where(trials.units > 0, trials.units, np.inf)
    reach, normals = np.maximum(0.1 * np.abs(changes).max(axis=1, keepdims=True), whole), []
    at_once = max(_VALUES_AT_ONCE // (probes * changes.shape[1]), 1)
    for start in range(0, len(which), at_once):
        some = slice(start, start + at_once)
        steps = random.uniform(-1, 1, (probes, *changes[some].shape))
        tried = (changes[some] + steps * reach[some]).reshape(-1, changes.shape[1])
        sides = 2.0 * trials.fools(np.tile(which[some], probes), tried).reshape(probes, -1, 1) - 1
        mean = sides.mean(axis=0)
        normals.append(((sides - mean * (np.abs(mean) < 1)) * steps).mean(axis=0))
    return np.where(trials.units > 0, np.vstack(normals), 0)
